"""Deduplication by brute force over Python sets, with no product code. For plain ASCII words."""

from collections import Counter


def shingles(text, size=5):
    tokens = text.lower().split()
    return {tuple(tokens[at : at + size]) for at in range(max(len(tokens) - size + 1, 1))}


def jaccard(a, b, size=5):
    x, y = shingles(a, size), shingles(b, size)
    return len(x & y) / len(x | y)


def boilerplate(texts, hosts):
    """The template lines of one crawl, for texts whose lines are all words."""
    pages = [set(filter(None, map(str.strip, (text or "").split("\n")))) for text in texts]
    common = {line for page in pages for line in page if sum(line in p for p in pages) >= 10}
    voters = [
        n
        for n, page in enumerate(pages)
        if texts.index(texts[n]) == n and sum(map(len, page - common)) >= 100
    ]
    votes = {line: [hosts[n] for n in voters if line in pages[n]] for line in common}
    return {line for line, on in votes.items() if len(on) >= max(10, 2 * len(set(on)))}


def contents(texts, hosts):
    """Each of a crawl's texts as `boilerplate = ignore` compares it."""
    template = boilerplate(texts, hosts)
    own = [[x.strip() for x in (t or "").split("\n") if x.strip() not in template] for t in texts]
    return ["\n".join(o) if sum(map(len, o)) >= 40 else t for o, t in zip(own, texts, strict=True)]


def decide(documents, threshold=0.8, size=5, compared=None):
    """`documents` are (id, text) in rank order. Gives each id's status and witness.

    `compared` has for each id what stands for its text in all but the search for copies.
    """
    outcomes, kept, by_bytes = {}, [], {}
    for name, text in documents:
        if not (text or "").strip():
            outcomes[name] = ("empty", None)
        elif text in by_bytes:
            status, witness = outcomes[by_bytes[text]]
            outcomes[name] = ("exact", by_bytes[text]) if status == "kept" else ("near", witness)
        else:
            by_bytes[text] = name
            own = shingles(compared[name] if compared else text, size)
            matches = (k for k, other in kept if len(own & other) / len(own | other) >= threshold)
            witness = next(matches, None)
            outcomes[name] = ("kept", None) if witness is None else ("near", witness)
            if witness is None:
                kept.append((name, own))
    return outcomes


def lines_of(text):
    return [line.strip() for line in text.split("\n") if line.strip()]


def in_pair(pages, ignored):
    """The lines that are compared of two texts, their size, and whether what is ignored of the
    first alone is more than that."""
    every = list(map(lines_of, pages))
    own = [[line for line in lines if line not in ignored] for lines in every]
    size = max(sum(map(len, lines)) for lines in own)
    if size < 40:
        return every, size, False
    least = 90 * (size >= 100)
    lost = [line for line in every[0] if line in ignored - {*every[1]} and len(line) >= least]
    return own, size, sum(map(len, lost)) > size


def are_distinct(pair, size):
    """The second check on two lists of lines, which have no signs, titles or questions."""
    own = [[line for line in ours if line not in theirs] for ours, theirs in (pair, pair[::-1])]
    words = [" ".join(lines).lower().split() for lines in own]

    def reasons(side):
        ours, theirs = words[side], words[1 - side]
        shared, more = shingles(" ".join(theirs)), Counter(ours) - Counter(theirs)
        held = {
            n + k
            for n in range(len(ours) - 4)
            if tuple(ours[n : n + 5]) in shared
            for k in range(5)
        }
        first = " ".join(line for line in pair[side][:1] if line in own[side]).lower().split()
        opening = first[:20] + [word for word in first if word[0].isdigit()]
        names = [count for word, count in more.items() if not word[0].isdigit()]
        return (
            any(held.isdisjoint(range(n, n + 20)) for n in range(len(ours) - 19)),
            any(word in more for word in (ours if size < 400 else opening * (size < 2500))),
            0 < len(names) <= 16 and 2 * names.count(1) <= sum(names),
        )

    return any(map(min, reasons(0), reasons(1)))


def main_text(lines):
    runs = (lines[a:b] for b in range(len(lines) + 1) for a in range(b, -1, -1))
    return max(runs, key=lambda run: sum(len(line) - 90 for line in run))


def decide_crawls(crawls, **settings):
    """`crawls` maps names to texts, with ids as `lakes.write_crawl` gives them."""
    ranked = [
        (f"{name}-{n}", text) for name in sorted(crawls) for n, text in enumerate(crawls[name])
    ]
    return decide(ranked, **settings)


PLAIN = {"boilerplate": "compare", "keep_distinct": False, "reposts": False}
# 64 bands of 2 miss a pair at 0.6 once in 10^12 times, so brute force is an exact oracle.
SURE_BANDING = {"bands": 64, "rows": 2} | PLAIN
