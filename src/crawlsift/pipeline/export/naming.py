"""The format, the compression and the path of the file that each shard becomes."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from crawlsift.errors import UsageError
from crawlsift.formats.listing import FileType, file_type, stem, strip_codec
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.registry import FORMATS
from crawlsift.formats.writing import Style
from crawlsift.pipeline.export.options import ExportOptions

_ENDINGS = {"gzip": ".gz", "zstd": ".zst", "bz2": ".bz2", "lz4": ".lz4", "xz": ".xz", None: ""}
_INNER_CODECS = {
    "parquet": ("none", "zstd", "gzip", "snappy", "brotli", "lz4"),
    "arrow": ("none", "zstd", "lz4"),
}


def type_of(path: str, reading: ReadOptions) -> FileType:
    """A table's data file is Parquet by any name."""
    return file_type(path, reading.format) or FileType("parquet", None)


def style_of(path: str, reading: ReadOptions, options: ExportOptions) -> Style:
    own, format, asked = type_of(path, reading), options.format, options.compression
    if format == "same":
        is_text = own.format == "text" and _fits_in_text_files(reading, options)
        format = own.format if is_text or FORMATS[own.format].writer else "parquet"
    style = Style(format, no_header=reading.no_header)
    if not asked:
        is_same = options.format == "same" and format != "parquet"
        return style._replace(codec=own.codec) if is_same else style
    whole_file = () if format in ("parquet", "text") else ("none", *filter(None, _ENDINGS))
    if asked in _INNER_CODECS.get(format, ()):
        return style._replace(inner_codec=asked)
    if asked in whole_file:
        return style._replace(codec=None if asked == "none" else asked)
    if format == "text":
        raise UsageError("Text files keep their own compression. Leave out --compression.")
    known = ", ".join(whole_file or _INNER_CODECS[format])
    raise UsageError(f"{format} cannot be compressed with {asked}. It takes: {known}.")


def _fits_in_text_files(reading: ReadOptions, options: ExportOptions) -> bool:
    """They have no columns. And the lake holds no rejected text, and their paths only as ids."""
    in_lake = options.rows == "kept" or bool(options.mirrors)
    is_named = reading.id_column.strip().lower() in ("", "id")
    return in_lake and is_named and not (options.annotate or options.columns)


def harmless(path: str) -> str:
    """An S3 key may have segments such as "" and "..", which must not steer the export."""
    return re.sub(r"(?<![^/])\.{0,2}/", r"_\g<0>", path)


def _outside_partitions(path: str, tables: Sequence[str]) -> str:
    """A table's files hold its partition columns. Readers would put the folders' guessed types in
    their place, or fail on the difference."""
    prefix = next((prefix for prefix in tables if path.startswith(prefix)), path)
    return prefix + re.sub(r"=(?=.*/)", "_", path[len(prefix) :])


def paths_of(
    shards: Sequence[str], tables: Sequence[str], reading: ReadOptions, options: ExportOptions
) -> list[str]:
    """A shard keeps its path, but for the extension. a.csv and a.tsv keep theirs, to stay two."""
    sources = [harmless(_outside_partitions(shard, tables)) for shard in shards]
    styles = [style_of(shard, reading, options) for shard in shards]
    plain = [_path(*each, reading, options) for each in zip(sources, styles, strict=True)]
    unchanged = {path for path, shard in zip(plain, shards, strict=True) if path == shard}
    folders = {str(above) for source in sources for above in PurePosixPath(source).parents}
    wanted, taken, paths = Counter(plain), unchanged | folders, []
    for shard, longer, path, style in zip(shards, sources, plain, styles, strict=True):
        while shard not in unchanged and (path in taken or wanted[path] > 1):
            path = longer = f"{longer}.{style.format}{_ENDINGS[style.codec]}"
        taken.add(path)
        paths.append(path)
    return paths


def _path(source: str, style: Style, reading: ReadOptions, options: ExportOptions) -> str:
    is_same = options.format == "same" and style.format == type_of(source, reading).format
    if is_same and not options.compression and file_type(source, reading.format):
        return source
    if file_type(source) == (style.format, style.codec) and not style.inner_codec:
        return source
    if is_same and style.format != "parquet" and file_type(source):  # a.json stays a.json
        return strip_codec(source) + _ENDINGS[style.codec]
    return f"{stem(source)}.{style.format}{_ENDINGS[style.codec]}"
