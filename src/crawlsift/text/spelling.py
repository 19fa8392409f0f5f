"""How much of one text another holds, if misspelt pieces count by degree.

A text is cut into equal pieces of up to PIECE characters. A piece belongs to the other text wholly
if some stretch of that is within 3 edits in 32 of it, not at all from 9, and by degree in between.
The stretch must lie within reach of where the piece's group of LANES would, in proportion.
"""

from ctypes import string_at
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from crawlsift.native.compiling import helper, inlined
from crawlsift.native.machine import I32, I64, INT, VOID, Array, i64, operation, read, splat, write
from crawlsift.text.options import TextOptions
from crawlsift.text.shingling import window_batches

PIECE, LANES = 32, 16
_WHOLLY, _NOT_AT_ALL = 3, 9
_MISSING = 12
"""A piece that is further off than this is not misspelt, but missing."""
_MISSPELT_FOR_A_MISSING, _PIECES_FOR_A_MISSING = 6, 50
_STEPS = _NOT_AT_ALL - _WHOLLY
"""Degrees are counted in whole numbers, so many to a character."""
_REACH, _MOST_SHIFT = 2048, 14_336
_NEARBY = 24
_CODE_POINTS = 0x110000
_TOPS, _LENGTHS, _DISTANCES, _ENDS = range(4)


class Speller(NamedTuple):
    """Scratch space. Between calls, `row_of` and `rows` are all 0."""

    row_of: NDArray[np.int32]
    """For each character that a group has, its row."""
    rows: NDArray[np.uint32]
    """For each piece of the group, a bit for each place at which it has that character."""
    lanes: NDArray[np.uint32]
    tally: NDArray[np.int64]
    """Of the last pair's pieces: all, the misspelt, and the missing."""


def speller() -> Speller:
    rows = np.zeros((PIECE * LANES + 1, LANES), np.uint32)
    lanes, tally = np.zeros((4, LANES), np.uint32), np.zeros(3, np.int64)
    return Speller(np.zeros(_CODE_POINTS, np.int32), rows, lanes, tally)


def characters(
    texts: pa.Array, text_options: TextOptions
) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """The code points of the normalized texts in turn, and how many each has."""
    normalized = [
        string_at(start, end - start).decode()
        for batch in window_batches(texts, text_options)
        for start, end in zip(*(side.tolist() for side in batch.normalized[:2]), strict=True)
    ]
    points = np.frombuffer("".join(normalized).encode("utf-32-le"), "<u4")
    return points, np.array(list(map(len, normalized)), np.int64)


@helper
def fuzzy_jaccard(a: Array, b: Array, scratch: Speller, least: float) -> float:
    """Of two texts' `characters`. For a pair that is under `least`, it may be any lower number."""
    scratch.tally[0] = scratch.tally[1] = scratch.tally[2] = 0
    both = _STEPS * (len(a) + len(b))
    needed = int(least * both / (1 + least)) - 1
    shared = _belonging(a, b, scratch, needed)
    if shared >= needed:
        shared = min(shared, _belonging(b, a, scratch, needed))
    return shared / max(both - shared, 1)


@inlined
def was_noise(scratch: Speller) -> bool:
    """Of the pair just scored. Noise misspells many pieces for each that it destroys, while pages
    of one template have pieces that are either the same or missing."""
    pieces, misspelt, missing = scratch.tally[0], scratch.tally[1], scratch.tally[2]
    return bool(missing <= misspelt / _MISSPELT_FOR_A_MISSING + pieces / _PIECES_FOR_A_MISSING)


