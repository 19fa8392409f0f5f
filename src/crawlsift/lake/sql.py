"""Writing names, paths and lists of the lake's files into SQL."""

import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

# Lower-cased, with no user and no port. NULL where the URL has no `//`.
HOST = (
    # A plain URL needs no group captured, which is many times as slow as a match.
    r"if(regexp_matches(url, '^https?://[a-z0-9.-]+/'), split_part(url, '/', 3), "
    r"nullif(lower(regexp_extract(url, "
    r"'^\s*(?:[A-Za-z][A-Za-z0-9+.-]*:)?//(?:[^/?#]*@)?(\[[^\]/]*\]|[^/:?#\s]*)', 1)), ''))"
)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literals(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def without_wildcards(path: str) -> str:
    """DuckDB takes every path for a glob, and for a plain name only if that matches nothing.

    In a glob it takes a backslash for a slash, so a path with one has to go as it is.
    """
    return path if os.sep == "/" and "\\" in path else re.sub(r"[*?\[]", r"[\g<0>]", path)


def without_wildcards_in_sql(path: str) -> str:
    """The same for an expression. In a path of Windows, a backslash is a slash."""
    return (
        rf"CASE WHEN contains({path}, '\') AND NOT regexp_matches({path}, '^([A-Za-z]:|\.*\\)') "
        rf"THEN {path} ELSE regexp_replace({path}, '[*?\[]', '[\0]', 'g') END"
    )


def read_parquet(paths: str) -> str:
    # A lake below a folder such as dt=2026 would otherwise gain a column.
    return f"read_parquet({paths}, hive_partitioning = false)"


def for_each_file(values: Sequence[str] | Sequence[int]) -> str:
    """An expression for the value that belongs to the file that a row was read from."""
    items = ", ".join(literal(v) if isinstance(v, str) else str(v) for v in values)
    return f"[{items}][file_index::BIGINT + 1]"


def open_duckdb(**config: Any) -> Any:
    """An in-memory DuckDB that never downloads an extension, and spills to a folder of its own."""
    import duckdb

    spill = f"{tempfile.gettempdir()}/crawlsift-{uuid.uuid4().hex}"
    usual: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": spill}
    connection = duckdb.connect(config=usual | config)
    connection.execute("SET enable_progress_bar = false")
    return connection
