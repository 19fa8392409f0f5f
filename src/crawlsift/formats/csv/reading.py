"""CSV and TSV in UTF-8. Every column is text, so `007` stays `007`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.formats import strings
from crawlsift.formats.csv.layout import Layout, find_layout, schema_of
from crawlsift.formats.csv.quoting import find_dialect, open_records
from crawlsift.formats.csv.records import TOO_LARGE, Records, count_of, fits, is_blank
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.rows import (
    NAME_THE_ENCODING,
    Chunk,
    Columns,
    Rows,
    SourceFile,
    Unreadable,
    bounded,
    too_large,
)


class Row(NamedTuple):
    cells: list[bytes]
    reason: str | None = None


@contextmanager
def read(file: SourceFile) -> Iterator[Rows]:
    layout = find_layout(file)
    if layout is None:
        yield Rows(pa.schema([]), Columns((), None, None), iter(()))
        return
    schema = schema_of(layout.names)
    with open_records(file, layout, find_dialect(file, layout)) as records:
        rows = _rows(records, layout, file.options)
        yield Rows(schema, layout.columns, _requiring_utf8(_chunks(rows, schema)))


def _rows(records: Records, layout: Layout, options: ReadOptions) -> Iterator[Row]:
    width, texts, has_header = len(layout.names), layout.texts, not options.no_header
    model = "the header has" if has_header else "the first rows have"
    found = records.starting_at(layout.first_line)
    if has_header and next(found) is None:
        raise Unreadable(f"a quote on line {layout.first_line} is not closed properly")
    for cells in found:
        if not is_row(cells, width):
            continue
        if cells is None:
            yield Row([], f"line {records.line}: a quote is not closed properly")
        elif fits(cells, width):
            reason = None
            for place in texts:
                if cells[place] is TOO_LARGE:
                    cells[place], reason = b"", too_large(options.max_document_bytes)
            yield Row(cells, reason)
        else:
            count = count_of(cells, width)
            yield Row([], f"line {records.line}: {model} {width} fields, this row {count}")


def is_row(cells: list[bytes] | None, width: int) -> bool:
    """In a file of one column, a row of "" is an empty document and not a blank row."""
    return cells is None or not is_blank(cells) or len(cells) == width == 1


def _requiring_utf8(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """A few damaged cells only have their rows rejected. But where most that are not ASCII are
    invalid, the file has another encoding, and would lose every row with an accent."""
    invalid = beyond_ascii = 0
    for chunk in chunks:
        for column in chunk.source.columns:
            beyond_ascii += pc.string_is_ascii(column).false_count
            invalid += 0 if strings.is_valid(column) else len(strings.fix(column)[1])
        yield chunk
    if 2 * invalid > beyond_ascii:
        raise Unreadable(f"it is not UTF-8: {NAME_THE_ENCODING}")


def _chunks(rows: Iterator[Row], schema: pa.Schema) -> Iterator[Chunk]:
    for batch in bounded(rows, lambda row: sum(map(len, row.cells)) + 4 * len(schema)):
        arrays = [
            # Checked for UTF-8 with every other format's strings.
            pa.array([cells[index] if cells else None for cells, _ in batch], pa.binary()).view(
                pa.string()
            )
            for index in range(len(schema))
        ]
        yield Chunk(pa.record_batch(arrays, schema=schema), [row.reason for row in batch])
