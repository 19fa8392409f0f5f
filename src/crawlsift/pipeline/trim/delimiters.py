"""Keeps cuts from parting what belongs together: a pair of delimiters, or a letter and its marks.

Where a cut would take one of a pair and leave the other, both stay. Cuts only shrink here, so what
they take still stays in their witnesses.
"""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from crawlsift.native.arrays import bytes_of
from crawlsift.native.buffers import scratch
from crawlsift.native.compiling import helper, inlined, kernel
from crawlsift.native.machine import Array, i64, lowest_bit, u64
from crawlsift.pipeline.trim.covering import Cuts, count_characters
from crawlsift.text.segments import decode
from crawlsift.text.unicode import ASSIGNED, tables

_NESTS, _OPENS_A_LINE, _IS_A_LINE, _ENDS_WITH_ITS_LINE = 1, 2, 4, 8
_PAIRS = (
    *((fence, fence, _OPENS_A_LINE | _IS_A_LINE) for fence in ("```", "~~~")),
    *((comment, "\n", _OPENS_A_LINE) for comment in ("//", "#")),
    *((opener, closer, _NESTS) for opener, closer in ("()", "[]", "{}")),
    *((quotes, quotes, 0) for quotes in ('"""', "'''")),
    ('"', '"', _ENDS_WITH_ITS_LINE),
    ("/*", "*/", 0),
    ("<!--", "-->", 0),
)
_OPENER, _CLOSER = range(2)
_MOST_DEPTH, _MOST_PASSES = 1024, 16
_LINE_FEED, _SPACE, _TAB, _JOINER = 10, 32, 9, 0x200D


class Syntax(NamedTuple):
    spelling: Array
    """By kind of pair, its opener's and its closer's bytes, up to a 0."""
    rules: Array
    kinds_at: Array
    """By byte, a bit for each kind that has to look at it."""
    is_mark: Array
    """By code point."""


class Found(NamedTuple):
    """Scratch space for one text."""

    pairs: Array
    """Rows of the kind, and where its opener and its closer start."""
    open: Array
    """By kind, the openers that are not closed yet."""
    depth: Array
    next: Array
    """By kind, where its last delimiter ended."""


def well_formed(texts: pa.Array, cuts: Cuts, by_lines: bool) -> Cuts:
    """With `by_lines`, a delimiter stays with its whole line."""
    data, offsets = bytes_of(texts)
    kinds, longest = len(_PAIRS), int(np.diff(offsets).max(initial=0))
    pairs = scratch("delimiter_pairs", 6 * longest, np.int32)[: 6 * longest].reshape(-1, 3)
    found = Found(pairs, np.empty((kinds, _MOST_DEPTH), np.int64), *np.empty((2, kinds), np.int64))
    goes = scratch("goes", len(data), np.bool_)
    count = _spare(data, offsets, cuts, by_lines, _syntax(), found, goes)
    left = Cuts(*np.empty((len(Cuts._fields), count), np.int64))
    return left.first(_what_goes(data, offsets, cuts, by_lines, goes, left))


@cache
def _syntax() -> Syntax:
    spelling, kinds_at = np.zeros((len(_PAIRS), 2, 5), np.uint8), np.zeros(256, np.int64)
    for kind, (*delimiters, rules) in enumerate(_PAIRS):
        kinds_at[_LINE_FEED] |= bool(rules & _ENDS_WITH_ITS_LINE) << kind
        for side, delimiter in enumerate(delimiters):
            spelling[kind, side, : len(delimiter)] = list(delimiter.encode())
            kinds_at[ord(delimiter[0])] |= 1 << kind
    is_mark = np.zeros(len(tables().properties), np.bool_)
    points = np.flatnonzero(tables().properties[:0xF0000] & ASSIGNED).tolist()
    is_mark[[p for p in points if unicodedata.category(chr(p))[0] == "M" or p == _JOINER]] = True
    return Syntax(spelling, np.array([rules for *_, rules in _PAIRS]), kinds_at, is_mark)


@inlined
def _length(syntax: Syntax, kind: int, side: int) -> int:
    length = 1
    while syntax.spelling[kind, side, length]:
        length += 1
    return length


@inlined
def _stands_at(text: Array, at: int, syntax: Syntax, kind: int, side: int) -> bool:
    done = 0
    while at + done < len(text) and 0 < syntax.spelling[kind, side, done] == text[at + done]:
        done += 1
    return bool(syntax.spelling[kind, side, done] == 0)


@inlined
def _opens_a_line(text: Array, at: int) -> bool:
    while at and text[at - 1] in (_SPACE, _TAB):
        at -= 1
    return bool(at == 0 or text[at - 1] == _LINE_FEED)


