"""What may repeat in a text: its lines, or each stretch of so many tokens. Both are *units*.

Units are compared byte for byte, whatever the analyzer, so that what is cut from one document
stands in another as it is.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from crawlsift.native.arrays import bytes_of
from crawlsift.native.buffers import scratch
from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.machine import (
    BLOCK,
    Array,
    bytes_within,
    first_bits,
    i64,
    lowest_bit,
    u64,
    without_lowest_bit,
)
from crawlsift.text.unicode import UNSPACED, tables

_SPACE, _LETTER, _ALONE = range(3)
_NEW_LINE, _RETURN = 10, 13
_OTHER_WIDE_SPACES = 0x85, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000
_breaks, _separators = bytes_within(9, 13), bytes_within(28, 32)
_wide_bytes = bytes_within(0x80, 0xFF)


class Units(NamedTuple):
    """Of a batch of texts. The arrays are scratch space, which the next batch overwrites."""

    data: Array
    offsets: Array
    """Text i is data[offsets[i]:offsets[i + 1]]."""
    bounds: Array
    """Its units are those from bounds[i] up to bounds[i + 1]."""
    starts: Array
    ends: Array
    """Where each lies in `data`. A line's break is not compared, and lies after its end."""
    characters: Array
    """How many characters of its text come before each."""

    @classmethod
    def room_for(cls, texts: pa.Array) -> "Units":
        data, offsets = bytes_of(texts)
        most = int(offsets[-1] - offsets[0]) + len(texts)
        lists = [scratch(f"unit_{name}", most, np.int32) for name in cls._fields[3:]]
        return cls(data, offsets, np.zeros(len(offsets), np.int64), *lists)

    @property
    def total(self) -> int:
        return int(self.bounds[-1])


def lines_of(texts: pa.Array) -> Units:
    lines = Units.room_for(texts)
    _list_lines(lines)
    return lines


def tokens_of(texts: pa.Array) -> Units:
    """A token is a run without white space, or one character of a script that has no spaces."""
    tokens = Units.room_for(texts)
    _list_tokens(tokens, tables().properties)
    return tokens


@kernel
def _list_lines(out: Units) -> None:
    data, offsets, bounds, starts, ends, characters = out
    count = 0
    for text in range(len(offsets) - 1):
        at, end, seen = i64(offsets[text]), offsets[text + 1], 0
        while at < end:
            starts[count], characters[count] = at, seen
            while at < end and data[u64(at)] != _NEW_LINE:
                seen += data[u64(at)] & 0xC0 != 0x80
                at += 1
            ends[count] = at - (starts[count] < at < end and data[at - 1] == _RETURN)
            at, seen, count = at + 1, seen + 1, count + 1
        bounds[text + 1] = count


@inlined
def is_ascii_space(byte: int) -> bool:
    return 9 <= byte <= 13 or 28 <= byte <= 32


@inlined
def _character(data: Array, at: int, end: int, properties: Array) -> tuple[int, int]:
    """The kind and the length of the character at `at`."""
    if data[at] < 0x80:
        return (_SPACE if is_ascii_space(data[at]) else _LETTER), 1
    length = min(2 + (data[at] >= 0xE0) + (data[at] >= 0xF0), end - at)
    point = i64(data[at]) & 0x7F >> length
    for byte in range(at + 1, at + length):
        point = point << 6 | data[byte] & 63
    if properties[min(point, len(properties) - 1)] & UNSPACED:
        return _ALONE, length
    is_space = 0x2000 <= point <= 0x200A or point in _OTHER_WIDE_SPACES
    return (_SPACE if is_space else _LETTER), length


@kernel
def _list_tokens(out: Units, properties: Array) -> None:
    data, offsets, bounds, starts, ends, characters = out
    for text in range(len(offsets) - 1):
        opened = closed = bounds[text]
        at, end, seen, before = i64(offsets[text]), offsets[text + 1], 0, _SPACE
        while at < end:
            block, length = i64(data.ctypes.data) + at, 0
            if data[u64(at)] < 0x80 and at + BLOCK <= end and before != _ALONE:
                length = lowest_bit(_wide_bytes(block))
            if length:  # so many bytes of ASCII, at once
                letters = ~(_breaks(block) | _separators(block))
                edges = (letters ^ (letters << u64(1) | u64(before))) & first_bits(length)
                firsts, pasts = edges & letters, edges & ~letters
                while firsts:
                    starts[u64(opened)] = at + lowest_bit(firsts)
                    characters[u64(opened)] = seen + lowest_bit(firsts)
                    firsts, opened = without_lowest_bit(firsts), opened + 1
                while pasts:
                    ends[u64(closed)] = at + lowest_bit(pasts)
                    pasts, closed = without_lowest_bit(pasts), closed + 1
                before = _LETTER if opened > closed else _SPACE
                at, seen = at + length, seen + length
                continue
            kind, length = _character(data, at, end, properties)
            starts[opened], characters[opened], ends[closed] = at, seen, at
            if kind != _LETTER or before != _LETTER:
                opened, closed = opened + (kind != _SPACE), closed + (before != _SPACE)
            at, seen, before = at + length, seen + 1, kind
        ends[closed], bounds[text + 1] = end, opened


@kernel
def widen(tokens: Units, width: int) -> None:
    """Turn tokens into the stretches of `width` tokens that start at them."""
    _, _, bounds, starts, ends, characters = tokens
    first = count = 0
    for text in range(len(bounds) - 1):
        for token in range(first, bounds[text + 1] - width + 1):
            starts[u64(count)], ends[u64(count)] = starts[u64(token)], ends[u64(token + width - 1)]
            characters[u64(count)] = characters[u64(token)]
            count += 1
        first, bounds[text + 1] = bounds[text + 1], count
