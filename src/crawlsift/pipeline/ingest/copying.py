"""Writing a segment's copy and its index, less the rows that `forget` covers.

This is the only writer of either, whether the rows are new, are to be erased, or only move.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from crawlsift.errors import CrawlError
from crawlsift.formats.rebatching import has_dictionary
from crawlsift.lake.columns import encode_schema
from crawlsift.lake.coverage import is_forgotten
from crawlsift.lake.records import Blob, Documents, fingerprint
from crawlsift.lake.segments import blobs_of
from crawlsift.pipeline.ingest.copy_files import index_writer, writing_copy
from crawlsift.pipeline.ingest.erase import without_forgotten
from crawlsift.pipeline.ingest.index import INDEX, Contents, have_same_contents
from crawlsift.pipeline.ingest.inputs import Input, Inputs
from crawlsift.pipeline.ingest.job import IngestJob, PlannedShard
from crawlsift.pipeline.ingest.segment import SHARD_COLUMN
from crawlsift.pipeline.ingest.unused_keys import is_json, without_unused_keys
from crawlsift.runner.context import Context

Consumer = Callable[[Iterator[pa.Array]], None]
Rows = tuple[pa.RecordBatch, pa.RecordBatch]
"""Of the copy, and of its index."""

SEGMENT_BYTES = 8_000_000


def drain(texts: Iterator[object]) -> None:
    deque(texts, maxlen=0)


class _ShardCopy:
    """Takes one shard's rows through the rules, and counts them."""

    def __init__(self, ctx: Context, job: IngestJob, planned: PlannedShard, input: Input) -> None:
        self._ctx, self._job, self.planned, self.input = ctx, job, planned, input
        self.count = self._rejected = self._forgotten = self._contexts = 0
        self._contents = Contents()

    def rows(self) -> Iterator[Rows]:
        for rows in self.input.batches:
            stored, index = without_forgotten(self._ctx, self._job, *rows)
            self._contents.including(index)
            self.count += len(index)
            self._contexts += len(index) - index["context"].null_count
            if rejected := len(index) - index["reason"].null_count:
                self._rejected += rejected
                self._forgotten += int(is_forgotten(index).sum())
            yield stored, index

    @property
    def loses_keys(self) -> bool:
        """A JSON shard's schema is made of its rows' keys, and so may change as they are erased."""
        return bool(self._forgotten) and is_json(self.planned.path, self._job.options)

    @property
    def content(self) -> str:
        return fingerprint("rows", self.planned.path, self._contents.digests())

    def documents(self, file: Blob, index: Blob) -> Documents:
        before = self.planned.documents
        made = Documents(
            **self.input.fields,
            content=self.content,
            file=file,
            index=index,
            rows=self.count,
            rejected=self._rejected,
            forgotten=self._forgotten,
            columns=encode_schema(self.input.columns.others),
            contexts=self._contexts > 0,
        )
        return with_earlier_identity(self._ctx, before, made) if before else made


def with_earlier_identity(ctx: Context, before: Documents, made: Documents) -> Documents:
    """The first release noted no content, so the same rows go on under the name that they had."""
    is_renamed = before.identity != made.identity and before.rows == made.rows
    if is_renamed and have_same_contents(ctx.lake, before.index, made.index):
        return made.model_copy(update={"content": before.identity})
    return made


def copy_alone(
    ctx: Context, job: IngestJob, planned: PlannedShard, input: Input, consume: Consumer
) -> Documents:
    """`consume` must read the texts to the end."""
    copy, lake = _ShardCopy(ctx, job, planned, input), ctx.lake
    with lake.folder.staging() as copy_path, lake.folder.staging() as index_path:
        written = _written(ctx, job, copy.rows(), input, planned.size, copy_path, index_path)
        with closing(written), closing(ctx.ahead(written, lambda some: some.nbytes)) as texts:
            consume(texts)
        if copy.loses_keys:
            columns = without_unused_keys(lake, copy_path, input.columns, job.options)
            copy.input = input._replace(columns=columns)
        return copy.documents(lake.store(copy_path, "documents"), lake.store(index_path, "index"))


