"""Vectors as int8, on which every sum is exact, and so the same on all machines.

An array of them is large binary, with a null for a row that has none.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures.measure import packed
from crawlsift.native.arrays import Numbers


def quantized(rows: NDArray[Any]) -> pa.Array:
    """Each row is scaled to reach 127. One of zeros, or with a NaN or an infinity, is null."""
    with np.errstate(all="ignore"):
        rows = rows.astype(np.float32)  # so that the type that it was saved in makes no difference
        scaled = rows / np.abs(rows).max(axis=1, keepdims=True) * np.float32(127)
    usable = np.flatnonzero(np.isfinite(scaled).all(axis=1))
    return joined(len(rows), [(usable, as_binary(np.rint(scaled[usable]).astype(np.int8)))])


def as_binary(rows: NDArray[Any]) -> pa.Array:
    offsets = np.arange(len(rows) + 1, dtype=np.int64) * rows.shape[1] * rows.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(np.ascontiguousarray(rows).ravel())]
    return pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)


def joined(count: int, parts: Iterable[tuple[Numbers, pa.Array]]) -> pa.Array:
    """So many values, of which each part gives some rows. The others are null."""
    places, arrays, done = np.full(count, -1), [pa.array([], pa.large_binary())], 0
    for rows, values in parts:
        places[rows] = np.arange(done, done := done + len(rows))
        arrays.append(values)
    return pa.concat_arrays(arrays).take(pa.array(places, mask=places < 0))


def by_size(numbers: NDArray[Any], bounds: Numbers) -> Iterator[tuple[Numbers, NDArray[Any]]]:
    """For each size but 0, the rows that have it and their numbers as a matrix."""
    sizes = np.diff(bounds)
    for size in np.unique(sizes[sizes > 0]).tolist():
        rows = np.flatnonzero(sizes == size)
        yield rows, np.lib.stride_tricks.sliding_window_view(numbers, size)[bounds[rows]]


def matrices(vectors: pa.Array) -> Iterator[tuple[Numbers, NDArray[np.int8]]]:
    return by_size(*packed(vectors.fill_null(b"") if vectors.null_count else vectors, np.int8))


def cosines(these: NDArray[np.int8], those: NDArray[np.int8]) -> NDArray[np.float64]:
    """Of each of these with each of those."""
    ours, theirs = these.astype(np.float64), those.astype(np.float64)
    squares = np.outer((ours * ours).sum(axis=1), (theirs * theirs).sum(axis=1))
    return np.asarray(ours @ theirs.T / np.sqrt(squares))


def paired_cosines(these: pa.Array, those: pa.Array) -> NDArray[np.float64]:
    """0 where one is null, or the two differ in length."""
    found = np.zeros(len(these))
    for rows, ours in matrices(these):
        for among, theirs in matrices(those.take(rows)):
            if theirs.shape[1] == ours.shape[1]:
                a, b = ours[among], theirs
                dot, *squares = (
                    np.einsum("ij,ij->i", *pair, dtype=np.int64)
                    for pair in ((a, b), (a, a), (b, b))
                )
                found[rows[among]] = dot / np.sqrt(squares[0] * squares[1])
    return found
