"""Grouping the shards that need work: small ones into segments, and segments into batches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from crawlsift.lake.segments import fill_one_file
from crawlsift.pipeline.ingest.job import IngestJob, PlannedShard
from crawlsift.runner.context import Context

MANY_SMALL_SHARDS, _SMALL_SHARD_BYTES = 64, 100_000
_MOST_SKETCH_TASKS = 256  # each reads a piece from every other


@dataclass(frozen=True)
class Batching:
    """A task takes shards until it has this many bytes of source, or this many shards."""

    size: int = 2_000_000
    shards: int = 500
    most: int = 1_000_000
    """Batches in a whole plan, unless it has more jobs than that."""
    range_size: int = 24_000_000
    """Lines are counted in one range for this many bytes of source, or for each batch if fewer."""


def sketch_tasks(ctx: Context, rows: int) -> int:
    wanted = math.ceil(rows / ctx.partition_documents) or 1
    return min(wanted, ctx.most_tasks, _MOST_SKETCH_TASKS)


def in_batches(jobs: list[IngestJob], batching: Batching) -> list[IngestJob]:
    while True:
        batched = [_batched(job, batching) for job in jobs]
        if sum(len(job.batches) for job in batched) <= max(batching.most, len(jobs)):
            return batched
        batching = replace(batching, size=batching.size * 2, shards=batching.shards * 2)


def with_moves(job: IngestJob) -> IngestJob:
    """A segment that has lost a shard, or has a new one in its midst, is written again."""
    shards = []
    for sharing in _sharing_a_copy(job.shards):
        own = [job.shards[number] for number in sharing]
        copies = [shard.documents.file for shard in own if shard.documents]
        is_broken = copies and not fill_one_file(copies)
        shards += [s.model_copy(update={"must_move": True}) for s in own] if is_broken else own
    return job.model_copy(update={"shards": shards})


def _sharing_a_copy(shards: Sequence[PlannedShard]) -> Iterator[list[int]]:
    def shared_file(number: int) -> object:
        copy = shards[number].documents
        is_shared = copy and copy.file.member and not shards[number].must_move
        return copy.file.path if copy and is_shared else number

    return (list(numbers) for _, numbers in groupby(range(len(shards)), shared_file))


def _batched(job: IngestJob, batching: Batching) -> IngestJob:
    shards, batches, size = list(job.shards), list[list[int]](), 0
    # By the whole crawl, since a few shards are better off with receipts and files of their own.
    may_group = sum(shard.size <= _SMALL_SHARD_BYTES for shard in shards) >= MANY_SMALL_SHARDS
    for numbers in _sharing_a_copy(job.shards):
        if all(shards[number].is_finished for number in numbers):
            continue
        if not batches or size >= batching.size or len(batches[-1]) >= batching.shards:
            batches.append([])
            size = 0
        segment = numbers[0]
        is_next = may_group and batches[-1][-1:] == [segment - 1]
        if is_next and all(map(_is_free_to_group, job.shards[segment - 1 : segment + 1])):
            segment = shards[segment - 1].segment
        for number in numbers:
            shards[number] = shards[number].model_copy(update={"segment": segment})
            size += shards[number].size
        batches[-1] += numbers
    ranges = sum(shard.size for shard in shards) // batching.range_size + 1
    line_ranges = min(ranges, len(batches)) if job.line_ranges else 0
    planned = {"shards": shards, "batches": batches, "line_ranges": line_ranges}
    return job.model_copy(update=planned)


def _is_free_to_group(shard: PlannedShard) -> bool:
    return shard.size <= _SMALL_SHARD_BYTES and (shard.must_move or not shard.documents)
