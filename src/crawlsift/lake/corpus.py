"""Texts, signatures and decisions by document: the one way to fetch single documents."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.lake.contexts import Contexts, contexts_in
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Crawl, Decided, Decision, Shard
from crawlsift.lake.rows import Footers, Piece, RowReader, array_of, read_whole
from crawlsift.lake.shard_index import ShardIndex
from crawlsift.lake.stand_ins import Spool
from crawlsift.native.arrays import Numbers
from crawlsift.settings import Settings

if TYPE_CHECKING:
    from crawlsift.text.pairing import Pages

Place: TypeAlias = tuple[str, str, int]
"""A document's crawl, file and row."""


class Corpus:
    """The rows of some crawls, numbered through from 0 in the order of crawl, file and row.

    Each method takes numbers that ascend, and gives pieces that can be read in parallel.
    It holds the footer of every file that it has read from.
    """

    def __init__(
        self,
        lake: Lake,
        settings: Settings,
        crawls: Sequence[Crawl],
        decisions: Sequence[Decision] = (),
    ) -> None:
        self.lake, self.settings, self.crawls = lake, settings, crawls
        self.starts: list[int] = np.cumsum([0, *(crawl.documents for crawl in crawls)]).tolist()
        """The number of each crawl's first document, and then the count of all."""
        parts = [(part.file, part.rows) for decision in decisions for part in decision.parts]
        self._decisions = RowReader(lake, parts)
        self._is_format_1 = any(decision.is_format_1 for decision in decisions)
        self._positions = {crawl.name: at for at, crawl in enumerate(crawls)}
        self._firsts: dict[str, dict[str, int]] = {}
        self._footers: Footers = {}

    @classmethod
    def of(cls, lake: Lake, settings: Settings, decided: Sequence[Decided]) -> Self:
        return cls(lake, settings, [e.crawl for e in decided], [e.decision for e in decided])

    def __len__(self) -> int:
        return self.starts[-1]

    @cached_property
    def shards(self) -> list[Shard]:
        return [shard for crawl in self.crawls for shard in self.lake.shards(crawl)]

    def stored(self, result: str, docs: Numbers, columns: list[str]) -> list[Piece]:
        """From a result that each shard has row for row, such as `documents` or `signatures`."""
        return self._pieces(f"{result}.file", docs, columns)

    def index(self, docs: Numbers, columns: list[str]) -> list[Piece]:
        """Ids, URLs, content hashes and the reasons for rejections."""
        return self._pieces("documents.index", docs, columns)

    def _pieces(self, field: str, docs: Numbers, columns: list[str]) -> list[Piece]:
        shards, rows = self.shards_with(docs)
        files = [(attrgetter(field)(shard), shard.documents.rows) for shard in shards]
        return RowReader(self.lake, files, self._footers).pieces(rows, columns)

    def shards_with(self, docs: Numbers) -> tuple[list[Shard], Numbers]:
        """Those that hold some of `docs`, and the documents as numbered through these alone."""
        shards, rows, count = [], [np.empty(0, np.int64)], 0
        for shard, first, own in self._by_shard(docs):
            shards.append(shard)
            rows.append(docs[own] + (count - first))
            count += shard.documents.rows
        return shards, np.concatenate(rows)

    def _by_crawl(self, docs: Numbers) -> Iterator[tuple[int, ShardIndex, slice]]:
        """Only the crawls that hold some of `docs` have their lists of shards read."""
        bounds = np.searchsorted(docs, self.starts)
        for at in np.flatnonzero(np.diff(bounds)).tolist():
            yield at, self.lake.shard_index(self.crawls[at]), slice(*bounds[at : at + 2])

    def _by_shard(self, docs: Numbers) -> Iterator[tuple[Shard, int, slice]]:
        """Each shard that holds some, with the number of its first row, and which those are."""
        for at, index, own in self._by_crawl(docs):
            firsts = np.add(index.starts, self.starts[at])
            bounds = own.start + np.searchsorted(docs[own], firsts)
            for number in np.flatnonzero(np.diff(bounds)).tolist():
                yield index.shard(number), int(firsts[number]), slice(*bounds[number : number + 2])

    def contexts(self, docs: Numbers) -> Contexts:
        """For any order."""
        crawls = np.flatnonzero(np.bincount(np.searchsorted(self.starts, docs, side="right"))) - 1
        if not any(self.lake.shard_index(self.crawls[at]).has_contexts for at in crawls.tolist()):
            return np.zeros(len(docs), np.uint64)
        distinct, which = np.unique(docs, return_inverse=True)
        return contexts_in(self.index(distinct, ["context"]), len(distinct))[which]

    def late_reasons(self, docs: Numbers) -> pa.Array:
        """Why a measure rejects each; as a rule null."""
        may_reject = self.settings.measures_may_reject
        pieces = self.stored("features", docs, ["reason"]) if may_reject else ()
        tables = ((piece.stop - piece.start, piece.read()) for piece in pieces)
        reasons = [  # format 2 has no such column
            array_of(table, "reason") if table.num_columns else pa.nulls(rows, pa.string())
            for rows, table in tables
        ]
        return pa.concat_arrays(reasons) if reasons else pa.nulls(len(docs), pa.string())

    def sizes(self, docs: Numbers) -> Numbers:
        """The bytes of each text. An index of the first release lacks them."""
        sizes = np.empty(len(docs), np.int64)
        for start, stop, read in self.index(docs, ["hash_low", "reason", "bytes"]):
            table = read()
            has_text = pc.and_(table["hash_low"].is_valid(), table["reason"].is_null())
            if "bytes" in table.column_names and not table["bytes"].filter(has_text).null_count:
                sizes[start:stop] = table["bytes"].fill_null(0)
                continue
            for piece in self.texts(docs[start:stop]):
                lengths = pc.binary_length(piece.read()["text"]).fill_null(0)
                sizes[start:][piece.start : piece.stop] = lengths
        return sizes

    def texts(self, docs: Numbers) -> list[Piece]:
        """The column `text`, as given."""
        return self.stored("documents", docs, ["text"])

    def is_spooled(self, docs: Numbers) -> NDArray[np.bool_]:
        """Whether each one's text costs no more than its bytes. For any order."""
        bounds = [[first, first + spool.first_rows[-1]] for first, spool in self._spools]
        return np.asarray(np.searchsorted(np.ravel(bounds), docs, side="right") % 2 == 1)

    def spooled_texts(self, docs: Numbers) -> list[Piece]:
        """As `texts`, for such documents. Their texts come with no nulls."""

        def read(spool: Spool, group: int, own: Numbers, first: int) -> pa.Table:
            return pa.table({"text": spool.texts(group, own - first)})

        pieces = []
        for first, spool in self._spools:
            firsts = np.add(spool.first_rows, first)
            bounds = np.searchsorted(docs, firsts)
            for group in np.flatnonzero(np.diff(bounds)).tolist():
                start, stop = bounds[group : group + 2].tolist()
                reading = partial(read, spool, group, docs[start:stop], firsts[group])
                pieces.append(Piece(start, stop, reading))
        return pieces

    @cached_property
    def _spools(self) -> list[tuple[int, Spool]]:
        """Each with its first document."""
        spools = []
        for crawl, start in zip(self.crawls, self.starts, strict=False):
            if self.lake.may_have_spools(crawl):
                index = self.lake.shard_index(crawl)
                for number, first in enumerate(index.starts[:-1]):
                    spool = self.lake.texts.stand_in(index.shard(number).documents.file)
                    spools += [(start + first, spool)] if isinstance(spool, Spool) else []
        return spools

    def compared(self, docs: Numbers) -> list[Piece]:
        """The column `text`, as it is signed."""
        pieces = self.texts(docs)
        if not self.settings.ignores_boilerplate:
            return pieces

        def read(piece: Piece) -> pa.Table:
            texts = array_of(piece.read(), "text")
            templates = self.templates(docs[piece.start : piece.stop])
            return pa.table({"text": without_boilerplate(texts, templates)})

        return [piece._replace(read=partial(read, piece)) for piece in pieces]

    def templates(self, docs: Numbers) -> pa.Table:
        """The fields of `text.boilerplate.Template`, for at least one document, in any order."""
        distinct, which = np.unique(docs, return_inverse=True)
        return read_whole(self.stored("templates", distinct, ["spans", "whole"])).take(which)

    def pages(self, texts: pa.Array, docs: Numbers) -> "Pages":
        """The texts of `docs`, which are in any order, with what is ignored of them."""
        from crawlsift.text.pairing import Pages

        ignores = self.settings.ignores_boilerplate
        return Pages(texts.fill_null(""), self.templates(docs) if ignores else None)

    def decisions(self, docs: Numbers, columns: list[str]) -> list[Piece]:
        return self._decisions.pieces(docs, columns)

    def originals(self, docs: Numbers) -> Numbers:
        """For at least one document, that as which it is compared. It is itself, but for a copy
        under boilerplate = ignore: its first copy's crawl may have other boilerplate."""
        if not self.settings.ignores_boilerplate:
            return docs
        if self._is_format_1:
            stored = read_whole(self.decisions(docs, ["doc", "original"]))
            earlier_by = pc.subtract(stored["doc"], stored["original"]).fill_null(0)
            return np.asarray(docs - earlier_by.to_numpy())
        stored = read_whole(self.decisions(docs, place_columns("original_")))
        found = self.numbers_in(stored, "original_")
        return np.where(found < 0, docs, found)

    def numbers(self, places: Collection[Place]) -> dict[Place, int]:
        """In ascending order. Only the crawls that are named are looked into."""
        numbered = ((place, self._first_of(*place[:2]) + place[2]) for place in places)
        return dict(sorted(numbered, key=lambda pair: pair[1]))

    def numbers_in(self, table: pa.Table | pa.RecordBatch, prefix: str = "") -> Numbers:
        """Of the documents that the `place_columns` name, or -1 where those are null."""
        crawls, files, rows = (table[name] for name in place_columns(prefix))
        names, paths = (pc.unique(column) for column in (crawls, files))
        pairs = pc.index_in(crawls, names).to_numpy().astype(np.int64) * len(paths)
        distinct, which = np.unique(
            pairs + pc.index_in(files, paths).to_numpy(), return_inverse=True
        )
        named = (divmod(pair, len(paths)) for pair in distinct.tolist())
        firsts = [
            self._first_of(names[a].as_py(), paths[b].as_py()) if names[a].is_valid else -1
            for a, b in named
        ]
        return np.asarray(np.array(firsts, np.int64)[which] + rows.fill_null(0).to_numpy())

    def places(self, docs: Numbers, prefix: str = "") -> dict[str, pa.Array]:
        """The opposite of `numbers_in`."""
        of_crawl = np.searchsorted(self.starts, docs, side="right")  # 0 for none
        crawls, files, firsts = [], list[str](), [np.empty(0, np.int64)]
        for at in np.flatnonzero(np.bincount(of_crawl)[1:]).tolist():
            index = self.lake.shard_index(self.crawls[at])
            crawls += [self.crawls[at].name] * len(index.paths)
            files += index.paths
            firsts.append(np.add(index.starts[:-1], self.starts[at]))
        starts, is_null = np.concatenate(firsts), docs < 0
        shards = np.searchsorted(starts, docs, side="right") - 1
        which = pa.array(shards, mask=is_null)
        names = (pa.array(each, pa.string()).take(which) for each in (crawls, files))
        rows = pa.array(docs - np.append(starts, 0)[shards], mask=is_null)
        return dict(zip(place_columns(prefix), [*names, rows], strict=True))

    def _first_of(self, crawl: str, file: str) -> int:
        if crawl not in self._firsts:
            at = self._positions[crawl]
            index = self.lake.shard_index(self.crawls[at])
            starts = (self.starts[at] + start for start in index.starts)
            self._firsts[crawl] = dict(zip(index.paths, starts, strict=False))
        return self._firsts[crawl][file]


def place_columns(prefix: str = "") -> list[str]:
    return [f"{prefix}{name}" for name in ("crawl", "file", "row")]


def without_boilerplate(texts: pa.Array, templates: pa.Table) -> pa.Array:
    from crawlsift.text.lines import compared

    return compared(texts, array_of(templates, "spans"), array_of(templates, "whole"))
