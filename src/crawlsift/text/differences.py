"""The second check on many pairs. `distinct.py` defines the result."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.native import buffers
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.buffers import scratch
from crawlsift.native.compiling import helper, inlined, kernel
from crawlsift.native.machine import Array, copy_bytes, i64, load8, store8, u64
from crawlsift.text.distinct import (
    MIDDLING_BYTES,
    MOST_NAMES,
    OPENING,
    PASSAGE,
    PICTURES,
    QUESTION,
    SHINGLE,
    SHORT_BYTES,
    SIGNS,
    SLIPS_FOR_A_FIGURE,
    SUBJECT,
    TITLE,
    TITLE_BYTES,
)
from crawlsift.text.lines import content_of
from crawlsift.text.options import TextOptions
from crawlsift.text.pairing import IGNORED, OWN, Paired, Side
from crawlsift.text.reasons import Reason, Strictness
from crawlsift.text.segments import decode
from crawlsift.text.shingling import normalized_batch
from crawlsift.text.unicode import UNSPACED, WORD, tables

_PARTS = 2
"""Of a page's own lines: its first line, and the others."""
_SIGNS = tuple(map(ord, SIGNS))
_QUESTION_MARK = ord("?")
_LINE_FEED, _SPACE, _COMMA, _HYPHEN, _STOP, _ZERO, _NINE, _MINUS = map(ord, "\n ,-.09−")
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_, _NOISY, _FIGURES, _WORDS, _CODE = map(int, Strictness)
_NONE, _PASSAGES, _TERMS, _NAMES = map(
    int, (Reason.NONE, Reason.PASSAGES, Reason.TERMS, Reason.NAMES)
)


class Terms(NamedTuple):
    """Part i has the terms bounds[i] to bounds[i + 1]."""

    hashes: NDArray[np.uint64]
    is_figure: Flags
    is_asked: Flags
    bounds: Numbers
    is_title: Flags
    """By part."""


class Table(NamedTuple):
    """Counts by hash. A key of 0 is an empty slot."""

    keys: NDArray[np.uint64]
    counts: Numbers


def differences(
    pairs: Paired, strictness: Strictness, text_options: TextOptions
) -> NDArray[np.uint8]:
    """A `Reason` for each pair."""
    ours, theirs = (_terms(_own_lines(side), text_options) for side in pairs.sides)
    most = (np.diff(ours.bounds[::_PARTS]) + np.diff(theirs.bounds[::_PARTS])).max(initial=0)
    room = 2 * int(most) + 1
    table = Table(scratch("term_keys", room, np.uint64), scratch("term_counts", room, np.int64))
    reasons = np.empty(len(pairs.size), np.uint8)
    _judge(ours, theirs, pairs.size, int(strictness), table, reasons)
    return reasons


def _own_lines(side: Side) -> pa.Array:
    lengths = (side.lines.ends - side.lines.starts + 1)[side.state & (OWN | IGNORED) == OWN]
    data = np.empty(lengths.sum(dtype=np.int64), np.uint8)
    offsets = np.zeros(_PARTS * len(side.address) + 1, np.int64)
    _copy_own_lines(side, data, offsets)
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, data)))


def _terms(texts: pa.Array, text_options: TextOptions) -> Terms:
    places, memory = _normalized(texts, text_options)
    is_title = np.asarray(pc.less_equal(pc.binary_length(texts), TITLE_BYTES)).copy()
    is_title[is_title] = pc.match_substring_regex(texts.filter(is_title), TITLE)
    is_figure, is_asked = np.empty((2, len(memory)), np.bool_)
    terms = Terms(np.empty(len(memory), np.uint64), is_figure, is_asked, places * 0, is_title)
    _cut_terms(places, tables().properties, terms)
    return terms


