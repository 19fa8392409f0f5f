"""Make the cuts in the rows that an export writes."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from crawlsift.errors import CrawlsiftError
from crawlsift.formats.columns import locate, resolve
from crawlsift.lake.columns import StoredColumns
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Crawl, Trim
from crawlsift.lake.results import Recipes
from crawlsift.lake.rows import Piece, RowReader, array_of, batches_of, read_whole
from crawlsift.lake.spans import staying
from crawlsift.settings import Settings

NO_CUTS = dict(trimmed=0, trimmed_bytes=0, left_blank=0)


class Spans(NamedTuple):
    """Of the documents of one shard that have cuts."""

    rows: NDArray[np.int64]
    stays: pa.Array
    bytes: NDArray[np.int64]
    is_blank: NDArray[np.bool_]

    def among(self, keep: NDArray[np.bool_]) -> "Spans":
        own = keep[self.rows]
        return Spans(self.rows[own], self.stays.filter(own), self.bytes[own], self.is_blank[own])

    def counts(self) -> dict[str, int]:
        numbers = len(self.rows), int(self.bytes.sum()), int(self.is_blank.sum())
        return dict(zip(NO_CUTS, numbers, strict=True))

    def checksum(self) -> str:
        digest, spans = xxhash.xxh3_128(), self.stays.flatten()
        for numbers in (self.rows, self.stays.value_lengths(), *spans.flatten()):
            digest.update(np.ascontiguousarray(numbers, "<i8").data)
        return digest.hexdigest()


class CrawlCuts:
    """Reads the spans of one shard at a time, from the files that may hold them."""

    def __init__(self, lake: Lake, settings: Settings, crawl: Crawl, trim: Trim) -> None:
        self._name, self.options = crawl.name, Recipes(settings, crawl.overrides).options
        self._lake, self._parts = lake, trim.spans
        shards, firsts = lake.shards(crawl), [part.first for part in trim.spans]
        bounds = pairwise(accumulate((shard.documents.rows for shard in shards), initial=0))
        self._parts_of = {
            shard.path: range(bisect_right(firsts, start) - 1, bisect_left(firsts, stop))
            for shard, (start, stop) in zip(shards, bounds, strict=True)
        }
        self._opened: dict[int, tuple[RowReader, dict[str, tuple[int, int]]]] = {}

    def _pieces(self, part: int, file: str) -> list[Piece]:
        if part not in self._opened:
            blob, sizes = self._parts[part].file, Counter[str]()
            for batch in batches_of(self._lake, blob, ["file"]):
                counted = batch["file"].value_counts().tolist()
                sizes.update({each["values"]: each["counts"] for each in counted})
            bounds = dict(zip(sizes, pairwise(accumulate(sizes.values(), initial=0)), strict=True))
            self._opened[part] = RowReader(self._lake, [(blob, sizes.total())]), bounds
        reader, bounds = self._opened[part]
        rows = np.arange(*bounds.get(file, (0, 0)))
        return reader.pieces(rows, ["row", "stays", "bytes", "blank"])

    def of(self, file: str) -> Spans | None:
        pieces = [piece for part in self._parts_of[file] for piece in self._pieces(part, file)]
        if not pieces:
            return None
        table = read_whole(pieces)
        rows, gone, is_blank = (table[name].to_numpy() for name in ("row", "bytes", "blank"))
        return Spans(rows, array_of(table, "stays"), gone, is_blank)

    def trimmed(
        self,
        file: str,
        columns: StoredColumns,
        keep: NDArray[np.bool_],
        batches: Iterable[pa.RecordBatch],
    ) -> Iterator[pa.RecordBatch]:
        """The source's rows, from `batches` of the stored rows that `keep` picks, with `text`."""
        spans = self.of(file)
        if spans is None:
            yield from map(columns.to_source, batches)
            return
        spans, done = spans.among(keep), 0
        positions = np.flatnonzero(keep).searchsorted(spans.rows)
        for batch in batches:
            first, last = positions.searchsorted([done, done + len(batch)])
            rows, stays = positions[first:last] - done, spans.stays[first:last]
            done += len(batch)
            if not len(rows):
                yield columns.to_source(batch)
            elif "text" in columns.stored_names:
                yield columns.to_source(_with_text_cut(batch, rows, stays))
            else:
                texts = batch["text"].take(rows)
                yield self._cut_in_columns(file, columns.to_source(batch), texts, rows, stays)

    def text_columns(self, schema: pa.Schema) -> list[int]:
        """The places of the top-level columns in which cuts are made."""
        places = (locate(schema, name) for name in resolve(schema, self.options).text)
        return sorted({schema.get_field_index(place.fields[0].name) for place in places if place})

    def _cut_in_columns(
        self,
        file: str,
        source: pa.RecordBatch,
        texts: pa.Array,
        rows: NDArray[np.int64],
        stays: pa.Array,
    ) -> pa.RecordBatch:
        from crawlsift.formats.cutting import OtherTextError, cut_columns

        spans = [[(span["start"], span["end"]) for span in own] for own in stays.to_pylist()]
        each = zip(texts.cast(pa.binary()).to_pylist(), spans, strict=True)
        try:
            return cut_columns(source, self.options, dict(zip(rows.tolist(), each, strict=True)))
        except OtherTextError:
            raise CrawlsiftError(
                f"{file} of {self._name} cannot be trimmed, for its text was read from other "
                "columns than the settings now name. Ingest the crawl again, or set text_columns "
                "and roles back."
            ) from None


def _with_text_cut(
    batch: pa.RecordBatch, rows: NDArray[np.int64], stays: pa.Array
) -> pa.RecordBatch:
    texts, order = batch["text"], np.arange(len(batch))
    order[rows] = len(batch) + np.arange(len(rows))
    both = pa.chunked_array([texts, staying(texts.take(rows), stays)], pa.string())
    at = batch.schema.get_field_index("text")
    return batch.set_column(at, batch.field(at), both.take(order).combine_chunks())
