"""Sign shards whose copies are in packs: together, and into packs."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from crawlsift.engine.run import Run
from crawlsift.lake.packs import store_pack
from crawlsift.lake.records import Blob, Documents, Keys, Signatures, Traits
from crawlsift.lake.results import RESULTS
from crawlsift.lake.rows import Piece, RowReader, array_of, read_whole
from crawlsift.measures.registry import further_measures
from crawlsift.minhash.matrix import as_matrix
from crawlsift.stages.ingest.job import IngestJob, PlannedShard
from crawlsift.stages.ingest.packed_copies import PACK_ROWS
from crawlsift.stages.ingest.signer import Signer

Shards = dict[int, PlannedShard]


def sign_packed(run: Run, job: IngestJob, signer: Signer, shards: Shards) -> None:
    """Brings the signatures of those among `shards` up to date."""
    for lot in _lacking(job, "signatures", shards):
        copies = [(copy.file, copy.rows) for _, copy, _ in lot]
        texts = (array_of(piece.read(), "text") for piece in _all_of(run, copies, ["text"]))
        batches: list[pa.RecordBatch] = []
        signer.sign(run.until_stopped(texts), batches.append)
        table = pa.Table.from_batches(batches, signer.schema)
        sizes = [rows for _, rows in copies]
        files = store_pack(run.lake, "signatures", table, sizes)
        members = np.repeat(np.arange(len(lot)), sizes)
        blanks = np.bincount(members[table["shingles"].to_numpy() == 0], minlength=len(lot))
        for (number, copy, made), file, blank in zip(lot, files, blanks.tolist(), strict=True):
            signatures = Signatures(fingerprint=made, file=file, empty=blank - copy.rejected)
            shards[number] = shards[number].model_copy(update={"signatures": signatures})


def _note_traits(run: Run, job: IngestJob, shards: Shards) -> None:
    from crawlsift.stages.ingest.traits import traits_of

    for lot in _lacking(job, "traits", shards):
        copies = [(copy.file, copy.rows) for _, copy, _ in lot]
        texts = (array_of(piece.read(), "text") for piece in _all_of(run, copies, ["text"]))
        named = [(shards[number].path, copy) for number, copy, _ in lot]
        table = pa.Table.from_batches(traits_of(run, job.settings, named, texts))
        files = store_pack(run.lake, "traits", table, [rows for _, rows in copies])
        for (number, _, made), file in zip(lot, files, strict=True):
            traits = Traits(fingerprint=made, file=file)
            shards[number] = shards[number].model_copy(update={"traits": traits})


def key_packed(run: Run, job: IngestJob, shards: Shards) -> set[int]:
    """Likewise their traits and keys, once they have signatures. Returns those with new keys."""
    from crawlsift.measures.measures import Measures

    if further_measures(job.settings):
        _note_traits(run, job, shards)
    keyed = set()
    for lot in _lacking(job, "keys", shards):
        measures, sizes = Measures(job.settings), [copy.rows for _, copy, _ in lot]
        table = _held(run, [shards[n] for n, _, _ in lot], "signatures", ["signature", "shingles"])
        signed = np.flatnonzero(table["shingles"].to_numpy())
        keys = measures.band_keys(as_matrix(array_of(table, "signature")))[:, signed]
        keys, rows = keys.T.ravel(), np.repeat(signed, len(keys))
        if measures.further:
            traits = _held(run, [shards[n] for n, _, _ in lot], "traits", list(measures.further))
            more, of_rows, _ = measures.further_keys(traits.take(signed))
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
    return read_whole(_all_of(run, files, columns))


def _all_of(run: Run, files: list[tuple[Blob, int]], columns: list[str]) -> list[Piece]:
    return RowReader(run.lake, files).pieces(np.arange(sum(rows for _, rows in files)), columns)


def _lacking(
    job: IngestJob, name: str, shards: Shards
) -> Iterator[list[tuple[int, Documents, str]]]:
    """A pack's worth at a time: each shard's number, its copy, and the result's fingerprint."""
    lot, rows = [], 0
    for number, shard in list(shards.items()):
        copy, held = shard.documents, getattr(shard, name)
        if copy and copy.file.member and not shard.must_read:
            wanted = job.recipes.of_shard(RESULTS[name], copy, None)
            if not (held and held.fingerprint == wanted):
                lot.append((number, copy, wanted))
                rows += copy.rows
        if rows >= PACK_ROWS:
            yield lot
            lot, rows = [], 0
    if lot:
        yield lot
