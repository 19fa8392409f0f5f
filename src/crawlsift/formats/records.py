"""The text of a record: a line for each field that it has, with the field's name.

So ("x", null) and (null, "x") are different texts, and only rows that agree in all are copies.
"""

from collections.abc import Sequence

import pyarrow as pa

from crawlsift.formats import strings
from crawlsift.formats.columns import folded, inner_field


def fields_in(source: pa.RecordBatch, fields: Sequence[str]) -> list[pa.Array]:
    """As the measure `record` sees them. One that the source lacks is null."""
    from crawlsift.measures.key import spelled_text

    places = {folded(name): at for at, name in reversed(list(enumerate(source.schema.names)))}

    def values(name: str) -> pa.Array:
        if place := inner_field(source.schema, name):
            return strings.column(source, place)
        at = places.get(folded(name))
        return pa.nulls(len(source)) if at is None else source[at]

    return [spelled_text(values(name)) for name in fields]


def record_texts(source: pa.RecordBatch, fields: Sequence[str]) -> pa.Array:
    """The further lines of a value are indented, so that none can pass for another field."""
    rows = zip(*(column.to_pylist() for column in fields_in(source, fields)), strict=True)
    texts = (
        "\n".join(
            f"{name}: {value}".replace("\n", "\n ")
            for name, value in zip(fields, row, strict=True)
            if value
        )
        for row in rows
    )
    return pa.array(texts, pa.large_binary())
