"""The objects of a JSON file: one a line, the items of one array, or indented one after another."""

import io
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from crawlsift.formats.columns import USUAL_TEXT
from crawlsift.formats.compression import BLOCK_BYTES
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.rows import SourceFile, Unreadable, too_large
from crawlsift.formats.scanner import BOM, LineScanner, PastLimit

JSON_NAMES = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    str: "a string",
    list: "an array",
    dict: "an object",
    type(None): "null",
}

Value = TypeVar("Value")

_LINE_FEED, _BRACE = b"\n{"
_decode = msgspec.json.Decoder(dict).decode
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
# Other arrays, such as `[1]`, are taken for a bad first line.
_DOCUMENT = re.compile(
    rb"(?:\s*(?://|#|```)[^\n]*\n){0,30}\s*"  # comments, to be named as the error
    rb'(?:(?P<array>\[(?:\s*\{|[ \t]*[\r\n]|\s*\]\s*\Z))|\{[ \t]*[\r\n]\s*")'
)
_SPACE = re.compile(rb"\s*+")
# The first way is several times as fast, and serves a string that has no quote in it.
_STRING = rb'(?>"[^"]*+(?:(?<!\\)"|\Z)|"[^"\\]*+(?:\\.?[^"\\]*+)*+"?)'
_TO_BRACKET = re.compile(rb'[^"\[\]{}]*+(?:%s[^"\[\]{}]*+)*+' % _STRING, re.DOTALL)
_SCALAR = re.compile(rb"%s|[^\s,\]]*+" % _STRING, re.DOTALL)


class Record(NamedTuple):
    fields: dict[str, Any]
    size: int
    reason: str | None


class _Broken(Exception):
    """Not JSON at all."""

    def __init__(self, cause: str, line: int = 1, column: int = 1) -> None:
        self.cause, self.line, self.column = cause, line, column


def layout_of(stream: io.BufferedReader) -> Literal["lines", "array", "objects"]:
    document = _DOCUMENT.match(stream.peek(BLOCK_BYTES).removeprefix(BOM))
    return "lines" if not document else "array" if document["array"] else "objects"


def records(stream: io.BufferedReader, file: SourceFile) -> Iterator[Record]:
    if layout_of(stream) == "lines":
        return _lines(stream, file)
    return _values(stream, file, partial(_record, file.options))


def spelled_values(stream: io.BufferedReader, file: SourceFile) -> Iterator[bytes]:
    """For each of the `records` of an array or of indented objects, its bytes."""
    return _values(stream, file, lambda scanner, stop: scanner.cut(scanner.position, stop))


def spelled_lines(stream: io.BufferedReader, file: SourceFile) -> Iterator[bytes]:
    """For each of the `records` of lines, its bytes; or `{}`, if they are too many to hold."""
    limit = file.max_record_bytes
    for line in iter(partial(stream.readline, BLOCK_BYTES), b""):
        if line[-1] != _LINE_FEED:
            whole = _whole_line(line, stream, limit)
            line = b"{}\n" if whole is None else bytes(whole)
        if line[0] == _BRACE or line.removeprefix(BOM).strip():
            yield line


def _values(
    stream: io.BufferedReader, file: SourceFile, take: Callable[[LineScanner, int], Value]
) -> Iterator[Value]:
    """`take` is given the scanner at a value's start, and where the value stops."""
    marks = _items if layout_of(stream) == "array" else _objects
    scanner = LineScanner(stream, file.max_record_bytes)
    try:
        for mark in marks(scanner):
            stop = _end_of_nested(scanner) if mark in b"[{" else scanner.match(_SCALAR).end()
            yield take(scanner, stop)
            scanner.position = stop
    except PastLimit:
        raise Unreadable(
            f"the value on line {scanner.line()} runs past {scanner.limit:,} bytes: "
            "close it, or raise max_document_bytes"
        ) from None
    finally:
        scanner.close()


def _lines(stream: io.BufferedReader, file: SourceFile) -> Iterator[Record]:
    limit, most = file.max_record_bytes, file.options.max_document_bytes
    line: bytes | bytearray | None
    for number, line in enumerate(iter(lambda: stream.readline(BLOCK_BYTES), b""), 1):
        if not line.endswith(b"\n"):
            line = _whole_line(line, stream, limit)
        if line is None or len(line) > limit:
            yield Record({}, 0, f"line {number}: {too_large(file.options.max_document_bytes)}")
            continue
        if len(line) > most and (record := _oversized(line, 0, len(line), file.options)):
            yield record
            continue
        try:
            yield Record(_decode(line), len(line), None)
        except (ValueError, RecursionError):
            if line := line.removeprefix(BOM).strip():
                yield _irregular_line(line, number)


def _whole_line(start: bytes, stream: io.BufferedReader, limit: int) -> bytearray | None:
    """None for a line that is too long, which is passed. One `readline` would hold it twice."""
    line: bytearray | None = bytearray(start)
    while piece := stream.readline(BLOCK_BYTES):
        if line is not None:
            line += piece
            line = line if len(line) <= limit else None
        if piece.endswith(b"\n"):
            break
    return line


