"""Finds the text, id and URL among a shard's columns."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from crawlsift.errors import CrawlError, first_few
from crawlsift.formats.chats import USUAL_CHAT, holds_turns, usual_roles
from crawlsift.formats.context import columns_beside
from crawlsift.formats.data_types import BYTES
from crawlsift.formats.json_types import holds_json
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.rows import Columns

USUAL_TEXT = ("text", "content", "raw_content")
# Of instructions and preferences: those of a layout that a shard has are its text together.
USUAL_TASKS = (
    ("instruction", "input", "context", "output", "response"),
    ("prompt", "completion", "response"),
)
USUAL_ID = ("id",)
USUAL_DATE = ("fetch_time", "crawled_at", "warc_date", "updated_at", "timestamp", "date")
USUAL_URL = ("url", "metadata.url", "meta.url")


class ColumnError(CrawlError):
    """A missing or unclear column. `open_shard` adds the file's name."""

    def __init__(
        self,
        message: str,
        missing: str | None = None,
        columns: str = "",
        header_line: int | None = None,
    ) -> None:
        super().__init__(message)
        self.missing = missing
        """The name that was asked for, if no column has it."""
        self.columns = columns
        """Those that there are, listed for a message."""
        self.header_line = header_line
        """Of a CSV file, a later line that has the columns."""

    def reworded(self, message: str) -> "ColumnError":
        return ColumnError(message, self.missing, self.columns, self.header_line)


class Place(NamedTuple):
    """Where a column lies."""

    fields: tuple[pa.Field, ...]
    """From the top-level column down."""
    key: str | None = None
    """The rest of the path, where the last field is a map or JSON text."""

    @property
    def name(self) -> str:
        return ".".join([field.name for field in self.fields] + ([self.key] if self.key else []))


class _Known:
    """A schema as the key of a cache, since thousands of tiny shards may have the same."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema, self._bytes = schema, schema.serialize().to_pybytes()

    def __hash__(self) -> int:
        return hash(self._bytes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Known) and self._bytes == other._bytes


def resolve(schema: pa.Schema, options: ReadOptions, *, empty: bool = False) -> Columns:
    """Name the columns. An `empty` shard need not have them."""
    return _resolved(_Known(schema), options, empty)


def places_of(schema: pa.Schema, columns: Columns) -> Mapping[str, Place | None]:
    return _places(_Known(schema), columns)


@lru_cache(maxsize=16)
def _places(known: _Known, columns: Columns) -> Mapping[str, Place | None]:
    names = (*columns.text, columns.id, columns.url)
    return {name: locate(known.schema, name) for name in names if name is not None}


@lru_cache(maxsize=16)
def _resolved(known: _Known, options: ReadOptions, empty: bool) -> Columns:
    schema = known.schema
    try:
        fields = options.record_fields
        texts = _fields(schema, fields) if fields else _text_columns(schema, options)
        columns = Columns(
            tuple(place.name for place in texts),
            _optional_column(schema, options.id_column, USUAL_ID),
            _optional_column(schema, options.url_column, USUAL_URL),
            tuple(place.name for place in texts if not fields and _is_chat(place, options)),
        )
        is_unasked = options.edition > 1 and not (fields or options.text_columns)
        return _with_context(schema, columns, texts, options) if is_unasked else columns
    except ColumnError as error:
        if empty:
            return Columns((), None, None)
        listed = _listed(schema)
        raise ColumnError(f"{error} Its columns are: {listed}.", error.missing, listed) from None


def _with_context(
    schema: pa.Schema, columns: Columns, texts: list[Place], options: ReadOptions
) -> Columns:
    taken = {*columns.text, columns.id, columns.url}
    beside = columns_beside(
        (field for field in schema if field.name not in taken),
        is_chat=bool(columns.chats) or folded(columns.text[0]) not in USUAL_TEXT,
        roles=usual_roles(options.roles),
        bytes_are_text=texts[0].fields[-1].type in BYTES,
    )
    answer = columns.text[1:][-1:]
    return columns._replace(context=tuple(dict.fromkeys([*columns.chats, *answer, *beside])))


def locate(schema: pa.Schema, name: str) -> Place | None:
    """The column of exactly this name, or else of this name but for case and outer spaces."""
    places = list(_matching(schema, name, ()))
    places = [place for place in places if place.name == name] or places
    if not places:
        return None
    # A column called "a.b" comes before the field b of a column a.
    depth = min(len(place.fields) for place in places)
    places = [place for place in places if len(place.fields) == depth]
    if len(places) > 1:
        raise ColumnError(f"more than one column is called {name!r}. Rename one, or spell it out.")
    return places[0]


def folded(name: str) -> str:
    """What is left of a column's name without what users do not see or type."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def _matching(
    fields: Iterable[pa.Field], name: str, above: tuple[pa.Field, ...]
) -> Iterator[Place]:
    parts = name.split(".")
    for cut in range(1, len(parts) + 1):
        head, rest = folded(".".join(parts[:cut])), ".".join(parts[cut:])
        for field in fields:
            if folded(field.name) != head:
                continue
            path = (*above, field)
            if cut == len(parts):
                yield Place(path)
            elif pa.types.is_struct(field.type):
                yield from _matching(field.type, rest, path)
            elif rest and (holds_json(field) or _is_named_map(field.type)):
                yield Place(path, rest)


