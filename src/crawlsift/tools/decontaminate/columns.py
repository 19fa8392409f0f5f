"""Every text that a row holds, in any column and at any depth, as one string for each place."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.formats.data_types import (
    BYTES,
    STRINGS,
    inner_fields,
    is_list,
)
from crawlsift.formats.strings import is_utf8, is_valid
from crawlsift.lake.columns import OURS, StoredColumns, decode_schema
from crawlsift.lake.records import Shard

COMPARED = "(the compared text)"
"""Where that is no one column's, it is scanned too: a passage may run from one into the next."""

_ESCAPED_JSON = r'(?s)^\s*[\[{"].*\\'


def stored_with_text(shards: Iterable[Shard]) -> list[str]:
    """The columns of these shards' copies that are worth reading."""
    schemas = map(decode_schema, {shard.documents.columns for shard in shards})
    return [*OURS, *{field.name for schema in schemas for field in schema if _has_text(field.type)}]


def _has_text(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _has_text(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _has_text(kind.value_type)
    inner = (field.type for field in inner_fields(kind))
    return kind in STRINGS + BYTES or any(map(_has_text, inner))


def texts_of(stored: pa.Table) -> Iterator[tuple[str, pa.Array]]:
    """By the source's own names, for rows of the lake's copy."""
    columns = StoredColumns.of_stored(stored.schema)
    for own, name in zip(columns.source.names, columns.stored_names, strict=False):
        if name in stored.column_names:
            yield from _texts(own, stored[name].combine_chunks())
    if "text" not in columns.stored_names:
        yield COMPARED, stored["text"].combine_chunks()


def _texts(name: str, values: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    kind = values.type
    if not _has_text(kind):
        return
    if isinstance(values, pa.ExtensionArray):
        yield from _texts(name, values.storage)
    elif pa.types.is_dictionary(kind):
        yield from _texts(name, values.dictionary_decode())
    elif pa.types.is_struct(kind):
        for field, inner in zip(kind, values.flatten(), strict=True):
            yield from _texts(f"{name}.{field.name}", inner)
    elif pa.types.is_map(kind):
        yield from _texts(name, values.cast(pa.list_(kind.field(0))))
    elif is_list(kind):
        ends = np.cumsum(pc.list_value_length(values).fill_null(0).to_numpy(), dtype=np.int64)
        for inner_name, items in _texts(name, values.flatten()):
            lists = pa.LargeListArray.from_arrays(np.r_[0, ends], items.fill_null(""))
            yield inner_name, pc.binary_join(lists, pa.scalar("\n", items.type))
    else:
        yield name, _unescaped(_strings(values))


def _strings(values: pa.Array) -> pa.Array:
    """Bytes that are not UTF-8, such as a picture's, are no text."""
    texts = values.cast(options=pc.CastOptions(pa.large_string(), allow_invalid_utf8=True))
    if values.type in STRINGS or is_valid(texts):
        return texts
    return pa.array([v if v and is_utf8(v) else None for v in values.to_pylist()], texts.type)


def _unescaped(texts: pa.Array) -> pa.Array:
    """In a string of JSON, an escape such as \\n would stick to the word after it."""
    is_escaped = pc.match_substring_regex(texts, _ESCAPED_JSON).fill_null(False)
    if not is_escaped.true_count:
        return texts
    plain = [_plain(text) for text in texts.filter(is_escaped).to_pylist()]
    return pc.replace_with_mask(texts, is_escaped, pa.array(plain, texts.type))


def _plain(text: str) -> str:
    with suppress(ValueError, RecursionError):
        text = "\n".join(_leaves(json.loads(text, strict=False)))
    return text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for pair in value.items() for each in pair]
    if isinstance(value, list):
        for each in value:
            yield from _leaves(each)
    elif isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):  # a tool call's arguments
        yield _plain(value)
    else:
        yield str(value)
