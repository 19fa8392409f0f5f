"""Finds how a CSV or TSV file is quoted, from all of it: the first quote may come late.

The sniffers of `csv` and DuckDB merge rows of an unquoted TSV whose quotes happen to pair up.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from crawlsift.formats.compression import BLOCK_BYTES
from crawlsift.formats.csv.layout import Layout
from crawlsift.formats.csv.records import Dialect, LostTrack, Records, fits, is_blank
from crawlsift.formats.rows import SourceFile

_CLEAR_LEAD = 1_000
"""Of rows that speak for one way, after which the rest of the file is not asked."""
_EVIDENCE_BYTES = 100_000


class _Tally(NamedTuple):
    sound: int
    unsound: int
    lost_track: bool

    def beats(self, other: "_Tally") -> bool:
        """Errors count first: the lines of a wrongly split text may look like sound rows."""
        if other.lost_track and self.sound > other.sound:
            return True
        return not self.lost_track and self.unsound < other.unsound


def find_dialect(file: SourceFile, layout: Layout) -> Dialect:
    dialect = layout.dialect
    if _holds(file, b'\\"'):
        backslash = dialect._replace(quoting="backslash")
        doubled = _count_rows(file, layout, dialect)
        if doubled.unsound and _count_rows(file, layout, backslash).beats(doubled):
            dialect = backslash
    if file.format == "tsv" and _holds(file, b'"') and _quotes_are_text(file, layout, dialect):
        dialect = dialect._replace(quoting="none")
    return dialect


@contextmanager
def open_records(file: SourceFile, layout: Layout, dialect: Dialect) -> Iterator[Records]:
    with file.open() as stream:
        records = Records(stream, file, dialect, len(layout.names), layout.texts)
        with closing(records):
            yield records


def _holds(file: SourceFile, marks: bytes) -> bool:
    """Looks no further than a line that is too long, at which every reading ends."""
    last, unbroken = b"", 0
    with file.open() as stream:
        while unbroken <= file.max_record_bytes and (block := stream.read(BLOCK_BYTES)):
            if marks in last + block[:1] or (marks[:1] in block and marks in block):
                return True
            last = block[-1:]
            unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
    return False


def _count_rows(file: SourceFile, layout: Layout, dialect: Dialect) -> _Tally:
    sound = unsound = 0
    with open_records(file, layout, dialect) as records:
        try:
            for cells in records.starting_at(layout.first_line):
                if cells is None or not is_blank(cells):
                    if cells and fits(cells, len(layout.names)):
                        sound += 1
                    else:
                        unsound += 1
        except LostTrack:
            return _Tally(sound, unsound + 1, True)
    return _Tally(sound, unsound, False)


def _quotes_are_text(file: SourceFile, layout: Layout, dialect: Dialect) -> bool:
    """Many programs write TSV without quoting. Each row with a quote has a vote."""
    lead = 0
    with open_records(file, layout, dialect) as records:
        try:
            for number, cells in enumerate(records.starting_at(layout.first_line)):
                source = records.source(_EVIDENCE_BYTES)
                if b'"' not in source:
                    continue
                if not (number or file.options.no_header) and cells and source.startswith(b'"'):
                    return False  # the header is quoted
                lead += _vote(source, cells, layout)
                if abs(lead) == _CLEAR_LEAD:
                    break
            return lead > 0
        except LostTrack:
            pass
    sound, unsound, _ = _count_rows(file, layout, dialect._replace(quoting="none"))
    return not unsound or (lead >= 0 and sound > unsound)


def _vote(source: bytes, cells: list[bytes] | None, layout: Layout) -> int:
    """1 if the row's quotes seem to be text, -1 if they seem to be quoting, else 0."""
    separator, width = layout.dialect.separator.encode(), len(layout.names)
    lines = [line.split(separator) for line in source.splitlines() if line.strip()]
    if cells is None:
        return 1
    if len(lines) > 1:
        # An indented line has a tab as well, but is hardly a row.
        rows = 1 + sum(len(line) >= width and line[0] != b"" for line in lines[1:])
        rows -= len(lines[0]) < width
        has_escapes = any(b'"' in cell and b"\n" in cell for cell in cells)
        return 1 if 2 * rows > len(lines) and not has_escapes else -1
    if len(lines[0]) != len(cells):  # a separator within quotes
        return fits(lines[0], width) - fits(cells, width)
    for written, cell in zip(lines[0], cells, strict=True):
        if b'"' in cell:  # which a program that quotes would have escaped
            return 1 if written.strip() == cell.strip() else -1
    return 0
