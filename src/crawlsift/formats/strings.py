"""Columns of any type as valid UTF-8 strings."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.formats.columns import Place
from crawlsift.formats.data_types import (
    BYTES,
    STRINGS,
)
from crawlsift.formats.json_types import holds_json


def last_field(batch: pa.RecordBatch, place: Place) -> pa.Array:
    """As it is stored: the whole map or JSON text, where the place has a `key`."""
    values = batch.column(place.fields[0].name)
    for field in place.fields[1:]:
        values = pc.struct_field(values, [field.name])
    return values


def column(batch: pa.RecordBatch, place: Place) -> pa.Array:
    values = last_field(batch, place)
    if holds_json(place.fields[-1]):
        found = (_inside(text, place.key) for text in values.to_pylist())
        return pa.array(map(spelled, found), pa.string())
    if place.key:
        values = pc.map_lookup(values, pa.scalar(place.key, values.type.key_type), "first")
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _inside(text: str | None, path: str | None) -> Any:
    try:
        value = text and json.loads(text)
    except ValueError:  # in a column of strings, which only a path takes for JSON
        return None
    for key in path.split(".") if path else ():
        value = value.get(key) if isinstance(value, dict) else None
    return value


def spelled(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode() if is_utf8(value) else value.hex()
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def as_label(values: pa.Array) -> pa.Array:
    """Ids or URLs as text. Bytes that are not text come in hex, and an empty one is none."""
    if pa.types.is_floating(values.type):
        # pandas turns integer ids into floats as soon as one is missing.
        numbers = [None if value != value else value for value in values.to_pylist()]
        return pa.array(
            [spelled(int(n) if n is not None and n.is_integer() else n) for n in numbers],
            pa.string(),
        )
    try:
        labels = None if isinstance(values, pa.ExtensionArray) else values.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        labels = None
    if labels is None:
        labels = pa.array(map(spelled, values.to_pylist()), pa.string())
    return without(labels, pc.equal(labels, ""))


def as_bytes(values: pa.Array) -> pa.Array:
    """A text column as bytes, which are yet to be checked."""
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if values.type not in BYTES + STRINGS and not pa.types.is_fixed_size_binary(values.type):
        values = as_label(values)
    small = values.type in (pa.string(), pa.binary())
    return values.cast(pa.binary() if small else pa.large_binary())


def without(values: pa.Array, mask: pa.Array) -> pa.Array:
    """Null where the mask is true; the same array if it never is."""
    if not mask.true_count:
        return values
    return pc.if_else(mask, pa.scalar(None, values.type), values)


def fix(values: pa.Array) -> tuple[pa.Array, list[int]]:
    """The column with invalid UTF-8 replaced at any depth, and the rows that had some."""
    rows = [row for row in range(len(values)) if not is_valid(_alone(values, row))]
    return _replaced(pa.concat_arrays([values])), rows


def is_valid(values: pa.Array) -> bool:
    """Whether its strings are UTF-8, which Parquet readers take on trust."""
    try:
        values.validate(full=True)
    except pa.ArrowInvalid:
        # The error may be another field's, such as a decimal with too many digits.
        return values.type not in STRINGS and all(map(is_valid, _children(values)))
    return True


def _children(values: pa.Array) -> list[pa.Array]:
    kind = values.type
    if isinstance(values, pa.ExtensionArray):
        return [values.storage]
    if pa.types.is_dictionary(kind):
        return [values.dictionary]
    if pa.types.is_struct(kind) or pa.types.is_union(kind):
        return list(map(values.field, range(kind.num_fields)))
    return [values.values] if kind.num_fields else []


def _alone(values: pa.Array, row: int) -> pa.Array:
    """One row, without the values of other rows that a slice would share."""
    one = values[row : row + 1]
    return one.dictionary_decode() if pa.types.is_dictionary(one.type) else pa.concat_arrays([one])


def _replaced(values: pa.Array) -> pa.Array:
    kind = values.type
    if is_valid(values):
        return values
    if kind in STRINGS:
        raw = values.cast(pa.large_binary()).to_pylist()
        return pa.array([data and data.decode(errors="replace") for data in raw], kind)
    if isinstance(values, pa.ExtensionArray):
        return pa.ExtensionArray.from_storage(kind, _replaced(values.storage))
    if pa.types.is_dictionary(kind):
        dictionary = _replaced(values.dictionary)
        return pa.DictionaryArray.from_arrays(values.indices, dictionary, ordered=kind.ordered)
    own, children = values.buffers()[: kind.num_buffers], list(map(_replaced, _children(values)))
    return pa.Array.from_buffers(kind, len(values), own, children=children)
