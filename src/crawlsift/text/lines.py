"""Texts to their lines, and lines to what is left without some. `boilerplate.py` defines both."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.native.buffers import Texts, locate
from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.machine import (
    BLOCK,
    Array,
    bytes_within,
    copy_bytes,
    count_bits,
    first_bits,
    i64,
    load8,
    lowest_bit,
    stack_kilobyte,
    without_lowest_bit,
)
from crawlsift.native.xxh3 import xxh3
from crawlsift.text.boilerplate import LEAST_COMPARED_BYTES
from crawlsift.text.segments import decode
from crawlsift.text.unicode import UNSPACED, WORD, tables

_LINE_FEED, _LARGEST_SIZE = 10, 255
_line_feeds = bytes_within(_LINE_FEED, _LINE_FEED)


class Lines(NamedTuple):
    """Text i has the lines offsets[i] to offsets[i + 1]: those with a letter or a digit."""

    offsets: NDArray[np.int64]
    hashes: NDArray[np.uint64]
    sizes: NDArray[np.uint8]
    """Of its content in bytes, or 255 if more: every bound that it is held to is lower."""
    starts: NDArray[np.int32]
    ends: NDArray[np.int32]
    """In bytes within its text, with its break."""


def _located(texts: pa.Array) -> Texts:
    none = np.empty(0, np.int64)
    return next(locate(texts), Texts(none, none, texts))


def addresses(texts: pa.Array) -> NDArray[np.int64]:
    """Where each text starts, for as long as it lives. It is of strings or large strings."""
    return _located(texts).starts


def lines_of(texts: pa.Array, hashed: bool = True) -> Lines:
    starts, ends, _owner = _located(texts)
    most = _count_breaks(starts, ends) + len(texts)
    kinds = np.uint64, np.uint8, np.int32, np.int32
    columns: list[Array] = [np.empty(most, kind) for kind in kinds]
    lines = Lines(np.zeros(len(texts) + 1, np.int64), *columns)
    _split(
        starts,
        ends,
        tables().properties,
        lines if hashed else lines._replace(hashes=columns[0][:0]),
    )
    return Lines(lines.offsets, *(column[: lines.offsets[-1]] for column in columns))


def templates_of(
    texts: pa.Array, lines: Lines, is_boilerplate: NDArray[np.bool_]
) -> pa.RecordBatch:
    """The fields of `boilerplate.Template` for each text."""
    starts, ends, _owner = _located(texts)
    spans = np.empty(2 * np.count_nonzero(is_boilerplate), np.int32)
    offsets, whole = np.zeros(len(texts) + 1, np.int32), np.empty(len(texts), np.bool_)
    _join_runs(ends - starts, lines, is_boilerplate, spans, offsets, whole)
    listed = pa.ListArray.from_arrays(offsets, spans[: offsets[-1]])
    return pa.record_batch({"spans": listed, "whole": whole})


def compared(texts: pa.Array, spans: pa.Array, whole: pa.Array) -> pa.Array:
    """The texts without their spans, but for those that are compared whole."""
    starts, ends, _owner = _located(texts)
    data = np.empty(int((ends - starts).sum()), np.uint8)
    offsets = np.zeros(len(texts) + 1, np.int64)
    listed = np.array(spans.offsets), np.array(spans.values, np.int32)
    if len(spans) != len(texts) or not _copy_outside(
        starts, ends, *listed, whole.to_numpy(zero_copy_only=False), data, offsets
    ):
        raise ValueError("the spans of boilerplate do not fit their texts")
    return pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(data))


def ignored(texts: pa.Array, spans: pa.Array) -> pa.Array:
    """What `compared` leaves out."""
    bounds, sizes = np.array(spans.offsets) - spans.offsets[0].as_py(), pc.binary_length(texts)
    edges = np.column_stack([np.zeros(len(texts), np.int32), sizes.fill_null(0)]).ravel()
    others = np.insert(np.array(spans.flatten(), np.int32), np.repeat(bounds, 2)[1:-1], edges)
    listed = pa.ListArray.from_arrays(bounds + 2 * np.arange(len(bounds), dtype=np.int32), others)
    return compared(texts, listed, pa.array(np.zeros(len(texts), np.bool_)))


@inlined
def _breaks(at: int, end: int, spare: int) -> Array:
    """A bit for each line feed in the next block, which is not read past `end`."""
    if at + BLOCK > end:
        copy_bytes(spare, at, end - at)
        return _line_feeds(spare) & first_bits(end - at)  # type: ignore[no-any-return]
    return _line_feeds(at)  # type: ignore[no-any-return]


@kernel
def _count_breaks(starts: Array, ends: Array) -> int:
    count, spare = 0, stack_kilobyte()
    for text in range(len(starts)):
        for at in range(starts[text], ends[text], BLOCK):
            count += count_bits(_breaks(at, ends[text], spare))
    return count


@inlined
def _is_blank(byte: int) -> bool:
    return byte == 32 or 9 <= byte <= 13


@inlined
def _without_blanks(first: int, last: int) -> tuple[int, int]:
    while first < last and _is_blank(load8(first)):
        first += 1
    while first < last and _is_blank(load8(last - 1)):
        last -= 1
    return first, last


@inlined
def content_of(text: int, lines: Lines, line: int) -> tuple[int, int]:
    """The addresses between which a line's content lies, in the text at this address."""
    return _without_blanks(text + lines.starts[line], text + lines.ends[line])