def _oversized(
    data: bytes | bytearray, start: int, stop: int, options: ReadOptions
) -> Record | None:
    """Rejects an object whose text is sure to be too large, unparsed: that takes gigabytes."""
    names = {name.casefold() for name in options.text_columns or USUAL_TEXT}
    escapes = data.count(b"\\", start, stop) + 4 * data.count(b"\\u", start, stop)
    try:
        parts = _split(memoryview(data)[start:stop])
        large = {
            name
            for name, raw in parts.items()
            if name.casefold() in names
            and memoryview(raw)[0] == ord('"')
            and len(raw) - 2 - escapes > options.max_document_bytes
        }
        if not large:
            return None
        fields = {
            name: "" if name in large else msgspec.json.decode(raw) for name, raw in parts.items()
        }
    except (ValueError, RecursionError):
        return None
    size = sum(len(raw) for name, raw in parts.items() if name not in large)
    return Record(fields, size, too_large(options.max_document_bytes))


def _irregular_line(line: bytes | bytearray, number: int) -> Record:
    try:
        return _irregular(line, number)
    except _Broken as error:
        cause = f"invalid JSON: {error.cause} at column {error.column}"
        if b"}\r{" in line:
            cause = "lines end in a carriage return, where a line feed is needed"
        return Record({}, 0, f"line {number}: {cause}")


def _irregular(source: bytes | bytearray, line: int) -> Record:
    """Python writes NaN, Infinity and lone surrogates, and only its own parser reads them."""
    try:
        value = _without_surrogates(json.loads(source.decode()))
    except UnicodeError:
        cause = "invalid UTF-8"
    except json.JSONDecodeError as error:
        raise _Broken(error.msg.removesuffix(" at"), error.lineno, error.colno) from None
    except (ValueError, RecursionError):
        cause = "invalid JSON: nested too deeply, or a number of too many digits"
    else:
        if isinstance(value, dict):
            return Record(value, len(source), None)
        cause = f"{JSON_NAMES[type(value)]}, not a JSON object"
    return Record({}, 0, f"line {line}: {cause}")


def _without_surrogates(value: Any) -> Any:
    """A text cut within an emoji ends in half a pair, which UTF-8 cannot hold."""
    text, found = re.subn("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False))
    return json.loads(text) if found else value


def _items(scanner: LineScanner) -> Iterator[bytes]:
    """The first byte of each value, which the caller has to pass."""
    if _next_mark(scanner) != b"[":
        raise Unreadable(f"line {scanner.line()} is not JSON: delete what stands above the array")
    scanner.position += 1
    while (mark := _next_mark(scanner)) not in (b"]", b""):
        yield mark
        if (mark := _next_mark(scanner)) == b",":
            scanner.position += 1
        elif mark not in (b"]", b""):
            raise Unreadable(f"invalid JSON on line {scanner.line()}: a comma is missing")
    if not mark:
        raise Unreadable("it is cut: its array is not closed")
    scanner.position += 1
    if _next_mark(scanner):
        raise Unreadable(
            f"more follows its array, on line {scanner.line()}, where one array or one object "
            "a line is needed"
        )


def _objects(scanner: LineScanner) -> Iterator[bytes]:
    """As `jq` and `mongoexport --pretty` write them."""
    count = 0
    while mark := _next_mark(scanner):
        if mark != b"{":
            raise Unreadable(f"line {scanner.line()} is not JSON, or starts no object")
        count += 1
        # Checked before it is parsed, since one object may hold a whole data set.
        if count == 1 and _is_last(scanner):
            raise Unreadable(
                "it holds one indented JSON object, where an array or one object a line is needed "
                "(`jq -c '.data[]'` takes them from its key data, and `jq -c .` makes it one row)"
            )
        yield mark


def _is_last(scanner: LineScanner) -> bool:
    length = _end_of_nested(scanner) - scanner.position
    return scanner.match(_SPACE, length).end() == len(scanner.data)


def _next_mark(scanner: LineScanner) -> bytes:
    """Passes white space, and gives the byte after it."""
    start = scanner.position = scanner.match(_SPACE).end()
    return bytes(scanner.data[start : start + 1])


def _record(options: ReadOptions, scanner: LineScanner, stop: int) -> Record:
    """Broken JSON ends the file, since there is no telling where the next value starts."""
    record = None
    if stop - scanner.position > options.max_document_bytes:
        record = _oversized(scanner.data, scanner.position, stop, options)
    return record or _parsed(scanner.cut(scanner.position, stop), scanner)


def _parsed(source: bytes, scanner: LineScanner) -> Record:
    try:
        return Record(_decode(source), len(source), None)
    except (ValueError, RecursionError):
        try:
            return _irregular(source, scanner.line())
        except _Broken as error:
            line = scanner.line() + error.line - 1
            raise Unreadable(f"invalid JSON on line {line}: {error.cause}") from None


def _end_of_nested(scanner: LineScanner) -> int:
    depth = offset = 0
    while (stop := scanner.match(_TO_BRACKET, offset).end()) < len(scanner.data):
        depth += 1 if scanner.data[stop] in b"[{" else -1
        if not depth:
            return stop + 1
        offset = stop + 1 - scanner.position
    raise Unreadable(f"it is cut, or the value on line {scanner.line()} is not closed")
