"""A chat, or a list of strings, as the one text that is compared."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
import xxhash

from crawlsift.formats.data_types import STRINGS, is_list
from crawlsift.formats.json_types import has_json_within, holds_json

USUAL_CHAT = ("messages", "conversations", "conversation")

_ROLE_KEYS = ("role", "from")
_CONTENT_KEYS = ("content", "value", "text", "parts")
_CALL_KEYS = ("tool_calls", "function_call")
_TURN_KEYS = (*_ROLE_KEYS, *_CONTENT_KEYS, *_CALL_KEYS)
# ShareGPT's and others' names for OpenAI's roles.
_ROLES = {
    "human": "user",
    "developer": "system",
    **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "model", "function_call"), "assistant"),
    **dict.fromkeys(("function", "observation"), "tool"),
}
_JSON = re.compile(r"""\s*(\[\s*([{"']|\]\s*\Z)|\{\s*["'])""")


class _NoChat(Exception):
    """The message says what the value is instead."""


def holds_turns(kind: pa.DataType) -> bool:
    """Whether this is a list of strings or of turns."""
    if pa.types.is_struct(kind):  # older Hugging Face data sets have a list for each key
        lists = all(is_list(field.type) for field in kind)
        return lists and bool({*kind.names} & {*_ROLE_KEYS}) and _has_content(kind)
    if not is_list(kind):
        return False
    item = kind.value_type
    item = item.value_type if pa.types.is_dictionary(item) else item
    if pa.types.is_struct(item):
        return _has_content(item)
    return bool(item in STRINGS or pa.types.is_null(item) or pa.types.is_map(item))


def _has_content(turn: pa.StructType) -> bool:
    return any(name in _CONTENT_KEYS for name in turn.names)


def texts(
    values: pa.Array, name: str, roles: Collection[str], reasons: dict[int, str]
) -> list[str | None]:
    """What the turns of `roles` say in each row. A row that is no chat is added to `reasons`."""
    results: list[str | None] = []
    for row, chat in enumerate(_as_python(values)):
        try:
            said = lines(chat, roles)
        except _NoChat as what:
            reasons.setdefault(row, f"{name} {what}")
            said = []
        # JSON can spell half a surrogate pair, which UTF-8 cannot.
        text = "\n".join(said)
        if not text.isascii():
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        results.append(text or None)
    return results


def lines(chat: Any, roles: Collection[str]) -> list[str]:
    """The parts of one chat's text. Its own strings come as they are, for trimming to edit."""
    wanted = {_role(role) for role in roles}
    return [line for turn in _turns(chat) for line in _said(turn, wanted) if line]


def is_json(chat: str) -> bool:
    return bool(_JSON.match(chat))


def _as_python(values: pa.Array) -> list[Any]:
    kind = values.type
    if is_list(kind) and pa.types.is_struct(kind.value_type):
        # What else a turn carries may be large, or of a type that Python lacks.
        needed = pa.struct(field for field in kind.value_type if field.name in _TURN_KEYS)
        if needed != kind.value_type:
            values = values.cast(kind := pa.large_list(needed))
    chats = values.to_pylist(maps_as_pydicts="lossy" if "map<" in str(kind) else None)
    field = pa.field("", kind)
    return [_decoded(chat, field) for chat in chats] if has_json_within(field) else list(chats)


def _decoded(value: Any, field: pa.Field) -> Any:
    if value is not None and holds_json(field):
        return json.loads(value)
    if isinstance(value, dict) and pa.types.is_struct(field.type):
        return {inner.name: _decoded(value[inner.name], inner) for inner in field.type}
    if isinstance(value, list):
        return [_decoded(item, field.type.value_field) for item in value]
    return value


def _turns(chat: Any) -> list[Any]:
    if isinstance(chat, str) and is_json(chat):
        try:
            chat = json.loads(chat, strict=False)  # a line break typed into a cell is text
        except (ValueError, RecursionError) as error:
            raise _NoChat(f"starts like JSON but is not JSON: {error}") from None
    if isinstance(chat, dict) and all(isinstance(each, list | None) for each in chat.values()):
        lists = {key: each for key, each in chat.items() if key in _TURN_KEYS and each}
        if not lists:
            return [chat]
        if len({*map(len, lists.values())}) > 1:
            raise _NoChat("has more or fewer roles than turns")
        return [dict(zip(lists, turn, strict=True)) for turn in zip(*lists.values(), strict=True)]
    return chat if isinstance(chat, list) else [chat]


def _role(name: Any) -> str:
    word = str(name).strip().lower()
    return _ROLES.get(word, word)


def _first(turn: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (value := turn.get(key)) is not None:
            return value
    return None


def _said(turn: Any, wanted: set[str]) -> Iterator[str]:
    if turn is None or isinstance(turn, str):
        yield turn or ""
        return
    if not isinstance(turn, dict) or turn.keys().isdisjoint(_CONTENT_KEYS + _CALL_KEYS):
        raise _NoChat("has a turn that is neither a string nor an object with content or value")
    if (name := _first(turn, _ROLE_KEYS)) is not None:
        role = _role(name)
        if role not in wanted if wanted else role == "system":
            return
    yield from _parts(_first(turn, _CONTENT_KEYS))
    yield from _parts(_first(turn, _CALL_KEYS))


def _parts(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        for part in content:
            yield from _parts(part)
    elif isinstance(content, dict):
        if (inner := _first(content, (*_CONTENT_KEYS, "function", "thinking"))) is not None:
            yield from _parts(inner)
        elif isinstance(content.get("name"), str):  # a call; its id differs each time
            arguments = _first(content, ("arguments", "input")) or ""
            yield f"{content['name']} {_canonical(arguments)}"
        elif any(value is not None for key, value in content.items() if key != "type"):
            # One question about two pictures is two chats.
            data = _canonical(content).encode(errors="surrogatepass")
            yield f"[{content.get('type') or 'part'} {xxhash.xxh3_64_hexdigest(data)}]"
    elif content is not None:
        yield _canonical(content)


def _canonical(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(_without_nulls(value), ensure_ascii=False, sort_keys=True, default=str)


def _without_nulls(value: Any) -> Any:
    """A struct has every key that any row of its shard has, which must not show in the text."""
    if isinstance(value, dict):
        return {str(key): _without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
