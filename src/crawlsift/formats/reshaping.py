"""Columns under a wider or newer schema than the one that they were written with."""

from collections.abc import Iterable

import pyarrow as pa

from crawlsift.formats.data_types import is_list

FIELD_ID = b"PARQUET:field_id"
STORED_AS = b"crawlsift.stored_as"
"""On a wanted field, the names that files may have for it, with a line feed between them."""


def counterpart(wanted: pa.Field, fields: Iterable[pa.Field]) -> int | None:
    """Which of a file's fields holds `wanted`. Ids come first, since they outlast a renaming."""
    marks = wanted.metadata or {}
    ids = [(field.metadata or {}).get(FIELD_ID) for field in fields]
    if FIELD_ID in marks and any(ids):
        return ids.index(marks[FIELD_ID]) if marks[FIELD_ID] in ids else None
    names = marks[STORED_AS].decode().split("\n") if STORED_AS in marks else [wanted.name]
    return next((at for at, field in enumerate(fields) if field.name in names), None)


def unmarked(field: pa.Field) -> pa.Field:
    """Without what `counterpart` goes by, at any depth, and with room for nulls."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(unmarked, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(unmarked(kind.key_field).type, unmarked(kind.item_field))
    elif is_list(kind):
        kind = pa.list_(unmarked(kind.value_field))
    marks = {k: v for k, v in (field.metadata or {}).items() if k not in (FIELD_ID, STORED_AS)}
    return pa.field(field.name, kind, metadata=marks or None)


def reshaped(values: pa.Array, wanted: pa.Field) -> pa.Array:
    """`values` in the type of `unmarked(wanted)`. Fields that they lack are null.

    Arrow's own cast knows no ids, and garbles a list of nulls.
    """
    kind, result = wanted.type, unmarked(wanted).type
    if pa.types.is_null(values.type) or values.null_count == len(values):
        return pa.nulls(len(values), result)
    missing = values.is_null() if values.null_count else None
    if pa.types.is_struct(kind):
        places = [counterpart(field, _fields(values.type)) for field in kind]
        children = [
            reshaped(pa.nulls(len(values)) if at is None else values.field(at), field)
            for at, field in zip(places, kind, strict=True)
        ]
        return pa.StructArray.from_arrays(children, fields=list(result), mask=missing)
    if pa.types.is_map(kind) or is_list(kind):
        values = pa.concat_arrays([values])  # a slice shares the items of other rows
        offsets = values.offsets.cast(pa.int32())
        if is_list(kind):
            items = reshaped(values.values, kind.value_field)
            return pa.ListArray.from_arrays(offsets, items, result, mask=missing)
        keys, items = reshaped(values.keys, kind.key_field), reshaped(values.items, kind.item_field)
        return pa.MapArray.from_arrays(offsets, keys, items, result, mask=missing)
    return values.cast(kind)


def _fields(kind: pa.DataType) -> list[pa.Field]:
    return list(kind) if pa.types.is_struct(kind) else []
