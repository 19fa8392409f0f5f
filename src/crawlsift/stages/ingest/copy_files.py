"""How the lake's copy of a shard and its index are written."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.engine.writing import GroupedWriter
from crawlsift.stages.ingest.index import INDEX


def copy_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )


def index_writer(path: Path) -> GroupedWriter:
    return GroupedWriter(path, INDEX, rows=4096)
