"""Mark: store where the elected lines lie in each of a shard's texts."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from crawlsift.engine.run import Run
from crawlsift.engine.steps import Steps, steps
from crawlsift.engine.writing import GroupedWriter
from crawlsift.lake.records import Documents, Templates
from crawlsift.lake.rows import RowReader, array_of
from crawlsift.lake.workspace import Workspace
from crawlsift.native.arrays import bytes_of
from crawlsift.native.machine import Array
from crawlsift.stages.ingest.job import IngestJob
from crawlsift.stages.ingest.templates.chunks import answers, chunks_of, gather_answers
from crawlsift.text.boilerplate import BLANKS
from crawlsift.text.lines import Lines, compared, lines_of, templates_of

_TEMPLATES = pa.schema([("spans", pa.list_(pa.int32())), ("whole", pa.bool_())])
_LINES = pa.schema([("line", pa.string()), ("pages", pa.int64())])
# Verifying fetches these for scattered documents, and pays for a whole row group each.
_GROUP_ROWS = 512


class Marker:
    def __init__(self, run: Run, sql: Steps, work: Workspace, batch: int) -> None:
        self._run, self._sql, self._work, self._batch = run, sql, work, batch

    def mark(
        self,
        shard: int,
        documents: Documents,
        consume: Callable[[Iterator[pa.Array]], None] | None,
        fingerprint: str,
    ) -> Templates:
        """`consume` is given the texts as they are compared, and must read them to the end."""
        lake, worth = self._run.lake, documents.file.size if consume else 0

        def write(found: pa.RecordBatch) -> None:
            spans.write(found)
            spool(found)

        with lake.folder.staging() as spans_path, lake.folder.staging() as lines_path:
            with (
                GroupedWriter(
                    spans_path, _TEMPLATES, _GROUP_ROWS, write_page_checksum=True
                ) as spans,
                GroupedWriter(lines_path, _LINES, 65_536) as listed,
                lake.at_hand.beside(spans_path, _TEMPLATES, worth) as spool,
            ):
                marked = self._marked(shard, documents, write, listed)
                if consume:
                    consume(compared(texts, *found.columns) for texts, found in marked)
                deque(marked, maxlen=0)
            file, lines = lake.store(spans_path, "templates"), lake.store(lines_path, "boilerplate")
        return Templates(fingerprint=fingerprint, file=file, lines=lines)

    def _marked(
        self,
        shard: int,
        documents: Documents,
        write: Callable[[pa.RecordBatch], None],
        listed: GroupedWriter,
    ) -> Iterator[tuple[pa.Array, pa.RecordBatch]]:
        reader = RowReader(self._run.lake, [(documents.file, documents.rows)])
        for chunk in chunks_of(self._work, self._batch, shard):
            elected = answers(self._sql, "elected", chunk)
            is_elected = np.zeros(len(chunk.sizes), np.bool_)
            is_elected[elected["code"]] = True
            unlisted = np.zeros(len(chunk.sizes), np.int64)
            unlisted[elected["code"]] = elected["pages"] * elected["is_first"]
            for piece in self._run.until_stopped(reader.pieces(chunk.rows, ["text"])):
                texts = array_of(piece.read(), "text")
                lines = lines_of(texts)
                codes = chunk.codes[chunk.offsets[piece.start] : chunk.offsets[piece.stop]]
                if len(codes) != len(lines.hashes):
                    raise self._run.lake.damage(documents.file)
                codes = np.maximum(codes, ~codes)
                listed.write(_first_seen(texts, lines, codes, unlisted))
                write(found := templates_of(texts, lines, is_elected[codes]))
                yield texts, found


@contextmanager
def open_marker(run: Run, work: Workspace, job: IngestJob, batch: int) -> Iterator[Marker]:
    with steps(run, threads=1) as sql:
        gather_answers(sql, work, job, batch, "elected")
        yield Marker(run, sql, work, batch)


def _first_seen(texts: pa.Array, lines: Lines, codes: Array, unlisted: Array) -> pa.RecordBatch:
    """The lines here that are still to be listed. `unlisted` has their pages, until they are."""
    due = np.flatnonzero(unlisted[codes])
    due = due[np.sort(np.unique(codes[due], return_index=True)[1])]
    data, bounds = bytes_of(texts)
    firsts = bounds[np.searchsorted(lines.offsets, due, side="right") - 1]
    starts, ends = ((firsts + within[due]).tolist() for within in (lines.starts, lines.ends))
    spelled = [data[a:b].tobytes().strip(BLANKS) for a, b in zip(starts, ends, strict=True)]
    listed = pa.record_batch([spelled, unlisted[codes[due]]], schema=_LINES)
    unlisted[codes[due]] = 0
    return listed