def _normalized(texts: pa.Array, text_options: TextOptions) -> tuple[Numbers, Array]:
    """The addresses that bound them, and the memory that they lie in."""
    sizes, batches = np.zeros(len(texts) + 1, np.int64), [np.empty(0, np.uint8)]
    for rows, batch in buffers.batches(texts):
        places, memory = normalized_batch(batch, text_options)
        sizes[1:][rows], (start, stop) = np.diff(places), places[[0, -1]] - memory.ctypes.data
        batches.append(memory.view(np.uint8)[start:stop].copy())
    memory = np.concatenate(batches)
    return np.cumsum(sizes) + memory.ctypes.data, memory


@kernel
def _copy_own_lines(side: Side, data: Array, offsets: Numbers) -> None:
    base = i64(data.ctypes.data)
    out = base
    for page in range(len(side.address)):
        first, stop = side.lines.offsets[page], side.lines.offsets[page + 1]
        while first < stop and side.state[first] & IGNORED:
            first += 1
        for part in range(_PARTS):
            for line in range(first + part, stop if part else min(first + 1, stop)):
                if side.state[line] & (OWN | IGNORED) == OWN:
                    begin, end = content_of(side.address[page], side.lines, line)
                    copy_bytes(out, begin, end - begin)
                    store8(out + end - begin, _LINE_FEED)
                    out += end - begin + 1
            offsets[_PARTS * page + part + 1] = out - base


@inlined
def _is_digit_at(at: int, end: int) -> bool:
    return at < end and _ZERO <= load8(at) <= _NINE


@inlined
def _mixed(value: int, point: int) -> int:
    value = (value ^ u64(point)) * _SPREAD
    return value ^ value >> u64(29)  # type: ignore[no-any-return]


@kernel
def _cut_terms(places: Numbers, properties: Array, terms: Terms) -> None:
    count = first = 0
    for text in range(len(places) - 1):
        at, end, first = places[text], places[text + 1], first if text % _PARTS else count
        leading, in_word, after_digit = u64(0), False, False
        while at < end:
            point, at = decode(at, end)
            is_digit = _ZERO <= point <= _NINE
            is_decimal = after_digit and point in (_STOP, _COMMA) and _is_digit_at(at, end)
            if properties[point] & (WORD | UNSPACED) or is_decimal:
                is_unspaced = properties[point] & UNSPACED > 0
                if is_unspaced or not in_word:
                    terms.hashes[count], terms.is_figure[count] = leading, is_digit or leading != 0
                    terms.is_asked[count] = False
                    count, leading = count + 1, u64(0)
                terms.hashes[count - 1] = _mixed(terms.hashes[count - 1], point)
                in_word = not is_unspaced
            else:
                in_word, is_sign = False, point in _SIGNS
                for low, high in PICTURES:
                    is_sign |= low <= point <= high
                if point in (_HYPHEN, _MINUS):
                    point = _HYPHEN
                    is_sign = _is_digit_at(at + (at < end and load8(at) == _SPACE), end)
                if point == _QUESTION_MARK and (at == end or load8(at) == _SPACE):
                    for term in range(max(count - QUESTION, first), count):
                        terms.is_asked[term] = True
                elif is_sign and count > first:
                    terms.hashes[count - 1] = _mixed(terms.hashes[count - 1], point)
                    terms.is_figure[count - 1] = True
                elif is_sign:
                    leading = _mixed(leading, point)
            after_digit = is_digit
        terms.bounds[text + 1] = count


@inlined
def _slot_of(table: Table, room: int, key: int) -> int:
    slot = i64((key >> u64(32)) * u64(room) >> u64(32))
    while table.keys[slot] and table.keys[slot] != key | u64(1):
        slot = slot + 1 if slot + 1 < room else 0
    return slot  # type: ignore[no-any-return]


@inlined
def _add(table: Table, room: int, key: int, amount: int) -> None:
    slot = _slot_of(table, room, key)
    table.counts[slot] = amount + (table.counts[slot] if table.keys[slot] else 0)
    table.keys[slot] = key | u64(1)


