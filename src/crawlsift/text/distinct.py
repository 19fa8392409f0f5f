"""The second check, in plain Python. `differences.py` is tested against it.

Two similar texts are distinct if each says something that the other does not. It looks at the
lines that only one of them has, cut into terms: words and figures, each with the signs after it.
"""

import re
from collections import Counter
from typing import NamedTuple

from crawlsift.text import reference
from crawlsift.text.boilerplate import lines
from crawlsift.text.options import TextOptions
from crawlsift.text.reasons import Reason, Strictness

PASSAGE, SHINGLE = 20, 5
"""A passage is so many terms in a row that lie in no shingle of the other's."""
SHORT_BYTES, MIDDLING_BYTES = 400, 2_500
OPENING, QUESTION = 20, 12
"""So many terms count at the start of the first line, and before a question mark."""
TITLE, TITLE_BYTES, SUBJECT = r" [-–—|·] ", 120, 2
"""A page's title goes on to name its section, site and version. Its first terms count."""
MOST_NAMES, SLIPS_FOR_A_FIGURE = 16, 2
SIGNS = "+*/=<>%^#$€£¥±×÷≠≤≥"
PICTURES = (0x2190, 0x2BFF), (0x1F000, 0x1FAFF)
"""Arrows, operators, shapes and emoji are signs too."""
MINUSES = "-−"
"""Before a figure they are signs, and elsewhere dashes."""

_TERM = re.compile(r"(?P<word>(?:w|d|(?<=d),(?=d))+|u)|s|-(?= ?d)|\?(?![^ ])")


class Term(NamedTuple):
    spelling: str
    is_figure: bool
    """It starts with a digit, or has a sign."""


def terms(parts: list[str], text_options: TextOptions) -> tuple[list[Term], list[int], list[Term]]:
    """Those of some groups of lines, their count up to each group's end, and the questions'."""
    found: list[Term] = []
    leading, counts, asked = "", [], set[int]()
    for normalized in (reference.normalize(part, text_options) for part in parts):
        for match in _TERM.finditer("".join(map(_kind, normalized))):
            spelled = normalized[match.start() : match.end()].replace("−", "-")
            if match["word"]:
                found.append(Term(leading + spelled, bool(leading) or match[0][0] == "d"))
                leading = ""
            elif match[0] == "?":
                asked.update(range(len(found))[-QUESTION:])
            elif found:
                found[-1] = Term(found[-1].spelling + spelled, True)
            else:
                leading += spelled
        leading = ""
        counts.append(len(found))
    return found, counts, [found[at] for at in asked]


def _kind(character: str) -> str:
    for kind, characters in ("d", "0123456789"), (",", ".,"), ("s", SIGNS), ("-", MINUSES):
        if character in characters:
            return kind
    kind = reference.kind_of(character)
    if kind not in "wu" and any(low <= ord(character) <= high for low, high in PICTURES):
        return "s"
    return character if character in " ?" else kind


def difference(
    a: str, b: str, size: int, strictness: Strictness, text_options: TextOptions
) -> Reason:
    """Of two texts as they are compared. `size` is that of the larger content."""
    first, second = ([line.content.decode() for line in lines(text)] for text in (a, b))
    sides = [_own(first, {*second}, text_options), _own(second, {*first}, text_options)]
    every = [side.first + side.later for side in sides]
    counts = list(map(Counter, every))
    surplus = [counts[0] - counts[1], counts[1] - counts[0]]
    if strictness >= Strictness.WORDS and _has_passage(*every) and _has_passage(*every[::-1]):
        return Reason.PASSAGES

    def has_a_telling_term(side: _Own, more: Counter[Term]) -> bool:
        if strictness == Strictness.NOISY:
            figures = sum(term.is_figure for term in more)
            return figures > 0 and len(more) - figures <= SLIPS_FOR_A_FIGURE * figures
        if size < (MIDDLING_BYTES if strictness == Strictness.CODE else SHORT_BYTES):
            telling = side.first + side.later
        elif size >= MIDDLING_BYTES:
            telling = side.asked
        elif side.is_titled:
            telling = side.asked + side.first[:SUBJECT] + [t for t in side.first if more[t] > 1]
        else:
            telling = side.asked + side.first[:OPENING] + [t for t in side.first if t.is_figure]
        return any(t in more and (t.is_figure or strictness >= Strictness.WORDS) for t in telling)

    # A model cannot tell "C" from "C++", of which only one has a sign.
    enough = any if strictness == Strictness.FIGURES else all
    if strictness >= Strictness.NOISY and enough(map(has_a_telling_term, sides, surplus)):
        return Reason.TERMS
    # To the other measures, a recurring figure is too often the number of a section.
    with_figures = strictness <= Strictness.NOISY
    names = ([n for t, n in more.items() if with_figures or not t.is_figure] for more in surplus)
    # Measures that forgive noise would forgive `sqrt_round` beside `sqrt` too.
    enough = any if strictness == Strictness.NOISY else all
    return Reason.NAMES if enough(map(_is_a_name, names)) else Reason.NONE


class _Own(NamedTuple):
    """The terms of the lines that the other text lacks."""

    first: list[Term]
    later: list[Term]
    asked: list[Term]
    is_titled: bool


def _own(ours: list[str], theirs: set[str], text_options: TextOptions) -> _Own:
    parts = ["\n".join(n for n in part if n not in theirs) for part in (ours[:1], ours[1:])]
    found, (count, _), asked = terms(parts, text_options)
    is_titled = len(parts[0].encode()) < TITLE_BYTES and bool(re.search(TITLE, parts[0]))
    return _Own(found[:count], found[count:], asked, is_titled)


def _has_passage(ours: list[Term], theirs: list[Term]) -> bool:
    shingles = {tuple(theirs[at : at + SHINGLE]) for at in range(len(theirs) - SHINGLE + 1)}
    is_own = [True] * len(ours)
    for at in range(len(ours) - SHINGLE + 1):
        if tuple(ours[at : at + SHINGLE]) in shingles:
            is_own[at : at + SHINGLE] = [False] * SHINGLE
    return bytes([1] * PASSAGE) in bytes(is_own)


def _is_a_name(words: list[int]) -> bool:
    """Noise makes many different words, each as a rule once. A name filled into a form recurs."""
    return 0 < len(words) <= MOST_NAMES and 2 * words.count(1) <= sum(words)
