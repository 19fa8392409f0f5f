"""A page's main text: the run of its lines with the most bytes, if each costs `PROSE_BYTES`."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.machine import Array, load8, u64
from crawlsift.text.lines import Lines, addresses, compared, content_of, lines_of, size_of
from crawlsift.text.pairing import OWN, Pages, paired
from crawlsift.text.pairs import PROSE_BYTES

LEAST_BYTES = 900
"""A shorter one is no article."""
MOST_OTHER_TEXT, MOST_OTHER_PROSE, SENTENCE_BYTES = 0.6, 0.15, 60
SAMPLE = 12
_EDGE = 32
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class MainTexts(NamedTuple):
    """Text i has its main text in lines first[i] up to stop[i]."""

    lines: Lines
    first: Numbers
    stop: Numbers
    size: Numbers

    def of(self, texts: pa.Array) -> pa.Array:
        has_one = self.first < self.stop
        starts, ends = np.zeros((2, len(texts)), np.int32)
        starts[has_one] = self.lines.starts[self.first[has_one]]
        ends[has_one] = self.lines.ends[self.stop[has_one] - 1]
        lengths = pc.binary_length(texts).fill_null(0).to_numpy().astype(np.int32)
        around = np.column_stack([starts * 0, starts, ends, lengths]).ravel()
        spans = pa.ListArray.from_arrays(np.arange(len(texts) + 1, dtype=np.int32) * 4, around)
        return compared(texts, spans, pa.array(np.zeros(len(texts), np.bool_)))


def main_texts(texts: pa.Array, lines: Lines | None = None) -> MainTexts:
    found = MainTexts(lines or lines_of(texts, hashed=False), *np.zeros((3, len(texts)), np.int64))
    _find(addresses(texts), found)
    return found


def has_other_prose(these: pa.Array, those: pa.Array) -> Flags:
    """Whether the first has much of its own outside its main text, and more than menus. The
    longest prose of some pages is a cookie notice that many hosts have."""
    side = paired(Pages(these), Pages(those)).sides[0]
    lines, found = side.lines, main_texts(these, side.lines)
    page = np.repeat(np.arange(len(these)), np.diff(lines.offsets))
    number = np.arange(len(page))
    is_outside = (number < found.first[page]) | (number >= found.stop[page])
    sizes, is_prose = lines.ends - lines.starts, lines.sizes >= SENTENCE_BYTES
    is_other = is_outside & (side.state & OWN > 0)
    other, other_prose, prose = (
        np.bincount(page, sizes * chosen, len(these))
        for chosen in (is_other, is_other & is_prose, is_prose)
    )
    is_much = other > MOST_OTHER_TEXT * found.size
    return np.asarray(is_much & (other_prose > MOST_OTHER_PROSE * prose))


def samples(texts: pa.Array, found: MainTexts) -> Array:
    """For each, the smallest hashes of how its paragraphs start and end, ascending and then ones.

    They take no tokens, and outlast other quotes, blanks and letter case.
    """
    sampled = np.full((len(texts), SAMPLE), 2**64 - 1, np.uint64)
    _sample(addresses(texts), found, sampled)
    return sampled


@kernel
def _find(texts: Numbers, found: MainTexts) -> None:
    for text in range(len(texts)):
        best = total = size = start = 0
        for line in range(found.lines.offsets[text], found.lines.offsets[text + 1]):
            if total <= 0:
                total, size, start = 0, 0, line
            own = size_of(texts[text], found.lines, line)
            total, size = total + own - PROSE_BYTES, size + own
            if total > best:
                best = total
                found.first[text], found.stop[text], found.size[text] = start, line + 1, size


@inlined
def _edge(at: int, stop: int, step: int) -> int:
    """A hash of the next letters and digits. It passes over U+2000 to U+2FFF, which are signs."""
    value, taken = u64(0), 0
    while at != stop and taken < _EDGE:
        byte, far = load8(at), at + 2 * step
        if (stop - far) * step > 0 and load8(at if step > 0 else far) == 0xE2:
            at = far
        elif byte >= 128 or 48 <= byte <= 57 or 97 <= byte | 32 <= 122:
            value, taken = (value ^ u64(byte | 32 * (byte < 128))) * _SPREAD, taken + 1
            value ^= value >> u64(29)
        at += step
    return value  # type: ignore[no-any-return]


@kernel
def _sample(texts: Numbers, found: MainTexts, sampled: Array) -> None:
    for text in range(len(texts)):
        own = sampled[text]
        for line in range(found.first[text], found.stop[text] * (found.size[text] >= LEAST_BYTES)):
            if found.lines.sizes[line] < PROSE_BYTES:
                continue
            start, end = content_of(texts[text], found.lines, line)
            for value in (_edge(start, end, 1), _edge(end - 1, start - 1, -1)):
                for at in range(SAMPLE):
                    if own[at] == value:
                        break
                    if own[at] > value:
                        own[at], value = value, own[at]
