"""Parquet, streamed in batches of about equal bytes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from crawlsift.formats.columns import resolve
from crawlsift.formats.rebatching import FIRST_READ, evened, next_read
from crawlsift.formats.rows import Chunk, Rows, SourceFile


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
        if _overflows_nanoseconds(parquet, opened, file):
            parquet = opened(coerce_int96_timestamp_unit="us")
        yield parquet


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
