"""Sign: make from each segment's copy its templates, if need be, signatures, features and keys."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from crawlsift.lake.contexts import contexts_of
from crawlsift.lake.records import Features, Keys, R, Signatures, Templates
from crawlsift.lake.results import RESULTS, of_content
from crawlsift.lake.rows import read_whole
from crawlsift.lake.segments import fill_one_file
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.measure import Page, whole
from crawlsift.measures.registry import further_measures
from crawlsift.native.arrays import Flags
from crawlsift.pipeline.ingest.band_keys import store_keys
from crawlsift.pipeline.ingest.copying import drain
from crawlsift.pipeline.ingest.job import BatchResult, Counted, IngestJob, PlannedShard
from crawlsift.pipeline.ingest.large_documents import within_memory
from crawlsift.pipeline.ingest.normalize import Normalizer, stored_texts
from crawlsift.pipeline.ingest.segment import Segment, SegmentRows
from crawlsift.pipeline.ingest.signer import Signer, open_signer
from crawlsift.pipeline.libraries import import_libraries
from crawlsift.runner.context import Context
from crawlsift.runner.stage import UnfinishedError

if TYPE_CHECKING:
    from crawlsift.pipeline.ingest.features import FeatureFile
    from crawlsift.pipeline.ingest.templates.marking import Marker


def sign(ctx: Context, work: Workspace, batch: int) -> dict[str, int]:
    """Shards that no task has normalized are normalized on the way, which reads them once."""
    job = work.job(IngestJob)
    job.recipes.require_as_planned(job.made)
    import_libraries(job.settings, job.formats)
    started, keying, content = time.perf_counter(), 0.0, _content(work, job)
    result = work.load(f"normalized-{batch}", BatchResult) or BatchResult.before(job, batch)
    normalizer, marker = Normalizer(ctx, job, result), None
    with open_signer(ctx, job.settings.text_options) as signer, ExitStack() as stack:
        if job.line_ranges:
            from crawlsift.pipeline.ingest.templates.marking import open_marker

            marker = stack.enter_context(open_marker(ctx, work, job, batch))
        for shards in normalizer.segments():
            with normalizer.noting_bad_file(first := min(shards)), ExitStack() as staging:
                results = _Results(ctx, job, signer, shards[first], content, staging)
                segment = normalizer.copied(shards, results.sign_as_copied)
                keying += results.bring_up_to_date(segment, marker)
                result.shards.update(segment.shards)
    seconds, signing = time.perf_counter() - started, signer.seconds + keying
    if job.line_ranges:
        ctx.spent("boilerplate", seconds - signing, work, f"mark{batch}")
    elif job.refreshes is None:
        ctx.spent("normalize", seconds - signing, work, batch)
    else:
        signing = seconds
    ctx.spent("sign", signing, work, batch)
    work.save(f"signed-{batch}", result)
    return result.counts


def _content(work: Workspace, job: IngestJob) -> str | None:
    """The whole crawl's, if any result depends on it."""
    if not job.line_ranges:
        copies = [shard.documents for shard in job.shards if shard.documents]
        return of_content(copies) if job.settings.finds_boilerplate else None
    if counted := work.load("counted", Counted):
        return counted.content
    raise UnfinishedError(f"The lines of {job.name} have not been counted.")


