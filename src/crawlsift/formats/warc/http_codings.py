"""Undoes the content and transfer codings of an HTTP body."""

import io
import re
import zlib
from collections.abc import Callable, Iterator

import brotli

from crawlsift.formats.compression import BLOCK_BYTES, GZIP_MAGIC
from crawlsift.formats.frames import zstd

_MOST_CODINGS = 5
_CHUNK = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,16})[ \t]*(?:;[^\n]*)?\r?\n")


class Undecodable(Exception):
    """The message is the reason why the row is rejected."""


def decoded(
    body: bytes, codings: list[str], limit: int, was_cut: bool, is_plain: Callable[[bytes], bool]
) -> bytes:
    """The body, or a start of it that is longer than `limit`.

    `codings` are in the order in which they were applied. A body that its crawler says `was_cut`
    gives what it holds. Many crawlers store a body decoded and leave its headers as they came, and
    servers name codings that are none, such as `utf-8`: a body that `is_plain` then stays as it is.
    """
    codings = [coding for coding in codings if coding not in ("", "identity", "none")]
    if len(codings) > _MOST_CODINGS:
        raise Undecodable(f"its body has more than {_MOST_CODINGS} codings")
    for coding in reversed(codings):
        if not body or (coding == "chunked" and not _CHUNK.match(body)):
            continue
        if coding not in _DECODERS:
            if is_plain(body):
                continue
            raise Undecodable(f"its body has the unknown coding {coding[:40]!r}")
        result = io.BytesIO()
        try:
            for piece in _DECODERS[coding](body):
                result.write(piece)
                if result.tell() > limit and coding != "chunked":  # which cannot grow
                    return result.getvalue()
        except (EOFError, ValueError, zlib.error, brotli.error, zstd.ZstdError) as error:
            if coding != "chunked" and is_plain(body):
                continue
            is_cut = isinstance(error, EOFError)
            if not (is_cut and was_cut and result.tell()):
                state = "cut short" if is_cut else "damaged"
                raise Undecodable(f"its {coding} body is {state}") from error
        body = result.getvalue()
    return body


def _chunked(body: bytes) -> Iterator[bytes]:
    position = 0
    while chunk := _CHUNK.match(body, position):
        size = int(chunk[1], 16)
        if not size:
            return
        position = chunk.end() + size
        yield body[chunk.end() : position]
    rest = body[position:].strip()
    if position > len(body) or (rest and b"\n" not in rest and rest != b"0"):
        raise EOFError
    if rest not in (b"", b"0"):
        raise ValueError


def _inflated(source: io.BytesIO, window_bits: int) -> Iterator[bytes]:
    decoder = zlib.decompressobj(window_bits)
    while not decoder.eof:
        if not (block := source.read(4096)):  # which grows to 4 MB at most
            raise EOFError
        yield decoder.decompress(block)
    source.seek(-len(decoder.unused_data), io.SEEK_CUR)


def _gzip(body: bytes) -> Iterator[bytes]:
    """Like a browser, this ignores what follows the last member."""
    source = io.BytesIO(body)
    while not source.tell() or body.startswith(GZIP_MAGIC, source.tell()):
        yield from _inflated(source, 32 + zlib.MAX_WBITS)


def _deflate(body: bytes) -> Iterator[bytes]:
    """Servers send it with and without the zlib header that the standard asks for."""
    has_header = body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
    return _inflated(io.BytesIO(body), zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)


def _brotli(body: bytes) -> Iterator[bytes]:
    decoder = brotli.Decompressor()
    while piece := decoder.process(body, output_buffer_limit=BLOCK_BYTES):
        yield piece
        body = b""
    if not decoder.is_finished():
        raise EOFError


def _zstd(body: bytes) -> Iterator[bytes]:
    with zstd.ZstdFile(io.BytesIO(body)) as stream:
        yield from iter(stream.read1, b"")


_DECODERS = {
    "chunked": _chunked,
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}
