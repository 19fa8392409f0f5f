"""Writes Parquet: with zstd, or as the source was written."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.formats.rows import SourceFile
from crawlsift.formats.writing import Style, Write

_LEAST_GROUP_BYTES = 1_000_000
_SHORT_VALUE_BYTES = 64
_CODECS = {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4", "UNKNOWN": "lz4"}  # which is Hadoop's LZ4


@contextmanager
def writing(sink: Any, schema: pa.Schema, style: Style) -> Iterator[Write]:
    options: dict[str, Any] = dict(compression="zstd", use_dictionary=False, write_statistics=False)
    options |= _ways_of(style.like) if style.like else {}
    options |= {"compression": style.inner_codec} if style.inner_codec else {}
    held: list[pa.RecordBatch] = []
    held_bytes = 0

    def flush() -> None:
        nonlocal held, held_bytes
        if held:
            out.write_table(pa.Table.from_batches(held))
        held, held_bytes = [], 0

    def write(batch: pa.RecordBatch) -> None:
        nonlocal held_bytes
        held.append(batch)
        held_bytes += batch.get_total_buffer_size()
        if held_bytes >= _LEAST_GROUP_BYTES:
            flush()

    # Each write to a Python file has to wait for the interpreter, so there are few.
    with (
        pa.BufferedOutputStream(pa.PythonFile(sink, "w"), 1 << 20) as buffered,
        pq.ParquetWriter(buffered, schema, **options) as out,
    ):
        yield write
        flush()


def _ways_of(file: SourceFile) -> dict[str, Any]:
    """By its first row group. Dictionaries and statistics are worth their time on short values."""
    with file.folder.arrow_file(file.path) as raw:
        metadata = pq.read_metadata(raw)
    if not (metadata.num_row_groups and metadata.num_columns):
        return {}
    chunks = list(map(metadata.row_group(0).column, range(metadata.num_columns)))
    codec = max(chunks, key=lambda chunk: chunk.total_uncompressed_size).compression
    short = [c for c in chunks if c.total_uncompressed_size <= _SHORT_VALUE_BYTES * c.num_values]
    return dict(
        compression=_CODECS.get(codec, codec),
        use_dictionary=[chunk.path_in_schema for chunk in short if chunk.has_dictionary_page],
        write_statistics=[chunk.path_in_schema for chunk in short if chunk.is_stats_set],
        use_deprecated_int96_timestamps=any(chunk.physical_type == "INT96" for chunk in chunks),
    )
