"""Reading a few of the source's columns by the names that a user knows, for measures."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from crawlsift.formats import strings
from crawlsift.formats.hive import dump_in
from crawlsift.lake.columns import decode_schema, stored_name, unreserved
from crawlsift.lake.corpus import Corpus
from crawlsift.lake.lake import Lake
from crawlsift.lake.places import inner_place
from crawlsift.lake.records import Documents
from crawlsift.lake.rows import RowReader
from crawlsift.lake.schema_groups import folder_columns
from crawlsift.measures.measure import FurtherMeasure
from crawlsift.native.arrays import Numbers


class _Batch(NamedTuple):
    """Shards that follow each other and have the same columns."""

    reader: RowReader
    schema: pa.Schema
    paths: list[str]
    starts: Numbers
    """The number of each one's first row, and of the row after the last."""


class ColumnReader:
    """Over shards, each a path and its copy, whose rows are numbered through."""

    def __init__(self, lake: Lake, shards: Sequence[tuple[str, Documents]]) -> None:
        self._batches, first = [], 0
        for columns, group in groupby(shards, key=lambda shard: shard[1].columns):
            paths, copies = zip(*group, strict=True)
            starts = np.cumsum([first, *(copy.rows for copy in copies)])
            reader = RowReader(lake, [(copy.file, copy.rows) for copy in copies])
            self._batches.append(_Batch(reader, decode_schema(columns), list(paths), starts))
            first = starts[-1]

    @classmethod
    def of(cls, corpus: Corpus) -> "ColumnReader":
        return cls(corpus.lake, [(shard.path, shard.documents) for shard in corpus.shards])

    def tables(self, docs: Numbers, names: Sequence[str]) -> Iterator[pa.Table]:
        """The rows `docs`, which ascend. A column is null where a shard lacks it.

        With no `names`, the one column is the text as given.
        """
        for batch in self._batches:
            own = docs[slice(*np.searchsorted(docs, batch.starts[[0, -1]]))]
            stored = {name: stored_name(batch.schema, name) for name in names} or {"": "text"}
            inner = {name: inner_place(batch.schema, name) for name in names if not stored[name]}
            heads = (place.fields[0].name for place in inner.values() if place)
            wanted = sorted({*filter(None, stored.values()), *heads}) or ["id"]
            for piece in batch.reader.pieces(own - batch.starts[0], wanted):
                table, some, columns = piece.read(), own[piece.start : piece.stop], {}
                for name, column in stored.items():
                    if place := inner.get(name):
                        columns[name] = strings.column(
                            table.combine_chunks().to_batches()[0], place
                        )
                    else:
                        columns[name] = table[column] if column else _of_folders(batch, some, name)
                yield pa.table(columns)

    def values(self, measure: FurtherMeasure, names: Sequence[str], docs: Numbers) -> pa.Array:
        """What a measure of columns compares, for at least one document, in any order."""
        distinct, which = np.unique(docs, return_inverse=True)
        found = [measure.values(table) for table in self.tables(distinct, names)]
        return pa.concat_arrays(found).take(which)


def _of_folders(batch: _Batch, docs: Numbers, name: str) -> pa.Array:
    shards, which = np.unique(np.searchsorted(batch.starts, docs, "right"), return_inverse=True)
    values = []
    for shard in shards.tolist():
        given = dump_in(path := batch.paths[shard - 1]) | folder_columns(path, ())
        values.append({k.lower(): v for k, v in given.items()}.get(unreserved(name).lower()))
    return pa.array(values, pa.string()).take(which)