class _Results:
    """Of one segment. Whichever step has its texts as they are compared passes them to `_sign`."""

    def __init__(
        self,
        ctx: Context,
        job: IngestJob,
        signer: Signer,
        first: PlannedShard,
        content: str | None,
        staging: ExitStack,
    ) -> None:
        self._ctx, self._job, self._signer = ctx, job, signer
        self._first, self._content = first, content
        self._segment: Segment | None = None
        self._staged: Path = staging.enter_context(ctx.lake.folder.staging())
        self._signed: tuple[SegmentRows, list[Flags]] | None = None
        """Once they are staged: the signatures' rows, and whether each text is blank."""
        self._features: FeatureFile | None = None
        if further_measures(job.settings):
            from crawlsift.pipeline.ingest import features

            staged = staging.enter_context(ctx.lake.folder.staging())
            self._features = features.FeatureFile(ctx, job.settings, staged)

    def sign_as_copied(self, texts: Iterator[pa.Array]) -> None:
        self._sign(whole(texts))

    def bring_up_to_date(self, segment: Segment, marker: "Marker | None") -> float:
        """Gives the seconds spent on features and keys."""
        self._segment, features = segment, self._features
        if marker:
            signs = self._sign if self._job.settings.ignores_boilerplate else None
            self._make(segment, "templates", Templates, lambda f: marker.mark(segment, signs, f))
        self._make(segment, "signatures", Signatures, lambda f: self._signatures(segment, f))
        started = time.perf_counter()
        if features:
            pages = self._pages(segment)
            self._make(segment, "features", Features, lambda f: features.store(segment, pages, f))
        self._make(segment, "keys", Keys, lambda f: store_keys(self._ctx, self._job, segment, f))
        return time.perf_counter() - started

    def _make(
        self, segment: Segment, name: str, kind: type[R], make: Callable[[list[str]], Sequence[R]]
    ) -> None:
        """Gives each shard a result that is up to date: its own, a stopped run's, or a new one."""
        job, lake, shards = self._job, self._ctx.lake, segment.shards
        wanted = [job.recipes.of_shard(RESULTS[name], c, self._content) for c in segment.copies]
        held = [getattr(shard, name) for shard in shards.values()]
        if [each and each.fingerprint for each in held] == wanted:
            files = [each.file for each in held]
            if fill_one_file(files) and bool(files[0].member) == segment.is_shared:
                return
        # Small shards get no receipts: making their results again takes little longer.
        may_recall = not (job.redo or segment.is_shared)
        recalled = lake.recall(wanted[0], kind) if may_recall else None
        made = [recalled] if recalled else make(wanted)
        if not (recalled or segment.is_shared):
            lake.remember(wanted[0], made[0])
        for number, result in zip(shards, made, strict=True):
            shards[number] = shards[number].model_copy(update={name: result})

    def _sign(self, pages: Iterator[Page]) -> None:
        rows, is_blank = SegmentRows(self._segment, self._signer.schema), [np.empty(0, np.bool_)]

        def signed() -> Generator[Page, None, None]:
            fitting = (within_memory(self._ctx, self._job, self._first.path, p) for p in pages)
            with self._signer.writing(self._staged, rows.schema, self._first.size) as write:
                for page, signatures in self._signer.sign(fitting):
                    write(rows.labelled(signatures))
                    is_blank.append(signatures["shingles"].to_numpy() == 0)
                    yield page._replace(signed=signatures)

        with closing(signed()) as passing:
            if self._features:
                self._features.note(self._segment, passing)
            drain(passing)
        self._signed = rows, is_blank

    def _signatures(self, segment: Segment, fingerprints: list[str]) -> list[Signatures]:
        if not self._signed:
            self._sign(self._pages(segment))
        assert self._signed
        (rows, is_blank), lake = self._signed, self._ctx.lake
        blank = np.flatnonzero(np.concatenate(is_blank))
        blank = blank[contexts_of(lake, segment.copies, blank) == 0]
        counts = np.bincount(segment.shard_of(blank), minlength=len(segment.copies)).tolist()
        files = rows.blobs(lake.store(self._staged, "signatures"))
        return [
            # The text of a rejected row is blank too.
            Signatures(fingerprint=fingerprint, file=file, empty=count - copy.rejected)
            for fingerprint, file, count, copy in zip(
                fingerprints, files, counts, segment.copies, strict=True
            )
        ]

    def _pages(self, segment: Segment) -> Iterator[Page]:
        ctx, done = self._ctx, 0
        marked = [shard.templates.file for shard in segment.shards.values() if shard.templates]
        ignores = marked and self._job.settings.ignores_boilerplate
        templates = segment.reader(ctx.lake, marked) if ignores else None
        for page in whole(stored_texts(ctx, segment)):
            within_memory(ctx, self._job, self._first.path, page)
            rows = np.arange(done, done := done + len(page.text))
            if templates:
                spans = read_whole(templates.pieces(rows, ["spans", "whole"]))
                page = Page.without(page.text, spans)
            yield page
