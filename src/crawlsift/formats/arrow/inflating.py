"""Arrow IPC without its compression, so that a batch of any size can be mapped and not held.

pyarrow inflates a whole record batch at once, and pandas writes 65,536 rows to each. It tells
neither a batch's size nor where its buffers lie, so those few numbers are read here, by their
places in Arrow's Message.fbs and File.fbs.
"""

import struct
from collections.abc import Callable, Iterator
from typing import IO

import pyarrow as pa
from flatbuffers.number_types import Int64Flags, Uint8Flags
from flatbuffers.table import Table

from crawlsift.formats.rows import Unreadable

FILE_MAGIC = b"ARROW1"
_CONTINUATION = b"\xff\xff\xff\xff"
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3
_CODECS = ("lz4", "zstd")
_NOT_COMPRESSED = struct.pack("<q", -1)
_BLOCK, _BUFFER = struct.Struct("<qi4xq"), struct.Struct("<qq")
_LONGEST_METADATA = 64_000_000


class _Table(Table):  # type: ignore[misc]
    """A table of a flatbuffer, whose fields go by number."""

    def place(self, field: int) -> int:
        """0 if the field is left out."""
        offset: int = self.Offset(4 + 2 * field)
        return offset and self.Pos + offset

    def number(self, field: int, kind: object) -> int:
        return int(self.GetSlot(4 + 2 * field, 0, kind))

    def table(self, field: int) -> "_Table":
        return _Table(self.Bytes, self.Indirect(self.place(field)))

    def items(self, field: int, item: struct.Struct) -> range:
        """Where the structs of a vector start."""
        if not (offset := self.Offset(4 + 2 * field)):
            return range(0)
        first = self.Vector(offset)
        return range(first, first + self.VectorLen(offset) * item.size, item.size)


def _root(data: bytearray, start: int = 0) -> _Table:
    return _Table(data, Table(data, start).Indirect(start))


def _read(raw: pa.NativeFile, start: int, size: int) -> bytearray:
    if not (start >= 0 and 0 <= size <= min(raw.size() - start, _LONGEST_METADATA)):
        raise Unreadable("it is cut short, or is not Arrow IPC")
    return bytearray(raw.read_at(size, start))


class _Message:
    def __init__(self, raw: pa.NativeFile, start: int) -> None:
        self._raw = raw
        prefix = 8 if _read(raw, start, 4) == _CONTINUATION else 4  # before Arrow 0.15
        (length,) = struct.unpack("<i", _read(raw, start + prefix - 4, 4))
        self.head = _read(raw, start, prefix + length)
        self._table = _root(self.head, prefix) if length else None  # none at a stream's end
        self._body = start + len(self.head)
        self.end = self._body + (self._table.number(3, Int64Flags) if self._table else 0)
        if not start < self._body <= self.end <= raw.size():
            raise Unreadable("it is cut short, or is not Arrow IPC")

    def _compressed_batch(self) -> _Table | None:
        if not self._table or self.end == self._body:
            return None
        kind, header = self._table.number(1, Uint8Flags), self._table.table(2)
        batch = {_RECORD_BATCH: header}.get(kind) or (kind == _DICTIONARY_BATCH and header.table(1))
        return batch if batch and batch.place(3) else None

    def _buffers(self, batch: _Table) -> Iterator[tuple[int, int, int, int]]:
        """Each one's place in the head, and its data's start, length and inflated length."""
        for place in batch.items(2, _BUFFER):
            offset, length = _BUFFER.unpack_from(self.head, place)
            if length:
                (inflated,) = struct.unpack("<q", _read(self._raw, self._body + offset, 8))
                yield place, self._body + offset + 8, length - 8, inflated

    def codec(self) -> str | None:
        batch = self._compressed_batch()
        return _CODECS[batch.table(3).number(0, Uint8Flags)] if batch else None

    def size(self) -> int:
        batch = self._compressed_batch()
        if batch is None:
            return self.end - self._body
        return sum(max(length, inflated) for _, _, length, inflated in self._buffers(batch))

    def inflate(self, out: IO[bytes]) -> int:
        """Write the message, and return the length of its body."""
        start = out.tell()
        body = start + out.write(self.head)
        batch = self._compressed_batch()
        if batch is None or self._table is None:
            _copy(self._raw.get_stream(self._body, self.end - self._body), out)
            return self.end - self._body
        for place, first, length, inflated in list(self._buffers(batch)):
            data, at = self._raw.get_stream(first, length), out.tell()
            if inflated > 0:
                data = pa.CompressedInputStream(data, self.codec())
            out.write(_NOT_COMPRESSED)
            if inflated and _copy(data, out) != (length if inflated < 0 else inflated):
                raise Unreadable("a compressed buffer is damaged")
            _BUFFER.pack_into(self.head, place, at - body, out.tell() - at)
            out.write(bytes(-out.tell() % 8))
        end = out.tell()
        struct.pack_into("<q", self.head, self._table.place(3), end - body)
        out.seek(start)
        out.write(self.head)
        return out.seek(end) - body


def _copy(source: pa.NativeFile, out: IO[bytes]) -> int:
    return sum(map(out.write, iter(lambda: source.read(1 << 20), b"")))


def is_file(raw: pa.NativeFile) -> bool:
    """As against a stream, which has no footer."""
    return bool(raw.size() >= len(FILE_MAGIC) and raw.read_at(len(FILE_MAGIC), 0) == FILE_MAGIC)


def _footer(raw: pa.NativeFile) -> tuple[bytearray, list[int]]:
    """With the places of its blocks. A file is read by these, since Polars' hold no true stream."""
    length, magic = struct.unpack("<i6s", _read(raw, raw.size() - 10, 10))
    if magic != FILE_MAGIC:
        raise Unreadable("it is cut short")
    footer = _read(raw, raw.size() - 10 - length, length + 10)
    return footer, [*_root(footer).items(2, _BLOCK), *_root(footer).items(3, _BLOCK)]


def _messages(raw: pa.NativeFile) -> Iterator[_Message]:
    if is_file(raw):
        footer, blocks = _footer(raw)
        yield from (_Message(raw, _BLOCK.unpack_from(footer, place)[0]) for place in blocks)
        return
    at = 0
    while at < raw.size():
        message = _Message(raw, at)
        yield message
        at = message.end


def codec_of(raw: pa.NativeFile) -> str | None:
    return next(filter(None, (message.codec() for message in _messages(raw))), None)


def has_batch_over(raw: pa.NativeFile, size: int) -> bool:
    return any(message.size() > size for message in _messages(raw))


def inflate(raw: pa.NativeFile, out: IO[bytes], checkpoint: Callable[[], None]) -> None:
    if not is_file(raw):
        for message in _messages(raw):
            checkpoint()
            message.inflate(out)
        return
    out.write(FILE_MAGIC + bytes(2))
    footer, blocks = _footer(raw)
    for place, message in zip(blocks, _messages(raw), strict=True):
        checkpoint()
        _BLOCK.pack_into(footer, place, out.tell(), len(message.head), message.inflate(out))
    out.write(footer)
