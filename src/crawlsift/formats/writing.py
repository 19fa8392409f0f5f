"""What the writer of each format is given, and the compression of whole files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from crawlsift.formats.registry import writer
from crawlsift.formats.rows import SourceFile

Write: TypeAlias = Callable[[pa.RecordBatch], object]


class Style(NamedTuple):
    format: str
    codec: str | None = None
    """Of the whole file, as its name says."""
    inner_codec: str | None = None
    """Of Parquet's pages or Arrow's buffers, perhaps `none`. None if it is left to the writer."""
    no_header: bool = False
    like: SourceFile | None = None
    """A file of this format, whose ways the writer follows."""


@contextmanager
def writing(sink: Any, schema: pa.Schema, style: Style) -> Iterator[Write]:
    """`sink` is a binary file, which stays open."""
    with compressing(sink, style.codec) as out, writer(style.format)(out, schema, style) as write:
        yield write


def compressing(sink: Any, codec: str | None) -> Any:
    """A file to close, at the level that each codec's own program takes unasked."""
    if codec == "zstd":
        from crawlsift.formats.frames import zstd

        return zstd.ZstdFile(sink, "w", options={zstd.CompressionParameter.checksum_flag: 1})
    if codec == "gzip":
        import gzip

        return gzip.GzipFile("", "wb", 6, sink, mtime=0)
    if codec == "bz2":
        import bz2

        return bz2.BZ2File(sink, "w")
    if codec == "xz":
        import lzma

        return lzma.LZMAFile(sink, "w")
    return pa.CompressedOutputStream(sink, codec) if codec else nullcontext(sink)
