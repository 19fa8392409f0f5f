"""Splits a web archive into records, and finds the next one where a length is wrong.

warcio's own loop takes a length on trust, and holds a line however long it is.
"""

import io
import re
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from warcio.exceptions import ArchiveLoadFailed
from warcio.recordloader import ArcWarcRecordLoader

from crawlsift.formats.rows import Unreadable
from crawlsift.formats.scanner import PastLimit, Scanner

HEADER_BYTES = 1_000_000

_SPACE = re.compile(rb"\s*+")
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n")
_START = re.compile(rb"WARC/\d\.\d+\r?\n[\w-]{1,99}:")
_OWN_HEADER = re.compile(rb"\nWARC-(?:Type|Record-ID):")
_LOOKAHEAD = 1024


class Record(NamedTuple):
    headers: Any
    """warcio's `StatusAndHeaders`."""
    block: bytes
    """Only its start, if the record is oversized."""
    oversized: bool = False
    error: str | None = None


def records(stream: io.BufferedReader, limit: int) -> Iterator[Record]:
    """No block longer than `limit` is held."""
    scanner = Scanner(stream, HEADER_BYTES)
    loader = ArcWarcRecordLoader()
    for number in count(1):
        try:
            scanner.position = scanner.match(_SPACE).end()
            if not scanner.held:
                return
            head = io.BytesIO(_head(scanner))
            parsed = loader.parse_record_stream(head, known_format="warc", no_record_parse=True)
            yield _record(scanner, parsed.rec_headers, limit)
        except ArchiveLoadFailed as error:
            raise Unreadable("it holds something other than WARC records") from error
        except (EOFError, PastLimit):
            raise Unreadable(f"it is cut or damaged at record {number}") from None


def _head(scanner: Scanner) -> bytes:
    scanner.hold(HEADER_BYTES)
    start = scanner.position
    if scanner.data[start : start + 5].upper() != b"WARC/":
        raise ArchiveLoadFailed("")
    blank = _BLANK_LINE.search(scanner.data, start, start + HEADER_BYTES)
    if not blank:
        raise EOFError
    scanner.position = blank.end()
    return scanner.cut(start, blank.end())


def _record(scanner: Scanner, headers: Any, limit: int) -> Record:
    stated = headers.get_header("Content-Length", "")
    length = int(stated) if stated.isdecimal() and len(stated) < 20 else None
    if length is not None and length <= limit:
        if _ends_after(scanner, length):
            scanner.position += length
            return Record(headers, scanner.cut(scanner.position - length, scanner.position))
    elif length is not None:
        scanner.hold(HEADER_BYTES)
        top = scanner.cut(scanner.position, scanner.position + HEADER_BYTES)
        passed_a_record = _pass(scanner, length)
        if _ends_after(scanner, 0):
            return Record(headers, top, oversized=True)
        if passed_a_record:  # and there is no way back to it
            raise EOFError
    _find_next(scanner, may_be_last=length is None or length > limit or scanner.held > length)
    return Record(headers, b"", error=f"the record is not as long as it says ({stated[:20]})")


def _ends_after(scanner: Scanner, length: int) -> bool:
    """Whether the next record, or the end of the file, follows so many bytes."""
    scanner.hold(length + _LOOKAHEAD)
    stop = scanner.position + length
    after = scanner.data[stop : stop + _LOOKAHEAD].lstrip()[:5]
    return scanner.held >= length and b"WARC/".startswith(after.upper())


def _pass(scanner: Scanner, length: int) -> bool:
    """Says whether something among those bytes looked like the start of a record."""
    found = False
    while length:
        if not scanner.hold(min(length, HEADER_BYTES)):
            raise EOFError
        step = min(length, HEADER_BYTES)
        scanner.hold(step + _LOOKAHEAD)
        start = _START.search(scanner.data, scanner.position, scanner.position + step + _LOOKAHEAD)
        found = found or bool(start and start.start() < scanner.position + step)
        scanner.position += step
        length -= step
    return found


def _find_next(scanner: Scanner, may_be_last: bool) -> None:
    """Raises `EOFError` if the file is cut, or if a record would be lost on the way."""
    while True:
        more = scanner.hold(HEADER_BYTES)
        data = scanner.data
        start = _START.search(data, scanner.position)
        if _OWN_HEADER.search(data, scanner.position, start.start() if start else len(data)):
            raise EOFError
        if start:
            scanner.position = start.start()
            return
        if not more:
            if not (may_be_last and data.endswith(b"\r\n\r\n")):
                raise EOFError
            scanner.position = len(data)
            return
        scanner.position = len(data) - _LOOKAHEAD
