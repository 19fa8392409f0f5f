"""The lists of documents that an export leaves out.

A list names rows by their place, which an ingest may shift. So whatever else it says of them, their
ids or the state of the lake, has to hold too.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from crawlsift.errors import CrawlError, CrawlsiftError
from crawlsift.formats import strings
from crawlsift.formats.columns import locate
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.shard import Batch, open_shard
from crawlsift.formats.spreadsheet import guarded
from crawlsift.lake.corpus import Corpus, Place
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published, fingerprint
from crawlsift.storage.folder import Folder, Location
from crawlsift.storage.opening import open_folder

STATE = "lake_state"
"""A column of a list. One with no rows has a column that is called `lake_state=VALUE`, too."""

Excluded: TypeAlias = dict[str, dict[str, list[int]]]
"""Rows, by crawl and file."""


class _Listed(NamedTuple):
    crawl: str
    file: str
    row: str | None
    error: str | None
    id: str | None
    state: str | None


def states_of(lake: Lake, published: Published) -> list[str]:
    """What a list may know these documents by, whatever was decided of them. A new one, the last.

    A list that was made with every row in the lake outlasts a takedown.
    """
    shards = [(e.crawl.name, shard) for e in published.crawls for shard in lake.shards(e.crawl)]
    whole = fingerprint(sorted((name, shard.documents.fingerprint) for name, shard in shards))
    erased = [(name, s.documents.identity) for name, s in shards if s.documents.forgotten]
    states = [whole, fingerprint(whole, sorted(erased))] if erased else [whole]
    return [f"s{state[:15]}" for state in states]  # which no spreadsheet takes for a number


def read_exclusions(
    locations: Sequence[Location], lake: Lake, published: Published
) -> tuple[Excluded, list[str]]:
    """From tables in any format that a shard can have. With warnings."""
    if not locations:
        return {}, []
    reader = _Reader(lake, published)
    for source in map(open_folder, locations):
        if source.as_file() is None:
            raise CrawlsiftError(f"There is no file {source.url} to exclude by. Check the path.")
        reader.read(source)
    return reader.excluded, reader.warnings


class _Reader:
    def __init__(self, lake: Lake, published: Published) -> None:
        self._corpus = Corpus.of(lake, published.settings, published.crawls)
        self._states = states_of(lake, published)
        self._sizes = {
            (entry.crawl.name, shard.path): shard.documents.rows
            for entry in published.crawls
            for shard in lake.shards(entry.crawl)
        }
        self.excluded: Excluded = {}
        self.warnings: list[str] = []

    def read(self, source: Folder) -> None:
        ids: list[tuple[Place, str]] = []
        for listed in self._rows(source):
            self._require_state(source, listed.state)
            crawl, file, row = place = self._place(source, listed)
            self.excluded.setdefault(crawl, {}).setdefault(file, []).append(row)
            ids += [(place, listed.id)] if listed.id else []
        self._require_ids(source, ids)

    def _rows(self, source: Folder) -> Iterator[_Listed]:
        # The readers give any three columns as text, under these three roles.
        options, count = ReadOptions(text_columns=("crawl",), id_column="row", url_column="file"), 0
        try:
            with open_shard(source.parent, source.name, options) as table:
                for batch in table.batches():
                    count += len(batch.text)
                    columns = [batch.text, batch.url, batch.id, batch.reason]
                    columns += [_labels(batch, "id"), _labels(batch, STATE)]
                    yield from map(_Listed, *(column.to_pylist() for column in columns))
        except CrawlError as error:
            raise CrawlsiftError(
                f"--exclude takes a table with the columns crawl, file and row. {error}"
            ) from error
        named = [name for name in table.schema.names if name.startswith(f"{STATE}=")]
        for name in named:
            self._require_state(source, name.partition("=")[2])
        if not (count or named):
            self.warnings.append(
                f"{source.url} lists no document, and does not say for which state of the lake. "
                "If the lake has changed, make it again."
            )

    def _require_state(self, source: Folder, state: str | None) -> None:
        if state and state.strip() not in self._states:
            raise CrawlsiftError(
                f"{source.url} was made for other documents than the lake has now: it may name "
                "the wrong rows, and miss new ones. Make the list again."
            )

    def _place(self, source: Folder, listed: _Listed) -> Place:
        crawl, file, row, error = listed[:4]
        if (crawl, file) not in self._sizes and crawl and file:
            # A CSV for spreadsheets has ' before a cell that would be a formula.
            crawl, file = crawl.removeprefix("'"), file.removeprefix("'")
        if not (row and row.isdecimal() and int(row) < self._sizes.get((crawl, file), 0)):
            raise CrawlsiftError(
                f"{source.url} names no document of this lake in one row: "
                f"{error or f'crawl {crawl!r}, file {file!r}, row {row!r}'}. "
                "If the lake has changed, make the list again."
            )
        return crawl, file, int(row)

    def _require_ids(self, source: Folder, ids: list[tuple[Place, str]]) -> None:
        numbers = self._corpus.numbers({place for place, _ in ids})
        pieces = self._corpus.decisions(np.array([*numbers.values()], np.int64), ["id"])
        found = (own for piece in pieces for own in piece.read()["id"].to_pylist())
        ours = dict(zip(numbers, found, strict=True))
        for place, theirs in ids:
            if theirs not in (ours[place], guarded(ours[place])):
                raise CrawlsiftError(
                    f"{source.url} has the id {theirs!r} for row {place[2]} of {place[0]}/"
                    f"{place[1]}, which is {ours[place]!r} in the lake. If the source has changed, "
                    "make the list again; if a spreadsheet has changed the ids, delete that column."
                )


def _labels(batch: Batch, name: str) -> pa.Array:
    place = locate(batch.source.schema, name)
    if place is None:
        return pa.nulls(len(batch.source))
    return strings.as_label(strings.column(batch.source, place))
