"""A segment whose copy is in the lake, and from which its other results are made together."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob
from crawlsift.lake.rows import RowReader
from crawlsift.lake.segments import blobs_of
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.ingest.job import PlannedShard

SHARD_COLUMN = pa.field("file", pa.int64())


class Segment:
    """Its rows are numbered through its shards."""

    def __init__(self, shards: Mapping[int, PlannedShard]) -> None:
        self.shards = dict(shards)
        self.copies = [shard.documents for shard in shards.values() if shard.documents]
        self.is_shared = self.copies[0].file.member is not None
        self.starts = np.cumsum([0, *(copy.rows for copy in self.copies)])

    def reader(self, lake: Lake, files: Sequence[Blob]) -> RowReader:
        """Of a result that each shard has row for row."""
        return RowReader(lake, list(zip(files, (copy.rows for copy in self.copies), strict=True)))

    def shard_of(self, rows: Numbers) -> Numbers:
        return np.searchsorted(self.starts, rows, side="right") - 1


class SegmentRows:
    """Notes whose rows are written to one of a segment's files."""

    def __init__(self, segment: Segment | None, schema: pa.Schema) -> None:
        """There is no `segment` yet for a single shard that is still being copied."""
        self._segment = segment if segment and segment.is_shared else None
        self.schema = schema.append(SHARD_COLUMN) if self._segment else schema
        self._counts = np.zeros(len(segment.copies) if segment else 0, np.int64)

    def labelled(self, batch: pa.RecordBatch, rows: Numbers | None = None) -> pa.RecordBatch:
        """`rows` are the segment's that those of the batch are about. By default, the next."""
        if not self._segment:
            return batch
        rows = self._counts.sum() + np.arange(len(batch)) if rows is None else rows
        shards = self._segment.shard_of(rows)
        self._counts += np.bincount(shards, minlength=len(self._counts))
        return batch.append_column(SHARD_COLUMN, pa.array(shards))

    def blobs(self, file: Blob) -> list[Blob]:
        return blobs_of(file, self._counts.tolist()) if self._segment else [file]


def by_copy(shards: Mapping[int, PlannedShard]) -> Iterator[dict[int, PlannedShard]]:
    """The shards of each segment. One that is still to be copied is alone."""

    def first_of(number: int) -> int:
        shard = shards[number]
        member = shard.documents and shard.is_copied and shard.documents.file.member
        return number - member.number if member else number

    for _, numbers in groupby(sorted(shards), first_of):
        yield {number: shards[number] for number in numbers}