@helper
def _belonging(ours: Array, theirs: Array, scratch: Speller, needed: int) -> int:
    """The sum of our characters' degrees; or 0 as soon as that cannot come to what is `needed`."""
    size, pieces = len(ours), -(-len(ours) // PIECE)
    reach = _REACH + min(abs(size - len(theirs)), _MOST_SHIFT)
    row_of, rows = i64(scratch.row_of.ctypes.data), i64(scratch.rows.ctypes.data)
    left, shift = _STEPS * size, 0
    for first in range(0, pieces, LANES):
        if left < needed:
            return 0
        count = min(LANES, pieces - first)
        start, stop = first * size // pieces, (first + count) * size // pieces
        _set_group(ours, first, count, pieces, scratch)
        low = max(start * len(theirs) // size - reach, 0)
        high = min(stop * len(theirs) // size + reach, len(theirs))
        # Where the last group left off comes first, since no stretch can do better than wholly.
        begin, end = max(start + shift - _NEARBY, low), min(stop + shift + _NEARBY, high)
        lost = misspelt = missing = 0
        for _ in range(2):
            text = i64(theirs.ctypes.data) + 4 * begin
            _scan(text, max(end - begin, 0), row_of, rows, i64(scratch.lanes.ctypes.data))
            lost = misspelt = missing = 0
            for lane in range(count):
                piece_end = (first + lane + 1) * size // pieces
                length = piece_end - (first + lane) * size // pieces
                distance = i64(scratch.lanes[_DISTANCES, lane])
                own = min(max(PIECE * distance - _WHOLLY * length, 0), _STEPS * length)
                is_missing = PIECE * distance > _MISSING * length
                lost, missing = lost + own, missing + is_missing
                misspelt += own > 0 and not is_missing
                if not own:
                    shift = begin + i64(scratch.lanes[_ENDS, lane]) - piece_end
            if not lost:
                break
            begin, end = low, high
        left -= lost
        scratch.tally[0] += count
        scratch.tally[1] += misspelt
        scratch.tally[2] += missing
        for character in ours[start:stop]:
            for lane in range(LANES * (scratch.row_of[character] > 0)):
                scratch.rows[scratch.row_of[character], lane] = 0
            scratch.row_of[character] = 0
    return left


@inlined
def _set_group(text: Array, first: int, count: int, pieces: int, scratch: Speller) -> None:
    used = 0
    for lane in range(count):
        start, stop = (first + lane) * len(text) // pieces, (first + lane + 1) * len(text) // pieces
        for at in range(start, stop):
            if not scratch.row_of[text[at]]:
                used += 1
                scratch.row_of[text[at]] = used
            scratch.rows[scratch.row_of[text[at]], lane] |= 1 << (at - start)
        scratch.lanes[_TOPS, lane] = 1 << (stop - start - 1)
        scratch.lanes[_LENGTHS, lane] = stop - start


@operation(VOID(INT, INT, INT, INT, INT))
def _scan(b: Any, text: Any, count: Any, row_of: Any, rows: Any, lanes: Any) -> None:
    """Myers's bit-parallel search, a piece to a lane: the least distance, and where that ends."""
    vector = ir.VectorType(I32, LANES)

    def field(number: int) -> Any:
        return b.add(lanes, I64(4 * LANES * number))

    def entry(address: Any, index: Any, size: int, kind: Any) -> Any:
        return read(b, b.add(address, b.mul(b.zext(index, I64), I64(size))), kind)

    def at_top(bits: Any) -> Any:
        return b.zext(b.icmp_unsigned("!=", b.and_(bits, tops), vector(0)), vector)

    tops, lengths = read(b, field(_TOPS), vector), read(b, field(_LENGTHS), vector)
    state = [
        cgutils.alloca_once_value(b, first)
        for first in (vector(-1), vector(0), lengths, lengths, vector(0))
    ]
    with cgutils.for_range(b, count) as loop:
        up, down, distance, least, end = map(b.load, state)
        row = entry(row_of, entry(text, loop.index, 4, I32), 4, I32)
        equal = entry(rows, row, 4 * LANES, vector)
        across = b.or_(b.xor(b.add(b.and_(equal, up), up), up), equal)
        more, less = b.or_(down, b.not_(b.or_(across, up))), b.and_(up, across)
        distance = b.sub(b.add(distance, at_top(more)), at_top(less))
        more, less, along = b.shl(more, vector(1)), b.shl(less, vector(1)), b.or_(equal, down)
        is_less = b.icmp_signed("<", distance, least)
        here = splat(b, b.trunc(b.add(loop.index, I64(1)), I32), LANES)
        after = (
            *(b.or_(less, b.not_(b.or_(along, more))), b.and_(more, along), distance),
            *(b.select(is_less, distance, least), b.select(is_less, here, end)),
        )
        for value, slot in zip(after, state, strict=True):
            b.store(value, slot)
    write(b, field(_DISTANCES), b.load(state[3]))
    write(b, field(_ENDS), b.load(state[4]))
