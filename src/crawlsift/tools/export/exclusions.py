"""The list of documents that an export leaves out."""

from collections.abc import Mapping, Sequence

from crawlsift.errors import CrawlError, CrawlsiftError
from crawlsift.formats.options import ReadOptions
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Decided
from crawlsift.storage.folder import Location
from crawlsift.storage.opening import open_folder


def read_exclusions(
    locations: Sequence[Location], lake: Lake, published: Mapping[str, Decided]
) -> dict[str, dict[str, list[int]]]:
    excluded: dict[str, dict[str, list[int]]] = {}
    for location in locations:
        _read(location, lake, published, excluded)
    return excluded


def _read(
    location: Location,
    lake: Lake,
    published: Mapping[str, Decided],
    excluded: dict[str, dict[str, list[int]]],
) -> None:
    """The rows of each crawl and file, from a table in any format that a shard can have."""
    from crawlsift.formats.shard import open_shard

    source = open_folder(location)
    if source.as_file() is None:
        raise CrawlsiftError(f"There is no file {source.url} to exclude by. Check the path.")
    sizes = {
        (name, shard.path): shard.documents.rows
        for name, entry in published.items()
        for shard in lake.shards(entry.crawl)
    }
    # The readers give any three columns as text, under these three roles.
    options = ReadOptions(text_columns=("crawl",), id_column="row", url_column="file")
    try:
        with open_shard(source.parent, source.name, options) as table:
            for batch in table.batches():
                columns = (batch.text, batch.url, batch.id, batch.reason)
                for crawl, file, row, fault in zip(*(c.to_pylist() for c in columns), strict=True):
                    if (crawl, file) not in sizes and crawl and file:
                        # A CSV for spreadsheets has ' before a cell that would be a formula.
                        crawl, file = crawl.removeprefix("'"), file.removeprefix("'")
                    if not ((row or "").isdecimal() and int(row) < sizes.get((crawl, file), 0)):
                        raise CrawlsiftError(
                            f"{source.url} names no document of this lake in one row: "
                            f"{fault or f'crawl {crawl!r}, file {file!r}, row {row!r}'}. "
                            "If the lake has changed, make the list again."
                        )
                    excluded.setdefault(crawl, {}).setdefault(file, []).append(int(row))
    except CrawlError as error:
        raise CrawlsiftError(
            f"--exclude takes a table with the columns crawl, file and row. {error}"
        ) from error
