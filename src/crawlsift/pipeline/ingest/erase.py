"""Erase the rows that the rules of `forget` cover: as a source is read, or from the lake's copy.

Both give the same rows. A forgotten one keeps its id, its URL and its content hash, by which a
later change of the rules can tell whether it is still covered.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.coverage import coverage_of, is_forgotten
from crawlsift.lake.records import Documents
from crawlsift.lake.rules import FORGOTTEN
from crawlsift.native.arrays import Flags
from crawlsift.pipeline.ingest.index import CONTENTS, INDEX
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.runner.context import Context

_STAYING = {"id", "url", "_id_as_given", "_url_as_given"}


def without_forgotten(
    ctx: Context, job: IngestJob, stored: pa.RecordBatch, index: pa.RecordBatch
) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """Of rows of a copy, and of its index as any release wrote it."""
    if not job.takedown and index.schema == INDEX:
        return stored, index
    gone = coverage_of(ctx.lake, job.takedown).covers(index)
    return blanked(stored, gone | is_forgotten(index)), _rejected(index, gone)


def honours_rules(ctx: Context, job: IngestJob, documents: Documents) -> bool:
    """Of a copy that another job made, perhaps under other rules."""
    if not job.takedown:
        return not documents.forgotten
    amiss = coverage_of(ctx.lake, job.takedown).amiss(ctx.lake, documents.index)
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
