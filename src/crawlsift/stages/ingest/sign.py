"""Sign: make from each shard's copy its templates, if need be, signatures, traits and keys."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.engine.run import Run
from crawlsift.errors import BadFileError
from crawlsift.lake.contexts import contexts_of, empty_rows, has_content
from crawlsift.lake.records import Documents, Keys, R, Signatures, Templates, Traits
from crawlsift.lake.results import RESULTS, of_content
from crawlsift.lake.rows import RowReader, batches_of, read_whole
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.measure import Page, whole
from crawlsift.measures.registry import further_measures
from crawlsift.minhash.matrix import as_matrix
from crawlsift.native.arrays import Flags
from crawlsift.stages.ingest.job import (
    BatchResult,
    Counted,
    IngestJob,
    PlannedShard,
    UnfinishedError,
)
from crawlsift.stages.ingest.large_documents import within_memory
from crawlsift.stages.ingest.normalize import normalize_shard, skip, stored_texts
from crawlsift.stages.ingest.packed_copies import copy_tiny_shards
from crawlsift.stages.ingest.packed_signatures import key_packed, sign_packed
from crawlsift.stages.ingest.signer import Signer, open_signer
from crawlsift.stages.libraries import import_libraries

if TYPE_CHECKING:
    from crawlsift.stages.ingest.templates.marking import Marker
    from crawlsift.stages.ingest.traits import TraitFile

_SIGNATURE_BYTES_AT_ONCE = 16_000_000
_KEYS = pa.schema([pa.field("key", pa.int64(), False), pa.field("row", pa.int64(), False)])


def sign(run: Run, work: Workspace, batch: int) -> BatchResult:
    """Shards that no task has normalized are normalized on the way, which reads them once."""
    job = work.job(IngestJob)
    job.recipes.require_as_planned(job.made)
    import_libraries(job.settings, job.formats)
    started = time.perf_counter()
    normalized = work.load(f"normalized-{batch}", BatchResult)
    result = normalized or BatchResult(
        shards={number: job.shards[number] for number in job.batches[batch]}, skipped={}
    )
    if normalized is None:
        result.shards.update(copy_tiny_shards(run, job, job.batches[batch]))
    with open_signer(run, job.settings.features) as signer, ExitStack() as stack:
        making = _Making(run, job, signer, _content(work, job))
        if job.line_ranges:
            from crawlsift.stages.ingest.templates.marking import open_marker

            making.marker = stack.enter_context(open_marker(run, work, job, batch))
            wanted = partial(job.recipes.of_shard, RESULTS["templates"], content=making.content)
            making.marker.mark_packed(result.shards, wanted)
        sign_packed(run, job, signer, result.shards, making.content)
        finished = key_packed(run, job, result.shards, making.content)
        for number, planned in list(result.shards.items()):
            if number in finished and not making.marker:
                continue
            try:
                result.shards[number] = making.all_results(number, planned)
            except BadFileError as error:
                result.skipped[number] = skip(run, job, planned, error)
                del result.shards[number]
    seconds, signing = time.perf_counter() - started, signer.seconds + making.keying
    if job.line_ranges:
        run.spent("boilerplate", seconds - signing, work, f"mark{batch}")
    elif normalized is None and job.refreshes is None:
        run.spent("normalize", seconds - signing, work, batch)
    else:
        signing = seconds
    run.spent("sign", signing, work, batch)
    work.save(f"signed-{batch}", result)
    return result


def _content(work: Workspace, job: IngestJob) -> str | None:
    """The whole crawl's, if any result depends on it."""
    if not job.line_ranges:
        copies = [shard.documents for shard in job.shards if shard.documents]
        return of_content(copies) if job.settings.finds_boilerplate else None
    if counted := work.load("counted", Counted):
        return counted.content
    raise UnfinishedError(f"The lines of {job.name} have not been counted.")


