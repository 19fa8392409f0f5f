"""Erase the rows that the rules of `forget` cover: as a source is read, or from the lake's copy.

Both give the same rows. A forgotten one keeps its id, its URL and its content hash, by which a
later change of the rules can tell whether it is still covered.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.engine.run import Run
from crawlsift.lake.columns import StoredColumns, encode_schema
from crawlsift.lake.coverage import coverage_of, is_forgotten
from crawlsift.lake.packs import store_pack
from crawlsift.lake.records import Blob, Documents, Member, fingerprint
from crawlsift.lake.rows import batches_of
from crawlsift.lake.rules import FORGOTTEN
from crawlsift.native.arrays import Flags
from crawlsift.stages.ingest.copy_files import copy_writer, index_writer
from crawlsift.stages.ingest.index import CONTENTS, INDEX, Contents, digests_of_each
from crawlsift.stages.ingest.job import IngestJob, PlannedShard
from crawlsift.stages.ingest.unused_keys import is_json, without_unused_keys

_STAYING = {"id", "url", "_id_as_given", "_url_as_given"}


def without_forgotten(
    run: Run, job: IngestJob, stored: pa.RecordBatch, index: pa.RecordBatch
) -> tuple[pa.RecordBatch, pa.RecordBatch, Flags]:
    """Rows of a copy and of its index, and which of them are forgotten."""
    if not job.takedown:
        return stored, index, np.zeros(len(index), np.bool_)
    gone = coverage_of(run.lake, job.takedown).covers(index)
    return blanked(stored, gone), _rejected(index, gone), gone


def honours_rules(run: Run, job: IngestJob, documents: Documents) -> bool:
    """Of a copy that another job made, perhaps under other rules."""
    if not job.takedown:
        return not documents.forgotten
    amiss = coverage_of(run.lake, job.takedown).amiss(run.lake, documents.index)
    return not (len(amiss.to_erase) or len(amiss.to_restore))


def _rejected(index: pa.RecordBatch, gone: Flags) -> pa.RecordBatch:
    columns = {name: index[name] for name in CONTENTS}
    columns["reason"] = pc.if_else(gone, FORGOTTEN, index["reason"])
    for field in list(INDEX)[len(CONTENTS) :]:  # which earlier releases lack
        is_there = field.name in index.column_names
        values = index[field.name] if is_there else pa.nulls(len(index), field.type)
        columns[field.name] = _blank(values, gone)
    return pa.RecordBatch.from_pydict(columns, schema=INDEX)


def blanked(stored: pa.RecordBatch, gone: Flags) -> pa.RecordBatch:
    if not gone.any():
        return stored
    pairs = zip(stored.schema.names, stored.columns, strict=True)
    columns = [values if name in _STAYING else _blank(values, gone) for name, values in pairs]
    return pa.RecordBatch.from_arrays(columns, schema=stored.schema)


def _blank(values: pa.Array, gone: Flags) -> pa.Array:
    """Null, in the ways that Arrow can write to Parquet and read back; a vector gets zeros."""
    kind, rows = values.type, np.arange(len(values))
    if isinstance(values, pa.ExtensionArray):
        return pa.ExtensionArray.from_storage(kind, _blank(values.storage, gone))
    if _holds_vector(kind):
        zeros = pa.array([None], pa.struct([("inner", kind)])).field(0)
        return pa.concat_arrays([values, zeros]).take(np.where(gone, len(values), rows))
    if pa.types.is_struct(kind):  # nothing is written of the fields of a null
        fields = [values.field(at) for at in range(kind.num_fields)]
        return pa.StructArray.from_arrays(fields, fields=kind, mask=pc.or_(values.is_null(), gone))
    return values.take(pa.array(rows, mask=gone))


def _holds_vector(kind: pa.DataType) -> bool:
    fields = kind if pa.types.is_struct(kind) else ()
    return pa.types.is_fixed_size_list(kind) or any(_holds_vector(each.type) for each in fields)


def erase_copy(run: Run, job: IngestJob, planned: PlannedShard) -> PlannedShard:
    """Into files of the shard's own. It needs no source."""
    lake, before, contents = run.lake, planned.documents, Contents()
    assert before
    coverage = coverage_of(lake, job.takedown)
    gone, rejected, first = np.zeros(before.rows, np.bool_), 0, 0
    with lake.parquet(before.file) as old:
        schema = pa.schema(f for f in old.schema_arrow if f.name != "file")
        schema = schema.with_metadata(old.schema_arrow.metadata)
    with lake.folder.staging() as copy_path, lake.folder.staging() as index_path:
        with index_writer(index_path) as index:
            for rows in run.until_stopped(batches_of(lake, before.index, None)):
                covered = coverage.covers(rows)
                gone[first : (first := first + len(rows))] = covered | is_forgotten(rows)
                index.write(rows := contents.including(_rejected(rows, covered)))
                rejected += len(rows) - rows["reason"].null_count
        with copy_writer(copy_path, schema) as copy:
            first = 0
            # One row group at a time, so that they stay as they were.
            for rows in run.until_stopped(batches_of(lake, before.file, schema.names, size=0)):
                copy.write_batch(blanked(rows, gone[first : (first := first + len(rows))]))
        columns = StoredColumns.of_stored(schema)
        if is_json(planned.path, job.options):
            columns = without_unused_keys(lake, copy_path, columns, job.options)
        return _with(
            planned,
            content=fingerprint("rows", planned.path, contents.digests()),
            file=lake.store(copy_path, "documents"),
            index=lake.store(index_path, "index"),
            rejected=rejected,
            forgotten=int(gone.sum()),
            columns=encode_schema(columns.others),
        )


