"""Features that are each so many numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures.measure import Take, packed
from crawlsift.native.arrays import Flags, Numbers


def as_features(rows: NDArray[Any], is_wanted: Flags) -> pa.Array:
    """Null for the other rows."""
    offsets = np.append(0, np.cumsum(is_wanted)) * (rows.itemsize * rows.shape[1])
    parts = np.packbits(is_wanted, bitorder="little"), offsets, rows[is_wanted]
    return pa.Array.from_buffers(pa.large_binary(), len(rows), list(map(pa.py_buffer, parts)))


def rows_in(features: pa.Array, kind: Any, width: int) -> NDArray[Any]:
    """Of those that are not null."""
    return packed(features, kind)[0].reshape(-1, width)


def held_rows(count: int, read: Callable[[Take], None], kind: Any, width: int) -> NDArray[Any]:
    """Zeros for a document that has no feature."""
    rows = np.zeros((count, width), kind)

    def take(features: pa.Array, docs: Numbers) -> None:
        numbers, bounds = packed(features, kind)
        rows[docs[np.diff(bounds) > 0]] = numbers.reshape(-1, width)

    read(take)
    return rows
