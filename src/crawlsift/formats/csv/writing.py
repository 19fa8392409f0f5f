"""Writes CSV and TSV: a source's rows as it spells them, or the columns that were read of them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import pyarrow as pa

from crawlsift.formats.copying import Copier, Edit, chosen
from crawlsift.formats.csv.layout import Layout, find_layout
from crawlsift.formats.csv.quoting import find_dialect, open_records
from crawlsift.formats.csv.reading import is_row
from crawlsift.formats.csv.records import Dialect, Records, fits
from crawlsift.formats.rows import Columns, SourceFile
from crawlsift.formats.scanner import BOM
from crawlsift.formats.writing import Style, Write


class _Spelling:
    def __init__(self, dialect: Dialect) -> None:
        self._quoting = dialect.quoting
        self.separator = dialect.separator.encode() + b" " * dialect.spaced
        special = rb'%s|["\r\n]' % re.escape(dialect.separator.encode())
        self._special = re.compile(special + rb"|\A " * dialect.spaced)

    def cell(self, value: Any) -> bytes:
        data = value if isinstance(value, bytes) else b"" if value is None else str(value).encode()
        if not self._special.search(data):
            return data
        if self._quoting == "none":  # such as a witness's id from a file that can spell more
            return re.sub(rb"%s|[\r\n]" % re.escape(self.separator), b" ", data)
        if self._quoting == "backslash":
            return b'"%s"' % data.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
        return b'"%s"' % data.replace(b'"', b'""')

    def row(self, values: Iterable[Any]) -> bytes:
        return self.separator.join(map(self.cell, values)) or b'""'


@contextmanager
def writing(sink: Any, schema: pa.Schema, style: Style) -> Iterator[Write]:
    spelling = _Spelling(Dialect("\t" if style.format == "tsv" else ","))

    def write(batch: pa.RecordBatch) -> None:
        rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
        sink.write(b"".join([spelling.row(row) + b"\n" for row in rows]))

    if not style.no_header:
        sink.write(spelling.row(schema.names) + b"\n")
    yield write


@contextmanager
def copier(file: SourceFile, as_lines: bool) -> Iterator[Copier]:
    layout = _layout_of(file)
    with open_records(file, layout, layout.dialect) as records:
        yield _CsvCopier(file, layout, records)


def _layout_of(file: SourceFile) -> Layout:
    layout = find_layout(file) or Layout(1, Dialect(","), [], Columns((), None, None))
    return layout._replace(dialect=find_dialect(file, layout))


def pandas_options(file: SourceFile) -> dict[str, Any]:
    """What `read_csv` has to be told of this file, or of a copy of its rows."""
    layout = _layout_of(file)
    quoting: dict[str, dict[str, Any]] = {
        "backslash": {"escapechar": "\\"},
        "none": {"quoting": csv.QUOTE_NONE},
    }
    options = {
        "sep": layout.dialect.separator,
        "skipinitialspace": layout.dialect.spaced,
        "skiprows": layout.first_line - 1,
        "encoding": file.encoding,
    } | quoting.get(layout.dialect.quoting, {})
    return {name: value for name, value in options.items() if value}


class _CsvCopier(Copier):
    def __init__(self, file: SourceFile, layout: Layout, records: Records) -> None:
        self._layout, self._records, self._most = layout, records, file.max_record_bytes
        self._spelling = _Spelling(layout.dialect)
        self._cells = records.starting_at(layout.first_line) if layout.names else iter(())
        with file.open() as stream:
            self._above = stream.read(len(BOM)) if stream.peek(3).startswith(BOM) else b""
            lines = io.TextIOWrapper(stream, "latin-1", newline="")
            self._above += "".join(islice(lines, layout.first_line - 1)).encode("latin-1")
        has_header = not file.options.no_header and next(self._cells, None)
        self._header = records.source(self._most) if has_header else b""

    def rows(self) -> Iterator[bytes]:
        width = len(self._layout.names)
        return (self._records.source(self._most) for cells in self._cells if is_row(cells, width))

    def head(self, edit: Edit) -> bytes:
        if self._header and any(edit):
            return self._above + self.edited(self._header, edit, edit.added, {}, False)
        return self._above + self._header

    def values(self, batch: pa.RecordBatch) -> list[dict[str, Any]]:
        return list(batch.to_pylist())

    def edited(
        self,
        row: bytes,
        edit: Edit,
        added: Sequence[Any],
        replaced: Mapping[str, Any],
        is_rejected: bool,
    ) -> bytes:
        names, spelling, body = self._layout.names, self._spelling, row.rstrip(b"\r\n")
        ending = b"\r\n" if row[len(body) :].startswith(b"\r\n") else row[-1:]
        cells: list[Any] | None = self._records.cells_of(body)
        if cells and len(cells) == len(names) and not (edit.columns or replaced or is_rejected):
            return spelling.separator.join([body, *map(spelling.cell, added)]) + ending
        if not cells or not fits(cells, len(names)):
            cells = [body, *[b""] * (len(names) - 1)]
        if is_rejected:
            cells = [cell.decode(errors="backslashreplace") for cell in cells]
        cells = [replaced.get(name, cell) for name, cell in zip(names, cells, strict=False)]
        if edit.columns:
            cells = [cells[at] for at in chosen(names, edit.columns)]
        return spelling.row([*cells, *added]) + ending
