"""Parquet, streamed in batches of about equal bytes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from crawlsift.formats.allowance import require_memory
from crawlsift.formats.columns import resolve
from crawlsift.formats.rebatching import FIRST_READ, evened, next_read
from crawlsift.formats.rows import Chunk, Rows, SourceFile

# Measured: the page as stored, decompressed, and in part decoded.
_AT_LEAST, _COPIES_OF_A_PAGE = 150_000_000, 2.6


@contextmanager
def read(file: SourceFile) -> Iterator[Rows]:
    with opened_file(file) as parquet:
        schema = parquet.schema_arrow
        columns = resolve(schema, file.options, empty=not parquet.metadata.num_rows)
        yield Rows(schema, columns, map(Chunk, batches(parquet)))


def batches(parquet: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    return evened(_reads(parquet))


@contextmanager
def opened_file(file: SourceFile) -> Iterator[pq.ParquetFile]:
    with file.folder.arrow_file(file.path) as raw:
        opened = partial(
            pq.ParquetFile,
            raw,
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        parquet = opened()
        _require_room(raw, parquet.metadata, file)
        if _overflows_nanoseconds(parquet, opened, file):
            parquet = opened(coerce_int96_timestamp_unit="us")
        yield parquet


def _require_room(raw: pa.NativeFile, metadata: pq.FileMetaData, file: SourceFile) -> None:
    """A page is decompressed whole, and pyarrow by default puts 1,024 values in one."""
    limit = file.allowance.limit
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        if _AT_LEAST + group.total_byte_size * _COPIES_OF_A_PAGE <= limit:
            continue
        chunks = map(group.column, range(group.num_columns))
        pages = sum(
            max(_page_bytes(raw, at) for at in (c.dictionary_page_offset, c.data_page_offset) if at)
            for c in chunks
            if c.data_page_offset
        )
        require_memory(
            f"{file.path}, whose pages have {pages / 1e6:,.0f} MB,",
            int(_AT_LEAST + pages * _COPIES_OF_A_PAGE),
            limit,
            "write it again with smaller row groups",
        )


def _page_bytes(raw: pa.NativeFile, offset: int) -> int:
    """pyarrow does not tell. A page's header starts with its type and then this, as Thrift's
    zigzag varints with a byte before each."""
    raw.seek(offset + 3)
    size = 0
    for place, byte in enumerate(raw.read(5)):
        size |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return size >> 1


def _overflows_nanoseconds(
    parquet: pq.ParquetFile, opened: Callable[..., pq.ParquetFile], file: SourceFile
) -> bool:
    """Arrow reads Spark's INT96 times as nanoseconds, and wraps 9999-12-31 round in silence."""
    old_style = [column.path for column in parquet.schema if column.physical_type == "INT96"]
    if not old_style:
        return False
    coarse = opened(coerce_int96_timestamp_unit="s")
    for batch in coarse.iter_batches(columns=old_style, use_threads=False):
        file.allowance.checkpoint()
        if any(map(_has_far_times, batch.columns)):
            return True
    return False


def _has_far_times(values: pa.Array) -> bool:
    if pa.types.is_timestamp(values.type):
        return bool(pc.greater(pc.abs(values.view(pa.int64())), 2**63 // 10**9 - 1).true_count)
    if pa.types.is_struct(values.type):
        return any(map(_has_far_times, values.flatten()))
    return bool(pa.types.is_nested(values.type)) and _has_far_times(values.values)


def _reads(parquet: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    if not (left := parquet.metadata.num_rows):
        return
    for batch in parquet.iter_batches(FIRST_READ, use_threads=False):
        if left := left - len(batch):
            parquet.reader.set_batch_size(next_read(batch))
        yield batch
