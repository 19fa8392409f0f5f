"""A column as Python's values, whose strings can be edited at any depth and put back.

Only the arrays of strings that were edited are made again, so all else stays as Arrow had it.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from crawlsift.formats.data_types import (
    BYTES,
    STRINGS,
    inner_fields,
    is_list,
)
from crawlsift.formats.json_types import holds_json


class Bytes(bytes):
    edited: bytes | None = None


class Text(str):
    edited: str | None = None
    _parsed: Any = None

    def parsed(self) -> Any:
        """What it spells as JSON. An edit to a string of that is an edit to this one."""
        if self._parsed is None:
            self._parsed = _editable(json.loads(self))
        return self._parsed


class Opened(NamedTuple):
    values: list[Any]
    close: Callable[[], pa.Array]


def open_column(values: pa.Array, field: pa.Field) -> Opened:
    kind = values.type
    if isinstance(values, pa.ExtensionArray):
        storage = open_column(values.storage, field)
        return Opened(storage.values, lambda: kind.wrap_array(storage.close()))
    if pa.types.is_dictionary(kind):
        plain = open_column(values.dictionary_decode(), field)
        return Opened(plain.values, lambda: plain.close().dictionary_encode().cast(kind))
    if kind in STRINGS + BYTES:
        return _open_strings(values, holds_json(field))
    if pa.types.is_struct(kind) or pa.types.is_map(kind) or is_list(kind):
        return _open_nested(pa.concat_arrays([values]))  # a slice shares the items of other rows
    try:
        return Opened(values.to_pylist(), lambda: values)
    except (ValueError, OverflowError):  # a time that Python cannot hold
        return Opened([None] * len(values), lambda: values)


def _open_strings(values: pa.Array, is_json: bool) -> Opened:
    given = _editable(values.to_pylist())

    def close() -> pa.Array:
        edited = _edited(given)
        return values if edited == given else pa.array(edited, values.type)

    return Opened([text and text.parsed() for text in given] if is_json else given, close)


def _open_nested(values: pa.Array) -> Opened:
    kind = values.type
    fields = inner_fields(kind)
    rows: list[Any]
    if pa.types.is_struct(kind):
        children = [open_column(values.field(at), field) for at, field in enumerate(fields)]
        named = {field.name: child.values for field, child in zip(fields, children, strict=True)}
        rows = [{name: own[row] for name, own in named.items()} for row in range(len(values))]
    else:
        children = [items := open_column(values.values, fields[0])]
        if pa.types.is_fixed_size_list(kind):
            starts = [row * kind.list_size for row in range(len(values))]
        else:
            starts = values.offsets.to_pylist()
        ends = [*starts[1:], len(items.values)]
        if hasattr(values, "sizes"):
            ends = [at + size for at, size in zip(starts, values.sizes.to_pylist(), strict=True)]
        rows = [items.values[starts[row] : ends[row]] for row in range(len(values))]
        if pa.types.is_map(kind):  # of equal keys, the first counts
            rows = [dict(tuple(pair.values()) for pair in reversed(row)) for row in rows]

    def close() -> pa.Array:
        own, closed = values.buffers()[: kind.num_buffers], [child.close() for child in children]
        return pa.Array.from_buffers(kind, len(values), own, children=closed)

    present = values.is_valid().to_pylist()
    return Opened([row if has else None for row, has in zip(rows, present, strict=True)], close)


def _editable(value: Any) -> Any:
    if isinstance(value, str | bytes):
        return Text(value) if isinstance(value, str) else Bytes(value)
    if isinstance(value, dict):
        return {key: _editable(each) for key, each in value.items()}
    return list(map(_editable, value)) if isinstance(value, list) else value


def _edited(value: Any) -> Any:
    if isinstance(value, Text | Bytes) and value.edited is not None:
        return value.edited
    if isinstance(value, Text) and (inner := _edited(value._parsed)) != value._parsed:
        # UTF-8 cannot hold half a surrogate pair, so that is spelled as it was.
        return json.dumps(inner, ensure_ascii=False).encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _edited(each) for key, each in value.items()}
    return list(map(_edited, value)) if isinstance(value, list) else value
