"""Arrow rows as JSON Lines. Rows that were read from JSON come back as they were."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import msgspec
import pyarrow as pa

from crawlsift.formats.json_types import holds_json, omits_nulls, spells_non_finite
from crawlsift.formats.rows import distinct
from crawlsift.formats.strings import spelled
from crawlsift.formats.writing import Style, Write

Convert: TypeAlias = Callable[[Any], Any]


@contextmanager
def writing(sink: Any, schema: pa.Schema, style: Style) -> Iterator[Write]:
    yield lambda batch: sink.write(next(json_lines(schema, [batch])))


def json_lines(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """The lines of each batch, joined."""
    encoder = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
    fields = [f.with_name(name) for f, name in zip(schema, distinct(schema.names), strict=True)]
    plain = pa.schema(map(_with_times_as_text, fields))
    convert = _object_converter(fields)
    for batch in batches:
        rows = batch.rename_columns(plain.names).cast(plain).to_pylist()
        yield encoder.encode_lines(map(convert, rows) if convert else rows)


def _with_times_as_text(field: pa.Field) -> pa.Field:
    """Python's times hold neither nanoseconds nor every year."""
    kind = field.type
    if pa.types.is_temporal(kind):
        kind = pa.int64() if pa.types.is_duration(kind) else pa.string()
    elif pa.types.is_null(kind):
        kind = pa.bool_()  # Arrow garbles a list of nulls that is cast to its own type
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_with_times_as_text, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(*map(_with_times_as_text, (kind.key_field, kind.item_field)))
    elif pa.types.is_nested(kind):
        item = _with_times_as_text(kind.value_field)
        kind = kind if item.type == kind.value_type else pa.large_list(item)
    return field.with_type(kind)


def _converter(field: pa.Field) -> Convert | None:
    """What to do to a value that is not null; None if it is right as it is."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if holds_json(field):
        return msgspec.Raw
    if spells_non_finite(field):
        return lambda number: msgspec.Raw(json.dumps(number))
    if pa.types.is_timestamp(kind):
        return lambda text: text.replace(" ", "T", text[0] != "<")  # "<value out of range: ...>"
    if pa.types.is_fixed_size_binary(kind):
        return bytes.hex
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return spelled
    if pa.types.is_struct(kind):
        return _object_converter(list(kind))
    if pa.types.is_map(kind):
        key, item = map(_nullable, map(_converter, (kind.key_field, kind.item_field)))
        return lambda pairs: {spelled(key(name)): item(value) for name, value in pairs}
    if pa.types.is_nested(kind) and (convert := _converter(kind.value_field)):
        return lambda items: list(map(_nullable(convert), items))
    return None


def _nullable(convert: Convert | None) -> Convert:
    return lambda value: convert(value) if convert and value is not None else value


def _object_converter(fields: list[pa.Field]) -> Convert | None:
    converters = {field.name: convert for field in fields if (convert := _converter(field))}
    omitted = [field.name for field in fields if omits_nulls(field)]

    def convert_object(row: dict[str, Any]) -> dict[str, Any]:
        for name, convert in converters.items():
            if row[name] is not None:
                row[name] = convert(row[name])
        for name in omitted:
            if row[name] is None:
                del row[name]
        return row

    return convert_object if converters or omitted else None
