"""The rows from which a shard is copied: those of its source, or of the lake's earlier copy."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from crawlsift.errors import BadFileError, CrawlError, changed_error
from crawlsift.formats.allowance import Allowance
from crawlsift.formats.composition import digest_of, stamp_now
from crawlsift.formats.listing import file_type, reader_of
from crawlsift.formats.rebatching import has_dictionary
from crawlsift.formats.shard import Batch, Shard, open_shard
from crawlsift.lake.columns import StoredColumns
from crawlsift.lake.records import Blob, Compared, Documents
from crawlsift.lake.rows import RowReader, batches_of, read_whole
from crawlsift.lake.text_store import ParquetSource
from crawlsift.pipeline.ingest.index import index_of
from crawlsift.pipeline.ingest.job import IngestJob, PlannedShard
from crawlsift.runner.context import Context
from crawlsift.storage.opening import open_folder

_WORTH_A_THREAD = 100_000


class Input(NamedTuple):
    columns: StoredColumns
    schema: pa.Schema
    batches: Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]
    """Rows as they are stored, and their index."""
    fields: dict[str, Any]
    """Those of the new `Documents` that the rows do not tell."""
    source: ParquetSource | None = None


class Inputs:
    def __init__(self, ctx: Context, job: IngestJob) -> None:
        self._ctx, self._job = ctx, job
        self._root = open_folder(job.root)
        # Each shard of a segment asks for both of its files, which are small.
        self._shared_file = lru_cache(maxsize=2)(self._read_whole)

    def checked(self, planned: PlannedShard) -> PlannedShard:
        """Hashes a source that may have changed. If it has not, it need not be read."""
        job, root, path = self._job, self._root, planned.path
        if not planned.must_read or planned.recipe:
            return planned
        is_new_file = planned.documents is None and planned.composition is None
        if is_new_file and job.keep_missing and not root.info(path):
            raise CrawlError(
                f"{root.url}/{path} is gone, and the lake has no sound copy of it. Restore "
                "it, or ingest the crawl by hand to go on without it."
            )
        try:
            if self._ctx.lake.is_scratch and root.info(path):
                digest = f"{job.name} {planned.stamp}"
            else:
                digest = digest_of(root, path, planned.composition, self._ctx.checkpoint)
        except OSError as error:
            where = (planned.composition and error.filename) or f"{root.url}/{path}"
            raise BadFileError(
                {path: f"Cannot read {where}: {error.strerror or error}."}
            ) from error
        recipe = job.recipes.of_documents(path, digest)
        if planned.documents and planned.documents.fingerprint == recipe:
            return planned.model_copy(update={"must_read": False, "composition": None})
        return planned.model_copy(update={"recipe": recipe})

    def require_unchanged(self, planned: PlannedShard) -> None:
        if stamp_now(self._root, planned.path, planned.composition) not in (None, planned.stamp):
            raise changed_error(f"{self._root.url}/{planned.path}")

    def source(self, planned: PlannedShard, may_guess: bool) -> AbstractContextManager[Shard]:
        ctx = self._ctx
        allowance = Allowance(ctx.memory, ctx.checkpoint, may_guess, ctx.memory_limit)
        return open_shard(
            self._root, planned.path, self._job.options, allowance, planned.composition
        )

    @contextmanager
    def opened(self, planned: PlannedShard, may_guess: bool = False) -> Iterator[Input]:
        """Of a shard that has been `checked`."""
        if planned.must_read:
            with self.source(planned, may_guess) as shard:
                batches = self._ctx.ahead(shard.batches(), lambda batch: batch.source.nbytes)
                with closing(
                    shard.batches() if planned.size < _WORTH_A_THREAD else batches
                ) as read:
                    yield self._of_source(planned, shard, read)
            self.require_unchanged(planned)
        else:
            assert planned.documents
            yield self._of_copy(planned.documents)

    def _of_source(self, planned: PlannedShard, shard: Shard, read: Iterator[Batch]) -> Input:
        columns, options = StoredColumns.choose(shard.schema, shard.read_from), self._job.options
        schema, text, source = columns.schema, shard.read_from["text"], None

        def batches() -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]:
            for batch in self._ctx.until_stopped(read):
                if len(batch.text):
                    arrays = columns.to_stored(batch.source, [batch.id, batch.url, batch.text])
                    yield pa.RecordBatch.from_arrays(arrays, schema=schema), index_of(batch)

        is_plain = file_type(planned.path, options.format) == ("parquet", None)
        if is_plain and text and not (planned.composition or self._root.is_remote):
            has_one = any(map(has_dictionary, shard.schema.types))
            source = ParquetSource(self._root, planned.path, planned.stamp, text, has_one)
        fields = {
            "fingerprint": planned.recipe,
            "reader": reader_of(planned.path, options) or "",
            "compared": Compared.of(shard.columns),
        }
        return Input(columns, schema, batches(), fields, source)

    def _of_copy(self, copy: Documents) -> Input:
        lake = self._ctx.lake

        def batches() -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]:
            index, done = RowReader(lake, [(copy.index, copy.rows)]), 0
            for stored in self._ctx.until_stopped(batches_of(lake, copy.file, None)):
                if len(stored):
                    rows = np.arange(done, done := done + len(stored))
                    yield stored, _as_batch(read_whole(index.pieces(rows, None)))

        if copy.file.member:
            stored, index = (self._rows_of(blob) for blob in (copy.file, copy.index))
            schema = stored.schema
            rows = iter([(_as_batch(stored), _as_batch(index))] if copy.rows else [])
        else:
            with lake.parquet(copy.file) as file:
                schema, rows = file.schema_arrow, batches()
        fields = {"fingerprint": copy.fingerprint, "reader": copy.reader, "compared": copy.compared}
        return Input(StoredColumns.of_stored(schema), schema, rows, fields)

    def _rows_of(self, blob: Blob) -> pa.Table:
        assert blob.member
        return self._shared_file(blob.whole).slice(blob.member.start, blob.member.rows)

    def _read_whole(self, file: Blob) -> pa.Table:
        with self._ctx.lake.parquet(file) as stored:
            return stored.read(use_threads=False).drop_columns("file")


def _as_batch(table: pa.Table) -> pa.RecordBatch:
    return table.combine_chunks().to_batches()[0]
