"""From the first place of each unit to the cuts of a batch of texts."""

from typing import NamedTuple

import numpy as np

from crawlsift.native.buffers import scratch
from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.machine import Array, i64, u64
from crawlsift.pipeline.trim.units import Units, is_ascii_space


class Cuts(NamedTuple):
    """In the order of the texts, and within each of its bytes. None overlap."""

    texts: Array
    starts: Array
    ends: Array
    """In bytes of the text."""
    targets: Array
    """The place where the cut's text first stands."""

    @classmethod
    def at_most(cls, count: int) -> "Cuts":
        return cls(*(scratch(f"cut_{name}", count, np.int64) for name in cls._fields))

    def first(self, count: int) -> "Cuts":
        return Cuts(*(column[:count] for column in self))


def cut_lines(
    units: Units, ranks: Array, firsts: Array, offset_bits: int, least_bytes: int
) -> Cuts:
    """Each run of repeated lines that is long enough, parted where its witness changes."""
    cuts = Cuts.at_most(len(firsts))
    return cuts.first(_cut_lines(units, ranks, firsts, offset_bits, least_bytes, cuts))


def cut_passages(units: Units, ranks: Array, firsts: Array, offset_bits: int) -> Cuts:
    """All that repeated stretches cover, parted so that each cut is one piece of its target."""
    cuts = Cuts.at_most(len(firsts))
    return cuts.first(_cut_passages(units, ranks, firsts, offset_bits, cuts))


@inlined
def _is_blank(data: Array, start: int, end: int) -> bool:
    while start < end and is_ascii_space(i64(data[start])):
        start += 1
    return start == end


@inlined
def _past_break(units: Units, text: int, line: int) -> int:
    is_last = line + 1 == units.bounds[text + 1]
    return int(units.offsets[text + 1] if is_last else units.starts[line + 1])


@kernel
def _cut_lines(
    units: Units, ranks: Array, firsts: Array, offset_bits: int, least_bytes: int, out: Cuts
) -> int:
    count = 0
    for text in range(len(ranks)):
        line, last, base = units.bounds[text], units.bounds[text + 1], units.offsets[text]
        while line < last:
            stop = line
            while stop < last and firsts[stop] >> offset_bits < ranks[text]:
                stop += 1
            if (
                stop > line
                and _past_break(units, text, stop - 1) - units.starts[line] >= least_bytes
            ):
                # A blank line goes with the cut beside it. Or every paragraph would be two cuts.
                has_words = False
                for at in range(line, stop):
                    is_blank = _is_blank(units.data, i64(units.starts[at]), units.ends[at])
                    if at == line or (
                        has_words
                        and not is_blank
                        and firsts[at] >> offset_bits != out.targets[count - 1] >> offset_bits
                    ):
                        out.texts[count], out.starts[count] = text, units.starts[at] - base
                        out.targets[count] = firsts[at]
                        count += 1
                    elif not (has_words or is_blank):
                        out.targets[count - 1] = firsts[at]
                    has_words |= not is_blank
                    out.ends[count - 1] = _past_break(units, text, at) - base
            line = stop + 1
    return count


@inlined
def count_characters(data: Array, start: int, end: int) -> int:
    count = 0
    for at in range(start, end):
        count += data[u64(at)] & 0xC0 != 0x80
    return count


@kernel
def _cut_passages(units: Units, ranks: Array, firsts: Array, offset_bits: int, out: Cuts) -> int:
    count = 0
    for text in range(len(ranks)):
        unit, last, base = units.bounds[text], units.bounds[text + 1], units.offsets[text]
        covered, shift = -1, 0
        while unit < last:
            if firsts[unit] >> offset_bits >= ranks[text]:
                unit += 1
                continue
            is_joined = units.starts[unit] <= covered
            if not (is_joined and firsts[unit] - units.characters[unit] == shift):
                # Of the stretches that join the last cut, the one that reaches furthest.
                later = unit
                while later < last and units.starts[later] <= covered:
                    unit = later if firsts[later] >> offset_bits < ranks[text] else unit
                    later += 1
                if not (is_joined and firsts[unit] - units.characters[unit] == shift):
                    start = max(i64(units.starts[unit]), covered)
                    out.texts[count], out.starts[count] = text, start - base
                    skipped = count_characters(units.data, units.starts[unit], start)
                    out.targets[count] = firsts[unit] + skipped
                    shift = firsts[unit] - units.characters[unit]
                    count += 1
            covered = i64(units.ends[unit])
            out.ends[count - 1] = covered - base
            unit += 1
    return count


def in_characters(data: Array, offsets: Array, cuts: Cuts) -> tuple[Array, Array]:
    """The starts and ends of the cuts, counted in characters."""
    starts, ends = np.empty_like(cuts.starts), np.empty_like(cuts.ends)
    _in_characters(data, offsets, cuts, starts, ends)
    return starts, ends


@kernel
def _in_characters(data: Array, offsets: Array, cuts: Cuts, starts: Array, ends: Array) -> None:
    for cut in range(len(starts)):
        base = offsets[cuts.texts[cut]]
        follows = cut > 0 and cuts.texts[cut - 1] == cuts.texts[cut]
        at, seen = (cuts.ends[cut - 1], ends[cut - 1]) if follows else (0, 0)
        starts[cut] = seen + count_characters(data, base + at, base + cuts.starts[cut])
        ends[cut] = starts[cut] + count_characters(
            data, base + cuts.starts[cut], base + cuts.ends[cut]
        )