@inlined
def _shingle(hashes: Array, at: int) -> int:
    value = u64(0)
    for term in range(at, at + SHINGLE):
        value = _mixed(value, hashes[term])
    return value  # type: ignore[no-any-return]


@helper
def _has_passage(ours: Array, theirs: Array, table: Table) -> bool:
    room = 2 * len(theirs) + 1
    for slot in range(room):
        table.keys[slot] = 0
    for at in range(len(theirs) - SHINGLE + 1):
        _add(table, room, _shingle(theirs, at), 0)
    own_from = 0
    for at in range(len(ours)):
        if at + SHINGLE <= len(ours) and table.keys[_slot_of(table, room, _shingle(ours, at))]:
            own_from = at + SHINGLE
        if at + 1 - own_from >= PASSAGE:
            return True
    return False


@helper
def _own_terms(
    terms: Terms, pair: int, side: int, size: int, strictness: int, table: Table, room: int
) -> tuple[bool, bool]:
    """Whether one of the side's surplus stands where it counts, and whether they are a name."""
    is_telling, words, slips, singles, total = False, 0, 0, 0, 0
    first, later = terms.bounds[_PARTS * pair], terms.bounds[_PARTS * pair + 1]
    is_short = size < (MIDDLING_BYTES if strictness == _CODE else SHORT_BYTES)
    for at in range(first, terms.bounds[_PARTS * pair + _PARTS]):
        least = 1 if is_short or terms.is_asked[at] else 0
        if not least and size < MIDDLING_BYTES and at < later:
            if terms.is_title[_PARTS * pair]:
                least = 1 if at - first < SUBJECT else 2
            elif at - first < OPENING or terms.is_figure[at]:
                least = 1
        if least and (terms.is_figure[at] or strictness >= _WORDS):
            is_telling |= side * table.counts[_slot_of(table, room, terms.hashes[at])] >= least
    for at in range(terms.bounds[_PARTS * pair], terms.bounds[_PARTS * pair + _PARTS]):
        slot = _slot_of(table, room, terms.hashes[at])
        more = side * table.counts[slot]
        if more > 0 and (strictness <= _NOISY or not terms.is_figure[at]):
            slips += not terms.is_figure[at]
            words, singles, total = words + 1, singles + (more == 1), total + more
            table.counts[slot] = 0
    if strictness == _NOISY:
        is_telling = words > slips and slips <= SLIPS_FOR_A_FIGURE * (words - slips)
    return is_telling, 0 < words <= MOST_NAMES and 2 * singles <= total


@kernel
def _judge(
    ours: Terms,
    theirs: Terms,
    size: Numbers,
    strictness: int,
    table: Table,
    reasons: Array,
) -> None:
    for pair in range(len(size)):
        a = ours.hashes[ours.bounds[_PARTS * pair] : ours.bounds[_PARTS * pair + _PARTS]]
        b = theirs.hashes[theirs.bounds[_PARTS * pair] : theirs.bounds[_PARTS * pair + _PARTS]]
        may_have = strictness >= _WORDS and min(len(a), len(b)) >= PASSAGE
        if may_have and _has_passage(a, b, table) and _has_passage(b, a, table):
            reasons[pair] = _PASSAGES
            continue
        room = 2 * (len(a) + len(b)) + 1
        for slot in range(room):
            table.keys[slot] = 0
        for key in a:
            _add(table, room, key, 1)
        for key in b:
            _add(table, room, key, -1)
        first = _own_terms(ours, pair, i64(1), size[pair], strictness, table, room)
        second = _own_terms(theirs, pair, i64(-1), size[pair], strictness, table, room)
        is_enough = first[0] + second[0] >= (1 if strictness == _FIGURES else 2)
        if strictness >= _NOISY and is_enough:
            reasons[pair] = _TERMS
        else:
            names = int(first[1]) + int(second[1])
            reasons[pair] = _NAMES if names >= (1 if strictness == _NOISY else 2) else _NONE
