"""Sign shards whose copies are in packs: together, and into packs."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from crawlsift.engine.run import Run
from crawlsift.lake.contexts import contexts_of, has_content
from crawlsift.lake.packs import store_pack
from crawlsift.lake.records import Documents, Keys, Signatures, Traits
from crawlsift.lake.results import RESULTS
from crawlsift.lake.rows import RowReader, all_rows, array_of, read_whole
from crawlsift.measures.measure import Page
from crawlsift.measures.registry import further_measures
from crawlsift.minhash.matrix import as_matrix
from crawlsift.stages.ingest.job import IngestJob, PlannedShard
from crawlsift.stages.ingest.packed_copies import PACK_ROWS
from crawlsift.stages.ingest.signer import Signer

Shards = dict[int, PlannedShard]


def sign_packed(
    run: Run, job: IngestJob, signer: Signer, shards: Shards, content: str | None
) -> None:
    """Brings the signatures of those among `shards` up to date."""
    for lot in _lacking(job, "signatures", shards, content):
        pages = _pages(run, job, [shards[number] for number, _, _ in lot])
        batches = [batch for _, batch in signer.sign(pages)]
        table = pa.Table.from_batches(batches, signer.schema)
        sizes = [copy.rows for _, copy, _ in lot]
        files = store_pack(run.lake, "signatures", table, sizes)
        members = np.repeat(np.arange(len(lot)), sizes)
        contexts = contexts_of(run.lake, [copy for _, copy, _ in lot], np.arange(len(table)))
        is_empty = ~has_content(table["shingles"].to_numpy(), contexts)
        blanks = np.bincount(members[is_empty], minlength=len(lot))
        for (number, copy, made), file, blank in zip(lot, files, blanks.tolist(), strict=True):
            signatures = Signatures(fingerprint=made, file=file, empty=blank - copy.rejected)
            shards[number] = shards[number].model_copy(update={"signatures": signatures})


def _pages(run: Run, job: IngestJob, shards: list[PlannedShard]) -> Iterator[Page]:
    ignores = job.settings.ignores_boilerplate
    templates = _held(run, shards, "templates", ["spans", "whole"]) if ignores else None
    pieces = all_rows(run.lake, [shard.documents for shard in shards], "file", ["text"])
    for start, stop, read in run.until_stopped(pieces):
        texts = array_of(read(), "text")
        yield Page.without(texts, templates[start:stop]) if templates else Page(texts, texts)


def _note_traits(run: Run, job: IngestJob, shards: Shards, content: str | None) -> None:
    from crawlsift.stages.ingest.traits import traits_of

    for lot in _lacking(job, "traits", shards, content):
        pages = _pages(run, job, [shards[number] for number, _, _ in lot])
        named = [(shards[number].path, copy) for number, copy, _ in lot]
        table = pa.Table.from_batches(traits_of(run, job.settings, named, pages))
        files = store_pack(run.lake, "traits", table, [copy.rows for _, copy in named])
        for (number, _, made), file in zip(lot, files, strict=True):
            traits = Traits(fingerprint=made, file=file)
            shards[number] = shards[number].model_copy(update={"traits": traits})


def key_packed(run: Run, job: IngestJob, shards: Shards, content: str | None) -> set[int]:
    """Likewise their traits and keys, once they have signatures. Returns those with new keys."""
    from crawlsift.measures.measures import Measures

    if further_measures(job.settings):
        _note_traits(run, job, shards, content)
    keyed = set()
    for lot in _lacking(job, "keys", shards, content):
        measures, sizes = Measures(job.settings), [copy.rows for _, copy, _ in lot]
        table = _held(run, [shards[n] for n, _, _ in lot], "signatures", ["signature", "shingles"])
        contexts = contexts_of(run.lake, [copy for _, copy, _ in lot], np.arange(len(table)))
        signed = np.flatnonzero(has_content(table["shingles"].to_numpy(), contexts))
        keys = measures.band_keys(as_matrix(array_of(table, "signature")), contexts)[:, signed]
        keys, rows = keys.T.ravel(), np.repeat(signed, len(keys))
        if measures.further:
            traits = _held(run, [shards[n] for n, _, _ in lot], "traits", list(measures.further))
            more, of_rows, _ = measures.further_keys(traits.take(signed), contexts[signed])
            rows = np.append(rows, signed[of_rows])
            order = np.argsort(rows, kind="stable")
            keys, rows = np.append(keys, more)[order], rows[order]
        members = np.repeat(np.arange(len(lot)), sizes)[rows]
        columns = {"key": keys.view(np.int64), "row": rows - (np.cumsum(sizes) - sizes)[members]}
        counts = np.bincount(members, minlength=len(lot))
        stored = store_pack(run.lake, "keys", pa.table(columns), counts.tolist())
        for (number, _, made), file in zip(lot, stored, strict=True):
            own = Keys(fingerprint=made, file=file)
            shards[number] = shards[number].model_copy(update={"keys": own})
            keyed.add(number)
    return keyed


def _held(run: Run, shards: list[PlannedShard], name: str, columns: list[str]) -> pa.Table:
    files = [(getattr(s, name).file, s.documents.rows) for s in shards if s.documents]
    rows = np.arange(sum(rows for _, rows in files))
    return read_whole(RowReader(run.lake, files).pieces(rows, columns))


def _lacking(
    job: IngestJob, name: str, shards: Shards, content: str | None
) -> Iterator[list[tuple[int, Documents, str]]]:
    """A pack's worth at a time: each shard's number, its copy, and the result's fingerprint."""
    lot, rows, waits = [], 0, job.settings.ignores_boilerplate
    for number, shard in list(shards.items()):
        copy, held = shard.packed_copy, getattr(shard, name)
        if copy and not (waits and shard.lacks(RESULTS["templates"], job.recipes, content)):
            wanted = job.recipes.of_shard(RESULTS[name], copy, content)
            if not (held and held.fingerprint == wanted):
                lot.append((number, copy, wanted))
                rows += copy.rows
        if rows >= PACK_ROWS:
            yield lot
            lot, rows = [], 0
    if lot:
        yield lot
