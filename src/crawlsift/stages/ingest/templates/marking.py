"""Mark: store where the elected lines lie in each of a shard's texts."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from crawlsift.engine.run import Run
from crawlsift.engine.steps import Steps, steps
from crawlsift.engine.writing import GroupedWriter
from crawlsift.lake.packs import store_pack
from crawlsift.lake.records import Documents, Templates
from crawlsift.lake.rows import RowReader, array_of
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.measure import Page
from crawlsift.native.arrays import bytes_of
from crawlsift.native.machine import Array
from crawlsift.stages.ingest.job import IngestJob, PlannedShard
from crawlsift.stages.ingest.templates.chunks import answers, chunks_of, gather_answers, tallied_in
from crawlsift.text.boilerplate import BLANKS
from crawlsift.text.lines import Lines, lines_of, templates_of

_TEMPLATES = pa.schema([("spans", pa.list_(pa.int32())), ("whole", pa.bool_())])
_LINES = pa.schema([("line", pa.string()), ("pages", pa.int64())])
# Verifying fetches these for scattered documents, and pays for a whole row group each.
_GROUP_ROWS = 512


class Marker:
    def __init__(self, run: Run, sql: Steps, work: Workspace, batch: int) -> None:
        self._run, self._sql, self._work = run, sql, work
        self._tallied = tallied_in(work, batch)

    def mark(
        self,
        shard: int,
        documents: Documents,
        consume: Callable[[Iterator[Page]], None] | None,
        fingerprint: str,
    ) -> Templates:
        """`consume` must read the pages to the end."""
        lake, worth = self._run.lake, documents.file.size if consume else 0

        def pages() -> Iterator[Page]:
            for texts, found, lines in self._marked(shard, [documents]):
                spans.write(found)
                spool(found)
                listed.write(lines.select(_LINES.names))
                yield Page.without(texts, found) if consume else Page(texts, texts)

        with lake.folder.staging() as spans_path, lake.folder.staging() as lines_path:
            with (
                GroupedWriter(
                    spans_path, _TEMPLATES, _GROUP_ROWS, write_page_checksum=True
                ) as spans,
                GroupedWriter(lines_path, _LINES, 65_536) as listed,
                lake.at_hand.beside(spans_path, _TEMPLATES, worth) as spool,
            ):
                marked = pages()
                if consume:
                    consume(marked)
                deque(marked, maxlen=0)
            file, lines = lake.store(spans_path, "templates"), lake.store(lines_path, "boilerplate")
        return Templates(fingerprint=fingerprint, file=file, lines=lines)

    def mark_packed(
        self, shards: dict[int, PlannedShard], wanted: Callable[[Documents], str]
    ) -> None:
        """Into packs. `wanted` gives the fingerprint for a copy."""
        lake = self._run.lake
        for first, lot in self._tallied.packed.items():
            copies = [copy for number in lot if (copy := shards[number].documents)]
            sizes = [copy.rows for copy in copies]
            marked = [each[1:] for each in self._marked(first, copies)]
            found, lines = map(pa.Table.from_batches, zip(*marked, strict=True))
            holders = np.searchsorted(np.cumsum(sizes), lines["row"].to_numpy(), "right")
            counts = np.bincount(holders, minlength=len(lot)).tolist()
            files = store_pack(lake, "templates", found.cast(_TEMPLATES), sizes)
            lists = store_pack(lake, "boilerplate", lines.select(_LINES.names), counts)
            for number, copy, file, own in zip(lot, copies, files, lists, strict=True):
                templates = Templates(fingerprint=wanted(copy), file=file, lines=own)
                shards[number] = shards[number].model_copy(update={"templates": templates})

    def _marked(
        self, shard: int, copies: list[Documents]
    ) -> Iterator[tuple[pa.Array, pa.RecordBatch, pa.RecordBatch]]:
        """Of a lot: some texts, their templates, and the lines that first occur in them."""
        reader = RowReader(self._run.lake, [(copy.file, copy.rows) for copy in copies])
        for chunk in chunks_of(self._work, self._tallied, shard):
            elected = answers(self._sql, "elected", chunk)
            is_elected = np.zeros(len(chunk.sizes), np.bool_)
            is_elected[elected["code"]] = True
            unlisted = np.zeros(len(chunk.sizes), np.int64)
            unlisted[elected["code"]] = elected["pages"] * elected["is_first"]
            for piece in self._run.until_stopped(reader.pieces(chunk.rows, ["text"])):
                texts = array_of(piece.read(), "text")
                lines = lines_of(texts, hashed=False)
                codes = chunk.codes[chunk.offsets[piece.start] : chunk.offsets[piece.stop]]
                if len(codes) != len(lines.hashes):
                    raise self._run.lake.damage(copies[0].file)
                codes = np.maximum(codes, ~codes)
                listed = _first_seen(texts, lines, codes, unlisted, chunk.rows[piece.start])
                yield texts, templates_of(texts, lines, is_elected[codes]), listed


@contextmanager
def open_marker(run: Run, work: Workspace, job: IngestJob, batch: int) -> Iterator[Marker]:
    with steps(run, threads=1) as sql:
        gather_answers(sql, work, job, batch, "elected")
        yield Marker(run, sql, work, batch)


def _first_seen(
    texts: pa.Array, lines: Lines, codes: Array, unlisted: Array, first: int
) -> pa.RecordBatch:
    """The lines here that are still to be listed. `unlisted` has their pages, until they are."""
    due = np.flatnonzero(unlisted[codes])
    due = due[np.sort(np.unique(codes[due], return_index=True)[1])]
    data, bounds = bytes_of(texts)
    rows = np.searchsorted(lines.offsets, due, side="right") - 1
    firsts = bounds[rows]
    starts, ends = ((firsts + within[due]).tolist() for within in (lines.starts, lines.ends))
    spelled = [data[a:b].tobytes().strip(BLANKS) for a, b in zip(starts, ends, strict=True)]
    listed = pa.record_batch([spelled, unlisted[codes[due]]], schema=_LINES)
    unlisted[codes[due]] = 0
    return listed.append_column("row", pa.array(rows + first))