@inlined
def size_of(text: int, lines: Lines, line: int) -> int:
    """Of a line's content, however large."""
    start, end = i64(0), i64(lines.sizes[line])
    if end == _LARGEST_SIZE:
        start, end = content_of(text, lines, line)
    return end - start  # type: ignore[no-any-return]


@inlined
def _note_line(text: int, start: int, end: int, properties: Array, lines: Lines, count: int) -> int:
    first, last = _without_blanks(start, end)
    at = first
    while at < last:
        point, at = decode(at, last)
        if properties[point] & (WORD | UNSPACED):
            if len(lines.hashes):
                lines.hashes[count] = xxh3(first, last - first)
            lines.sizes[count] = min(last - first, _LARGEST_SIZE)
            lines.starts[count], lines.ends[count] = start - text, end - text
            return count + 1
    return count


@kernel
def _split(starts: Array, ends: Array, properties: Array, lines: Lines) -> None:
    count, spare = i64(0), stack_kilobyte()
    for text in range(len(starts)):
        start = line = starts[text]
        for block in range(start, ends[text], BLOCK):
            found = _breaks(block, ends[text], spare)
            while found:
                end = block + lowest_bit(found) + 1
                count = _note_line(start, line, end, properties, lines, count)
                line, found = end, without_lowest_bit(found)
        count = _note_line(start, line, ends[text], properties, lines, count)
        lines.offsets[text + 1] = count


@kernel
def _join_runs(
    lengths: Array, lines: Lines, is_boilerplate: Array, spans: Array, offsets: Array, whole: Array
) -> None:
    used = 0
    for text in range(len(lengths)):
        first, own, in_run = lines.offsets[text], 0, False
        for line in range(first, lines.offsets[text + 1]):
            if not is_boilerplate[line]:
                own += lines.sizes[line]
            else:
                if not in_run:
                    spans[used] = lines.starts[line] if line > first else 0
                    used += 2
                spans[used - 1] = lines.ends[line]
            in_run = is_boilerplate[line]
        if in_run:
            spans[used - 1] = lengths[text]
        offsets[text + 1], whole[text] = used, own < LEAST_COMPARED_BYTES


@kernel
def _copy_outside(
    starts: Array,
    ends: Array,
    bounds: Array,
    spans: Array,
    whole: Array,
    data: Array,
    offsets: Array,
) -> bool:
    """False, with nothing overrun, if a span does not lie in order within its text."""
    out = i64(data.ctypes.data)
    for text in range(len(starts)):
        at = starts[text]
        for span in range(bounds[text], bounds[text + 1 - whole[text]] - 1, 2):
            start, end = starts[text] + spans[span], starts[text] + spans[span + 1]
            if not at <= start <= end <= ends[text]:
                return False
            copy_bytes(out, at, start - at)
            out, at = out + start - at, end
        copy_bytes(out, at, ends[text] - at)
        out += ends[text] - at
        offsets[text + 1] = out - i64(data.ctypes.data)
    return True
