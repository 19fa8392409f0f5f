"""What a view is declared with."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from crawlsift.lake.records import Blob, Published, Shard
from crawlsift.lake.sql import for_each_file, literal, literals, read_parquet


class Column(NamedTuple):
    type: str
    comment: str


class Shown(NamedTuple):
    """A published state of at least one crawl."""

    published: Published
    shards: dict[str, list[Shard]]
    """Of each crawl, in rank order."""


class View(NamedTuple):
    name: str
    comment: str
    columns: dict[str, Column]
    select: Callable[[Shown], str | None]
    """None or empty where the view has no rows."""


def text(comment: str) -> Column:
    return Column("VARCHAR", comment)


def count(comment: str) -> Column:
    return Column("BIGINT", comment)


def interval(prefix: str, of: str) -> dict[str, Column]:
    return {
        f"{prefix}low": count(f"The lower end of the 95% interval of {of}."),
        f"{prefix}high": count(f"The upper end of the 95% interval of {of}."),
    }


CRAWL = {"crawl": text("The crawl's name.")}
PLACE = CRAWL | {
    "file": text("The source file's path within the crawl."),
    "row": count("The row within that file, from 0."),
    "id": text("The source's own id, which may repeat; file#row where it has none."),
}
URL = {"url": text("The URL, as given.")}
HOST = {"host": text("The URL's host, lower-cased and without its port.")}
DOCUMENT = PLACE | URL | {"text": text("The text, as given.")}
KEY = {"key": text("What is counted: text, url, host or cluster.")}


def scan(paths: Iterable[str]) -> str:
    return read_parquet(f"_lake_files({literals(paths)})")


def stored(files: Sequence[Blob]) -> str:
    return scan(file.path for file in files)


def place(crawl: str, shards: Sequence[Shard]) -> str:
    file = for_each_file([shard.path for shard in shards])
    return f"{literal(crawl)} AS crawl, {file} AS file, file_row_number AS row"