@dataclass
class _Making:
    run: Run
    job: IngestJob
    signer: Signer
    content: str | None
    marker: "Marker | None" = None
    keying: float = 0.0
    """Seconds spent on traits and keys."""

    def all_results(self, number: int, planned: PlannedShard) -> PlannedShard:
        if further_measures(self.job.settings):
            from crawlsift.stages.ingest.traits import TraitFile

            with self.run.lake.folder.staging() as staged:
                traits = TraitFile(self.run, self.job.settings, staged)
                planned = self._with_signatures(number, planned, traits)
                assert planned.documents is not None
                pages = _pages(self.run, self.job, planned)
                make = partial(traits.store, [(planned.path, planned.documents)], pages)
                self.keying -= time.perf_counter()
                planned = self._with(planned, "traits", Traits, make)
        else:
            planned = self._with_signatures(number, planned, None)
            self.keying -= time.perf_counter()
        planned = self._with(planned, "keys", Keys, partial(_keys, self.run, self.job, planned))
        self.keying += time.perf_counter()
        return planned

    def _with_signatures(
        self, number: int, planned: PlannedShard, traits: "TraitFile | None"
    ) -> PlannedShard:
        """Whichever step has the texts in hand as they are compared passes them to the signer."""
        run, job = self.run, self.job
        is_blank: list[Flags] = []
        copies: list[tuple[str, Documents]] = []

        def signed(pages: Iterator[Page]) -> Generator[Page, None, None]:
            is_blank[:] = [np.empty(0, np.bool_)]
            fitting = (within_memory(run, job, planned.path, page) for page in pages)
            with self.signer.writing(staged, planned.size) as write:
                for page, signatures in self.signer.sign(fitting):
                    write(signatures)
                    is_blank.append(signatures["shingles"].to_numpy() == 0)
                    yield page._replace(signed=signatures)

        def consume(pages: Iterator[Page]) -> None:
            with closing(signed(pages)) as passing:
                if traits:
                    traits.note(copies, passing)
                deque(passing, maxlen=0)

        def make(fingerprint: str) -> Signatures:
            assert planned.documents is not None
            if not is_blank:
                consume(_pages(run, job, planned))
            empty = empty_rows(run.lake, planned.documents, np.concatenate(is_blank))
            file = run.lake.store(staged, "signatures")
            return Signatures(fingerprint=fingerprint, file=file, empty=empty)

        with run.lake.folder.staging() as staged:
            planned = normalize_shard(run, job, planned, lambda texts: consume(whole(texts)))
            assert planned.documents is not None
            copies.append((planned.path, planned.documents))
            if self.marker:
                signs = consume if job.settings.ignores_boilerplate else None
                mark = partial(self.marker.mark, number, planned.documents, signs)
                planned = self._with(planned, "templates", Templates, mark)
            return self._with(planned, "signatures", Signatures, make)

    def _with(
        self, planned: PlannedShard, name: str, kind: type[R], make: Callable[[str], R]
    ) -> PlannedShard:
        """The shard with a result that is up to date: its own, a stopped run's, or a new one."""
        assert planned.documents is not None
        fingerprint = self.job.recipes.of_shard(RESULTS[name], planned.documents, self.content)
        held = getattr(planned, name)
        if not (held and held.fingerprint == fingerprint):
            held = None if self.job.redo else self.run.lake.recall(fingerprint, kind)
        if held is None:
            held = make(fingerprint)
            self.run.lake.remember(fingerprint, held)
        return planned.model_copy(update={name: held})


def _pages(run: Run, job: IngestJob, planned: PlannedShard) -> Iterator[Page]:
    assert planned.documents is not None
    copy, done = planned.documents, 0
    templates = planned.templates and RowReader(run.lake, [(planned.templates.file, copy.rows)])
    for page in whole(stored_texts(run, copy)):
        rows = np.arange(done, done := done + len(within_memory(run, job, planned.path, page).text))
        if templates and job.settings.ignores_boilerplate:
            page = Page.without(page.text, read_whole(templates.pieces(rows, None)))
        yield page


def _keys(run: Run, job: IngestJob, planned: PlannedShard, fingerprint: str) -> Keys:
    """Band after band, so that a task for one range of keys can skip the other row groups."""
    from crawlsift.measures.measures import Measures

    assert planned.documents is not None and planned.signatures is not None
    measures, signatures, first_row = Measures(job.settings), planned.signatures, 0
    traits = planned.traits and RowReader(run.lake, [(planned.traits.file, planned.documents.rows)])
    with run.lake.folder.staging() as path:
        with pq.ParquetWriter(
            path,
            _KEYS,
            compression={"key": "none", "row": "zstd"},
            use_dictionary=False,
            column_encoding={"row": "DELTA_BINARY_PACKED"},
            write_statistics=["key"],
        ) as writer:
            columns = ["signature", "shingles"]
            batches = batches_of(run.lake, signatures.file, columns, _SIGNATURE_BYTES_AT_ONCE)
            for batch in () if run.lake.is_scratch else batches:  # only a later run reads them
                rows = np.arange(first_row, first_row + len(batch))
                contexts = contexts_of(run.lake, [planned.documents], rows)
                signed = np.flatnonzero(has_content(batch["shingles"].to_numpy(), contexts))
                keys = measures.band_keys(as_matrix(batch["signature"]), contexts)[:, signed]
                arrays = [keys.ravel().view(np.int64), np.tile(signed + first_row, len(keys))]
                writer.write_table(pa.table(arrays, schema=_KEYS), row_group_size=65_536)
                for piece in traits.pieces(signed + first_row, None) if traits else ():
                    keys, rows, _ = measures.further_keys(
                        piece.read(), contexts[signed[piece.start : piece.stop]]
                    )
                    arrays = [keys.view(np.int64), signed[piece.start + rows] + first_row]
                    writer.write_table(pa.table(arrays, schema=_KEYS), row_group_size=65_536)
                first_row += len(batch)
        return Keys(fingerprint=fingerprint, file=run.lake.store(path, "keys"))
