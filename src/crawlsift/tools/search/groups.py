"""Which group of a lake with `group_by` each query is looked for in."""

from collections.abc import Iterator, Mapping
from itertools import repeat
from typing import Any

import pyarrow as pa

from crawlsift.errors import UsageError
from crawlsift.formats.columns import ColumnError, folded
from crawlsift.formats.items import find_files, read_items
from crawlsift.formats.listing import is_shard
from crawlsift.lake.groups import hashes_of
from crawlsift.settings import Settings
from crawlsift.storage.folder import Location


def groups_of_queries(
    settings: Settings, given: Mapping[str, Any] | None, queries: Location | None
) -> Iterator[int | None]:
    """None stands for all of them."""
    columns = list(map(folded, settings.group_by))
    if given:
        values = {folded(name): value for name, value in given.items()}
        if values.keys() != {*columns}:
            has = f"group_by = {', '.join(settings.group_by)}" if columns else "no group_by"
            raise UsageError(
                f"--group takes a value for each column of group_by. The lake has {has}."
            )
        return repeat(int(hashes_of(pa.table({name: [values[name]] for name in columns}))[0]))
    return _in_files(columns, queries) if columns and queries is not None else repeat(None)


def _in_files(columns: list[str], queries: Location) -> Iterator[int | None]:
    files = find_files(queries)
    try:
        if all(is_shard(file.name) for file in files):
            values = {
                name: [item.text for file in files for item in read_items(file, [name])]
                for name in columns
            }
            return map(int, hashes_of(pa.table(values)))
    except ColumnError:
        pass
    return repeat(None)
