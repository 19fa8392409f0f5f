"""Where texts lie in memory, and scratch space for the kernels that read them."""

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from crawlsift.native.machine import BLOCK, Array

BATCH_BYTES = 1 << 20
"""Texts go through the kernels in batches of about this size, which stay in the cache."""
_ROW_BYTES = 32
_LARGEST_KEPT = 16 * BATCH_BYTES
_kept = threading.local()


class Texts(NamedTuple):
    """Text i is the bytes at the addresses starts[i]..ends[i], for as long as `owner` lives."""

    starts: Array
    ends: Array
    owner: Any


def locate(texts: pa.Array | pa.ChunkedArray) -> Iterator[Texts]:
    """The texts of each chunk, without a copy. A null is an empty text."""
    for chunk in texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]:
        if len(chunk) == 0:
            continue
        if chunk.type not in (pa.string(), pa.large_string()):
            chunk = chunk.cast(pa.large_string())
        validity, offsets, data = chunk.buffers()
        first, last = chunk.offset, chunk.offset + len(chunk)
        width = np.int32 if chunk.type == pa.string() else np.int64
        bounds = np.frombuffer(offsets, width, last + 1)[first:].astype(np.int64)
        bounds += data.address if data is not None else 0
        starts, ends = bounds[:-1], bounds[1:]
        if chunk.null_count:
            bits = np.frombuffer(validity, np.uint8)[first // 8 : (last + 7) // 8]
            valid = np.unpackbits(bits, bitorder="little")[first % 8 :][: len(chunk)]
            ends = np.where(valid, ends, starts)
        yield Texts(starts, ends, chunk)


def batches(texts: pa.Array | pa.ChunkedArray) -> Iterator[tuple[slice, Texts]]:
    """The texts in batches, each with its rows."""
    done = 0
    for starts, ends, owner in locate(texts):
        weight = ends + _ROW_BYTES * np.arange(len(ends))
        first = 0
        while first < len(ends):
            most = starts[first] + _ROW_BYTES * first + BATCH_BYTES
            last = max(int(weight.searchsorted(most)), first + 1)
            batch = Texts(starts[first:last], ends[first:last], owner)
            yield slice(done + first, done + last), batch
            first = last
        done += len(ends)


def scratch(purpose: str, count: int, dtype: type[np.generic]) -> Array:
    """An array of at least `count`, and room for a vector to overrun that, aligned for one.

    It is this thread's until it asks for the same purpose again. Fresh memory costs a page
    error every 4 kB, which is more than the kernels spend on it, so all but the largest are kept.
    """
    count += 4 * BLOCK
    array: Array | None = getattr(_kept, purpose, None)
    if array is None or len(array) < count:
        size = count * np.dtype(dtype).itemsize
        keep = size <= _LARGEST_KEPT
        size = 1 << size.bit_length() if keep else size
        memory = np.empty(size + BLOCK, np.uint8)
        array = memory[-memory.ctypes.data % BLOCK :][:size].view(dtype)
        if keep:
            setattr(_kept, purpose, array)
    return array
