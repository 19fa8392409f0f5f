"""A JSON shard's schema is made of its rows' keys, so those of forgotten rows have to go too."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.formats.columns import ColumnError, places_of, resolve
from crawlsift.formats.jsonl.pruning import (
    KeyPath,
    paths_in_use,
    paths_of,
    pruned_field,
    pruned_values,
)
from crawlsift.formats.listing import file_type
from crawlsift.formats.options import ReadOptions
from crawlsift.lake.columns import OURS, StoredColumns
from crawlsift.lake.lake import Lake
from crawlsift.pipeline.ingest.copy_files import copy_writer


def is_json(path: str, options: ReadOptions) -> bool:
    kind = file_type(path, options.format)
    return kind is not None and kind.format == "jsonl"


def unused_keys(
    columns: StoredColumns, rows: Iterable[pa.RecordBatch], options: ReadOptions
) -> set[KeyPath]:
    """Among the stored `rows` of a copy. Those that are read as text, id or URL count as used."""
    fields = {name: field for name, field in columns.fields.items() if name not in OURS}
    unused = {path for field in fields.values() for path in paths_of(field)}
    with suppress(ColumnError):  # the settings have changed since it was read
        for place in places_of(columns.source, resolve(columns.source, options)).values():
            names = tuple(field.name for field in place.fields) if place else ()
            unused -= {names[:depth] for depth in range(1, len(names) + 1)}
    for batch in rows:
        for name, field in fields.items():
            unused.difference_update(paths_in_use(batch[name], (field.name,)))
    return unused


def without_unused_keys(
    lake: Lake, staged: Path, columns: StoredColumns, options: ReadOptions
) -> StoredColumns:
    """Rewrites a staged copy, so that those keys never reach the lake."""
    with pq.ParquetFile(staged, pre_buffer=False) as old, lake.folder.staging() as rewritten:

        def groups() -> Iterable[pa.RecordBatch]:
            tables = (old.read_row_group(n, use_threads=False) for n in range(old.num_row_groups))
            return (batch for table in tables for batch in table.to_batches())

        if not (unused := unused_keys(columns, groups(), options)):
            return columns
        staying = {path for field in columns.source for path in paths_of(field)} - unused
        fields = {
            name: pruned_field(field, (field.name,), staying)
            for name, field in columns.fields.items()
            if (field.name,) in staying
        }
        columns = StoredColumns(pa.schema(fields.values(), columns.source.metadata), list(fields))
        with copy_writer(rewritten, schema := columns.schema) as writer:
            for rows in groups():
                arrays = [
                    pruned_values(rows[name], fields[name]) if name in fields else rows[name]
                    for name in schema.names
                ]
                writer.write_batch(pa.record_batch(arrays, schema=schema))
        rewritten.replace(staged)
    return columns
