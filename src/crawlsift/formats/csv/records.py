"""Splits CSV and TSV into rows and cells, in one given dialect.

Python's `csv` cannot do this. It takes four bytes for each character of a quote that is never
closed, and its `escapechar` also eats the backslashes that Spark leaves in unquoted cells.
"""

import io
import re
from collections.abc import Container, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from crawlsift.formats.rows import SourceFile, Unreadable
from crawlsift.formats.scanner import LineScanner, PastLimit

Quoting = Literal["doubled", "backslash", "none"]

TOO_LARGE = b"\0too large"
"""Stands for such a text. Compare with `is`."""

_QUOTED = {  # what opens a quoted cell, and what may stand in it
    "doubled": (b'"', rb'[^"]*+(?:""[^"]*+)*+'),
    "backslash": (b'"', rb'[^"\\]*+(?:\\.?[^"\\]*+)*+'),
    "none": (b"(?!)", b""),
}
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|)")
_SPARE_CELLS = 20_000
"""Beyond the header's, and more than a spreadsheet has. A row is split no further."""


class Dialect(NamedTuple):
    separator: str
    quoting: Quoting = "doubled"
    spaced: bool = False
    """Whether a space follows each separator, as when typed by hand."""


class LostTrack(Unreadable):
    """There is no telling where the next row starts."""


class Records:
    def __init__(
        self,
        stream: io.BufferedReader,
        file: SourceFile,
        dialect: Dialect,
        width: int = 0,
        texts: Container[int] = (),
    ) -> None:
        """`texts` are the places of the cells that make a document."""
        self._scanner = LineScanner(stream, file.max_record_bytes)
        self._dialect = dialect
        self._separator = dialect.separator.encode()
        self._most_cells = width + _SPARE_CELLS
        self._texts = texts
        self._text_bytes = file.options.max_document_bytes
        self._short_row = min(_SPARE_CELLS, self._text_bytes)
        self._end = 0
        self._row, self._cell = _patterns(dialect)

    @property
    def line(self) -> int:
        """Where the row that was given last starts."""
        return self._scanner.line()

    def close(self) -> None:
        self._scanner.close()

    def source(self, size: int) -> bytes:
        """The start of the row that was given last, as the file has it."""
        start = self._scanner.position
        return self._scanner.cut(start, min(start + size, self._end))

    def starting_at(self, line: int) -> Iterator[list[bytes] | None]:
        """Each row's cells, or None for a row of one line whose quoting is broken."""
        scanner = self._scanner
        try:
            for _ in range(line - 1):
                scanner.position = scanner.match(_LINE).end()
            while (row := scanner.match(self._row)).end() > row.start():
                self._end = row.end()
                yield self._cells(row)
                scanner.position = self._end
        except PastLimit:
            raise LostTrack(
                f"the row on line {self.line} runs past {scanner.limit:,} bytes: "
                "close its quote, or raise max_document_bytes"
            ) from None

    def cells_of(self, row: bytes) -> list[bytes] | None:
        """Of a row that `source` gave, less its line ending. None if its quoting is broken."""
        data = row + b"\n"
        found = self._row.match(data)
        if not found or found.start(1) != len(row):
            return None
        cells = islice(self._cell.finditer(data), self._most_cells + 1)
        return [self._unescaped(cell[1]) if cell.lastindex == 1 else cell[2] for cell in cells]

    def _cells(self, row: re.Match[bytes]) -> list[bytes] | None:
        data, start, (stop, ending) = self._scanner.data, row.start(), row.span(1)
        if stop < ending or ending == self._end:
            if _is_one_line(data, start, self._end):
                return None
            raise LostTrack(f"a quote on line {self.line} is not closed properly")
        if start == stop:
            return []
        if stop - start > self._short_row:
            found = islice(self._cell.finditer(data, start, stop + 1), self._most_cells + 1)
            return [self._measured(cell, place) for place, cell in enumerate(found)]
        if self._dialect.spaced or data.find(b'"', start, stop) >= 0:
            pairs = self._cell.findall(data, start, stop + 1)
            return [self._unescaped(quoted) if quoted else bare for quoted, bare in pairs]
        return bytes(data[start:stop]).split(self._separator)

    def _measured(self, cell: re.Match[bytes], place: int) -> bytes:
        """A text that is sure to be rejected is not copied: it may be four times the limit."""
        start, stop = cell.span(cell.lastindex or 0)
        if place in self._texts and stop - start > self._text_bytes:
            escape = b'""' if self._dialect.quoting == "doubled" else b"\\"
            if stop - start - self._scanner.data.count(escape, start, stop) > self._text_bytes:
                return TOO_LARGE
        return self._unescaped(cell[1]) if cell.lastindex == 1 else cell[2]

    def _unescaped(self, cell: bytes) -> bytes:
        if self._dialect.quoting == "doubled":
            return cell.replace(b'""', b'"')
        # Every quote here has a backslash of its own, so what is left of them stands in pairs.
        return cell.replace(b'\\"', b'"').replace(b"\\\\", b"\\")


def _is_one_line(data: bytearray, start: int, stop: int) -> bool:
    line = _LINE.match(data, start, stop)
    # The scanner ends the file with a line feed of its own.
    return line is not None and line.end() >= stop - (stop == len(data))


def _patterns(dialect: Dialect) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """For a row, whose group is what follows its last sound cell; and for a cell."""
    encoded = dialect.separator.encode()
    separator, lead = re.escape(encoded), re.escape(encoded[:1])
    bare = rb"[^%s\r\n]*+" % lead
    if len(encoded) > 1:
        bare += rb"(?:(?!%s)%s%s)*+" % (separator, lead, bare)
    space = rb" *+" if dialect.spaced else b""
    quote, within = _QUOTED[dialect.quoting]
    cell = rb'%s(?>%s%s"?|%s)' % (space, quote, within, bare)
    row = rb"%s(?:%s%s)*+([^\r\n]*+)(?:\r\n?|\n|)" % (cell, separator, cell)
    parts = rb'%s(?:%s(%s)"|(%s))(?:%s|[\r\n])' % (space, quote, within, bare, separator)
    return re.compile(row, re.DOTALL), re.compile(parts, re.DOTALL)


def is_blank(cells: list[bytes]) -> bool:
    for cell in cells:  # noqa: SIM110 (a generator would take a tenth of a short row's time)
        if len(cell) > 1000 or cell.decode(errors="replace").strip():
            return False
    return True


def fits(cells: list[bytes], width: int) -> bool:
    """Spreadsheets leave empty cells past the last column."""
    return len(cells) == width or (
        width < len(cells) <= width + _SPARE_CELLS and not any(cells[width:])
    )


def count_of(cells: list[bytes], width: int) -> str:
    return str(len(cells)) if len(cells) <= width + _SPARE_CELLS else "thousands more"
