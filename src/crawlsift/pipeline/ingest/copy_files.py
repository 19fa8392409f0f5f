"""How the lake's copy of a shard and its index are written."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.lake.text_store import NewFile, ParquetSource, Write
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.runner.context import Context
from crawlsift.runner.writing import GroupedWriter, row_group_bytes


def copy_writer(path: Path, schema: pa.Schema, codec: str = "zstd") -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path,
        schema,
        compression=codec,
        compression_level=1,
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )


def index_writer(path: Path, schema: pa.Schema) -> GroupedWriter:
    return GroupedWriter(path, schema, rows=4096)


@contextmanager
def writing_copy(
    ctx: Context,
    job: IngestJob,
    staged: Path,
    schema: pa.Schema,
    source_bytes: int,
    source: ParquetSource | None,
) -> Iterator[Write]:
    @contextmanager
    def open_parquet() -> Iterator[Write]:
        def write(stored: pa.RecordBatch) -> None:
            groups = math.ceil(stored.nbytes / row_group_bytes(source_bytes)) or 1
            writer.write_batch(stored, row_group_size=math.ceil(len(stored) / groups))

        with copy_writer(staged, schema, "lz4" if ctx.lake.is_scratch else "zstd") as writer:
            yield write

    is_read_again = job.settings.verify == "exact" or job.settings.ignores_boilerplate
    read_back = ["text"] * is_read_again
    file = NewFile(staged, "documents", schema, open_parquet, read_back, source_bytes, source)
    with ctx.lake.texts.writing(file) as write:
        yield write
