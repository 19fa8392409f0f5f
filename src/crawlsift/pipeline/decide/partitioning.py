"""Sharing the documents out for verifying. No choice made here shows in the result.

A document is verified in its *partition*, which has to fetch every member of its windows. So
documents that share buckets should share a partition, wherever they lie in the crawl. Each picks a
point between 0 and 1 by the earliest member of its buckets; a large bucket is cut into slices,
which each get a point. Points fall into cells, and neighbouring cells make partitions of equal
weight.
"""

import math

import numpy as np
from numpy.typing import NDArray

from crawlsift.lake.workspace import Workspace
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.decide.buckets import (
    BUCKET_POSITIONS,
    MEMBER_ASKS,
    MEMBERS,
    ORIGINALS,
)
from crawlsift.pipeline.decide.candidates import WINDOW
from crawlsift.pipeline.decide.crowded_copies import note_crowded_copies
from crawlsift.pipeline.decide.deciding import NOBODY, PARTITION_COUNT, Deciding
from crawlsift.pipeline.decide.windows import ENTRIES, ENTRY, send_entries, unasking
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.runner.sorting import spans

_CELLS_PER_TASK = 64
_LEAST_CELLS = 1024
_SLICES_PER_TASK = 8
_BYTES_PER_ENTRY = 70
# In the time that one shingle takes.
_WORK_PER_DOCUMENT, _WORK_PER_NEIGHBOUR = 100, 0.5
# An earlier document is as a rule met in several buckets, and fetched once.
_MEETINGS = 8

_PLACED = np.dtype(
    [("key", "u8"), ("position", "u4"), ("total", "u4"), ("doc", "u4"), ("asks", "?")]
)
_WEIGHT = np.dtype([("work", "f4"), ("memory", "f4")])
_CELL = np.dtype(np.int32)

SHARED_KEYS: RecordShuffle = RecordShuffle("shared_keys", _PLACED)
"""Each document's position in each bucket that it shares."""
CELLS = RecordShuffle("cells", _CELL)
PARTITION_OF_CELL = RecordShuffle("partition_of_cell", np.dtype(np.int32))
CELL_WEIGHTS = RecordShuffle("cell_weights", _WEIGHT)


def weigh_documents(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    owned = ORIGINALS.load(work, task)
    in_buckets = BUCKET_POSITIONS.read(work, task, deciding.tasks)
    counts = in_buckets["count"].astype(np.int64)
    shared = spans(in_buckets["start"], counts)
    docs = MEMBERS.load(work, task)[shared]
    asks = MEMBER_ASKS.load(work, task)[shared]
    positions = spans(in_buckets["before"], counts)

    def each(values: Records) -> Records:
        return np.repeat(values, counts)

    def summed(values: Records | None) -> Records:
        return np.bincount(docs, values, len(owned))

    totals = each(in_buckets["total"])
    fields = {"key": each(in_buckets["key"]), "position": positions, "total": totals, "doc": docs}
    SHARED_KEYS.save(work, task, records_of(_PLACED, len(docs), **fields, asks=asks))

    leaders = owned["rank"].copy()
    np.minimum.at(leaders, docs, each(in_buckets["leader"]))
    count = max(len(deciding.tasks) * _CELLS_PER_TASK, _LEAST_CELLS)
    cells = (_points(deciding, leaders, docs, positions, totals) * count).astype(_CELL)
    neighbours = summed(np.minimum(positions, 2 * WINDOW) * asks)
    cells[neighbours == 0] = NOBODY  # first in all its buckets, and so kept
    CELLS.save(work, task, cells)

    pulled = summed(
        asks * each(in_buckets["earlier"] / (in_buckets["total"] - in_buckets["earlier"]))
    )
    # The smaller a partition, the more of its windows' members are guests, which it reads too.
    cost = (
        owned["shingles"] * (1 + neighbours / deciding.rows_per_task)
        + _WORK_PER_DOCUMENT
        + _WORK_PER_NEIGHBOUR * neighbours
    )
    memory = deciding.measures.screen_bytes(owned["shingles"]) * (1 + pulled / _MEETINGS)
    memory += _BYTES_PER_ENTRY * (summed(None) + pulled)
    weights = {
        name: np.bincount(cells - NOBODY, values, count + 1)[1:]
        for name, values in (("work", cost), ("memory", memory))
    }
    CELL_WEIGHTS.save(work, task, records_of(_WEIGHT, count, **weights))


def _points(
    deciding: Deciding, leaders: Numbers, docs: Records, positions: Numbers, totals: Records
) -> NDArray[np.float64]:
    starts = np.array(deciding.corpus.starts)
    crawls = np.searchsorted(starts, leaders, side="right") - 1
    # Crawls often list a site's pages in the same order, and neighbours then share a partition too.
    # The earliest of many members is as a rule early in its crawl, hence the root.
    points: NDArray[np.float64] = ((leaders - starts[crawls]) / np.diff(starts)[crawls]) ** 0.25
    most = max(deciding.rows_per_task // _SLICES_PER_TASK, WINDOW)
    large = np.flatnonzero(totals > most)
    largest = np.zeros(len(leaders), totals.dtype)
    np.maximum.at(largest, docs[large], totals[large])
    large = large[totals[large] == largest[docs[large]]]
    # A power of two, so that buckets of nearly the same members are cut at the same places.
    slices = 2 ** np.ceil(np.log2(totals[large] / most))
    slice_number = np.floor(positions[large] / totals[large] * slices)
    points[docs[large]] = (slice_number + points[docs[large]]) / slices
    return points


def plan_partitions(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    cost = memory = np.zeros(1)
    for sender in deciding.tasks:
        some = CELL_WEIGHTS.load(work, sender)
        cost, memory = cost + some["work"], memory + some["memory"]
    to_fit = math.ceil(memory.sum() / deciding.job.array_bytes)
    count = min(-(-max(to_fit, 1) // len(deciding.tasks)) * len(deciding.tasks), len(cost))
    weight = cost / max(cost.sum(), 1) + memory / max(memory.sum(), 1)
    middles = (np.cumsum(weight) - weight / 2) / 2
    of_cell = np.minimum(middles * count, count - 1).astype(np.int32)
    PARTITION_OF_CELL.save(work, 0, of_cell)
    PARTITION_COUNT.save(work, 0, np.array([count]))


def assign_partitions(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    placed = SHARED_KEYS.load(work, task)
    partitions = np.append(PARTITION_OF_CELL.load(work, 0), NOBODY)[CELLS.load(work, task)]
    owned, docs = ORIGINALS.load(work, task), placed["doc"]
    entries = records_of(
        ENTRY,
        len(placed),
        key=placed["key"],
        position=placed["position"],
        partition=np.where(placed["asks"], partitions[docs], unasking(partitions)[docs]),
        rank=owned["rank"][docs],
        doc_id=owned["doc_id"][docs],
    )
    note_crowded_copies(deciding, task, entries, placed["total"])
    send_entries(deciding, ENTRIES, task, entries, placed["total"])
