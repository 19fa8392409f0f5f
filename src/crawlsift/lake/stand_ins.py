"""What a run has in place of some Parquet files: spools, and the sources themselves."""

import mmap
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from pathlib import Path
from typing import IO, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from crawlsift.errors import changed_error
from crawlsift.lake.text_store import ParquetSource
from crawlsift.native.arrays import bytes_of
from crawlsift.storage.short_writes import open_to_write

# A row group is held whole, and a dictionary can hide how large its rows are.
_MOST_GROUP_BYTES, _MOST_GROUP_ROWS = 48_000_000, 16_384


class StandIn(ABC):
    """Only `rows.py` reads it. It is given the rows that the file would hold, to note or keep."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path, self.schema = path, schema
        self.is_whole = True
        self.replaces_file = True
        """Whether there is no Parquet file beside it."""
        self.first_rows = [0]
        """Of each group of rows, and then the count of all."""

    @abstractmethod
    def write(self, batch: pa.RecordBatch) -> None: ...

    @abstractmethod
    def group(self, number: int) -> pa.Table: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.path.touch()


class Spool(StandIn):
    """Arrow's own layout, from which a few rows cost no more than their bytes."""

    def __init__(self, path: Path, schema: pa.Schema, unnamed: IO[bytes] | None = None) -> None:
        """It is written to `path`, or else to a file that has none, which stays open."""
        super().__init__(path, schema)
        self.replaces_file, self._unnamed = unnamed is None, unnamed
        self._places: list[tuple[int, int]] = []

    @classmethod
    def at(cls, path: Path) -> Self:
        """One that another process has written."""
        with pa.memory_map(str(path)) as file, pa.ipc.open_stream(file) as batches:
            spool = cls(path, batches.schema)
            for batch in batches:
                spool._note(batch, file.tell())
        return spool

    def __enter__(self) -> Self:
        self._file = open_to_write(self._unnamed.fileno() if self._unnamed else self.path)
        self._writer = pa.ipc.new_stream(self._file, self.schema)
        return self

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch)
        self._note(batch, self._file.tell())

    def _note(self, batch: pa.RecordBatch, stop: int) -> None:
        self._places.append((stop - pa.ipc.get_record_batch_size(batch), stop))
        self.first_rows.append(self.first_rows[-1] + len(batch))

    def __exit__(self, *error: object) -> None:
        with self._file:
            self._writer.close()

    def group(self, number: int) -> pa.Table:
        with self._opened() as file:
            return pa.table(self._mapped(file, number)[0])

    def texts(self, number: int, rows: NDArray[np.int64]) -> pa.Array:
        """Of some rows of a group. Copying them out of a mapping would take twice as long."""
        from crawlsift.native.files import read_ranges

        with self._opened() as file:
            batch, file_start = self._mapped(file, number)
            data, bounds = bytes_of(batch["text"])
            starts, sizes = bounds[rows].astype(np.int64), bounds[rows + 1] - bounds[rows]
            found = read_ranges(file.fileno(), starts + (data.ctypes.data - file_start), sizes)
        offsets = pa.py_buffer(np.cumsum(np.append(0, sizes), dtype=np.int32))
        return pa.Array.from_buffers(pa.string(), len(rows), [None, offsets, found])

    def _opened(self) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(self._unnamed) if self._unnamed else self.path.open("rb", 0)

    def _mapped(self, file: IO[bytes], number: int) -> tuple[pa.RecordBatch, int]:
        """With the address at which the file would start. It is mapped anew each time, since
        pages that stay mapped count as the process's memory."""
        start, stop = self._places[number]
        first = start - start % mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(file.fileno(), stop - first, access=mmap.ACCESS_READ, offset=first)
        data = pa.py_buffer(mapped)
        return pa.ipc.read_record_batch(data[start - first :], self.schema), data.address - first


class InPlace(StandIn):
    """The texts of a Parquet source, read where they lie."""

    def __init__(self, path: Path, schema: pa.Schema, of: ParquetSource) -> None:
        super().__init__(path, schema)
        root, file, column = of.root, of.path, of.column
        self._root, self._file, self._stamp, self._column = root, file, of.stamp, column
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