@helper
def _find_pairs(text: Array, syntax: Syntax, found: Found) -> int:
    """Each kind is paired by itself, since nothing says which language a text is in."""
    count = 0
    for kind in range(len(syntax.rules)):
        found.depth[kind] = found.next[kind] = 0
    for at in range(len(text)):
        kinds = syntax.kinds_at[text[at]]
        while kinds:
            kind, kinds = lowest_bit(kinds), kinds & (kinds - 1)
            if at < found.next[kind]:
                continue
            rules, depth = syntax.rules[kind], found.depth[kind]
            if depth and _stands_at(text, at, syntax, kind, i64(_CLOSER)):
                if not rules & _IS_A_LINE or _opens_a_line(text, at):
                    found.pairs[count, 0], found.pairs[count, 2] = kind, at
                    found.pairs[count, 1] = found.open[kind, depth - 1]
                    found.depth[kind], count = depth - 1, count + 1
                    found.next[kind] = at + _length(syntax, kind, i64(_CLOSER))
            elif text[at] == _LINE_FEED and rules & _ENDS_WITH_ITS_LINE:
                found.depth[kind] = 0
            elif (
                depth < (_MOST_DEPTH if rules & _NESTS else 1)
                and _stands_at(text, at, syntax, kind, i64(_OPENER))
                and (not rules & _OPENS_A_LINE or _opens_a_line(text, at))
            ):
                found.open[kind, depth], found.depth[kind] = at, depth + 1
                found.next[kind] = at + _length(syntax, kind, i64(_OPENER))
    return count


@inlined
def _going(goes: Array, start: int, length: int) -> int:
    count = 0
    for at in range(start, start + length):
        count += goes[u64(at)]
    return count


@inlined
def _fill(goes: Array, value: bool) -> None:
    for at in range(len(goes)):
        goes[at] = value


@helper
def _keep(text: Array, goes: Array, start: int, end: int, rules: int, by_lines: bool) -> None:
    if by_lines or rules & _IS_A_LINE:
        while start and text[start - 1] != _LINE_FEED:
            start -= 1
        while end < len(text) and text[end - 1] != _LINE_FEED:
            end += 1
        start -= start > 0 and not by_lines  # or a fence would go on the line before it
    _fill(goes[start:end], False)


@helper
def _keep_pairs(text: Array, goes: Array, by_lines: bool, syntax: Syntax, found: Found) -> int:
    """A line that stays may bring back another's delimiter, so this repeats. Gives how many."""
    count, kept = _find_pairs(text, syntax, found), 0
    for turn in range(_MOST_PASSES):
        before = kept
        for number in range(count):
            pair = count - 1 - number if turn % 2 else number
            kind, opener, closer = found.pairs[pair, 0], found.pairs[pair, 1], found.pairs[pair, 2]
            first, second = _length(syntax, kind, i64(0)), _length(syntax, kind, i64(1))
            going = _going(goes, opener, first) + _going(goes, closer, second)
            if 0 < going < first + second:
                for start, length in (opener, first), (closer, second):
                    if _going(goes, start, length):
                        _keep(text, goes, i64(start), start + length, syntax.rules[kind], by_lines)
                kept += 2
        if kept == before:
            return kept
    _keep(text, goes, i64(0), len(text), i64(0), by_lines)
    return kept


@inlined
def _is_mark_at(text: Array, at: int, syntax: Syntax) -> bool:
    base = i64(text.ctypes.data)
    return at < len(text) and bool(syntax.is_mark[decode(base + at, base + len(text))[0]])


@helper
def _keep_marks(text: Array, goes: Array, edge: int, syntax: Syntax) -> None:
    if edge and _is_mark_at(text, edge, syntax) and goes[edge - 1] != goes[edge]:
        start, end = edge, edge
        while start and (text[start] & 0xC0 == 0x80 or _is_mark_at(text, start, syntax)):
            start -= 1
        while end < len(text) and (text[end] & 0xC0 == 0x80 or _is_mark_at(text, end, syntax)):
            end += 1
        _fill(goes[start:end], False)


@kernel
def _spare(
    data: Array,
    offsets: Array,
    cuts: Cuts,
    by_lines: bool,
    syntax: Syntax,
    found: Found,
    every: Array,
) -> int:
    """Marks the bytes that go. Gives how many cuts those make at most."""
    first, count = 0, len(cuts.texts)
    while first < len(cuts.texts):
        number, last = cuts.texts[first], first
        text = data[offsets[number] : offsets[number + 1]]
        goes = every[offsets[number] : offsets[number + 1]]
        _fill(goes, False)
        while last < len(cuts.texts) and cuts.texts[last] == number:
            _fill(goes[cuts.starts[last] : cuts.ends[last]], True)
            last += 1
        for cut in range(first, first if by_lines else last):
            _keep_marks(text, goes, cuts.starts[cut], syntax)
            _keep_marks(text, goes, cuts.ends[cut], syntax)
        first, count = last, count + _keep_pairs(text, goes, by_lines, syntax, found)
    return count


@kernel
def _what_goes(
    data: Array, offsets: Array, cuts: Cuts, by_lines: bool, goes: Array, out: Cuts
) -> int:
    count = 0
    for cut in range(len(cuts.texts)):
        base = i64(offsets[cuts.texts[cut]])
        at, end = base + cuts.starts[cut], base + cuts.ends[cut]
        counted, target = at, cuts.targets[cut]
        while at < end:
            start, is_cut = at, goes[at]
            if at == base + cuts.starts[cut] and _going(goes, at, end - at) == end - at:
                at = end  # as nearly all do, which is quicker to see
            while at < end and goes[at] == is_cut:
                at += 1
            if is_cut:
                if not by_lines:  # whose witness has the lines in any order
                    counted, target = start, target + count_characters(data, counted, start)
                out.texts[count], out.targets[count] = cuts.texts[cut], target
                out.starts[count], out.ends[count] = start - base, at - base
                count += 1
    return count
