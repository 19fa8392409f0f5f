"""DuckDB on a lake's published state."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from crawlsift.errors import CrawlsiftError, UsageError, raise_storage_error_in
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published, blobs
from crawlsift.lake.sql import open_duckdb
from crawlsift.lake.views.catalog import VIEWS
from crawlsift.lake.views.script import views_for, views_sql
from crawlsift.storage.folder import Location
from crawlsift.tools.sql.functions import add_functions

_ROWS_AT_ONCE = 1024
_IS_SELECT = re.compile(r"\s*(select|from|with)\b", re.IGNORECASE)
# More statements, our macros, and DuckDB's ways to list views or to name one indirectly.
_MAY_NEED_ALL = re.compile(
    r";|_size|(signature|fuzzy)_jaccard|"
    r"duckdb_|information_schema|pragma_|sqlite_|pg_|show|query|sql",
    re.IGNORECASE,
)
# DuckDB passes on an error of a Python function as text, with a traceback after it.
_ERROR_IN_FUNCTION = re.compile(r"executing the UDF: \w+: (.*?)(?:\n\nAt:|\Z)", re.DOTALL)


def connect(lake: Location) -> duckdb.DuckDBPyConnection:
    """A connection with the lake's views and functions. It goes on seeing the state it opened."""
    opened = Lake.open(lake)
    return connect_to(opened, opened.state().published)


def connect_to(lake: Lake, published: Published, query: str = "") -> duckdb.DuckDBPyConnection:
    """With a `query`, it may have no more than that needs."""
    connection: duckdb.DuckDBPyConnection = open_duckdb()
    try:
        root = lake.folder.attach(connection)
        if _IS_SELECT.match(query) and not _MAY_NEED_ALL.search(query):
            connection.execute(views_for(lake, published, root, query))
        else:
            connection.execute(views_sql(lake, published, root))
    except duckdb.Error as error:
        raise _lake_error(lake, published, error) or CrawlsiftError(str(error)) from error
    add_functions(connection, lake, published)
    return connection


def sql(lake: Location, query: str) -> list[dict[str, Any]]:
    """The rows of a query on the lake's views, as JSON's values. `connect` keeps their types."""
    with result_of(lake, query) as result:
        return [] if result is None else list(json_rows(result))


@contextmanager
def result_of(lake: Location, query: str) -> Iterator[duckdb.DuckDBPyRelation | None]:
    """The last statement's result, if it has one. Errors in reading it are put in our terms too."""
    try:
        query.encode()
    except UnicodeEncodeError:
        raise UsageError("The query is not UTF-8 text. Save it as UTF-8.") from None
    opened = Lake.open(lake)
    published = opened.state().published
    with connect_to(opened, published, query) as connection:
        try:
            yield connection.sql(_without_last_semicolons(query))
        except duckdb.Error as error:
            raise _lake_error(opened, published, error) or _query_error(error) from error


def _without_last_semicolons(query: str) -> str:
    """DuckDB cannot select from a statement that ends in a semicolon and then a comment."""
    encoded, end = query.encode(), None
    for start, kind in reversed(duckdb.tokenize(query)):
        if encoded[start : start + 1] == b";":
            end = start
        elif kind != duckdb.token_type.comment:
            break
    return encoded[:end].decode()


def streamed(result: duckdb.DuckDBPyRelation) -> Iterator[tuple[Any, ...]]:
    """The rows, where `iter_rows` would first hold them all in memory."""
    try:
        for batch in result.to_arrow_reader(_ROWS_AT_ONCE):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
    except OSError as error:  # Arrow's form of an error that comes after the first batch
        if str(error).startswith("INTERRUPT"):
            # A thread that meets an error stops the others, and a stream may hear only of that.
            result.aggregate("max(strlen(COLUMNS(*)::VARCHAR))").fetchall()
        raise duckdb.Error(str(error)) from error


def json_rows(result: duckdb.DuckDBPyRelation) -> Iterator[dict[str, Any]]:
    """JSON has no NaN and no infinity, so those are None."""
    decode = json.JSONDecoder(parse_constant=lambda _: None).decode
    for (row,) in streamed(result.select("to_json(struct_pack(*COLUMNS(*)))")):
        yield decode(row)


def _lake_error(lake: Lake, published: Published, error: duckdb.Error) -> CrawlsiftError | None:
    raise_storage_error_in(error)
    message = str(error)
    shards = [lake.shards(entry.crawl) for entry in published.crawls]
    for blob in blobs([published, shards]):
        if blob.path in message and not lake.is_intact(blob):
            return lake.damage(blob)
    return None


def _query_error(error: duckdb.Error) -> CrawlsiftError:
    message = str(error)
    if found := _ERROR_IN_FUNCTION.search(message):
        return UsageError(found[1])
    if isinstance(error, duckdb.CatalogException) and "Table with name" in message:
        return UsageError(f"{message}\nThe views are: {', '.join(VIEWS)}")
    if isinstance(error, duckdb.OperationalError) or type(error) is duckdb.Error:
        return CrawlsiftError(message)
    return UsageError(message)
