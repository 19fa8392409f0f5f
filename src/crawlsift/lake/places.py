"""Where a column that a user names lies in a shard's copy. It may be a dotted path."""

import pyarrow as pa

from crawlsift.formats.columns import Place, locate
from crawlsift.formats.json_types import as_json_text, holds_json
from crawlsift.lake.columns import holds_strings, stored_name
from crawlsift.lake.sql import identifier, literal


def inner_place(others: pa.Schema, name: str) -> Place | None:
    """For a path into a struct, a map or JSON text. `others` are the copy's further columns."""
    for cut in (at for at, character in enumerate(name) if character == "."):
        if (head := stored_name(others, name[:cut])) in others.names:
            field = others.field(head)
            field = as_json_text(field) if holds_strings(field) else field
            if place := locate(pa.schema([field]), field.name + name[cut:]):
                return place
    return None


def as_sql(place: Place) -> str:
    value = ".".join(identifier(field.name) for field in place.fields)
    if place.key is None:
        return value
    if not holds_json(place.fields[-1]):
        return f"{value}[{literal(place.key)}]"
    pointer = "/" + place.key.replace("~", "~0").replace("/", "~1").replace(".", "/")
    return f"try(json_extract_string({value}, {literal(pointer)}))"
