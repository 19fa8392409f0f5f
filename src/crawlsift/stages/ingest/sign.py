"""Sign: make from each shard's copy its templates, if need be, signatures, traits and keys."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.engine.run import Run
from crawlsift.errors import BadFileError
from crawlsift.lake.corpus import without_boilerplate
from crawlsift.lake.records import Keys, R, Signatures, Templates, Traits
from crawlsift.lake.results import RESULTS, of_content
from crawlsift.lake.rows import RowReader, batches_of, read_whole
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.registry import further_measures
from crawlsift.minhash.matrix import as_matrix
from crawlsift.stages.ingest.job import (
    BatchResult,
    Counted,
    IngestJob,
    PlannedShard,
    UnfinishedError,
)
from crawlsift.stages.ingest.normalize import normalize_shard, skip, stored_texts
from crawlsift.stages.ingest.packed_copies import copy_tiny_shards
from crawlsift.stages.ingest.packed_signatures import key_packed, sign_packed
from crawlsift.stages.ingest.signer import Signer, open_signer

if TYPE_CHECKING:
    from crawlsift.stages.ingest.templates.marking import Marker

_SIGNATURE_BYTES_AT_ONCE = 16_000_000
_Passing = Callable[[Iterator[pa.Array]], Iterator[pa.Array]]
_KEYS = pa.schema([pa.field("key", pa.int64(), False), pa.field("row", pa.int64(), False)])


def sign(run: Run, work: Workspace, batch: int) -> BatchResult:
    """Shards that no task has normalized are normalized on the way, which reads them once."""
    job = work.job(IngestJob)
    job.recipes.require_as_planned(job.made)
    started = time.perf_counter()
    normalized = work.load(f"normalized-{batch}", BatchResult)
    result = normalized or BatchResult(
        shards={number: job.shards[number] for number in job.batches[batch]}, skipped={}
    )
    if normalized is None:
        result.shards.update(copy_tiny_shards(run, job, job.batches[batch]))
    with open_signer(run, job.settings.features) as signer, ExitStack() as stack:
        making = _Making(run, job, signer, _content(work, job))
        finished: set[int] = set()
        if not job.settings.ignores_boilerplate:  # or each is signed as its boilerplate is marked
            sign_packed(run, job, signer, result.shards)
            finished = key_packed(run, job, result.shards)
        if job.line_ranges:
            from crawlsift.stages.ingest.templates.marking import open_marker

            making.marker = stack.enter_context(open_marker(run, work, job, batch))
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
                planned = self._with_signatures(number, planned, traits.on_the_way)
                assert planned.documents is not None
                texts = _compared_texts(self.run, self.job, planned)
                make = partial(traits.store, (planned.path, planned.documents), texts)
                self.keying -= time.perf_counter()
                planned = self._with(planned, "traits", Traits, make)
        else:
            planned = self._with_signatures(number, planned, iter)
            self.keying -= time.perf_counter()
        planned = self._with(planned, "keys", Keys, partial(_keys, self.run, self.job, planned))
        self.keying += time.perf_counter()
        return planned

    def _with_signatures(
        self, number: int, planned: PlannedShard, passing: _Passing
    ) -> PlannedShard:
        """Whichever step has the texts in hand as they are compared passes them to the signer."""
        run, job, blank = self.run, self.job, None

        def consume(texts: Iterator[pa.Array]) -> None:
            nonlocal blank
            with self.signer.writing(staged, planned.size) as write:
                blank = self.signer.sign(passing(texts), write)

        def make(fingerprint: str) -> Signatures:
            assert planned.documents is not None
            if blank is None:
                consume(_compared_texts(run, job, planned))
            assert blank is not None
            file, empty = run.lake.store(staged, "signatures"), blank - planned.documents.rejected
            return Signatures(fingerprint=fingerprint, file=file, empty=empty)

        with run.lake.folder.staging() as staged:
            planned = normalize_shard(run, job, planned, consume)
            if self.marker:
                assert planned.documents is not None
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


def _compared_texts(run: Run, job: IngestJob, planned: PlannedShard) -> Iterator[pa.Array]:
    assert planned.documents is not None
    texts = stored_texts(run, planned.documents)
    if not job.settings.ignores_boilerplate:
        yield from texts
        return
    assert planned.templates is not None
    templates, done = RowReader(run.lake, [(planned.templates.file, planned.documents.rows)]), 0
    for some in texts:
        rows = np.arange(done, done := done + len(some))
        yield without_boilerplate(some, read_whole(templates.pieces(rows, None)))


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
                signed = np.flatnonzero(batch["shingles"].to_numpy())
                keys = measures.band_keys(as_matrix(batch["signature"]))[:, signed]
                arrays = [keys.ravel().view(np.int64), np.tile(signed + first_row, len(keys))]
                writer.write_table(pa.table(arrays, schema=_KEYS), row_group_size=65_536)
                for piece in traits.pieces(signed + first_row, None) if traits else ():
                    keys, rows, _ = measures.further_keys(piece.read())
                    arrays = [keys.view(np.int64), signed[piece.start + rows] + first_row]
                    writer.write_table(pa.table(arrays, schema=_KEYS), row_group_size=65_536)
                first_row += len(batch)
        return Keys(fingerprint=fingerprint, file=run.lake.store(path, "keys"))
