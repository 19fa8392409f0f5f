"""A Parquet file as its table sees it: under today's columns, and without its deleted rows."""

import base64
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.formats.columns import resolve
from crawlsift.formats.composition import Composition
from crawlsift.formats.parquet import reading
from crawlsift.formats.reshaping import counterpart, reshaped, unmarked
from crawlsift.formats.rows import Chunk, Rows, SourceFile


class DataFile(NamedTuple):
    path: str
    """From the table's folder."""
    constants: Mapping[str, Any]
    """By column: the partition's values, and defaults."""
    deleted: str = ""


class Snapshot(NamedTuple):
    schema: pa.Schema
    """Marked for `reshaping.counterpart`."""
    files: list[DataFile]


def packed(positions: NDArray[np.int64]) -> str:
    """Deleted rows, for `DataFile.deleted`."""
    gaps = np.diff(np.unique(positions), prepend=0).astype("<i8")
    return base64.b64encode(zlib.compress(gaps.tobytes())).decode() if len(gaps) else ""


def _unpacked(deleted: str) -> NDArray[np.int64]:
    gaps = zlib.decompress(base64.b64decode(deleted)) if deleted else b""
    return np.cumsum(np.frombuffer(gaps, "<i8"))


def composition_of(table: Snapshot, file: DataFile | None, path: str) -> Composition:
    """`path` is from the crawl's root."""
    constants = file.constants if file else {}
    fields = [field.with_nullable(True) for field in table.schema]
    row = [
        pa.array([constants[field.name]], field.type)
        if constants.get(field.name) is not None
        else pa.nulls(1, field.type)
        for field in fields
    ]
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, pa.schema(fields)) as writer:
        writer.write_batch(pa.record_batch(row, schema=pa.schema(fields)))
    columns = base64.b64encode(zlib.compress(sink.getvalue())).decode()
    return Composition((path,), columns, file.deleted) if file else Composition((), columns)


@contextmanager
def read(file: SourceFile) -> Iterator[Rows]:
    assert file.composition
    table = pa.ipc.open_stream(zlib.decompress(base64.b64decode(file.composition.columns)))
    defaults = table.read_next_batch()
    schema = pa.schema(map(unmarked, table.schema))
    columns = resolve(schema, file.options, empty=not file.composition.files)
    if not file.composition.files:
        yield Rows(schema, columns, iter(()))
        return
    with reading.opened_file(file) as opened:
        rows = (_projected(batch, defaults, schema) for batch in reading.batches(opened))
        yield Rows(schema, columns, map(Chunk, _without(rows, _unpacked(file.composition.deleted))))


def _without(
    batches: Iterator[pa.RecordBatch], deleted: NDArray[np.int64]
) -> Iterator[pa.RecordBatch]:
    first = 0
    for batch in batches:
        start, stop = np.searchsorted(deleted, [first, first + len(batch)])
        live = np.ones(len(batch), np.bool_)
        live[deleted[start:stop] - first] = False
        first += len(batch)
        if live.any():
            yield batch if start == stop else batch.filter(live)


def _projected(
    batch: pa.RecordBatch, defaults: pa.RecordBatch, schema: pa.Schema
) -> pa.RecordBatch:
    arrays = []
    for wanted, default in zip(defaults.schema, defaults.columns, strict=True):
        at = counterpart(wanted, batch.schema)
        values = default.take(np.zeros(len(batch), np.int32)) if at is None else batch.column(at)
        arrays.append(reshaped(values, wanted))
    return pa.record_batch(arrays, schema=schema)
