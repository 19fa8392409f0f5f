"""The chunks of a batch, and what the tasks for ranges of lines have to say to each."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.engine.run import Run
from crawlsift.engine.steps import Steps, steps
from crawlsift.engine.writing import GroupedWriter
from crawlsift.lake.records import Record
from crawlsift.lake.sql import literal, read_parquet, without_wildcards
from crawlsift.lake.workspace import Workspace
from crawlsift.stages.ingest.job import IngestJob, PlannedShard, UnfinishedError
from crawlsift.stages.ingest.packed_copies import PACK_ROWS

CHUNKS_A_SHARD = 1 << 24
"""A chunk's number is that of its lot's first shard times this, plus its place in the lot."""
_KEY_SPACE = 2**63


class Tallied(Record):
    rows: dict[int, list[int]]
    """For each lot of a batch, by its first shard, the rows in each of its chunks."""
    packed: dict[int, list[int]]


class Chunk(NamedTuple):
    number: int
    rows: NDArray[np.int64]
    """Within its lot."""
    offsets: NDArray[np.int64]
    codes: NDArray[np.int32]
    """Of the lines, row after row. A line that its row has had before has ~code."""
    sizes: NDArray[np.uint8]
    """For each code."""


def packed_lots(shards: Mapping[int, PlannedShard]) -> dict[int, list[int]]:
    """By the first of each: shards in packs that follow each other. Any other is a lot alone."""
    lots: dict[int, list[int]] = {}
    lot: list[int] = []
    room = 0
    for number, shard in shards.items():
        if copy := shard.packed_copy:
            if room <= 0 or lot[-1] != number - 1:
                lot, room = lots.setdefault(number, []), PACK_ROWS
            lot.append(number)
            room -= copy.rows
    return lots


def tallied_in(work: Workspace, batch: int) -> Tallied:
    tallied = work.load(f"tallied-{batch}", Tallied)
    assert tallied is not None
    return tallied


def chunks_of(work: Workspace, tallied: Tallied, shard: int) -> Iterator[Chunk]:
    first = 0
    for number, rows in enumerate(tallied.rows[shard], shard * CHUNKS_A_SHARD):
        yield Chunk(number, np.arange(first, first + rows), **work.load_arrays(f"chunk-{number}"))
        first += rows


def keys_of(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (hashes >> np.uint64(1)).view(np.int64)


def in_range(job: IngestJob, partition: int) -> str:
    low, high = (_KEY_SPACE * n // job.line_ranges for n in (partition, partition + 1))
    return f"key BETWEEN {low} AND {high - 1}"


@contextmanager
def writing_by_key(
    run: Run, work: Workspace, job: IngestJob, name: str, schema: pa.Schema
) -> Iterator[GroupedWriter]:
    """A table of the job from which the task for a range reads little but its own keys."""
    options = dict(compression="none", write_statistics=["key"])
    with work.writing(name) as staged, run.lake.folder.staging() as unsorted:
        with GroupedWriter(
            unsorted if job.line_ranges > 1 else staged, schema, 122_880, **options
        ) as writer:
            yield writer
        if job.line_ranges > 1:
            with steps(run) as sql:
                scan = read_parquet(literal(without_wildcards(str(unsorted))))
                sql.write(f"FROM {scan} ORDER BY key", staged)


def from_all(sql: Steps, work: Workspace, name: str, count: int) -> str:
    """A scan of the table that each of so many tasks wrote."""
    names = [f"{name}-{part}" for part in range(count)]
    if not work.has_tables(names):
        raise UnfinishedError(f"Not every task has written its table of {name}.")
    return sql.tables(work, *names)


def gather_answers(sql: Steps, work: Workspace, job: IngestJob, batch: int, name: str) -> None:
    """The table `name`: what all ranges wrote under that name for this batch's chunks."""
    shards = job.batches[batch]
    first, stop = shards[0] * CHUNKS_A_SHARD, (shards[-1] + 1) * CHUNKS_A_SHARD
    scan = from_all(sql, work, name, job.line_ranges)
    sql.table(name, f"FROM {scan} WHERE chunk BETWEEN {first} AND {stop - 1}")


def answers(sql: Steps, name: str, chunk: Chunk) -> dict[str, NDArray[np.int64]]:
    found: dict[str, NDArray[np.int64]] = sql.run(
        f"FROM {name} WHERE chunk = {chunk.number}"
    ).fetchnumpy()
    return found
