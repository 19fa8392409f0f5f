"""One schema for the Parquet files that are made from JSON.

Each shard's types were learnt from its own lines, and most readers of a folder go by the first
file's: DuckDB reads 0.4 as 0 if that one has only whole numbers there.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.formats.json_types import MAX_FIELDS, MAX_NESTED_KEYS, holds_json
from crawlsift.formats.listing import file_type
from crawlsift.formats.reshaping import reshaped
from crawlsift.lake.records import Published, Shard
from crawlsift.lake.rows import batches_of
from crawlsift.pipeline.export.files import Batches, columns_of
from crawlsift.runner.context import Context

_Key: TypeAlias = tuple[str, int]


class _Seen(NamedTuple):
    """A field of the shards that share one schema."""

    field: pa.Field
    shards: list[Shard]
    column: str
    """The stored column that it lies in."""
    steps: tuple[int, ...] = ()
    """The way down from there."""

    def inner(self, at: int) -> "_Seen":
        return self._replace(field=self.field.type.field(at), steps=(*self.steps, at))

    def values(self, ctx: Context) -> Iterator[pa.Array]:
        for shard in self.shards:
            for batch in batches_of(ctx.lake, shard.documents.file, [self.column]):
                ctx.checkpoint()
                values = batch.column(0)
                for at in self.steps:
                    is_struct = pa.types.is_struct(values.type)
                    values = values.flatten()[at] if is_struct else values.flatten()
                yield values


def _sort(field: pa.Field) -> str:
    return "json" if holds_json(field) else str(field.type).partition("<")[0]


def _keys(fields: Iterable[pa.Field]) -> list[_Key]:
    """DuckDB and Spark take `Title` and `title` for one column."""
    before: Counter[str] = Counter()
    keys = []
    for field in fields:
        keys.append((field.name.lower(), before[field.name.lower()]))
        before[field.name.lower()] += 1
    return keys


class _Place:
    """All that the shards have at one path."""

    def __init__(self, ctx: Context, most_fields: int = MAX_NESTED_KEYS) -> None:
        self._ctx, self._most_fields = ctx, most_fields
        self._seen: dict[str, list[_Seen]] = {}
        self._fields: dict[_Key, _Place] = {}
        self._items: _Place | None = None

    def see(self, seen: _Seen) -> None:
        sort = _sort(seen.field)
        self._seen.setdefault(sort, []).append(seen)
        if sort == "struct":
            self.see_fields([seen.inner(at) for at in range(seen.field.type.num_fields)])
        elif sort == "list":
            self._items = self._items or _Place(self._ctx)
            self._items.see(seen.inner(0))

    def see_fields(self, fields: list[_Seen]) -> None:
        for key, seen in zip(_keys(seen.field for seen in fields), fields, strict=True):
            self._fields.setdefault(key, _Place(self._ctx)).see(seen)

    @cached_property
    def _common(self) -> str | None:
        """The sort that holds every value without loss."""
        sorts = self._seen.keys() - {"null"}
        if sorts == {"int64", "double"} and self._integers_within(-(2**53), 2**53):
            return "double"
        if sorts == {"int64", "uint64"} and self._integers_within(0, 2**63):
            return "uint64"
        # Parquet has no struct without fields, so a shard with only `{}` holds it as JSON text.
        if sorts == {"struct", "json"}:
            others = (pc.not_equal(values, "{}").true_count for values in self._values("json"))
            return None if any(others) else "struct"
        return sorts.pop() if len(sorts) == 1 else None

    def _values(self, sort: str) -> Iterator[pa.Array]:
        return (values for seen in self._seen[sort] for values in seen.values(self._ctx))

    def _integers_within(self, low: int, high: int) -> bool:
        ends = (pc.min_max(values).as_py().values() for values in self._values("int64"))
        return all(low <= (end or 0) <= high for pair in ends for end in pair)

    def widened(self, own: pa.Field | None) -> pa.Field:
        sort = self._common or (_sort(own) if own else "null")
        if sort == "null":
            sort = next((other for other in self._seen if other != "null"), sort)
        model = own if own and _sort(own) == sort else self._seen[sort][0].field
        is_own = model is own
        kind = model.type
        if sort == "struct":
            kind = pa.struct(self.widened_fields(list(kind) if is_own else []) or list(kind))
        elif sort == "list" and self._items:
            kind = pa.list_(self._items.widened(kind.value_field if is_own else None))
        return model.with_type(kind).with_name((own or model).name)

    def widened_fields(self, own: list[pa.Field]) -> list[pa.Field]:
        fields = dict(zip(_keys(own), own, strict=True))
        # With more keys it is a dictionary of data, and no shard needs another's.
        keys = self._fields if len(self._fields) <= self._most_fields else fields
        return [self._fields[key].widened(fields.get(key)) for key in keys]


def _made_from_json(ctx: Context, published: Published) -> Iterator[Shard]:
    for crawl in (entry.crawl for entry in published.crawls):
        given = crawl.overrides.get("format", published.settings.format)
        for shard in ctx.lake.shards(crawl):
            if (kind := file_type(shard.path, given)) and kind.format == "jsonl":
                yield shard


def wider_schemas(ctx: Context, published: Published) -> dict[str, pa.Schema]:
    """By the path of a shard's copy, the schema that it is to have, unless that is its own."""
    shards = list(_made_from_json(ctx, published))
    if len(shards) < 2:
        return {}
    paths = (shard.documents.file.path for shard in shards)
    stored = dict(zip(paths, ctx.in_parallel(partial(columns_of, ctx.lake), shards), strict=True))
    alike: dict[tuple[object, ...], list[Shard]] = {}
    for shard in shards:
        columns = stored[shard.documents.file.path]
        key = columns.source.serialize().to_pybytes(), *columns.stored_names
        alike.setdefault(key, []).append(shard)
    top = _Place(ctx, MAX_FIELDS)
    for same in alike.values():
        columns = stored[same[0].documents.file.path]
        pairs = zip(columns.source, columns.stored_names, strict=False)
        top.see_fields([_Seen(field, same, name) for field, name in pairs])
    schemas: dict[str, pa.Schema] = {}
    for same in alike.values():
        own = stored[same[0].documents.file.path].source
        if not (schema := pa.schema(top.widened_fields(list(own)))).equals(own):
            schemas |= dict.fromkeys((shard.documents.file.path for shard in same), schema)
    return schemas


def widened(own: pa.Schema, batches: Batches, wider: pa.Schema | None) -> tuple[pa.Schema, Batches]:
    return (wider, (_widened(batch, wider) for batch in batches)) if wider else (own, batches)


def _widened(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    own = dict(zip(batch.schema.names, batch.columns, strict=True))
    arrays = [reshaped(own.get(field.name, pa.nulls(len(batch))), field) for field in schema]
    return pa.record_batch(arrays, schema=schema)
