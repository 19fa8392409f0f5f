"""A chat, or a list of strings, as the one text that is compared."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from crawlsift.formats.context import as_python, is_metadata, short_answer
from crawlsift.formats.data_types import STRINGS, is_list

USUAL_CHAT = ("messages", "conversations", "conversation")

_ROLE_KEYS = ("role", "from")
_CONTENT_KEYS = ("content", "value", "text", "parts")
_CALL_KEYS = ("tool_calls", "function_call")
_TURN_KEYS = (*_ROLE_KEYS, *_CONTENT_KEYS, *_CALL_KEYS)
_PART_KEYS = (*_CONTENT_KEYS, "function", "thinking")
_ARGUMENT_KEYS = ("arguments", "input")
# ShareGPT's and others' names for OpenAI's roles.
_ROLES = {
    "human": "user",
    "developer": "system",
    **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "model", "function_call"), "assistant"),
    **dict.fromkeys(("function", "observation"), "tool"),
}
_JSON = re.compile(r"""\s*(\[\s*([{"']|\]\s*\Z)|\{\s*["'])""")


class Chats(NamedTuple):
    texts: list[str | None]
    rests: list[Any]
    """What else their turns hold, for their context."""
    answers: list[str | None]
    """The last turn of each, if that is a short answer."""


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


def read(
    values: pa.Array, name: str, roles: Collection[str], reasons: dict[int, str], with_rests: bool
) -> Chats:
    """What the turns of `roles` say in each row. A row that is no chat is added to `reasons`."""
    found, wanted = Chats([], [], []), usual_roles(roles)
    for row, chat in enumerate(_as_python(values, with_rests)):
        try:
            said = lines(turns := _turns(chat), roles)
        except _NoChat as what:
            reasons.setdefault(row, f"{name} {what}")
            said = turns = []
        # JSON can spell half a surrogate pair, which UTF-8 cannot.
        text = "\n".join(said)
        if not text.isascii():
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        found.texts.append(text or None)
        if with_rests:
            rests = [rest for turn in turns if (rest := _rest_of_turn(turn, wanted))]
            last = turns[-1] if turns and isinstance(turns[-1], dict) else {}
            is_answer = _role(_first(last, _ROLE_KEYS)) == "assistant"
            answer = short_answer("".join(_said(last, wanted))) if is_answer else None
            found.rests.append([*rests, answer])
            found.answers.append(answer)
    return found


def usual_roles(roles: Collection[str]) -> set[str]:
    return {_role(role) for role in roles}


def lines(chat: Any, roles: Collection[str]) -> list[str]:
    """The parts of one chat's text. Its own strings come as they are, for trimming to edit."""
    wanted = usual_roles(roles)
    return [line for turn in _turns(chat) for line in _said(turn, wanted) if line]


def is_json(chat: str) -> bool:
    return bool(_JSON.match(chat))


def _as_python(values: pa.Array, with_rests: bool) -> list[Any]:
    kind = values.type
    if is_list(kind) and pa.types.is_struct(kind.value_type):
        # What else a turn carries may be large.
        needed = pa.struct(
            field
            for field in kind.value_type
            if field.name in _TURN_KEYS or (with_rests and not is_metadata(field.name))
        )
        if needed != kind.value_type:
            values = values.cast(kind := pa.large_list(needed))
    return as_python(values, pa.field("", kind))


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
        if len(lengths := {*map(len, lists.values())}) > 1:
            raise _NoChat("has more or fewer roles than turns")
        lists |= {key: each for key, each in chat.items() if each and len(each) in lengths}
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
        if (inner := _first(content, _PART_KEYS)) is not None:
            yield from _parts(inner)
        elif isinstance(content.get("name"), str):  # a call; its id differs each time
            arguments = _first(content, _ARGUMENT_KEYS) or ""
            yield f"{content['name']} {_canonical(arguments)}"
        elif any(value is not None for key, value in content.items() if key != "type"):
            # One question about two pictures is two chats.
            data = _canonical(content).encode(errors="surrogatepass")
            yield f"[{content.get('type') or 'part'} {xxhash.xxh3_64_hexdigest(data)}]"
    elif content is not None:
        yield _canonical(content)


def _rest_of_turn(turn: Any, wanted: set[str]) -> Any:
    if not isinstance(turn, dict):
        return None
    name = _first(turn, _ROLE_KEYS)
    if wanted and name is not None and _role(name) not in wanted:
        return None
    is_unsaid = not wanted and name is not None and _role(name) == "system"
    if len(turn) == 2 and isinstance(turn.get("content"), str) and name and not is_unsaid:
        return None
    said = _first(turn, _CONTENT_KEYS), _first(turn, _CALL_KEYS)
    rests = [*_rests(said), _others(turn, _ROLE_KEYS, _CONTENT_KEYS, _CALL_KEYS)]
    return list(filter(None, [*(_parts(list(said)) if is_unsaid else ()), *rests]))


def _rests(content: Any) -> Iterator[Any]:
    """What `_parts` leaves out, or gives only as a hash."""
    if isinstance(content, list | tuple):
        for part in content:
            yield from _rests(part)
    elif isinstance(content, dict):
        if (inner := _first(content, _PART_KEYS)) is not None:
            yield from (*_rests(inner), _others(content, ("type",), _PART_KEYS))
        elif isinstance(content.get("name"), str):
            yield _others(content, ("type",), ("name",), _ARGUMENT_KEYS)
        else:
            yield {key: value for key, value in content.items() if key != "type"}


def _others(entries: dict[str, Any], *groups: tuple[str, ...]) -> dict[str, Any]:
    """Without metadata, and without the first of each group of keys that has a value."""
    held = {key: value for key, value in entries.items() if value is not None}
    taken = [next((key for key in group if key in held), None) for group in groups]
    return {key: held[key] for key in held if key not in taken and not is_metadata(key)}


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
