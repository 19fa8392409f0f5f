"""Which lines of two pages are ignored, and which only one has. `pairs.py` defines the result."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.buffers import scratch
from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.machine import Array, i64, u64
from crawlsift.text.boilerplate import LEAST_COMPARED_BYTES, LEAST_VOTER_BYTES
from crawlsift.text.lines import Lines, addresses, compared, lines_of, size_of, templates_of
from crawlsift.text.pairs import PROSE_BYTES

IGNORED, OWN, _MARKED = 1, 2, 4
"""Bits of a line's state. An own line is one that the other page lacks."""


class Pages(NamedTuple):
    texts: pa.Array
    templates: pa.Table | None = None
    """The fields of `boilerplate.Template`, if anything is ignored."""
    is_question: Flags | None = None
    """Whether each is a row with a short answer, if any may be."""

    def take(self, rows: Numbers) -> "Pages":
        templates = None if self.templates is None else self.templates.take(rows)
        is_question = None if self.is_question is None else self.is_question[rows]
        return Pages(self.texts.take(rows), templates, is_question)

    def as_signed(self) -> pa.Array:
        """Each without its own boilerplate."""
        if self.templates is None:
            return self.texts
        columns = (self.templates[name].combine_chunks() for name in ("spans", "whole"))
        return compared(self.texts, *columns)


class Side(NamedTuple):
    """One page of each pair, for kernels."""

    address: Numbers
    lines: Lines
    state: Array


class Paired(NamedTuple):
    pages: tuple[Pages, Pages]
    sides: tuple[Side, Side]
    size: Numbers
    is_outweighed: Flags
    is_as_signed: Flags
    """Whether each page is compared without just its own boilerplate."""

    def texts(self, wanted: Numbers | None = None) -> tuple[pa.Array, pa.Array]:
        """As they are compared."""

        def stripped(texts: pa.Array, side: Side) -> pa.Array:
            spans = templates_of(texts, side.lines, side.state & IGNORED > 0)["spans"]
            if wanted is not None:
                texts, spans = texts.take(wanted), spans.take(wanted)
            return compared(texts, spans, pa.array(np.zeros(len(texts), np.bool_)))

        ours, theirs = map(stripped, (pages.texts for pages in self.pages), self.sides)
        return ours, theirs


def paired(ours: Pages, theirs: Pages) -> Paired:
    """The pages stay in memory for as long as the result does."""
    (first, first_whole), (second, second_whole) = _side(ours), _side(theirs)
    count = len(ours.texts)
    size, (is_outweighed, is_as_signed) = np.empty(count, np.int64), np.empty((2, count), np.bool_)
    most = int((np.diff(first.lines.offsets) + np.diff(second.lines.offsets)).max(initial=0))
    keys, seen = (
        scratch("line_keys", 2 * most + 1, np.uint64),
        scratch("seen", 2 * most + 1, np.uint8),
    )
    slots = scratch("line_slots", most, np.int64)
    whole = first_whole, second_whole
    _pair_lines(first, second, *whole, keys, seen, slots, size, is_outweighed, is_as_signed)
    return Paired((ours, theirs), (first, second), size, is_outweighed, is_as_signed)


def _side(pages: Pages) -> tuple[Side, Flags]:
    lines = lines_of(pages.texts)
    state, whole = np.zeros(len(lines.hashes), np.uint8), np.zeros(len(pages.texts), np.bool_)
    if pages.templates is not None and len(pages.texts):
        spans = pages.templates["spans"].combine_chunks()
        _mark(lines, np.array(spans.offsets), np.array(spans.values, np.int32), state)
        whole[:] = pages.templates["whole"].to_numpy()
    return Side(addresses(pages.texts), lines, state), whole


@kernel
def _mark(lines: Lines, bounds: Array, spans: Array, state: Array) -> None:
    for text in range(len(lines.offsets) - 1):
        span = i64(bounds[text])
        for line in range(lines.offsets[text], lines.offsets[text + 1]):
            while span < bounds[text + 1] - 1 and spans[span + 1] <= lines.starts[line]:
                span += 2
            if span < bounds[text + 1] - 1 and spans[span] <= lines.starts[line]:
                state[line] = _MARKED


@inlined
def _enter(
    side: Side, pair: int, bit: int, keys: Array, seen: Array, room: int, slots: Array
) -> int:
    """Notes in `seen` that this side has each of its lines, and whether as boilerplate."""
    first, count = side.lines.offsets[pair], side.lines.offsets[pair + 1] - side.lines.offsets[pair]
    for at in range(count):
        key = side.lines.hashes[first + at]
        slot = i64((key >> u64(32)) * u64(room) >> u64(32))
        while seen[slot] and keys[slot] != key:
            slot = slot + 1 if slot + 1 < room else 0
        keys[slot], slots[at] = key, slot
        seen[slot] |= bit | side.state[first + at]
    return count  # type: ignore[no-any-return]


@inlined
def _weigh(side: Side, pair: int, seen: Array, slots: Array) -> tuple[int, int, int]:
    """Sets the states. Gives the bytes of its content, of its own boilerplate and of such prose."""
    first, content, ignored, prose = side.lines.offsets[pair], 0, 0, 0
    for at in range(side.lines.offsets[pair + 1] - first):
        found = seen[slots[at]]
        is_ignored, is_own = found & _MARKED > 0, found & 3 != 3
        side.state[first + at] |= IGNORED * is_ignored + OWN * is_own
        size = size_of(side.address[pair], side.lines, first + at)
        content += size * (not is_ignored)
        ignored += size * (is_ignored and is_own)
        prose += size * (is_ignored and is_own and size >= PROSE_BYTES)
    return content, ignored, prose


@inlined
def _settle(side: Side, pair: int, was_whole: bool, is_whole: bool) -> bool:
    """Whether the same lines are ignored as when the page was signed."""
    is_same = True
    for line in range(side.lines.offsets[pair], side.lines.offsets[pair + 1]):
        if is_whole:
            side.state[line] &= ~IGNORED
        state = side.state[line]
        is_same &= (state & IGNORED > 0) == (state & _MARKED > 0 and not was_whole)
    return is_same


@kernel
def _pair_lines(
    ours: Side,
    theirs: Side,
    ours_whole: Flags,
    theirs_whole: Flags,
    keys: Array,
    seen: Array,
    slots: Array,
    size: Numbers,
    is_outweighed: Flags,
    is_as_signed: Flags,
) -> None:
    for pair in range(len(size)):
        count = ours.lines.offsets[pair + 1] - ours.lines.offsets[pair]
        room = 2 * (count + theirs.lines.offsets[pair + 1] - theirs.lines.offsets[pair]) + 1
        for slot in range(room):
            seen[slot] = 0
        _enter(ours, pair, 1, keys, seen, room, slots)
        _enter(theirs, pair, 2, keys, seen, room, slots[count:])
        a, b = _weigh(ours, pair, seen, slots), _weigh(theirs, pair, seen, slots[count:])
        size[pair] = max(a[0], b[0])
        is_whole = size[pair] < LEAST_COMPARED_BYTES
        differing = a[2] if size[pair] >= LEAST_VOTER_BYTES else a[1]
        is_outweighed[pair] = differing > size[pair] and not is_whole
        is_same = _settle(ours, pair, ours_whole[pair], is_whole)
        is_as_signed[pair] = _settle(theirs, pair, theirs_whole[pair], is_whole) and is_same
