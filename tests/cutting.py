"""Trimming by brute force, with no product code, and texts that repeat themselves in every way."""

import random
import re
import unicodedata

TOKEN = re.compile(r"[一-鿿]|[^\s一-鿿]+")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def bare(line):
    return re.sub(r"\r?\n\Z", "", line)


def lines_of(text):
    return _LINE.findall(text)


def repeated_lines(documents, least_bytes):
    """`documents` are the kept (id, text) in rank order. Gives the characters that each loses."""
    seen, gone = set(), {}
    for name, text in documents:
        gone[name], run = set(), []
        for line in [*_LINE.finditer(text), None]:
            if line and bare(line[0]) in seen:
                run.append(line)
                continue
            if run and len(text[run[0].start() : run[-1].end()].encode()) >= least_bytes:
                gone[name].update(range(run[0].start(), run[-1].end()))
            run = []
        seen.update(map(bare, lines_of(text)))
    return gone


def repeated_passages(documents, least_tokens):
    seen, gone = set(), {}
    for name, text in documents:
        tokens = list(TOKEN.finditer(text))
        spans = [
            (a.start(), b.end()) for a, b in zip(tokens, tokens[least_tokens - 1 :], strict=False)
        ]
        gone[name] = {at for a, b in spans if text[a:b] in seen for at in range(a, b)}
        seen.update(text[a:b] for a, b in spans)
    return gone


def template_lines(text, boilerplate):
    """The characters of these lines, and of blank ones that have no other line on either side."""
    lines, gone = list(_LINE.finditer(text)), set()
    is_template = [line[0].strip() in boilerplate if line[0].strip() else None for line in lines]
    for at, line in enumerate(lines):
        sides = is_template[at::-1], is_template[at:]
        if {next((is_so for is_so in side if is_so is not None), None) for side in sides} in (
            {True},
            {True, None},
        ):
            gone.update(range(*line.span()))
    return gone


_PAIRED = [
    *(rf"(?ms)^[ \t]*({fence}).*?^[ \t]*({fence})" for fence in ("```", "~~~")),
    r"(?m)^[ \t]*(//|#)[^\n]*(\n)",
    *(rf"(?s)({quotes}).*?({quotes})" for quotes in ('"""', "'''")),
    r'(")[^"\n]*(")',
    r"(?s)(/\*).*?(\*/)",
    r"(?s)(<!--).*?(-->)",
]


def pairs_in(text):
    """The spans of each opener and of its closer."""
    for pattern in _PAIRED:
        yield from ((found.span(1), found.span(2)) for found in re.finditer(pattern, text))
    for opener, closer in ("()", "[]", "{}"):
        waiting = []
        for at, character in enumerate(text):
            if character == closer and waiting:
                yield waiting.pop(), (at, at + 1)
            waiting += [(at, at + 1)] * (character == opener)


def well_formed(text, gone, by_lines):
    """Less what would part a pair, or a letter from its marks."""
    kinds = "".join("m" if unicodedata.category(c)[0] == "M" else "x" for c in text)
    for letter in re.finditer(".m+", kinds):
        if not gone.issuperset(range(*letter.span())):
            gone = gone.difference(range(*letter.span()))
    pairs = list(pairs_in(text))
    while parted := [
        span
        for a, b in pairs
        if len({at in gone for at in (*range(*a), *range(*b))}) > 1
        for span in (a, b)
        if not gone.isdisjoint(range(*span))
    ]:
        for start, end in parted:
            if by_lines or text[start] in "`~":
                start = max(text.rfind("\n", 0, start) + by_lines, 0)
                end = text.find("\n", end - 1) + 1 or len(text)
            gone = gone.difference(range(start, end))
    return gone


def gone_from(documents, trim, **settings):
    gone = _repeated(documents, trim, **settings)
    return {name: well_formed(text, gone[name], trim != "passages") for name, text in documents}


def _repeated(documents, trim, trim_min_bytes=100, trim_min_tokens=50, templates=None, **others):
    """`templates` has for each id the boilerplate of its crawl."""
    if trim == "boilerplate":
        return {name: template_lines(text, templates[name]) for name, text in documents}
    if trim == "lines":
        return repeated_lines(documents, trim_min_bytes)
    if trim == "passages":
        return repeated_passages(documents, trim_min_tokens)
    return {name: set() for name, _ in documents}


def without(text, gone):
    return "".join(character for at, character in enumerate(text) if at not in gone)


def trimmed(documents, **settings):
    """What is left of each."""
    gone = gone_from(documents, **settings)
    return {name: without(text, gone[name]) for name, text in documents}


def patchwork(seed, count, syntax=()):
    """Texts spliced from pieces of earlier ones, so that repeats overlap each other."""
    chance, texts = random.Random(seed), []
    words = ["a", "bb", "Bb", "naïve", "漢", "字", "。", "🙂", "x" * 70, "é" * 150, "\0"]
    words += syntax
    gaps = [*" " * 12, *"\n" * 5, "", "  ", "\r\n", "\n\n", "\n \n", "\r", "\u3000", "\u2028"]

    def word():
        return chance.choice(words) if chance.random() < 0.7 else f"w{chance.randrange(10_000)}"

    for _ in range(count):
        text = ""
        for _ in range(chance.randrange(1, 6)):
            if texts and chance.random() < 0.7:
                source = chance.choice(texts[-5:] if chance.random() < 0.5 else texts)
                start = chance.randrange(len(source)) * (chance.random() < 0.8)
                text += source[start : start + chance.randrange(1, 600)]
            else:
                text += "".join(
                    word() + chance.choice(gaps) for _ in range(chance.randrange(1, 25))
                )
        texts.append(text)
    return texts
