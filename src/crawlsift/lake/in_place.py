"""The texts of a Parquet source, read where they lie as if they were the lake's copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from crawlsift.errors import changed_error
from crawlsift.storage.folder import Folder

# A row group is held whole, and a dictionary can hide how large its rows are.
_MOST_GROUP_BYTES, _MOST_GROUP_ROWS = 48_000_000, 16_384


@dataclass
class InPlace:
    root: Folder
    path: str
    stamp: str
    column: str
    schema: pa.Schema
    """The copy's."""
    rejected: list[int] = field(default_factory=list)

    def is_cheap_to_read(self) -> bool:
        with self.root.arrow_file(self.path) as raw:
            source = pq.ParquetFile(raw)
            kinds = [each.type for each in source.schema_arrow if each.name == self.column]
            groups = list(map(source.metadata.row_group, range(source.num_row_groups)))
        return kinds in ([pa.string()], [pa.large_string()]) and all(
            group.total_byte_size <= _MOST_GROUP_BYTES and group.num_rows <= _MOST_GROUP_ROWS
            for group in groups
        )

    @contextmanager
    def opened(self, metadata: Any) -> Iterator["_Texts"]:
        try:
            with self.root.arrow_file(self.path) as raw:
                yield _Texts(self, pq.ParquetFile(raw, metadata=metadata, pre_buffer=False))
        finally:  # whatever else went wrong, a change is the better explanation
            if (now := self.root.info(self.path)) is None or now.stamp != self.stamp:
                raise changed_error(f"{self.root.url}/{self.path}")


class _Texts:
    """As much of a `ParquetFile` as the lake's readers use."""

    def __init__(self, source: InPlace, file: pq.ParquetFile) -> None:
        self._source, self._file, self.schema_arrow = source, file, source.schema
        self.metadata, self.num_row_groups = file.metadata, file.num_row_groups

    def read_row_groups(self, groups: list[int], columns: list[str], use_threads: bool) -> pa.Table:
        assert columns == ["text"]
        (texts,) = self._file.read_row_groups(groups, [self._source.column], use_threads).columns
        if self._source.rejected:
            sizes = [self.metadata.row_group(n).num_rows for n in range(groups[-1] + 1)]
            ends = np.cumsum(sizes)
            rows = np.concatenate([np.arange(ends[n] - sizes[n], ends[n]) for n in groups])
            texts = pc.if_else(np.isin(rows, self._source.rejected), None, texts)
        return pa.table({"text": texts.cast(pa.string())})
