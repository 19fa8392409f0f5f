"""Mark: store where the elected lines lie in each of a shard's texts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from crawlsift.lake.records import Templates
from crawlsift.lake.rows import array_of
from crawlsift.lake.text_store import NewFile, Write
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.measure import Page
from crawlsift.native.arrays import bytes_of
from crawlsift.native.machine import Array
from crawlsift.pipeline.ingest.copying import drain
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.pipeline.ingest.segment import Segment, SegmentRows
from crawlsift.pipeline.ingest.templates.chunks import (
    ELECTED,
    answers,
    chunks_of,
    load_answers,
    tallied_in,
)
from crawlsift.runner.context import Context
from crawlsift.runner.steps import Steps, steps
from crawlsift.runner.writing import GroupedWriter
from crawlsift.text.boilerplate import BLANKS
from crawlsift.text.lines import Lines, lines_of, templates_of

_TEMPLATES = pa.schema([("spans", pa.list_(pa.int32())), ("whole", pa.bool_())])
_LINES = pa.schema([("line", pa.string()), ("pages", pa.int64())])
# Verifying fetches these for scattered documents, and pays for a whole row group each.
_GROUP_ROWS = 512


class Marker:
    def __init__(self, ctx: Context, sql: Steps, work: Workspace, batch: int) -> None:
        self._ctx, self._sql, self._work = ctx, sql, work
        self._tallied = tallied_in(work, batch)

    def mark(
        self,
        segment: Segment,
        consume: Callable[[Iterator[Page]], None] | None,
        fingerprints: list[str],
    ) -> list[Templates]:
        """`consume` must read the pages to the end."""
        lake = self._ctx.lake
        spans, lines = SegmentRows(segment, _TEMPLATES), SegmentRows(segment, _LINES)

        @contextmanager
        def open_parquet() -> Iterator[Write]:
            options = {"write_page_checksum": True}
            with GroupedWriter(spans_path, spans.schema, _GROUP_ROWS, **options) as writer:
                yield writer.write

        def pages() -> Iterator[Page]:
            for texts, found, new in self._marked(segment):
                write_spans(spans.labelled(found))
                listed.write(lines.labelled(new.select(_LINES.names), new["row"].to_numpy()))
                yield Page.without(texts, found) if consume else Page(texts, texts)

        with lake.folder.staging() as spans_path, lake.folder.staging() as lines_path:
            read_back, size = _TEMPLATES.names if consume else [], segment.copies[0].file.size
            file = NewFile(spans_path, "templates", spans.schema, open_parquet, read_back, size)
            with (
                lake.texts.writing(file) as write_spans,
                GroupedWriter(lines_path, lines.schema, 65_536) as listed,
            ):
                (consume or drain)(pages())
            files = spans.blobs(lake.store(spans_path, "templates"))
            lists = lines.blobs(lake.store(lines_path, "boilerplate"))
        return [
            Templates(fingerprint=fingerprint, file=own, lines=own_lines)
            for fingerprint, own, own_lines in zip(fingerprints, files, lists, strict=True)
        ]

    def _marked(
        self, segment: Segment
    ) -> Iterator[tuple[pa.Array, pa.RecordBatch, pa.RecordBatch]]:
        """Some texts, their templates, and the lines that first occur in them."""
        copies = segment.copies
        reader = segment.reader(self._ctx.lake, [copy.file for copy in copies])
        for chunk in chunks_of(self._work, self._tallied, min(segment.shards)):
            elected = answers(self._sql, "elected", chunk)
            is_elected = np.zeros(len(chunk.sizes), np.bool_)
            is_elected[elected["code"]] = True
            unlisted = np.zeros(len(chunk.sizes), np.int64)
            unlisted[elected["code"]] = elected["pages"] * elected["is_first"]
            for piece in self._ctx.until_stopped(reader.pieces(chunk.rows, ["text"])):
                texts = array_of(piece.read(), "text")
                lines = lines_of(texts, hashed=False)
                codes = chunk.codes[chunk.offsets[piece.start] : chunk.offsets[piece.stop]]
                if len(codes) != len(lines.hashes):
                    raise self._ctx.lake.damage(copies[0].file)
                codes = np.maximum(codes, ~codes)
                listed = _first_seen(texts, lines, codes, unlisted, chunk.rows[piece.start])
                yield texts, templates_of(texts, lines, is_elected[codes]), listed


@contextmanager
def open_marker(ctx: Context, work: Workspace, job: IngestJob, batch: int) -> Iterator[Marker]:
    with steps(ctx, threads=1) as sql:
        load_answers(sql, work, job, ELECTED, batch)
        yield Marker(ctx, sql, work, batch)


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
