"""Copies the values of a JSON file. None is parsed unless it has to be edited."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import pyarrow as pa

from crawlsift.formats.copying import UNPARSED, Copier, Edit, chosen
from crawlsift.formats.jsonl.records import layout_of, spelled_lines, spelled_values
from crawlsift.formats.jsonl.writing import json_lines
from crawlsift.formats.rows import SourceFile
from crawlsift.formats.scanner import BOM
from crawlsift.formats.strings import is_utf8

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode


@contextmanager
def copier(file: SourceFile, as_lines: bool) -> Iterator[Copier]:
    with file.open() as stream:
        yield _JsonCopier(stream, file, as_lines)


class _JsonCopier(Copier):
    def __init__(self, stream: io.BufferedReader, file: SourceFile, as_lines: bool) -> None:
        self._stream, self._file, self._as_lines = stream, file, as_lines
        self._layout, self._head = layout_of(stream), b""
        if self._layout == "array" and not as_lines:
            self._head, self.between, self.tail = b"[\n", b",\n", b"\n]\n"

    def rows(self) -> Iterator[bytes]:
        if self._layout == "lines":
            return spelled_lines(self._stream, self._file)
        values = spelled_values(self._stream, self._file)
        if self._as_lines:  # no string holds a line break, so only white space changes
            values = (b" ".join(map(bytes.strip, value.splitlines())) for value in values)
        return values if self._head else (value + b"\n" for value in values)

    def head(self, edit: Edit) -> bytes:
        return self._head

    def values(self, batch: pa.RecordBatch) -> list[dict[str, Any]]:
        return list(map(_fields, b"".join(json_lines(batch.schema, [batch])).splitlines()))

    def edited(
        self,
        row: bytes,
        edit: Edit,
        added: Sequence[Any],
        replaced: Mapping[str, Any],
        is_rejected: bool,
    ) -> bytes:
        value = row.rstrip()
        ending = row[len(value) :]
        more = dict(zip(edit.added, added, strict=True))
        if not (edit.columns or replaced or is_rejected) and b'"' in value:
            return b"".join([memoryview(value)[:-1], b",", _encode(more)[1:], ending])
        fields = _fields(value.removeprefix(BOM))
        fields |= {name: new for name, new in replaced.items() if name in fields}
        if edit.columns:
            pairs = list(fields.items())
            fields = dict(pairs[at] for at in chosen(list(fields), edit.columns))
        return _encode(fields | more) + ending


def _fields(value: bytes) -> dict[str, Any]:
    try:
        if is_utf8(value):
            return dict(_split(value))
    except (ValueError, RecursionError):
        try:  # NaN, Infinity or half a surrogate pair, which only Python's own parser reads
            parsed = json.loads(value.decode())
            return {
                name.encode(errors="replace").decode(): msgspec.Raw(json.dumps(each))
                for name, each in parsed.items()
            }
        except (ValueError, RecursionError, AttributeError):
            pass
    return {UNPARSED: value.decode(errors="backslashreplace")}
