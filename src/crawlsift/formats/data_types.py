"""Arrow's types: those that hold text, and the fields within a nested one."""

from collections.abc import Callable

import pyarrow as pa

STRINGS = (pa.string(), pa.large_string(), pa.string_view())
BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
"""Arrow cannot pick rows out of a view, and a slice of one still holds every row's text."""


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) and kind.num_fields == 1 and hasattr(kind, "value_field"))


def inner_fields(kind: pa.DataType) -> list[pa.Field]:
    return [kind.field(at) for at in range(kind.num_fields)]


def with_inner_fields(kind: pa.DataType, change: Callable[[pa.Field], pa.Field]) -> pa.DataType:
    """With a struct's fields, a map's key and item, or a list's item changed."""
    if pa.types.is_struct(kind):
        return pa.struct(map(change, kind))
    if pa.types.is_map(kind):
        return pa.map_(change(kind.key_field), change(kind.item_field))
    return pa.list_(change(kind.value_field)) if is_list(kind) else kind
