"""The chunks of a batch, and what the tasks for ranges of lines have to say to each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crawlsift.lake.records import Record
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.runner.shuffle import RecordShuffle, records_of
from crawlsift.runner.steps import Steps

CHUNKS_A_SHARD = 1 << 24
"""A chunk's number is that of its segment's first shard times this, plus its place there."""

_IN_CHUNK = [("key", "i8"), ("chunk", "i8")]
_COMMON = np.dtype([*_IN_CHUNK, ("code", "i4"), ("pages", "i8"), ("is_first", "?")])
LINES = RecordShuffle("lines", np.dtype([*_IN_CHUNK, ("code", "i4"), ("pages", "i4")]))
"""Each distinct line of a chunk, to the task for its range of keys."""
TEXTS = RecordShuffle("texts", np.dtype([*_IN_CHUNK, ("row", "i4")]))
"""Likewise the hash of each page."""
COMMON = RecordShuffle("common", _COMMON)
"""The lines that many pages of the crawl hold, back to each batch that has them."""
COPIES = RecordShuffle("copies", TEXTS.dtype)
"""Likewise the pages that repeat an earlier one, and so have no vote."""
VOTES = RecordShuffle("votes", np.dtype([("key", "i8"), ("host", "u8"), ("votes", "i8")]))
ELECTED = RecordShuffle("elected", _COMMON)
CHUNK_COLUMNS = (
    RecordShuffle("chunk_offsets", np.dtype(np.int64)),
    RecordShuffle("chunk_codes", np.dtype(np.int32)),
    RecordShuffle("chunk_sizes", np.dtype(np.uint8)),
)


class Tallied(Record):
    rows: dict[int, list[int]]
    """For each segment of a batch, by its first shard, the rows in each of its chunks."""


class Chunk(NamedTuple):
    number: int
    rows: NDArray[np.int64]
    """Within its segment."""
    offsets: NDArray[np.int64]
    codes: NDArray[np.int32]
    """Of the lines, row after row. A line that its row has had before has ~code."""
    sizes: NDArray[np.uint8]
    """For each code."""


def tallied_in(work: Workspace, batch: int) -> Tallied:
    return work.require(f"tallied-{batch}", Tallied)


def chunks_of(work: Workspace, tallied: Tallied, shard: int) -> Iterator[Chunk]:
    first = 0
    for number, rows in enumerate(tallied.rows[shard], shard * CHUNKS_A_SHARD):
        offsets, codes, sizes = (column.load(work, number) for column in CHUNK_COLUMNS)
        yield Chunk(number, np.arange(first, first + rows), offsets, codes, sizes)
        first += rows


def keys_of(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (hashes >> np.uint64(1)).view(np.int64)


def range_of(job: IngestJob, keys: NDArray[np.int64]) -> NDArray[np.int64]:
    return (keys >> 40) * job.line_ranges >> 23


def answer_batches(
    sql: Steps, work: Workspace, job: IngestJob, shuffle: RecordShuffle, task: int, select: str
) -> None:
    """Sends each row of a SELECT to the batch that has its `chunk`."""
    firsts = np.array([shards[0] for shards in job.batches]) * CHUNKS_A_SHARD
    with shuffle.writing(work, task, len(firsts)) as write:
        for rows in sql.batches(select, 1 << 20):
            columns = {name: np.asarray(rows[name]) for name in rows.column_names}
            batches = firsts.searchsorted(columns["chunk"], "right") - 1
            write(records_of(shuffle.dtype, len(rows), **columns), batches)


def load_answers(
    sql: Steps, work: Workspace, job: IngestJob, shuffle: RecordShuffle, batch: int
) -> None:
    """Into a table of the shuffle's name."""
    sql.load(shuffle.name, shuffle.stream(work, range(batch, batch + 1), range(job.line_ranges)))


def answers(sql: Steps, name: str, chunk: Chunk) -> dict[str, NDArray[np.int64]]:
    found: dict[str, NDArray[np.int64]] = sql.run(
        f"FROM {name} WHERE chunk = {chunk.number}"
    ).fetchnumpy()
    return found
