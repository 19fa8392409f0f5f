"""Taking out of a schema that was learnt from JSON the keys that no row has a value for."""

from collections.abc import Iterator
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.formats.json_types import as_json_text, holds_json

KeyPath: TypeAlias = tuple[str, ...]
"""The keys that lead to a value, through any lists."""


def paths_of(field: pa.Field, above: KeyPath = ()) -> Iterator[KeyPath]:
    """The field's own, and those of all within it."""
    yield (path := (*above, field.name))
    kind = field.type
    while pa.types.is_list(kind):
        kind = kind.value_type
    for inner in kind if pa.types.is_struct(kind) else ():
        yield from paths_of(inner, path)


def paths_in_use(values: pa.Array, path: KeyPath) -> Iterator[KeyPath]:
    if values.null_count == len(values):
        return
    yield path
    if pa.types.is_list(values.type):
        yield from paths_in_use(values.flatten(), path)
    elif pa.types.is_struct(values.type):
        for field, inner in zip(values.type, values.flatten(), strict=True):
            yield from paths_in_use(inner, (*path, field.name))


def pruned_field(field: pa.Field, path: KeyPath, staying: set[KeyPath]) -> pa.Field:
    kind = field.type
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(pruned_field(kind.value_field, path, staying)))
    if not pa.types.is_struct(kind):
        return field
    inner = [(each, (*path, each.name)) for each in kind]
    fields = [pruned_field(each, own, staying) for each, own in inner if own in staying]
    # Parquet has no struct without fields.
    return field.with_type(pa.struct(fields)) if fields else as_json_text(field)


def pruned_values(values: pa.Array, field: pa.Field) -> pa.Array:
    """In the type of their `pruned_field`."""
    if values.type == field.type:
        return values
    missing = values.is_null()
    if holds_json(field):
        return pc.if_else(missing, None, "{}")
    if pa.types.is_list(field.type):
        values = pa.concat_arrays([values])  # a slice shares the items of other rows
        items = pruned_values(values.values, field.type.value_field)
        return pa.ListArray.from_arrays(values.offsets, items, field.type, mask=missing)
    inner = [pruned_values(values.field(each.name), each) for each in field.type]
    return pa.StructArray.from_arrays(inner, fields=list(field.type), mask=missing)