def erase_packs(run: Run, job: IngestJob, numbers: Iterable[int]) -> dict[int, PlannedShard]:
    """For those of the shards that are in packs. The members that lose no row only move.

    One of JSON that does lose a row may lose keys with it, and so is left to `erase_copy`.
    """
    packs: dict[tuple[str, str], dict[int, PlannedShard]] = {}
    for number in numbers:
        shard = job.shards[number]
        if shard.must_erase and (copy := shard.documents) and copy.file.member:
            packs.setdefault((copy.file.path, copy.index.path), {})[number] = shard
    erased: dict[int, PlannedShard] = {}
    for members in run.until_stopped(packs.values()):
        erased |= _erase_pack(run, job, members)
    return erased


def _erase_pack(
    run: Run, job: IngestJob, members: dict[int, PlannedShard]
) -> dict[int, PlannedShard]:
    """The whole pack, so that it comes out the same whichever members a task has."""
    any_copy = next(iter(members.values())).documents
    assert any_copy
    stored, index = _whole(run, any_copy.file), _whole(run, any_copy.index)
    sizes = np.bincount(index["file"].to_numpy()).tolist()
    covered, forgotten = coverage_of(run.lake, job.takedown).covers(index), is_forgotten(index)
    losing = set(index["file"].to_numpy()[covered | forgotten].tolist())
    members = {
        number: planned
        for number, planned in members.items()
        if not (is_json(planned.path, job.options) and _member(planned).number in losing)
    }
    if not members:
        return {}
    stored, index = blanked(stored.drop_columns("file"), covered), _rejected(index, covered)
    files = store_pack(run.lake, "documents", pa.table(stored), sizes)
    indexes = store_pack(run.lake, "index", pa.table(index), sizes)
    digests, erased = digests_of_each(index, sizes), {}
    for number, planned in members.items():
        member = _member(planned)
        rows, changes = slice(member.start, member.start + member.rows), {}
        if (covered[rows] & ~forgotten[rows]).any():
            content = fingerprint("rows", planned.path, digests[member.number])
            member = member.model_copy(update={"content": fingerprint(member.content, content)})
            changes = {
                "content": content,
                "rejected": member.rows - index["reason"][rows].null_count,
                "forgotten": int((covered[rows] | forgotten[rows]).sum()),
            }
        file = files[member.number].model_copy(update={"member": member})
        erased[number] = _with(planned, file=file, index=indexes[member.number], **changes)
    return erased


def _member(planned: PlannedShard) -> Member:
    assert planned.documents and planned.documents.file.member
    return planned.documents.file.member


def _whole(run: Run, pack: Blob) -> pa.RecordBatch:
    with run.lake.parquet(pack) as stored:
        return stored.read(use_threads=False).combine_chunks().to_batches()[0]


def _with(planned: PlannedShard, **changes: object) -> PlannedShard:
    assert planned.documents
    documents = planned.documents.model_copy(update=changes)
    return planned.model_copy(update={"documents": documents, "must_erase": False})
