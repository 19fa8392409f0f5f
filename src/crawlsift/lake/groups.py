"""The hashes of rows' values in the columns of `group_by`. 0 stands for all null, or none."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from crawlsift.formats.strings import as_label
from crawlsift.lake.corpus import Corpus
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Documents
from crawlsift.lake.values import ColumnReader
from crawlsift.native.arrays import Numbers

Groups: TypeAlias = NDArray[np.uint64]


def hashes_of(table: pa.Table) -> Groups:
    """Values are compared as text, so that a folder's `year=2026` is a column's 2026."""
    groups = np.zeros(len(table), np.uint64)
    for seed, column in enumerate(table.columns):
        coded = as_label(column.combine_chunks()).dictionary_encode()
        hashes = [xxh3_64_intdigest(value.encode(), seed) for value in coded.dictionary.to_pylist()]
        groups ^= np.array([*hashes, 0], np.uint64)[coded.indices.fill_null(len(hashes))]
    return groups


def groups_in(
    lake: Lake, shards: Sequence[tuple[str, Documents]], columns: Sequence[str], rows: Numbers
) -> Groups:
    """`rows` ascend, and are numbered through the shards."""
    if not (columns and len(rows)):
        return np.zeros(len(rows), np.uint64)
    return np.concatenate([*map(hashes_of, ColumnReader(lake, shards).tables(rows, columns))])


def groups_of(corpus: Corpus, docs: Numbers) -> Groups:
    """For any order."""
    if not (columns := corpus.settings.group_by):
        return np.zeros(len(docs), np.uint64)
    distinct, which = np.unique(docs, return_inverse=True)
    shards, rows = corpus.shards_with(distinct)
    return groups_in(corpus.lake, [(s.path, s.documents) for s in shards], columns, rows)[which]
