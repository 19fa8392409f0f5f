"""How a shard's own columns are stored beside ours, and given back."""

import base64
import json
from collections.abc import Callable, Iterable
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.formats.columns import folded
from crawlsift.formats.data_types import BYTES, STRINGS, WITHOUT_VIEWS, inner_fields

OURS = ("id", "url", "text")
# Our id and URL are null for an empty one, and hex for bytes that are not text. These columns
# hold what the source had in such rows, and are null in all others.
_AS_GIVEN = {"id": "_id_as_given", "url": "_url_as_given"}
# The columns of every view of documents, and those that DuckDB adds to a Parquet scan.
_RESERVED = frozenset(
    {*OURS, "crawl", "file", "row", "host", "status", "jaccard", "verified", "signature", "reason"}
    | {f"kept_{name}" for name in ("crawl", "file", "row", "id", "url")}
    | {"copies", "first_seen", "last_seen", "file_index", "file_row_number"}
    | set(_AS_GIVEN.values())
)
_METADATA_KEY = b"crawlsift"


def encode_schema(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def decode_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def _holds_text(kind: pa.DataType) -> bool:
    """Whether a column of this type can be made again from its strings."""
    if pa.types.is_dictionary(kind) and not kind.ordered:
        kind = kind.value_type
    return kind in STRINGS + BYTES


def holds_strings(field: pa.Field) -> bool:
    """Whether DuckDB reads this column as VARCHAR."""
    return (field.type.value_type if pa.types.is_dictionary(field.type) else field.type) in STRINGS


def _storable(kind: pa.DataType) -> pa.DataType:
    return _mapped(kind, lambda leaf: WITHOUT_VIEWS.get(leaf, leaf))


def _mapped(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with its innermost types changed."""
    fields = inner_fields(kind)
    changed = [field.with_type(_mapped(field.type, change)) for field in fields]
    if changed == fields:
        return kind if fields else change(kind)
    if pa.types.is_map(kind):
        return pa.map_(*changed[0].type)
    return pa.struct(changed) if pa.types.is_struct(kind) else pa.large_list(changed[0])


def _as(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    return (column.cast(kind.value_type) if pa.types.is_dictionary(kind) else column).cast(kind)


class StoredColumns:
    """For each column of a source, the name under which the lake's copy holds it."""

    def __init__(self, source: pa.Schema, names: list[str]) -> None:
        self.source = source
        self._names = names
        self._given = {ours: column for ours, column in _AS_GIVEN.items() if ours in names}

    @classmethod
    def choose(cls, source: pa.Schema, same_as: dict[str, str | None]) -> Self:
        """`same_as` maps each of our columns to the source column that it was read from."""
        names: dict[int, str] = {}
        for ours, theirs in same_as.items():
            at = source.get_field_index(theirs) if theirs is not None else -1
            if at >= 0 and _holds_text(source.field(at).type):
                names[at] = ours
        taken = set(_RESERVED)
        # A column that really is called source_status has the first right to that name.
        for at, name in sorted(enumerate(source.names), key=lambda c: c[1].lower() in _RESERVED):
            if at not in names:
                name = name.replace("\0", "")  # which no SQL can name
                while not name or name.lower() in taken:  # DuckDB ignores letter case
                    name = f"source_{name}"
                names[at] = name
                taken.add(name.lower())
        return cls(source, [names[at] for at in range(len(source))])

    @classmethod
    def of_stored(cls, stored: pa.Schema) -> Self:
        fields = json.loads(stored.metadata[_METADATA_KEY])
        return cls(decode_schema(fields["source"]), fields["names"])

    @property
    def fields(self) -> dict[str, pa.Field]:
        """The source's, by their stored names."""
        return dict(zip(self._names, self.source, strict=True))

    @property
    def others(self) -> pa.Schema:
        pairs = zip(self._names, self.source.types, strict=True)
        return pa.schema([(name, _storable(kind)) for name, kind in pairs if name not in OURS])

    @property
    def schema(self) -> pa.Schema:
        fields = {"source": encode_schema(self.source), "names": self._names}
        ours = [pa.field(name, pa.string()) for name in OURS]
        given = [pa.field(name, pa.binary()) for name in self._given.values()]
        return pa.schema([*ours, *self.others, *given], {_METADATA_KEY: json.dumps(fields)})

    def to_stored(self, source: pa.RecordBatch, ours: list[pa.Array]) -> list[pa.Array]:
        theirs = dict(zip(self._names, source.columns, strict=True))
        others = [_as(theirs[field.name], field.type) for field in self.others]
        given = []
        for name in self._given:
            raw, label = theirs[name].cast(pa.binary()), ours[OURS.index(name)].cast(pa.binary())
            same = pc.equal(raw, label).fill_null(False)
            given.append(pc.if_else(same, pa.scalar(None, pa.binary()), raw))
        return [*ours, *others, *given]

    @property
    def stored_names(self) -> list[str]:
        """What `to_source` needs."""
        return [*self._names, *self._given.values()]

    def to_source(self, stored: pa.RecordBatch) -> pa.RecordBatch:
        columns = {name: stored.column(name) for name in self._names}
        for name, given in self._given.items():
            columns[name] = pc.coalesce(stored.column(given), columns[name].cast(pa.binary()))
        restored = list(map(_as, columns.values(), self.source.types))
        return pa.RecordBatch.from_arrays(restored, schema=self.source)


def unreserved(name: str) -> str:
    name = name.replace("\0", "")
    return f"source_{name}" if not name or name.lower() in _RESERVED else name


def stored_name(others: pa.Schema, name: str) -> str | None:
    """The stored column that a user means by `name`: the source's own, if it has one."""
    columns = (*OURS, *others.names)
    by_lower_case = {folded(c): c for c in columns} | {c.lower(): c for c in columns}
    clashing = by_lower_case.get(f"source_{name.lower()}") if name.lower() in _RESERVED else None
    return clashing or by_lower_case.get(name.lower()) or by_lower_case.get(folded(name))


def _as_in_duckdb(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    # Arrow would unify bytes with strings, but DuckDB cannot make a BLOB of accented text.
    is_bytes = kind in BYTES or pa.types.is_fixed_size_binary(kind)
    return pa.opaque(pa.binary(), "BLOB", "DuckDB") if is_bytes else kind


def is_moment(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def types_by_name(schemas: Iterable[pa.Schema]) -> dict[str, set[pa.DataType]]:
    """The types that each column has, by its name in lower case."""
    types: dict[str, set[pa.DataType]] = {}
    for schema in schemas:
        for field in schema:
            types.setdefault(field.name.lower(), set()).add(_mapped(field.type, _as_in_duckdb))
    return types


def times_of_mixed_units(schemas: Iterable[pa.Schema]) -> set[str]:
    """The columns that DuckDB would unify to nanoseconds, which end in the year 2262."""
    return {
        name
        for name, kinds in types_by_name(schemas).items()
        if pa.timestamp("ns") in kinds and sum(map(is_moment, kinds)) > 1
    }


def types_that_clash(schemas: Iterable[pa.Schema]) -> set[str]:
    """The names, lower-cased, of the columns whose types differ beyond unifying."""
    clashing = set()
    for name, kinds in types_by_name(schemas).items():
        try:
            each = [pa.schema([(name, kind)]) for kind in kinds]
            pa.unify_schemas(each, promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            clashing.add(name)
    return clashing
