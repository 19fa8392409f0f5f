"""A crawl's shards in groups that have the same columns, those of Hive folders among them.

A folder's column comes from the shard's path, and is stored nowhere.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

import pyarrow as pa

from crawlsift.formats.hive import partitions
from crawlsift.lake.columns import decode_schema, unreserved
from crawlsift.lake.records import Shard
from crawlsift.lake.sql import identifier, literal

_SQL_TYPES = {pa.int64(): "BIGINT", pa.date32(): "DATE", pa.string(): "VARCHAR"}


class SchemaGroup(NamedTuple):
    shards: list[Shard]
    schema: pa.Schema
    """The columns other than id, url and text."""
    in_folders: dict[str, list[str | None]]
    """For the columns that folders give, each shard's value."""

    def column(self, name: str) -> str:
        """As SQL, over a scan of these shards' copies in this order."""
        if name not in self.in_folders:
            return identifier(name)
        kind = _SQL_TYPES.get(self.schema.field(name).type)
        values = ("NULL" if value is None else literal(value) for value in self.in_folders[name])
        return f"([{', '.join(values)}]::{kind}[])[file_index::BIGINT + 1]" if kind else "NULL"


def folder_columns(path: str, stored: Iterable[str]) -> dict[str, str | None]:
    """A column of the file itself comes before a folder of that name."""
    named = {unreserved(name): value for name, value in partitions(path).items()}
    spellings = {name.lower(): name for name in named}
    for name in stored if named else ():
        spellings.pop(name.lower(), None)
    return {name: named[name] for name in spellings.values()}


def schema_groups(shards: Sequence[Shard]) -> list[SchemaGroup]:
    stored = {text: decode_schema(text) for text in {s.documents.columns for s in shards}}
    groups: dict[tuple[str, ...], list[tuple[Shard, dict[str, str | None]]]] = {}
    values: dict[str, set[str | None]] = {}
    for shard in shards:
        own = folder_columns(shard.path, stored[shard.documents.columns].names)
        groups.setdefault((shard.documents.columns, *own), []).append((shard, own))
        for name, value in own.items():
            values.setdefault(name.lower(), set()).add(value)
    kinds = {name: _type(filter(None, each)) for name, each in values.items()}
    return [
        SchemaGroup(
            [shard for shard, _ in members],
            pa.schema([*stored[columns], *((name, kinds[name.lower()]) for name in names)]),
            {name: [own[name] for _, own in members] for name in names},
        )
        for (columns, *names), members in groups.items()
    ]


def _type(values: Iterable[str]) -> pa.DataType:
    """Only a type that spells every value as its folder does, so that `01` stays `01`."""
    kinds = {
        pa.int64() if _is_integer(value) else pa.date32() if _is_date(value) else pa.string()
        for value in values
    }
    return pa.string() if len(kinds) > 1 else next(iter(kinds), pa.null())


def _is_integer(value: str) -> bool:
    return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value))


def _is_date(value: str) -> bool:
    try:
        return date.fromisoformat(value).isoformat() == value
    except ValueError:
        return False