def _is_named_map(kind: pa.DataType) -> bool:
    return bool(pa.types.is_map(kind) and kind.key_type in (pa.string(), pa.large_string()))


def _required(schema: pa.Schema, name: str) -> Place:
    place = locate(schema, name)
    if place is None:
        raise ColumnError(f"there is no column {name!r}.", missing=name)
    return place


def inner_field(schema: pa.Schema, name: str) -> Place | None:
    """Where a record's field leads, if it is a dotted path and not a column's own name."""
    is_a_path = "." in name and folded(name) not in map(folded, schema.names)
    return locate(schema, name) if is_a_path else None


def _fields(schema: pa.Schema, names: tuple[str, ...]) -> list[Place]:
    """A shard may lack some fields of a record, but not all."""
    wanted = set(map(folded, names))
    places = [Place((field,)) for field in schema if folded(field.name) in wanted]
    if places := places + list(filter(None, (inner_field(schema, name) for name in names))):
        return places
    raise ColumnError(f"there is no column {names[0]!r}, nor any other field of the record.")


def _text_columns(schema: pa.Schema, options: ReadOptions) -> list[Place]:
    if names := options.text_columns:
        places = [_required(schema, name) for name in names]
    else:
        places = _usual_texts(schema)
        if not places and options.edition > 1 and (tasks := _usual_tasks(schema)):
            places = tasks
        elif len(places) != 1:
            found = " or ".join(repr(place.name) for place in places)
            cause = (
                f"the text could be in {found}"
                if places
                else "no column is called text, content or raw_content, nor holds a chat as "
                "messages or conversations"
            )
            raise ColumnError(f"{cause}. Name it with the setting text_columns (--text-column).")
    for place in places:
        if not (_can_be_text(place) or holds_turns(place.fields[-1].type)):
            raise ColumnError(
                f"the column {place.name!r} holds {place.fields[-1].type}, not text. "
                "Name another with the setting text_columns (--text-column)."
            )
    return places


def _usual_texts(schema: pa.Schema) -> list[Place]:
    texts = [place for name in USUAL_TEXT if (place := locate(schema, name))]
    if plain := list(filter(_can_be_text, texts)):
        return plain
    chats = [place for name in USUAL_CHAT if (place := locate(schema, name))]
    # A number by such a name is a count, or an id.
    chats = [place for place in chats if not pa.types.is_primitive(place.fields[-1].type)] or [
        place for place in chats if pa.types.is_null(place.fields[-1].type)
    ]
    return [place for place in texts if holds_turns(place.fields[-1].type)] or chats or texts


def _usual_tasks(schema: pa.Schema) -> list[Place]:
    """A prompt alone may be a column of a table about something else."""
    for names in USUAL_TASKS:
        places = [place for name in names if (place := locate(schema, name))]
        if locate(schema, names[0]) and (places[1:] or locate(schema, "chosen")):
            return places
    # Answers that repeat their prompt. The other one is context, so the two cannot trade places.
    chosen = locate(schema, "rejected") and locate(schema, "chosen")
    return [chosen] if chosen else []


def _is_chat(place: Place, options: ReadOptions) -> bool:
    """Or JSON text that spells one. Such a column, if named, is plain text until roles are set."""
    if place.key is None and holds_turns(place.fields[-1].type):
        return True
    is_called_so = folded(place.name.rpartition(".")[2]) in USUAL_CHAT
    return is_called_so and bool(options.roles or not options.text_columns)


def _can_be_text(place: Place) -> bool:
    return place.key is not None or not pa.types.is_nested(place.fields[-1].type)


def _optional_column(schema: pa.Schema, name: str, usual: tuple[str, ...]) -> str | None:
    if name:
        return _required(schema, name).name
    return next((place.name for guess in usual if (place := locate(schema, guess))), None)


def _paths(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[str]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _paths(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name


def _listed(schema: pa.Schema) -> str:
    return first_few([repr(name[:80]) for name in _paths(schema)], 60) or "none"
