"""Sorting and grouping flat arrays, for stages whose rows are too many and too small for SQL."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crawlsift.native.arrays import Numbers


def stable_order(*keys: NDArray[Any]) -> Numbers:
    """The order by the first key, then the second, then as given. No key is negative."""
    order = _order(keys[-1])
    for key in reversed(keys[:-1]):
        order = order[_order(key[order])]
    return order


def _order(keys: NDArray[Any]) -> Numbers:
    """NumPy sorts plain numbers ten times as fast as it orders them stably, so each key's leading
    bits and its index become one number."""
    if not (keys[1:] < keys[:-1]).any():
        return np.arange(len(keys))
    index_bits = len(keys).bit_length()
    packed = keys.astype(np.uint64)
    packed -= packed.min()
    lost_bits = max(int(packed.max()).bit_length() + index_bits - 64, 0)
    packed >>= np.uint64(lost_bits)
    packed <<= np.uint64(index_bits)
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= np.uint64(2**index_bits - 1)
    order = packed.view(np.int64)
    if lost_bits and ((nearly := keys[order])[1:] < nearly[:-1]).any():
        return order[np.argsort(nearly, kind="stable")]  # which is quick on what is nearly sorted
    return order


def begins_group(*keys: NDArray[Any]) -> NDArray[np.bool_]:
    """For rows in order of the keys: whether each differs from the one before."""
    begins = np.ones(len(keys[0]), np.bool_)
    begins[1:] = keys[0][1:] != keys[0][:-1]
    for key in keys[1:]:
        begins[1:] |= key[1:] != key[:-1]
    return begins


def groups(*keys: NDArray[Any]) -> tuple[Numbers, Numbers]:
    """For rows in order of the keys: where each group of equal rows starts, and its size."""
    starts = np.flatnonzero(begins_group(*keys))
    return starts, np.diff(starts, append=len(keys[0]))


def distinct(*keys: NDArray[Any]) -> tuple[Numbers, Numbers]:
    """The first row of each value, in order of value; and for each row, which of those it is."""
    order = stable_order(*keys)
    begins = begins_group(*(key[order] for key in keys))
    which = np.empty(len(order), np.int64)
    which[order] = np.cumsum(begins) - 1
    return order[begins], which


def without_repeats(records: NDArray[Any], *fields: str) -> NDArray[Any]:
    """In order of those fields."""
    ordered = records.take(stable_order(*(records[field] for field in fields)))
    return ordered.compress(begins_group(*(ordered[field] for field in fields)))


def spans(starts: NDArray[Any], sizes: NDArray[Any]) -> Numbers:
    """`sizes[n]` numbers from `starts[n]`, for each n in turn."""
    counts = sizes.astype(np.int64)
    numbers: Numbers = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    numbers += np.arange(len(numbers))
    return numbers


def find(ordered: NDArray[Any], values: NDArray[Any]) -> tuple[Numbers, Numbers]:
    """Which of `values` are in `ordered`, and where."""
    if not len(ordered):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    at = np.searchsorted(ordered, values)
    found = np.flatnonzero(ordered.take(at, mode="clip") == values)
    return found, at[found]
