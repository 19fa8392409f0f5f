"""How the lake's copy of a shard and its index are written."""

import math
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from crawlsift.engine.writing import GroupedWriter, row_group_bytes
from crawlsift.formats.listing import file_type
from crawlsift.lake.in_place import InPlace
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob
from crawlsift.lake.scratch import ScratchLake
from crawlsift.stages.ingest.index import INDEX
from crawlsift.stages.ingest.job import IngestJob, PlannedShard
from crawlsift.storage.opening import open_folder

_PLAIN = {"use_dictionary": False, "write_statistics": False}


def copy_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path, schema, compression="zstd", compression_level=1, write_page_checksum=True, **_PLAIN
    )


def index_writer(path: Path) -> GroupedWriter:
    return GroupedWriter(path, INDEX, rows=4096)


class Copy:
    """A scratch lake's is not compressed, and holds no more than will be read: as a rule the
    texts, and not even those if the source can give them again."""

    def __init__(
        self,
        lake: Lake,
        job: IngestJob,
        planned: PlannedShard,
        text_column: str | None,
        schema: pa.Schema,
        path: Path,
    ) -> None:
        self._lake, self._path, self._rows = lake, path, 0
        self._group_bytes = row_group_bytes(planned.size)
        self._source: InPlace | None = None
        if not isinstance(lake, ScratchLake):
            self.writer = copy_writer(path, schema)
            return
        if not lake.needs_copy:
            schema = pa.schema([schema.field("text")], schema.metadata)
            root, kind = open_folder(job.root), file_type(planned.path, job.options.format)
            if kind == ("parquet", None) and text_column and not (planned.makeup or root.is_remote):
                source = InPlace(root, planned.path, planned.stamp, text_column, schema)
                self._source = source if source.is_cheap_to_read() else None
        self.writer = pq.ParquetWriter(path, schema, compression="none", **_PLAIN)

    def write(self, stored: pa.RecordBatch, reasons: pa.Array) -> None:
        if self._source:
            rejected = pc.indices_nonzero(reasons.is_valid()).to_numpy() + self._rows
            self._source.rejected += rejected.tolist()
        else:
            stored = stored.select(self.writer.schema.names)
            groups = math.ceil(stored.nbytes / self._group_bytes) or 1
            self.writer.write_batch(stored, row_group_size=math.ceil(len(stored) / groups))
        self._rows += len(stored)

    def store(self) -> Blob:
        """Once its writer is closed."""
        blob = self._lake.store(self._path, "documents")
        if self._source and isinstance(self._lake, ScratchLake):
            self._lake.stand_in(blob, self._source)
        return blob
