"""The rows of an exported file."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from crawlsift.errors import UsageError
from crawlsift.formats import strings
from crawlsift.formats.columns import Place
from crawlsift.formats.copying import chosen
from crawlsift.lake.columns import StoredColumns
from crawlsift.lake.lake import Lake
from crawlsift.lake.places import inner_place
from crawlsift.lake.records import Blob, Shard
from crawlsift.lake.rows import batches_of
from crawlsift.minhash.matrix import as_matrix
from crawlsift.native.arrays import Flags
from crawlsift.pipeline.export.trimming import CrawlCuts
from crawlsift.runner.context import Context

Batches: TypeAlias = Iterator[pa.RecordBatch]


def _kept_rows(ctx: Context, file: Blob, columns: list[str], keep: Flags) -> Batches:
    if not keep.any():
        return
    at = 0
    for batch in batches_of(ctx.lake, file, columns):
        ctx.checkpoint()
        mask = keep[at : at + len(batch)]
        at += len(batch)
        if mask.any():
            yield batch if mask.all() else batch.filter(mask)


def columns_of(lake: Lake, shard: Shard) -> StoredColumns:
    if (stand_in := lake.texts.stand_in(shard.documents.file)) and stand_in.replaces_file:
        return StoredColumns.of_stored(stand_in.schema)
    with lake.parquet(shard.documents.file) as stored:
        return StoredColumns.of_stored(stored.schema_arrow)


def wanted_places(schema: pa.Schema, wanted: Sequence[str]) -> list[int | Place]:
    """Of those that it has: a column's number, or where a dotted path leads."""
    places: list[int | Place] = []
    for name in wanted:
        numbers = chosen(schema.names, [name])
        if (place := numbers[0] if numbers else inner_place(schema, name)) is not None:
            places += [place] * (place not in places)
    return places


def field_at(schema: pa.Schema, place: int | Place) -> pa.Field:
    if isinstance(place, int):
        return schema.field(place)
    return pa.field(place.name, strings.column(pa.RecordBatch.from_pylist([], schema), place).type)


def require_columns(wanted: Sequence[str], schemas: Iterable[pa.Schema]) -> None:
    """Some shard has to have each. No more schemas are looked at than that takes."""
    missing, seen = list(wanted), dict[str, None]()
    for schema in schemas:
        seen |= dict.fromkeys(schema.names)
        if not (missing := [name for name in missing if not wanted_places(schema, [name])]):
            return
    if seen:
        names = ", ".join(map(repr, list(seen)[:60]))
        raise UsageError(f"No shard has a column {missing[0]!r}. There are: {names}.")


def is_spooled_whole(lake: Lake, shard: Shard) -> bool:
    stand_in = lake.texts.stand_in(shard.documents.file)
    return stand_in is not None and stand_in.schema.names != ["text"]


def documents_of(
    ctx: Context, shard: Shard, keep: Flags, cuts: CrawlCuts | None = None
) -> tuple[pa.Schema, Batches]:
    """The source's own columns, names and types."""
    columns = columns_of(ctx.lake, shard)
    names = list(dict.fromkeys(columns.stored_names + ["text"] * bool(cuts)))
    rows = _kept_rows(ctx, shard.documents.file, names, keep)
    # DuckDB cannot read a Parquet file of no columns.
    schema = columns.source if columns.source.names else pa.schema({"text": pa.string()})
    if cuts:
        return schema, cuts.trimmed(shard.path, columns, keep, rows)
    return schema, map(columns.to_source, rows)


def signatures_of(ctx: Context, crawl: str, shard: Shard, keep: Flags) -> tuple[pa.Schema, Batches]:
    """Each signature as one binary vector: its 32-bit minima, little-endian, end to end."""
    with ctx.lake.parquet(shard.signatures.file) as stored:
        packed = pa.binary(4 * stored.schema_arrow.field("signature").type.list_size)
    texts = dict.fromkeys(("crawl", "file"), pa.string())
    schema = pa.schema(texts | {"row": pa.int64(), "id": pa.string(), "signature": packed})

    def batches() -> Batches:
        rows = iter(np.flatnonzero(keep).tolist())
        index = _kept_rows(ctx, shard.documents.index, ["id"], keep)
        ids = (own for batch in index for own in batch["id"].to_pylist())
        for batch in _kept_rows(ctx, shard.signatures.file, ["signature"], keep):
            minima = pa.py_buffer(as_matrix(batch["signature"]).astype("<u4"))
            places = [(next(rows), next(ids)) for _ in range(len(batch))]
            columns = [
                [crawl] * len(batch),
                [shard.path] * len(batch),
                [row for row, _ in places],
                [f"{shard.path}#{row}" if own is None else own for row, own in places],
                pa.FixedSizeBinaryArray.from_buffers(packed, len(batch), [None, minima]),
            ]
            yield pa.record_batch(columns, schema=schema)

    return schema, batches()
