"""Make the cuts of a row's text in the source's own columns, wherever each part of it stands.

The text is the values of the text columns, or the turns of a chat, with a line break between
them. Only strings are cut. A number, a tool call or a picture stays whole.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from crawlsift.formats import chats, strings
from crawlsift.formats.columns import ColumnError, Place, locate, resolve
from crawlsift.formats.editing import Bytes, Text, open_column
from crawlsift.formats.json_types import holds_json
from crawlsift.formats.options import ReadOptions

Spans: TypeAlias = Sequence[tuple[int, int]]
"""The bytes of a text that stay, in order."""


class OtherTextError(Exception):
    """The columns do not make the text that the cuts are of."""


def cut_columns(
    source: pa.RecordBatch, options: ReadOptions, cuts: dict[int, tuple[bytes, Spans]]
) -> pa.RecordBatch:
    """`cuts` has, for some rows, the text that was read from them and what stays of it."""
    try:
        columns = resolve(source.schema, options)
    except ColumnError:
        raise OtherTextError from None
    places = [place for name in columns.text if (place := locate(source.schema, name))]
    tops = {place.fields[0].name: place.fields[0] for place in places}
    opened = {name: open_column(source.column(name), field) for name, field in tops.items()}
    parts: dict[int, list[str | bytes]] = {row: [] for row in cuts}
    for place in places:
        values = opened[place.fields[0].name].values
        if place.name in columns.chats:
            for row, own in parts.items():
                chat = _at(values[row], place)
                is_json = isinstance(chat, Text) and chats.is_json(chat)
                own += chats.lines(chat.parsed() if is_json else chat, options.roles)
        else:
            spelled = strings.as_bytes(strings.column(source, place))
            for row, own in parts.items():
                if (text := spelled[row].as_py()) is not None:
                    value = _at(values[row], place)
                    own.append(value if isinstance(value, Text | Bytes) else text)
    for row, own in parts.items():
        _cut(own, *cuts[row], are_turns=bool(columns.chats))
    for name, column in opened.items():
        at = source.schema.get_field_index(name)
        source = source.set_column(at, source.field(at), column.close())
    return source


def _at(value: Any, place: Place) -> Any:
    keys = [field.name for field in place.fields[1:]]
    if place.key:
        keys += place.key.split(".") if holds_json(place.fields[-1]) else [place.key]
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _cut(parts: list[str | bytes], text: bytes, stays: Spans, are_turns: bool) -> None:
    # The text has U+FFFD for half a surrogate pair, which JSON can spell, and is as long.
    encoded = [p.encode(errors="surrogatepass") if isinstance(p, str) else p for p in parts]
    joined = b"\n".join(encoded)
    if joined != text and (len(joined) != len(text) or strings.is_utf8(joined)):
        raise OtherTextError
    first, ends = 0, [end for _, end in stays]
    for part, data in zip(parts, encoded, strict=True):
        last = first + len(data)
        own = stays[bisect_right(ends, first) : bisect_right(ends, last) + 1]
        left = b"".join(data[max(start - first, 0) : end - first] for start, end in own)
        # An answer means nothing without its question.
        if len(left) < len(data) and (left.strip() or not are_turns):
            if isinstance(part, Text):
                part.edited = left.decode(errors="surrogatepass")
            elif isinstance(part, Bytes):
                part.edited = left
        first = last + 1
