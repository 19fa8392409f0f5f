"""JSON Lines and JSON arrays. The last object may add a field or change its type, so a first
pass finds the schema. If that holds from the first batch on, as a rule, there is no second:
the rows are passed on at once to a caller that can start over, and spooled for any other."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO

import pyarrow as pa

from crawlsift.formats import json_types
from crawlsift.formats.columns import ColumnError, resolve
from crawlsift.formats.jsonl.records import JSON_NAMES, Record, records
from crawlsift.formats.rows import Chunk, Columns, Rows, SourceFile, Unreadable, WrongGuess, bounded

_MOST_SPOOLED_BYTES = 2_000_000_000


@contextmanager
def read(file: SourceFile) -> Iterator[Rows]:
    if file.allowance.may_guess:
        with file.open() as stream:
            if guessed := _guessed(_surveyed(records(stream, file)), file):
                yield guessed
                return
    with tempfile.TemporaryFile(buffering=0) as spooled:
        first_try, schema, empty = _FirstTry(spooled), pa.schema([]), True
        with file.open() as stream:
            for batch, schema in _surveyed(records(stream, file)):
                first_try.add(batch, schema)
                empty = False
        columns = resolve(schema, file.options, empty=empty)
        if text := _mixed_text(schema, columns, file):
            schema = schema.set(schema.get_field_index(text), pa.field(text, pa.string()))
        if first_try.has_all_as(schema):
            yield Rows(schema, columns, first_try.chunks())
            return
    with file.open() as stream:
        lines = records(stream, file)
        yield Rows(schema, columns, _chunks(_with_string(lines, text) if text else lines, schema))


def _guessed(surveyed: Iterator[tuple[list[Record], pa.Schema]], file: SourceFile) -> Rows | None:
    """Under the schema of the first batch, if that has a plain text."""
    if not (first := next(surveyed, None)):
        return None
    schema, every = first[1], chain(iter([first]), surveyed)

    def chunks() -> Iterator[Chunk]:
        for batch, so_far in every:
            if not so_far.equals(schema, check_metadata=True):
                raise WrongGuess
            yield from _chunks(iter(batch), schema)

    with suppress(ColumnError):
        columns = resolve(schema, file.options, empty=False)
        if not _mixed_text(schema, columns, file):
            return Rows(schema, columns, chunks())
    return None


def _mixed_text(schema: pa.Schema, columns: Columns, file: SourceFile) -> str | None:
    """The text's field, if it is to be a column of strings though its values are not just those."""
    texts, is_made_up = columns.text, columns.chats or file.options.record_fields
    if len(texts) != 1 or texts[0] not in schema.names or is_made_up:
        return None
    field = schema.field(texts[0])
    return texts[0] if json_types.holds_json(field) or field.type == pa.null() else None


class _FirstTry:
    """The rows under the schema of the first batch, for as long as that holds."""

    def __init__(self, spooled: IO[bytes]) -> None:
        self._spooled = spooled
        self._schema: pa.Schema | None = None
        self._parts: list[tuple[int, list[str | None] | None]] | None = []

    def add(self, lines: list[Record], schema: pa.Schema) -> None:
        self._schema = schema if self._schema is None else self._schema
        if self._parts is None:
            return
        if not self.has_all_as(schema) or self._spooled.tell() > _MOST_SPOOLED_BYTES:
            self._parts = None
            return
        try:
            for source, reasons in _chunks(iter(lines), schema):
                if self._spooled.write(data := source.serialize()) < len(data):
                    raise OSError
                self._parts.append((len(data), reasons))
        except OSError:  # a full disk is no error of the file's, and a second pass needs none
            self._parts = None

    def has_all_as(self, schema: pa.Schema) -> bool:
        if self._parts is None or not self._schema:
            return False
        return bool(schema.equals(self._schema, check_metadata=True))

    def chunks(self) -> Iterator[Chunk]:
        self._spooled.seek(0)
        for size, reasons in self._parts or ():
            yield Chunk(pa.ipc.read_record_batch(self._spooled.read(size), self._schema), reasons)


def _surveyed(lines: Iterator[Record]) -> Iterator[tuple[list[Record], pa.Schema]]:
    """Each batch, with the schema that holds every line so far."""
    shape = json_types.Shape()
    first_reason = None
    rows = 0
    for batch in bounded(lines, lambda line: line.size):
        first_reason = first_reason or batch[0].reason
        shape.see([line.fields for line in batch if line.fields or not line.reason])
        rows += len(batch)
        yield batch, pa.schema(inner.field(name) for name, inner in shape.fields.items())
    if rows and not shape.types:
        raise Unreadable(f"no line is a JSON object in UTF-8 ({first_reason})")
    if shape.irregular:
        raise Unreadable(f"its lines have more than {json_types.MAX_FIELDS:,} different fields")


def _with_string(lines: Iterator[Record], name: str) -> Iterator[Record]:
    for line in lines:
        value = line.fields.get(name)
        if value is None or isinstance(value, str):
            yield line
        else:
            reason = f"{name} is {JSON_NAMES[type(value)]}, not a string"
            yield Record(line.fields | {name: None}, line.size, reason)


def _chunks(lines: Iterator[Record], schema: pa.Schema) -> Iterator[Chunk]:
    padding = 8 * len(schema)  # a field takes room in the rows that lack it, too
    for batch in bounded(lines, lambda line: line.size + padding):
        arrays = [
            json_types.to_array([line.fields.get(name) for line in batch], field)
            for name, field in zip(schema.names, schema, strict=True)
        ]
        reasons = [line.reason for line in batch]
        yield Chunk(pa.record_batch(arrays, schema=schema), reasons if any(reasons) else None)