def copy_together(
    ctx: Context, job: IngestJob, inputs: Inputs, shards: Sequence[PlannedShard]
) -> list[Documents]:
    """For as many of the first shards as can share their files, which may be none."""
    copies: list[_ShardCopy] = []
    rows: list[list[Rows]] = []
    size = 0
    for planned in ctx.until_stopped(shards):
        found = _read_small(ctx, job, inputs, planned) if size < SEGMENT_BYTES else None
        if not found or (copies and not _have_one_schema(copies[0], found[0])):
            break
        copies.append(found[0])
        rows.append(found[1])
        size += sum(stored.nbytes for stored, _ in found[1])
    counts = [copy.count for copy in copies]
    if not sum(counts):
        return []
    shard_of_row = pa.array(np.repeat(np.arange(len(copies)), counts))
    stored, index = (
        pa.concat_batches(batches).append_column(SHARD_COLUMN, shard_of_row)
        for batches in zip(*(some for own in rows for some in own), strict=True)
    )
    lake, input = ctx.lake, copies[0].input
    input = input._replace(schema=input.schema.append(SHARD_COLUMN), source=None)
    with lake.folder.staging() as copy_path, lake.folder.staging() as index_path:
        drain(_written(ctx, job, iter([(stored, index)]), input, 0, copy_path, index_path))
        checksums = list(map(_checksum, copies, rows))
        files = blobs_of(lake.store(copy_path, "documents"), counts, checksums)
        indexes = blobs_of(lake.store(index_path, "index"), counts)
    return list(map(_ShardCopy.documents, copies, files, indexes))


def _read_small(
    ctx: Context, job: IngestJob, inputs: Inputs, planned: PlannedShard
) -> tuple[_ShardCopy, list[Rows]] | None:
    """None if the shard needs files of its own. Any error is met again as it is copied alone."""
    with suppress(CrawlError), inputs.opened(planned := inputs.checked(planned)) as input:
        # The shards of one file would have to share one dictionary, and exports would show it.
        if any(map(has_dictionary, input.schema.types)):
            return None
        copy, rows, size = _ShardCopy(ctx, job, planned, input), [], 0
        for some in copy.rows():
            rows.append(some)
            if (size := size + some[0].nbytes) > SEGMENT_BYTES:
                return None
        return None if copy.loses_keys else (copy, rows)
    return None


def _have_one_schema(first: _ShardCopy, other: _ShardCopy) -> bool:
    return bool(first.input.schema.equals(other.input.schema, check_metadata=True))


def _checksum(copy: _ShardCopy, rows: list[Rows]) -> str:
    """Of all of a shard's columns, whichever other shards share their file."""
    before = None if copy.planned.must_read else copy.planned.documents
    if before and before.content == copy.content:
        return before.file.identity
    checksum = xxhash.xxh3_128(copy.content.encode() + copy.input.schema.serialize().to_pybytes())
    for stored, _ in rows:
        checksum.update(stored.serialize())
    return checksum.hexdigest()


def _written(
    ctx: Context,
    job: IngestJob,
    rows: Iterator[Rows],
    input: Input,
    source_bytes: int,
    copy_path: Path,
    index_path: Path,
) -> Generator[pa.Array, None, None]:
    """Writes the rows as their texts are taken."""
    is_shared = SHARD_COLUMN.name in input.schema.names
    with (
        writing_copy(ctx, job, copy_path, input.schema, source_bytes, input.source) as copy,
        index_writer(index_path, INDEX.append(SHARD_COLUMN) if is_shared else INDEX) as index,
    ):
        for stored, indexed in rows:
            copy(stored)
            index.write(indexed)
            yield stored["text"]
