"""Reads the top of a CSV or TSV file: where its table starts, its separator and its columns."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, get_args

import pyarrow as pa

from crawlsift.formats.columns import ColumnError, resolve
from crawlsift.formats.csv.records import Dialect, LostTrack, Quoting, Records, is_blank
from crawlsift.formats.rows import NAME_THE_ENCODING, Columns, SourceFile, Unreadable, distinct

_SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\r?\n?')
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_HEADER_SEARCH_LINES = 30
_SAMPLE_ROWS = 100
_TOP_BYTES = 1_000_000


class Layout(NamedTuple):
    first_line: int
    """The header's, if there is one."""
    dialect: Dialect
    names: list[str]
    columns: Columns

    @property
    def texts(self) -> list[int]:
        return [place for place, name in enumerate(self.names) if name in self.columns.text]


def schema_of(names: list[str]) -> pa.Schema:
    return pa.schema((name, pa.string()) for name in names)


def find_layout(file: SourceFile) -> Layout | None:
    """The table starts at the first line with anything in it. None if there is no such line."""
    csv.field_size_limit(2**31 - 1)  # for the whole process: the module has no other way
    with file.open() as stream:
        top = stream.read(_TOP_BYTES)
    text = io.StringIO(top.decode("utf-8-sig", "surrogateescape"), newline="")
    lines = list(islice(text, _HEADER_SEARCH_LINES))
    separators = "\t" + _SEPARATORS if file.format == "tsv" else _SEPARATORS
    filled: list[int] = []
    for number, line in enumerate(lines, 1):
        if not filled and (hint := _EXCEL_HINT.fullmatch(line)) and not _NOT_TEXT.search(line):
            separators = hint[1]
        elif line.strip(f'{separators}" \r\n'):
            filled.append(number)
    if not filled:
        if len(lines) == _HEADER_SEARCH_LINES or len(top) == _TOP_BYTES:
            raise Unreadable(f"it has no header in its first {len(lines)} lines")
        return None
    first = lines[filled[0] - 1]
    if _NOT_TEXT.search(first) and (not file.options.no_header or "\0" in first):
        raise Unreadable(f"line {filled[0]} is not UTF-8: {NAME_THE_ENCODING}")
    if file.options.no_header:
        # Commas in a TSV are prose, unless a header says otherwise.
        separators = separators[:1] if file.format == "tsv" else separators
        return _without_header(top, filled[0], separators, file)
    if len(top) == _TOP_BYTES and not first.endswith(("\r", "\n")):
        raise Unreadable(f"its header, on line {filled[0]}, runs past {_TOP_BYTES:,} bytes")
    try:
        return _header(lines, filled[0], separators, file)
    except ColumnError as error:
        if later := next((n for n in filled[1:] if _is_header(lines, n, separators, file)), None):
            raise ColumnError(
                f"line {later} looks like the header: if so, delete the lines above it. "
                f"With line {filled[0]} as the header, {error}",
                error.missing,
                error.columns,
                header_line=later,
            ) from None
        raise error.reworded(
            f"{error} If the file has no header, turn on the setting no_header (--no-header)."
        ) from None


def _is_header(lines: list[str], number: int, separators: str, file: SourceFile) -> bool:
    try:
        _header(lines, number, separators, file)
    except ColumnError:
        return False
    return True


def _header(lines: list[str], number: int, separators: str, file: SourceFile) -> Layout:
    """The separator is the one under which the columns are found."""
    head = lines[number - 1 :]
    readings = {each: next(csv.reader(head, delimiter=each)) for each in separators}
    errors = []
    for separator, cells in sorted(readings.items(), key=lambda reading: -len(reading[1])):
        spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
        if spaced:
            cells = next(csv.reader(head, delimiter=separator, skipinitialspace=True))
        names = [_NOT_TEXT.sub("\ufffd", cell) or f"column{i}" for i, cell in enumerate(cells)]
        try:
            columns = resolve(schema_of(names), file.options)
            return Layout(number, Dialect(separator, spaced=spaced), distinct(names), columns)
        except ColumnError as error:
            errors.append(error)
    raise errors[0]


def _without_header(top: bytes, number: int, separators: str, file: SourceFile) -> Layout:
    """The separator is the one that splits most of the first rows alike."""
    dialects = [Dialect(each, quoting) for each in separators for quoting in get_args(Quoting)]
    if file.format != "tsv":
        dialects = [dialect for dialect in dialects if dialect.quoting != "none"]
    samples = {}
    for dialect in dialects:
        widths = _widths(io.BufferedReader(io.BytesIO(top)), dialect, number, _SAMPLE_ROWS, file)
        samples[dialect] = Counter(widths[:-1] if len(top) == _TOP_BYTES else widths)

    def merit(dialect: Dialect) -> tuple[bool, bool, int, bool]:
        width, rows = next(iter(samples[dialect].most_common()), (0, 0))
        is_prose = top.count(f"{dialect.separator} ".encode()) >= rows
        return width > 1, len(samples[dialect]) == 1, rows, not is_prose

    best = max(dialects, key=merit)
    if not merit(best)[0]:
        best = dialects[0]
    del samples[best][0]
    if not samples[best]:  # the first row is longer than the top
        with file.open() as stream:
            samples[best] = Counter([max([1, *_widths(stream, best, number, 1, file)])])
    names = [f"column{index}" for index in range(samples[best].most_common()[0][0])]
    options = file.options
    if len(names) == 1 and not options.text_columns:
        options = replace(options, text_columns=tuple(names))
    return Layout(number, Dialect(best.separator), names, resolve(schema_of(names), options))


def _widths(
    stream: io.BufferedReader, dialect: Dialect, line: int, rows: int, file: SourceFile
) -> list[int]:
    """0 stands for broken quoting, which the reading proper reports."""
    widths = []
    try:
        records = Records(stream, file, dialect)
        for cells in islice(records.starting_at(line), rows):
            if cells is None or not is_blank(cells):
                widths.append(len(cells or ()))
    except LostTrack:
        widths.append(0)
    return widths
