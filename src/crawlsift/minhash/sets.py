"""Exact shingle sets and their Jaccard similarity, by hashing rather than sorting.

A table is a row of buckets of eight slots, which one vector comparison searches with no branch
to mispredict. A value whose bucket is full goes to the next. An empty slot holds 0.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numpy.typing import NDArray

from crawlsift.native.buffers import scratch
from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.machine import (
    I64,
    INT,
    UINT,
    Array,
    fill_bytes,
    i64,
    lane_mask,
    load64,
    lowest_bit,
    operation,
    read,
    splat,
    store64,
    u64,
)
from crawlsift.native.xxh3 import PRIME_1, hash_two_words
from crawlsift.text.options import TextOptions
from crawlsift.text.shingling import Windows, window_batches

_SLOTS = 8
_BUCKET = ir.VectorType(I64, _SLOTS)
_LARGE_SET = 1 << 20
_USUAL_SLOTS = 500_000
_PAIRS_AT_ONCE = 1024


class ShingleSets(NamedTuple):
    """The set of text i is values[offsets[i]:offsets[i + 1]], in order of first occurrence."""

    values: NDArray[np.uint64]
    offsets: NDArray[np.int64]


def shingle_sets(
    texts: pa.Array, text_options: TextOptions, room: Array | None = None
) -> ShingleSets:
    """Each text's distinct shingle hashes; with weights = count, one for each occurrence.

    They are put in `room` if that has a place for every window.
    """
    values = np.empty(0, np.uint64) if room is None else room
    offsets = np.zeros(len(texts) + 1, np.int64)
    for rows, found, _ in window_batches(texts, text_options):
        used = offsets[rows.start]
        if (needed := used + len(found.hashes)) > len(values):
            # Room for the rest as well, by a guess that errs high: untouched pages are free.
            rest = texts.slice(rows.stop).nbytes if rows.stop < len(texts) else 0
            grown = np.empty(needed + max(rest // 3, used), np.uint64)
            grown[:used] = values[:used]
            values = grown
        if text_options.weights == "count":
            number_repeats(found)
        count = len(found.hashes)
        firsts = scratch("firsts", max(count, _USUAL_SLOTS), np.uint32)
        chain = scratch("chain", count, np.uint32)
        _keep_distinct(found.hashes, found.offsets, firsts, chain, values, offsets[rows.start :])
    return ShingleSets(values[: offsets[-1]], offsets)


def jaccard(a_texts: pa.Array, b_texts: pa.Array, text_options: TextOptions) -> NDArray[np.float64]:
    """The exact similarity of each pair of texts; 0 where either is null or blank."""
    if len(a_texts) != len(b_texts):
        raise ValueError(f"{len(a_texts)} texts cannot be paired with {len(b_texts)}")
    similarities = np.empty(len(a_texts), np.float64)
    for first in range(0, len(a_texts), _PAIRS_AT_ONCE):
        a = shingle_sets(a_texts.slice(first, _PAIRS_AT_ONCE), text_options)
        b = shingle_sets(b_texts.slice(first, _PAIRS_AT_ONCE), text_options)
        _compare_pairs(*a, *b, _table_for(a.offsets), similarities[first:])
    return similarities


def number_repeats(found: Windows) -> None:
    """Give each repeat of a window a hash of its own, so that sets compare as multisets."""
    table = _table_for(found.offsets)
    _number_repeats(found.hashes, found.offsets, table, scratch("repeats", len(table), np.uint32))


def _table_for(offsets: Array) -> Array:
    return scratch("table", table_size(int(np.diff(offsets).max())), np.uint64)


@operation(UINT(INT, UINT))
def _slots_holding(builder: Any, bucket: Any, value: Any) -> Any:
    equal = builder.icmp_unsigned(
        "==", read(builder, bucket, _BUCKET), splat(builder, value, _SLOTS)
    )
    return lane_mask(builder, equal)


@inlined
def _storable(value: Any) -> Any:
    """0 marks an empty slot, so it is stored as another value: one more collision in 2^64."""
    return value if value else PRIME_1


@inlined
def _slot_for(table: int, size: int, value: Any) -> int:
    """The address of the slot that holds the value, or else of the empty one that it would take."""
    bucket = table + 64 * i64((value * PRIME_1 >> u64(32)) * u64(size >> 3) >> u64(32))
    while True:
        usable = _slots_holding(bucket, value) | _slots_holding(bucket, 0)
        if usable:
            return bucket + 8 * lowest_bit(usable)  # type: ignore[no-any-return]
        bucket = bucket + 64 if bucket + 64 < table + 8 * size else table


@kernel
def table_size(count: int) -> int:
    """Slots for `count` values: three to a bucket, and five once memory matters more."""
    return _SLOTS * (1 + min(count // 3, (count + _LARGE_SET) // 5))


@kernel
def fill_table(table: Array, values: Array) -> None:
    """Make a contiguous `table`, of exactly table_size(len(values)), hold just these values."""
    start = i64(table.ctypes.data)
    fill_bytes(start, 0, 8 * len(table))
    for i in range(len(values)):
        value = _storable(values[i])
        store64(_slot_for(start, len(table), value), value)


@kernel
def count_shared(table: Array, values: Array, allowed_misses: int) -> int:
    """How many values the table holds, or -1 as soon as over `allowed_misses` are absent."""
    start, misses = i64(table.ctypes.data), 0
    for i in range(len(values)):
        misses += load64(_slot_for(start, len(table), _storable(values[i]))) == 0
        if misses > allowed_misses:
            return -1
    return len(values) - misses


@kernel
def _keep_distinct(
    hashes: Array, offsets: Array, firsts: Array, chain: Array, values: Array, ends: Array
) -> None:
    """`firsts` gets the earliest hash of each slot, and `chain` links the few others to it.

    Neither is read where it was not written, so no text has to clear them.
    """
    used = u64(ends[0])
    for text in range(len(offsets) - 1):
        start, count = u64(offsets[text]), u64(offsets[text + 1] - offsets[text])
        slots = min(u64(_SLOTS) * count, u64(len(firsts)))
        for back in range(count):
            i = start + count - u64(back) - u64(1)
            firsts[(hashes[i] >> u64(32)) * slots >> u64(32)], chain[i] = i, 0
        for i in range(start, start + count):
            value = values[used] = hashes[i]
            first = u64(firsts[(value >> u64(32)) * slots >> u64(32)])
            while hashes[first] != value:
                chain[first] = chain[first] or i
                first = u64(chain[first])
            used += u64(first == i)
        ends[text + 1] = used


@kernel
def _number_repeats(hashes: Array, offsets: Array, table: Array, repeats: Array) -> None:
    start = i64(table.ctypes.data)
    for text in range(len(offsets) - 1):
        size = table_size(offsets[text + 1] - offsets[text])
        fill_bytes(start, 0, 8 * size)
        for i in range(offsets[text], offsets[text + 1]):
            value = _storable(hashes[i])
            slot = (_slot_for(start, size, value) - start) >> 3
            if table[slot]:
                repeats[slot] += 1
                hashes[i] = hash_two_words(hashes[i], u64(repeats[slot]), 16)
            else:
                table[slot], repeats[slot] = value, 0


@kernel
def _compare_pairs(
    a: Array, a_offsets: Array, b: Array, b_offsets: Array, table: Array, similarities: Array
) -> None:
    for pair in range(len(a_offsets) - 1):
        ours = a[a_offsets[pair] : a_offsets[pair + 1]]
        theirs = b[b_offsets[pair] : b_offsets[pair + 1]]
        filled = table[: table_size(len(ours))]
        fill_table(filled, ours)
        shared = count_shared(filled, theirs, len(theirs))
        similarities[pair] = shared / max(len(ours) + len(theirs) - shared, 1)
