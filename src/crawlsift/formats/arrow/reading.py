"""Arrow IPC, as a file (Feather) or as a stream (Hugging Face's data sets)."""

import mmap
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.formats.arrow import inflating
from crawlsift.formats.columns import resolve
from crawlsift.formats.data_types import (
    WITHOUT_VIEWS,
    inner_fields,
    is_list,
)
from crawlsift.formats.rebatching import FIRST_READ, evened, next_read
from crawlsift.formats.rows import Chunk, Rows, SourceFile, Unreadable

# A larger batch is not held, but mapped from a temporary file.
_HELD_BYTES = 32_000_000
_AS_BYTES = {
    pa.string(): pa.binary(),
    pa.large_string(): pa.large_binary(),
    pa.string_view(): pa.binary_view(),
}


@contextmanager
def read(file: SourceFile) -> Iterator[Rows]:
    with ExitStack() as stack:
        try:
            raw, release = _opened(file, stack)
        except (struct.error, IndexError, TypeError):
            raise Unreadable("it is damaged, or is not Arrow IPC") from None
        options = pa.ipc.IpcReadOptions(use_threads=False)
        if inflating.is_file(raw):
            reader = pa.ipc.open_file(raw, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            raw.seek(0)
            batches = reader = pa.ipc.open_stream(raw, options=options)
        fields = [_changed(field, WITHOUT_VIEWS) for field in reader.schema]
        schema = pa.schema(fields, reader.schema.metadata)
        _require_storable(schema)
        pieces = _pieces(batches, schema, release)
        first = next(pieces, None)
        columns = resolve(schema, file.options, empty=first is None)
        pieces = pieces if first is None else chain([first], pieces)
        yield Rows(schema, columns, map(Chunk, evened(pieces)))


def _opened(file: SourceFile, stack: ExitStack) -> tuple[pa.NativeFile, Callable[[], None]]:
    """The file, and a function that lets go of the pages that have been read."""
    if file.codec:
        plain = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with file.open() as stream:
            shutil.copyfileobj(stream, plain)
        raw = pa.PythonFile(plain, mode="r")
    else:
        raw = stack.enter_context(file.folder.arrow_file(file.path))
    if raw.size() >= 4 and raw.read_at(4, 0) == b"FEA1":
        raise Unreadable("it is Feather of version 1. Save it again as version 2")
    if not inflating.has_batch_over(raw, _HELD_BYTES):
        return raw, lambda: None
    # Never the source itself: if a mapped file is cut meanwhile, the process is killed.
    with tempfile.TemporaryFile() as inflated:
        inflating.inflate(raw, inflated, file.allowance.checkpoint)
        inflated.flush()
        mapped = mmap.mmap(inflated.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.BufferReader(pa.py_buffer(mapped)), lambda: mapped.madvise(mmap.MADV_DONTNEED)


def _changed(field: pa.Field, leaves: dict[pa.DataType, pa.DataType]) -> pa.Field:
    kind = field.type
    inner = inner_fields(kind)
    changed = [_changed(each, leaves) for each in inner]
    if pa.types.is_dictionary(kind):
        values = leaves.get(kind.value_type, kind.value_type)
        kind = pa.dictionary(kind.index_type, values, kind.ordered)
    elif changed == inner:
        kind = kind if isinstance(kind, pa.BaseExtensionType) else leaves.get(kind, kind)
    elif pa.types.is_struct(kind):
        kind = pa.struct(changed)
    elif pa.types.is_map(kind):
        kind = pa.map_(*changed[0].type)
    elif pa.types.is_fixed_size_list(kind):
        kind = pa.list_(changed[0], kind.list_size)
    elif is_list(kind):
        kind = pa.list_(changed[0]) if pa.types.is_list(kind) else pa.large_list(changed[0])
    return field.with_type(kind)


def _require_storable(schema: pa.Schema) -> None:
    for field in schema:
        try:
            pq.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
        except pa.ArrowException:
            raise Unreadable(
                f"the column {field.name!r} holds {field.type}, which Parquet cannot store"
            ) from None


def _pieces(
    batches: Iterator[pa.RecordBatch], schema: pa.Schema, release: Callable[[], None]
) -> Iterator[pa.RecordBatch]:
    """Copies of a few rows each, which keep no batch alive."""
    rows = FIRST_READ
    for batch in batches:
        for values, field in zip(batch.columns, batch.schema, strict=True):
            # Arrow takes offsets on trust. Invalid UTF-8 costs only its row, later.
            values.view(_changed(field, _AS_BYTES).type).validate(full=True)
        at = 0
        while at < len(batch):
            copies = [pa.concat_arrays([values]) for values in batch.slice(at, rows).columns]
            piece = pa.record_batch(list(map(_as, copies, schema.types)), schema=schema)
            release()
            yield piece
            at, rows = at + rows, next_read(piece)


def _as(values: pa.Array, kind: pa.DataType) -> pa.Array:
    return values if values.type == kind else values.cast(kind)
