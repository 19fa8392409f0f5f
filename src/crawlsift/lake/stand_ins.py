"""What a scratch lake has in place of some Parquet files: spools, and the sources themselves."""

from abc import ABC, abstractmethod
from itertools import accumulate
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from crawlsift.errors import changed_error
from crawlsift.storage.folder import Folder

# A row group is held whole, and a dictionary can hide how large its rows are.
_MOST_GROUP_BYTES, _MOST_GROUP_ROWS = 48_000_000, 16_384


class StandIn(ABC):
    """Only `rows.py` reads it. It is given the rows that the file would hold, to note or keep."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path, self.schema = path, schema
        self.first_rows = [0]
        """Of each group of rows, and then the count of all."""

    @abstractmethod
    def write(self, batch: pa.RecordBatch) -> None: ...

    @abstractmethod
    def group(self, number: int) -> pa.Table: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *fault: object) -> None:
        self.path.touch()


class Spool(StandIn):
    """Arrow's own layout, from which a few rows cost no more than their bytes."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        super().__init__(path, schema)
        self._file = pa.OSFile(str(path), "wb")
        self._writer = pa.ipc.new_file(self._file, schema)

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch)
        self.first_rows.append(self.first_rows[-1] + len(batch))

    def __exit__(self, *fault: object) -> None:
        with self._file:
            self._writer.close()

    def group(self, number: int) -> pa.Table:
        with pa.memory_map(str(self.path)) as mapped:
            return pa.table(pa.ipc.open_file(mapped).get_batch(number))


class InPlace(StandIn):
    """The texts of a Parquet source, read where they lie."""

    def __init__(
        self, path: Path, schema: pa.Schema, root: Folder, file: str, stamp: str, column: str
    ) -> None:
        super().__init__(path, schema)
        self._root, self._file, self._stamp, self._column = root, file, stamp, column
        self._blanked: list[int] = []
        self._rows = 0
        with root.arrow_file(file) as raw:
            source = pq.ParquetFile(raw)
        kinds = [each.type for each in source.schema_arrow if each.name == column]
        groups = list(map(source.metadata.row_group, range(source.num_row_groups)))
        self.first_rows = list(accumulate((group.num_rows for group in groups), initial=0))
        self.is_practical = kinds in ([pa.string()], [pa.large_string()]) and all(
            group.total_byte_size <= _MOST_GROUP_BYTES and group.num_rows <= _MOST_GROUP_ROWS
            for group in groups
        )
        self.size = sum(group.total_byte_size for group in groups)

    def write(self, batch: pa.RecordBatch) -> None:
        """The source still has the texts of rejected rows, which may not even be UTF-8."""
        self._blanked += (np.flatnonzero(batch["text"].is_null()) + self._rows).tolist()
        self._rows += len(batch)

    def group(self, number: int) -> pa.Table:
        try:
            with self._root.arrow_file(self._file) as raw:
                source = pq.ParquetFile(raw, pre_buffer=False)
                (texts,) = source.read_row_group(number, [self._column], use_threads=False).columns
        finally:  # whatever else went wrong, a change is the better explanation
            if (now := self._root.info(self._file)) is None or now.stamp != self._stamp:
                raise changed_error(f"{self._root.url}/{self._file}")
        if self._blanked:
            rows = np.arange(*self.first_rows[number : number + 2])
            texts = pc.if_else(np.isin(rows, self._blanked), None, texts)
        return pa.table({"text": texts.cast(pa.string())})
