"""Normalize: copy shards of any format into the lake, and index their rows by content hash."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby

import numpy as np
import pyarrow as pa

from crawlsift.errors import BadFileError, CrawlError
from crawlsift.formats.columns import ColumnError
from crawlsift.formats.listing import reader_of
from crawlsift.formats.rows import WrongGuess
from crawlsift.lake.records import Documents
from crawlsift.lake.rows import array_of
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.measure import whole
from crawlsift.pipeline.ingest.copying import (
    Consumer,
    copy_alone,
    copy_together,
    drain,
    with_earlier_identity,
)
from crawlsift.pipeline.ingest.erase import honours_rules
from crawlsift.pipeline.ingest.inputs import Inputs
from crawlsift.pipeline.ingest.job import BatchResult, IngestJob, PlannedShard, Skipped
from crawlsift.pipeline.ingest.large_documents import within_memory
from crawlsift.pipeline.ingest.segment import Segment, by_copy
from crawlsift.pipeline.libraries import import_libraries
from crawlsift.runner.context import Context

Shards = dict[int, PlannedShard]


def normalize(ctx: Context, work: Workspace, batch: int) -> dict[str, int]:
    """Lines are tallied as a shard is copied, or else from the copy that the lake has."""
    from crawlsift.pipeline.ingest.templates.tally import open_tally

    def add(texts: Iterator[pa.Array]) -> None:
        pages = (within_memory(ctx, job, job.shards[first].path, page) for page in whole(texts))
        tally.add(first, (page.text for page in pages))

    job = work.job(IngestJob)
    import_libraries(job.settings, job.formats)
    normalizer = Normalizer(ctx, job, BatchResult.before(job, batch))
    with open_tally(work, job, batch) as tally:
        for shards in normalizer.segments():
            with normalizer.noting_bad_file(first := min(shards)):
                segment = normalizer.copied(shards, add, may_start_over=False)
                if first not in tally.rows:
                    add(stored_texts(ctx, segment))
    work.save(f"normalized-{batch}", normalizer.result)
    return normalizer.result.counts


def stored_texts(ctx: Context, segment: Segment) -> Iterator[pa.Array]:
    reader = segment.reader(ctx.lake, [copy.file for copy in segment.copies])
    pieces = reader.pieces(np.arange(segment.starts[-1]), ["text"])
    return (array_of(piece.read(), "text") for piece in ctx.until_stopped(pieces))


class Normalizer:
    """Brings the copies of one batch up to date, in `result`."""

    def __init__(self, ctx: Context, job: IngestJob, result: BatchResult) -> None:
        self.result = result
        self._ctx, self._job, self._inputs = ctx, job, Inputs(ctx, job)
        self._bad_files: dict[str, str] = {}
        self._first_with: dict[tuple[str | None, str], str] = {}
        """For each kind of error in columns, the first file that has it."""

    def segments(self) -> Iterator[Shards]:
        """Small shards come copied. Any other is left to `copied`, whose caller can then work on
        its texts as they pass. At the end it raises an error that names the batch's bad files."""
        planned = dict(self.result.shards)
        for _, numbers in groupby(planned, lambda number: planned[number].segment):
            shards = {number: planned[number] for number in numbers}
            for segment in by_copy(self._grouped(shards) if len(shards) > 1 else shards):
                if len(self._bad_files) <= BadFileError.MOST_NAMED:
                    yield segment
        if self._bad_files:
            raise BadFileError(self._bad_files, can_skip=not self._first_with)

    def _grouped(self, shards: Shards) -> Shards:
        for number, planned in shards.items():
            with suppress(CrawlError):  # which is met again as it is copied alone
                shards[number] = self._inputs.checked(planned)
        if all(shard.is_copied for shard in shards.values()):
            return shards
        shards = {n: shard.model_copy(update={"must_move": True}) for n, shard in shards.items()}
        waiting = list(shards)
        while waiting:
            copies = copy_together(self._ctx, self._job, self._inputs, [shards[n] for n in waiting])
            shards |= {n: shards[n].with_copy(c) for n, c in zip(waiting, copies, strict=False)}
            del waiting[: len(copies) or 1]
        return shards

    def copied(self, shards: Shards, consume: Consumer, may_start_over: bool = True) -> Segment:
        """If a shard has to be read, `consume` is called, and must read its texts to the end.

        If it `may_start_over`, that call may be broken off and made again.
        """
        for number, planned in shards.items():
            try:
                shards[number] = self._alone(self._inputs.checked(planned), consume, may_start_over)
            except WrongGuess:
                return self.copied(shards, consume, may_start_over=False)
            except BadFileError:
                self._inputs.require_unchanged(planned)  # one still being written is not bad
                raise
        self.result.shards.update(shards)
        return Segment(shards)

    def _alone(self, planned: PlannedShard, consume: Consumer, may_guess: bool) -> PlannedShard:
        ctx, job, before = self._ctx, self._job, planned.documents
        if planned.is_copied:
            return planned
        may_recall = planned.must_read and not job.redo
        documents = ctx.lake.recall(planned.recipe, Documents) if may_recall else None
        if documents and honours_rules(ctx, job, documents):
            documents = with_earlier_identity(ctx, before, documents) if before else documents
            return planned.with_copy(documents)
        with self._inputs.opened(planned, may_guess) as input:
            documents = copy_alone(
                ctx, job, planned, input, consume if planned.must_read else drain
            )
        if planned.must_read:
            ctx.lake.remember(planned.recipe, documents)
        return planned.with_copy(documents)

    @contextmanager
    def noting_bad_file(self, number: int) -> Iterator[None]:
        try:
            yield
        except BadFileError as error:
            planned = self.result.shards.pop(number)
            if self._job.options.on_bad_file == "fail":
                self._bad_files |= error.causes
            else:
                self.result.skipped[number] = self._skipped(planned, error)
        except ColumnError as error:
            path = self.result.shards.pop(number).path
            first = self._first_with.setdefault((error.missing, error.columns), path)
            is_new = first == path or not error.columns
            self._bad_files[path] = str(error) if is_new else f"{path} has the columns of {first}."

    def _skipped(self, planned: PlannedShard, error: BadFileError) -> Skipped:
        """Only an error in the file's contents is remembered. One of the machine may pass."""
        reason, reader = error.causes[planned.path], reader_of(planned.path, self._job.options)
        if getattr(error.__cause__, "errno", None) or not self._recurs(planned, error):
            return Skipped(reason=reason)
        return Skipped(reason=reason, stamp=planned.stamp, reader=reader)

    def _recurs(self, planned: PlannedShard, error: BadFileError) -> bool:
        """Libraries report some failed reads as a corrupt file, so a second reading must agree."""
        try:
            with self._inputs.source(planned, may_guess=False) as shard:
                drain(self._ctx.until_stopped(shard.batches()))
        except BadFileError as again:
            return again.causes == error.causes
        return False
