"""Bringing to each partition the members of its documents' windows, and no others.

An entry is one document in one bucket. A bucket's entries go round the tasks in blocks. With a
block go the bucket's first WINDOW entries and the WINDOW before the block.
"""

import numpy as np

from crawlsift.lake.workspace import Workspace
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.pipeline.decide.candidates import WINDOW
from crawlsift.pipeline.decide.deciding import NOBODY, Deciding
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records, RecordShuffle, in_order_of
from crawlsift.runner.sorting import begins_group, groups, spans, without_repeats

ENTRY = np.dtype(
    [("key", "u8"), ("position", "u4"), ("partition", "i4"), ("rank", "i8"), ("doc_id", "i8")]
)
_BLOCK = 2048

ENTRIES: RecordShuffle = RecordShuffle("entries", ENTRY)
"""The crawl's own, to the task for their block."""
EARLIER_ENTRIES: RecordShuffle = RecordShuffle("earlier_entries", ENTRY)
WINDOWS: RecordShuffle = RecordShuffle("windows", ENTRY)
"""To each partition, the entries within its documents' windows."""


def unasking(partitions: Records) -> Records:
    """The `partition` in an entry whose document is only to be found there; and back again."""
    return 2 * NOBODY - 1 - partitions


def ends_of_buckets(keys: Records) -> Flags:
    """For members in order of key and rank: whether a later document's window can reach each."""
    is_within = np.ones(len(keys), np.bool_)
    is_within[WINDOW:-WINDOW] = keys[: -2 * WINDOW] != keys[2 * WINDOW :]
    return is_within


def _task_of(deciding: Deciding, entries: Records) -> Numbers:
    blocks: Records = entries["key"] + entries["position"] // np.uint32(_BLOCK)
    return (blocks % np.uint64(len(deciding.tasks))).astype(np.int64)


def send_entries(
    deciding: Deciding, shuffle: RecordShuffle, task: int, entries: Records, totals: Records
) -> None:
    """`totals` has the size of each one's bucket."""
    tasks, to = len(deciding.tasks), _task_of(deciding, entries)
    if tasks > 1:
        positions = entries["position"].astype(np.int64)
        later_blocks = np.minimum((totals - 1) // _BLOCK - positions // _BLOCK, tasks - 1)
        ends_block = positions % _BLOCK >= _BLOCK - WINDOW
        copies = np.where(positions < WINDOW, later_blocks, ends_block & (later_blocks > 0))
        copied = np.flatnonzero(copies)
        to = np.concatenate([to, spans(to[copied] + 1, copies[copied]) % tasks])
        entries = np.concatenate([entries, entries.take(np.repeat(copied, copies[copied]))])
    shuffle.write(deciding.work, task, entries, to, tasks)


def select_windows(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    pieces = [
        piece
        for shuffle in (EARLIER_ENTRIES, ENTRIES)
        for piece in shuffle.read_pieces(work, task, deciding.tasks)
    ]
    entries = without_repeats(np.frombuffer(b"".join(pieces), ENTRY), "key", "position")
    del pieces
    is_due = (entries["partition"] > NOBODY) & (entries["position"] > 0)
    due = np.flatnonzero(is_due & (_task_of(deciding, entries) == task))
    order, bounds = in_order_of(entries["partition"][due], len(deciding.partitions))
    due = due if order is None else due[order]
    partitions = entries["partition"][due]
    starts, sizes = _windows(due, np.repeat(*groups(entries["key"]))[due], partitions)
    reached = entries.take(spans(starts.ravel(), sizes.ravel()))
    counts = sizes.sum(axis=1)
    WINDOWS.write_sorted(work, task, reached, np.append(0, np.cumsum(counts))[bounds])


def _windows(due: Numbers, bucket_starts: Numbers, partitions: Records) -> tuple[Numbers, Numbers]:
    """Where the two windows of each entry start, and their sizes. The second ends with the entry.

    Left out is what the partition's entry before it in the bucket has brought already.
    """
    fresh = np.where(begins_group(partitions, bucket_starts), bucket_starts, np.roll(due, 1) + 1)
    head_stop = np.maximum(np.minimum(bucket_starts + WINDOW, due), fresh)
    tail_start = np.maximum(due - WINDOW, head_stop)
    sizes = np.column_stack([head_stop - fresh, due + 1 - tail_start])
    return np.column_stack([fresh, tail_start]), sizes
