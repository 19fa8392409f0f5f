"""One page of a document's text, in pieces: boilerplate, cuts, and a passage that is marked."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from crawlsift.web.snapshot import Row

PAGE_CHARACTERS = 50_000
_BEFORE_A_PASSAGE = 1_000

Span = tuple[int, int]


class Piece(NamedTuple):
    text: str
    is_ignored: bool
    cut: Row | None
    is_marked: bool


class Excerpt(NamedTuple):
    start: int
    end: int
    pieces: list[Piece]


def passage_in(text: str, cuts: Sequence[Row], passage: str, by_lines: bool) -> list[Span]:
    """Where a witness keeps what was cut from another document."""
    left = list(text)
    for cut in cuts:
        left[cut["start"] : cut["end"]] = "\0" * (cut["end"] - cut["start"])
    uncut, spans, at = "".join(left), [], 0
    if not by_lines:
        start = uncut.find(passage)
        return [(start, start + len(passage))] * (start >= 0)
    missing = {line.rstrip("\r") for line in passage.split("\n") if line.strip()}
    for line in text.split("\n"):
        if (bare := line.rstrip("\r")) in missing and uncut.startswith(bare, at):
            missing.remove(bare)
            spans.append((at, at + len(bare)))
        at += len(line) + 1
    return spans


def excerpt(
    parts: Sequence[tuple[str, bool]], cuts: Sequence[Row], marks: Sequence[Span], start: int | None
) -> Excerpt:
    """With no `start`, it is the page that has the first mark."""
    text = "".join(part for part, _ in parts)
    if start is None:
        is_far = marks and marks[0][1] > PAGE_CHARACTERS
        start = max(marks[0][0] - _BEFORE_A_PASSAGE, 0) if is_far else 0
    start = min(start, max(len(text) - 1, 0))
    end = min(start + PAGE_CHARACTERS, len(text))
    of_parts = list(accumulate(len(part) for part, _ in parts))
    of_cuts = [cut[edge] for cut in cuts for edge in ("start", "end")]
    of_marks = [edge for span in marks for edge in span]

    def piece(first: int, last: int) -> Piece:
        cut, is_cut = divmod(bisect_right(of_cuts, first), 2)
        is_ignored, is_marked = (
            parts[bisect_right(of_parts, first)][1],
            bisect_right(of_marks, first) % 2,
        )
        return Piece(text[first:last], is_ignored, cuts[cut] if is_cut else None, bool(is_marked))

    edges = {start, end, *(at for at in (*of_parts, *of_cuts, *of_marks) if start < at < end)}
    return Excerpt(start, end, [piece(*span) for span in pairwise(sorted(edges))])
