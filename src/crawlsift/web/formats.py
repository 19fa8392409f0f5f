"""Numbers and crawled text as the pages show them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from crawlsift.sketches.expression import Expression, fold
from crawlsift.text.diff import Segment

_SEGMENT_CHARACTERS = 400
_HUNK_SEGMENTS = 24
_OPERANDS = 6
_LEAST_CONTEXT = 12
_WORD = re.compile(r"\d[\d.-]*\d|[^\W_]+|.", re.DOTALL)  # a date is one


def count(number: int) -> str:
    return f"{number:,}"


def counted(number: int, noun: str) -> str:
    return f"{count(number)} {noun if number == 1 else noun + 's'}"


def compact(number: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:g}{letter}"
    return f"{number:g}"


def size(number: float) -> str:
    """Of bytes, to three digits."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if number < 999.5:
            return f"{number:.3g} {unit}"
        number /= 1000
    return f"{number:,.1f} PB"


def share(part: float, whole: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if part <= 0 or not whole:
        return "0%"
    if part >= whole:
        return "100%"
    return "<0.1%" if part < whole / 1000 else f"{min(part / whole, 0.999):.1%}"


def similarity(jaccard: float) -> str:
    """Rounded down, so that it never seems to reach a threshold that it misses."""
    return f"{math.floor(jaccard * 1000 + 1e-9) / 1000:.3f}"


def interval(low: int, high: int) -> str:
    return "±0" if low == high else f"{count(low)}–{count(high)}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{2 if seconds < 10 else 1}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def clipped(text: str, most: int) -> str:
    """Both ends are kept, since URLs and names differ at either."""
    if len(text) <= most:
        return text
    head = (most - 1) * 2 // 5
    return f"{text[:head]}…{text[head + 1 - most :]}"


def told_apart(texts: Iterable[str], most: int) -> dict[str, str]:
    """Each text clipped. Where that would make several look the same, the part that differs."""
    labels = {text: clipped(text, most) for text in texts}

    def schema_groups() -> list[list[str]]:
        groups = defaultdict(list)
        for text, label in labels.items():
            groups[label].append(text)
        return [group for group in groups.values() if len(group) > 1]

    words = {text: _WORD.findall(text) for group in schema_groups() for text in group}
    common = set.intersection(*map(set, words.values())) if words else set()
    labels |= {text: _with_less_of(common, own, most) for text, own in words.items()}
    for group in schema_groups():
        start = max(Prefix.similarity(min(group), max(group)) - most // 2, 0)
        for text in group:
            rest = "…" * bool(start) + text[start:]
            labels[text] = rest if len(rest) <= most else f"{rest[: most - 1]}…"
    return labels


def _with_less_of(common: set[str], words: list[str], most: int) -> str:
    """The runs of common words share the room that the others leave."""
    runs = [(is_common, "".join(run)) for is_common, run in groupby(words, common.__contains__)]
    spare = most - sum(len(run) for is_common, run in runs if not is_common)
    room = spare // max(sum(is_common for is_common, _ in runs), 1)
    shown = (
        run if not is_common else clipped(run, room) if room >= _LEAST_CONTEXT else "…"
        for is_common, run in runs
    )
    return clipped("".join(shown), most)


def address(url: str | None, id: str) -> str:
    """What a document is called on a page. `lookups.named` finds it by this."""
    return url.partition("://")[2] if url and is_web_url(url) else url or id


def moment(iso: str) -> str:
    return f"{iso[:16].replace('T', ' ')} UTC"


def grouped(expression: Expression) -> str:
    """With each operation in brackets, and each glob as the crawls that it matched."""

    def bracketed(operator: str, operands: list[str]) -> str:
        if (more := len(operands) - _OPERANDS) > 1:
            operands = [*operands[: _OPERANDS - 1], f"… {more:,} more …", operands[-1]]
        return f"({f' {operator} '.join(operands)})"

    def quoted(name: str) -> str:
        return '"{}"'.format(name.replace('"', '""')) if re.search(r"[\s|&()'\"]", name) else name

    spelled = fold(expression, quoted, bracketed)
    return spelled if isinstance(expression, str) else spelled[1:-1]


def is_web_url(url: str | None) -> bool:
    return bool(url and re.fullmatch(r"https?://[^\s\0-\x1f]{1,2000}", url, re.I | re.A))


class SideBySide(NamedTuple):
    """Passages that differ, parted by the `skipped` segments between them."""

    hunks: list[list[Segment]]
    changes_left_out: int
    removed: int
    added: int
    is_whole: bool


def _shortened(text: str) -> str:
    """A long passage without its middle. It is cut between words, if it has spaces."""
    if len(text) <= _SEGMENT_CHARACTERS:
        return text
    half = _SEGMENT_CHARACTERS * 2 // 5
    head = re.sub(r"\s+\S*$", "", text[:half]) or text[:half]
    tail = re.sub(r"^\S*\s+", "", text[-half:]) or text[-half:]
    return f"{head} [… {counted(len(text) - len(head) - len(tail), 'more character')} …] {tail}"


def side_by_side(diff: Sequence[Segment], most_hunks: int | None) -> SideBySide:
    """With no limit on hunks, no passage is shortened either."""
    hunks: list[list[Segment]] = [[]]
    for segment in diff:
        shown: Segment = {**segment, "text": _shortened(segment["text"])} if most_hunks else segment
        if segment["op"] == "skipped":
            hunks += [[shown], []]
        elif segment["op"] == "same" and len(hunks[-1]) >= _HUNK_SEGMENTS:
            hunks.append([shown])
        else:
            hunks[-1].append(shown)
    hunks = [hunk for hunk in hunks if hunk]
    changed = [at for at, hunk in enumerate(hunks) if hunk[0]["op"] != "skipped"]
    left_out = changed[most_hunks:] if most_hunks else []
    removed, added = (sum(s["words"] for s in diff if s["op"] == op) for op in ("removed", "added"))
    is_whole = not left_out and [segment for hunk in hunks for segment in hunk] == list(diff)
    return SideBySide(hunks[: min(left_out, default=None)], len(left_out), removed, added, is_whole)
