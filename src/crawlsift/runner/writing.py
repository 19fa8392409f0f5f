"""A Parquet writer whose row groups do not depend on the size of the batches it is given."""

from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

_SMALL_SOURCE = 3_000_000


def row_group_bytes(source_bytes: int) -> int:
    """Fetching one document takes its whole row group. But each takes time to write, and room in
    a footer that every reader parses, so only a small shard can afford small ones."""
    return 50_000 if source_bytes < _SMALL_SOURCE else 400_000


class GroupedWriter:
    def __init__(self, path: Path, schema: pa.Schema, rows: int, **options: Any) -> None:
        defaults = dict(compression="zstd", use_dictionary=False, write_statistics=False)
        self._writer = pq.ParquetWriter(path, schema, **defaults | options)
        self._rows = rows
        self._waiting = schema.empty_table()

    def write(self, batch: pa.RecordBatch) -> None:
        waiting = pa.concat_tables([self._waiting, pa.Table.from_batches([batch])])
        whole = len(waiting) - len(waiting) % self._rows
        if whole:
            self._writer.write_table(waiting.slice(0, whole), row_group_size=self._rows)
        self._waiting = waiting.slice(whole)

    def close(self) -> None:
        if len(self._waiting):
            self._writer.write_table(self._waiting)
            self._waiting = self._waiting.slice(0, 0)
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
