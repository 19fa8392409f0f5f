"""JSON values as Arrow columns, from which an export gives every value back.

Values of one type become a column of that type. Whatever Arrow or Parquet cannot hold as one
type becomes JSON text, in a string field marked as such.
"""

import json
import math
from itertools import chain
from types import NoneType
from typing import Any

import pyarrow as pa

_JSON_TEXT = b"crawlsift.json"
_OMITTED = b"crawlsift.omitted"
"""Marks a field whose nulls stand for a key that was not there."""
_NON_FINITE = b"crawlsift.non_finite"
"""Marks numbers among which the source itself wrote NaN or Infinity."""

MAX_DEPTH = 16
MAX_FIELDS = 2_000
MAX_NESTED_KEYS = 256
"""An object with more keys over a shard is a dictionary of data, not a record."""


def holds_json(field: pa.Field) -> bool:
    return _JSON_TEXT in (field.metadata or ())


def as_json_text(field: pa.Field) -> pa.Field:
    return pa.field(field.name, pa.string(), metadata=(field.metadata or {}) | {_JSON_TEXT: b""})


def omits_nulls(field: pa.Field) -> bool:
    return _OMITTED in (field.metadata or ())


def spells_non_finite(field: pa.Field) -> bool:
    return _NON_FINITE in (field.metadata or ())


class Shape:
    """All that has been seen at one place in a shard's JSON."""

    def __init__(self, depth: int = 0) -> None:
        self.depth = depth
        self.types: set[type] = set()
        self.low = self.high = 0
        self.finite = True
        self.fields: dict[str, Shape] = {}
        self.items: Shape | None = None
        self.irregular = depth > MAX_DEPTH

    def see(self, values: list[Any]) -> None:
        types = set(map(type, values))
        self.types |= types
        if self.irregular:
            return
        if int in types:
            integers = [value for value in values if type(value) is int]
            self.low, self.high = min(self.low, min(integers)), max(self.high, max(integers))
        if float in types:
            self.finite &= all(math.isfinite(value) for value in values if type(value) is float)
        if list in types:
            self.items = self.items or Shape(self.depth + 1)
            self.items.see([item for value in values if type(value) is list for item in value])
        if dict in types:
            self._see_objects([value for value in values if type(value) is dict])

    def _see_objects(self, objects: list[dict[str, Any]]) -> None:
        keys = dict.fromkeys(chain.from_iterable(objects))
        if len(self.fields.keys() | keys) > (MAX_NESTED_KEYS if self.depth else MAX_FIELDS):
            self.irregular, self.fields = True, {}
            return
        for key in keys:
            shape = self.fields.setdefault(key, Shape(self.depth + 1))
            shape.see([value[key] for value in objects if key in value])

    def field(self, name: str) -> pa.Field:
        kind = self._type()
        marks = {} if NoneType in self.types else {_OMITTED: b""}
        if kind is None:
            kind, marks = pa.string(), marks | {_JSON_TEXT: b""}
        elif not self.finite:
            marks[_NON_FINITE] = b""
        return pa.field(name, kind, metadata=marks or None)

    def _type(self) -> pa.DataType | None:
        types = self.types - {NoneType}
        if not types:
            return pa.null()
        if self.irregular:
            return None
        if types == {str}:
            return pa.string()
        if types == {bool}:
            return pa.bool_()
        if types == {int} and self.low >= -(2**63) and self.high < 2**63:
            return pa.int64()
        if types == {int} and self.low >= 0 and self.high < 2**64:
            return pa.uint64()
        if types <= {int, float} and max(-self.low, self.high) <= 2**53:
            return pa.float64()
        if types == {list} and self.items:
            return pa.list_(self.items.field("element"))
        # Parquet has no empty struct, and DuckDB wants names that differ in more than case.
        names = {name.lower() for name in self.fields if name}
        if types == {dict} and 0 < len(names) == len(self.fields):
            return pa.struct([shape.field(name) for name, shape in self.fields.items()])
        return None


def to_array(values: list[Any], field: pa.Field) -> pa.Array:
    if has_json_within(field):
        values = [_encode(value, field) for value in values]
    return pa.array(values, field.type)


def has_json_within(field: pa.Field) -> bool:
    inner = (field.type.field(index) for index in range(field.type.num_fields))
    return holds_json(field) or any(map(has_json_within, inner))


def _encode(value: Any, field: pa.Field) -> Any:
    if value is None:
        return None
    if holds_json(field):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        return {inner.name: _encode(value.get(inner.name), inner) for inner in field.type}
    if isinstance(value, list):
        return [_encode(item, field.type.value_field) for item in value]
    return value
