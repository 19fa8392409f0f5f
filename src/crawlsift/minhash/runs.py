"""What two sets share, where they are near copies' and so mostly the same runs of values.

A run is compared at the speed of memory, and only what is left over needs a table. No set has a
value twice, so the count is exact however many runs are missed.
"""

from typing import Any, NamedTuple

import numpy as np

from crawlsift.minhash.sets import count_shared, fill_table, table_size
from crawlsift.native.compiling import helper, inlined
from crawlsift.native.machine import (
    BLOCK,
    Array,
    bytes_within,
    fill_bytes,
    first_bits,
    i64,
    lowest_bit,
    u64,
    without_lowest_bit,
)

_ANCHOR_STEP = 8
_unmarked = bytes_within(0, 0)


class Workbench(NamedTuple):
    anchors: Array
    """By a value's hash, perhaps its place in our set. Whatever it holds is checked."""
    marks: Array
    ours_left: Array
    theirs_left: Array
    table: Array


def workbench_for(largest: int) -> Workbench:
    ours_left, theirs_left = np.empty((2, largest), np.uint64)
    anchors, marks = np.empty(largest + 1, np.uint32), np.empty(largest + BLOCK, np.uint8)
    return Workbench(
        anchors, marks, ours_left, theirs_left, np.empty(table_size(largest), np.uint64)
    )


@inlined
def _anchor_of(value: Any, count: Any) -> Any:
    return (value >> u64(32)) * count >> u64(33)


@helper
def drop_anchors(bench: Workbench, ours: Array) -> None:
    for i in range(0, len(ours), _ANCHOR_STEP):
        bench.anchors[_anchor_of(ours[i], u64(len(ours)))] = i


@helper
def count_shared_by_runs(bench: Workbench, ours: Array, theirs: Array, allowed_misses: int) -> int:
    """How many of `theirs` are among `ours`, or -1 if over `allowed_misses` are not.

    It is quick once `drop_anchors` has been given `ours`.
    """
    count, their_count, one = u64(len(ours)), u64(len(theirs)), u64(1)
    marks, theirs_left = i64(bench.marks.ctypes.data), bench.theirs_left
    fill_bytes(marks, 0, len(ours))
    j = left = u64(0)
    while j < their_count:
        start = stop = u64(bench.anchors[_anchor_of(theirs[j], count)])
        if start >= count or ours[start] != theirs[j]:
            theirs_left[left] = theirs[j]
            j, left = j + one, left + one
            continue
        while start and left and ours[start - one] == theirs_left[left - one]:
            start, left = start - one, left - one
        end = stop + min(count - stop, their_count - j)
        while stop < end and ours[stop] == theirs[j]:
            stop, j = stop + one, j + one
        fill_bytes(marks + i64(start), 1, i64(stop - start))
    ours_left = 0
    for block in range(0, len(ours), BLOCK):
        loose = _unmarked(marks + block) & first_bits(len(ours) - block)
        while loose:
            bench.ours_left[ours_left] = ours[block + lowest_bit(loose)]
            ours_left, loose = ours_left + 1, without_lowest_bit(loose)
    table = bench.table[: table_size(ours_left)]
    fill_table(table, bench.ours_left[:ours_left])
    more = count_shared(table, theirs_left[: i64(left)], allowed_misses)
    return len(theirs) - i64(left) + more if more >= 0 else -1
