"""A row's context: what it holds beside its text. Rows are compared only where that is equal.

As part of the text, a long system prompt would make different chats alike, and a picture would
count for one word.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pyarrow as pa
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from crawlsift.formats.data_types import BYTES, inner_fields, is_list
from crawlsift.formats.json_types import has_json_within, holds_json

_MEDIA = {f"{kind}{s}" for kind in ("image", "audio", "video") for s in ("", "s")}
_TASKS = {"question", "instruction"}
_ANSWERS = {"answer", "answers", "output", "chosen", "rejected"}
# Beside a plain text, columns of these names are as a rule about how it was fetched or made.
_OF_CHATS = {"tools", "functions", "prompt", "input", "context", "history", "documents"}
_REPLIES = {"response", "responses", "completion", "chosen_response", "rejected_response"}
_SYSTEM = {"system", "system_prompt"}
NAMES = _MEDIA | _TASKS | _ANSWERS | _OF_CHATS | _REPLIES | _SYSTEM
"""Of the columns that may count, whatever their type."""

IS_QUESTION = 2
"""The bit of a context's hash that is set if the row has a short answer."""

_SHORT_ANSWER = 200
_METADATA = re.compile(
    r"(?:^|[_ .-])(?:id|uuid|identifier|url|hash|digest|checksum|md5|sha\d*|date|time|timestamp"
    r"|created|updated|at|score|weight|rating|usage|model|metadata)\Z"
)


def is_metadata(name: Any) -> bool:
    name = str(name).lower()
    return bool(_METADATA.search(name)) and not name.startswith(tuple(_MEDIA))


def short_answer(answer: str | None) -> str | None:
    """A word or two beside a long question hardly move a similarity, and may be all that counts."""
    if answer is None or len(answer) > _SHORT_ANSWER:
        return None
    return "".join(answer.split()).rstrip(".!。").casefold()


def columns_beside(
    fields: Iterable[pa.Field], *, is_chat: bool, roles: Collection[str], bytes_are_text: bool
) -> list[str]:
    """Of the fields that are neither text, id nor URL. Some writers store all text as bytes."""
    names = _MEDIA | _TASKS | (_OF_CHATS if is_chat else set())
    if not is_chat or not roles or "assistant" in roles:
        names |= _ANSWERS | (_REPLIES if is_chat else set())
    if is_chat and (not roles or "system" in roles):
        names |= _SYSTEM
    return [
        field.name
        for field in fields
        if field.name.strip().lower() in names
        or (holds_bytes(field) and not (bytes_are_text and field.type in BYTES))
    ]


def holds_bytes(field: pa.Field) -> bool:
    inner = inner_fields(field.type) if pa.types.is_nested(field.type) else ()
    return not is_metadata(field.name) and (field.type in BYTES or any(map(holds_bytes, inner)))


def as_python(values: pa.Array, field: pa.Field) -> list[Any]:
    """Without the times in it, for some of which Python has no type."""
    if (kind := _without_times(values.type)) is None:
        return [None] * len(values)
    values, field = values.cast(kind), field.with_type(kind)
    found = values.to_pylist(maps_as_pydicts="lossy" if "map<" in str(kind) else None)
    return [_decoded(each, field) for each in found] if has_json_within(field) else list(found)


def _without_times(kind: pa.DataType) -> pa.DataType | None:
    if pa.types.is_struct(kind):
        kinds = ((field, _without_times(field.type)) for field in kind)
        return pa.struct(field.with_type(own) for field, own in kinds if own) or None
    if is_list(kind):
        item = _without_times(kind.value_type)
        is_same = item == kind.value_type
        return kind if is_same else item and pa.large_list(kind.value_field.with_type(item))
    return None if pa.types.is_temporal(kind) else kind


def _decoded(value: Any, field: pa.Field) -> Any:
    if value is not None and holds_json(field):
        return json.loads(value)
    if isinstance(value, dict) and pa.types.is_struct(field.type):
        return {inner.name: _decoded(value[inner.name], inner) for inner in field.type}
    if isinstance(value, list):
        return [_decoded(item, field.type.value_field) for item in value]
    return value


def hashes_of(columns: Mapping[str, list[Any]], last_answers: list[list[str | None]]) -> pa.Array:
    """Null for a row that holds nothing. They do not depend on the format that it came in.

    `last_answers` are those of each column of chats.
    """
    columns = {name.strip().lower(): values for name, values in columns.items()}
    rows = (
        _content(dict(zip(columns, row, strict=True)))
        for row in zip(*columns.values(), strict=True)
    )
    spelled = (row and json.dumps(row, sort_keys=True, default=str).encode() for row in rows)
    hashes = [row and (xxh3_64_intdigest(row) | 1) & ~IS_QUESTION for row in spelled]
    for answers in (*last_answers, *(columns[n] for n in columns.keys() & (_ANSWERS | _REPLIES))):
        for row, answer in enumerate(map(_content, answers)):
            if (own := hashes[row]) and answer and short_answer(str(answer)):
                hashes[row] = own | IS_QUESTION
    return pa.array(hashes, pa.uint64())


def _content(value: Any) -> Any:
    """None for an empty one."""
    if isinstance(value, dict):
        if isinstance(value.get("bytes"), bytes):  # a file's name is no part of it
            return _content(value["bytes"])
        pairs = ((str(key), _content(each)) for key, each in value.items())
        return {key: each for key, each in pairs if each is not None} or None
    if isinstance(value, list | tuple):
        return [each for each in map(_content, value) if each is not None] or None
    if isinstance(value, bytes):
        return xxh3_128_hexdigest(value) if value else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else " ".join(str(value).split()) or None
