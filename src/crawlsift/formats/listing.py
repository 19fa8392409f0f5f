"""Which files of a crawl are its shards, and in which format."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple, Self

from crawlsift.errors import CrawlError, UsageError, first_few
from crawlsift.formats.composition import Composition
from crawlsift.formats.dataset import Dataset
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.registry import FORMATS, reader_identity
from crawlsift.formats.splits import configs_of, evaluation_ranks
from crawlsift.formats.tables.finding import Table, tables_of
from crawlsift.formats.text.bundles import bundled
from crawlsift.storage.folder import FileInfo, Folder

_BY_ENDING = {ending: name for name, format in FORMATS.items() for ending in format.extensions}
CODECS = {
    "gz": "gzip",
    "gzip": "gzip",
    "zst": "zstd",
    "zstd": "zstd",
    "bz2": "bz2",
    "lz4": "lz4",
    "xz": "xz",
}
_FORMAT = "the setting format (--format; to dedupe, --input-format)"
SHARD_NAMES = (
    "A shard's name ends in .parquet, .arrow, .jsonl, .json, .csv, .tsv, .wet or .warc, "
    f"and then perhaps .gz or .zst. For other names, or for text files, give {_FORMAT}."
)

_EXTENSIONS = re.compile(
    # Spark and pandas put the codec of a Parquet file's pages into its name.
    r"(?<=[^/])(?:\.(?:snappy|gz|zstd|lz4|lz4raw|br)(?=\.parquet\Z))?"
    rf"\.(?P<format>{'|'.join(map(re.escape, _BY_ENDING))})(?:\.(?P<codec>{'|'.join(CODECS)}))?\Z",
    re.IGNORECASE | re.ASCII,
)
_CODEC = re.compile(rf"(?<=[^/])\.(?P<codec>{'|'.join(CODECS)})\Z", re.IGNORECASE | re.ASCII)
# Left by file systems and by the jobs that write shards; never the user's documents.
_HOUSEKEEPING = re.compile(
    r"\..*|~\$.*|.*\.crc|.*_\$folder\$|__MACOSX|Thumbs\.db|desktop\.ini|_(SUCCESS|temporary"
    r"|(common_|spark_)?metadata|delta_log|(started|committed)_.*)",
    re.DOTALL,
)
# Notes about a data set, which are reported but stop nothing.
_NOTES = re.compile(
    r"(readme|licen[cs]e|notice|copying|changelog|citation)([-_.].*)?|(md5|sha\d+)sums(\.txt)?"
    r"|.*\.(md5|sha\d+)",
    re.IGNORECASE,
)
_MANIFESTS = re.compile(r"(manifest|dataset_infos?)\.json|cache-[0-9a-f]{16}\w*\.arrow")


class Listing(NamedTuple):
    shards: list[FileInfo]
    unknown: list[str]
    """Files that were passed over, which the summary must name."""
    compositions: dict[str, Composition]
    """By path, of the shards that are not just a file as it stands."""
    tables: tuple[str, ...]
    """How the paths of tables' files start. One that its table no longer lists is deleted."""
    dataset: Dataset

    @classmethod
    def of(
        cls,
        shards: list[tuple[FileInfo, Composition | None]],
        unknown: Sequence[str] = (),
        tables: Sequence[Table] = (),
        dataset: Dataset | None = None,
    ) -> Self:
        return cls(
            sorted((file for file, _ in shards), key=_by_path),
            list(unknown),
            {file.path: composition for file, composition in shards if composition},
            tuple(table.prefix for table in tables),
            dataset or Dataset(),
        )


class FileType(NamedTuple):
    format: str
    codec: str | None


@lru_cache(maxsize=16)  # reading one shard asks several times
def file_type(path: str, format: str = "") -> FileType | None:
    """`format` is the setting. With `text`, a source tree's package.json is a document too."""
    match = None if _is_text(format) else _EXTENSIONS.search(path)
    if match is None:
        given, packed = given_type(format), _CODEC.search(path)
        return given._replace(codec=CODECS[packed["codec"].lower()]) if given and packed else given
    codec = CODECS.get((match["codec"] or "").lower())
    return FileType(_BY_ENDING[match["format"].lower()], codec)


def given_type(format: str) -> FileType | None:
    """What the setting `format` says. It is written as the end of a file's name."""
    if not format:
        return None
    ending, packed = f"x.{format.lstrip('.')}", _CODEC.search(format)
    if _CODEC.sub("", ending) in ("x.text", "x.txt"):
        return FileType("text", CODECS[packed["codec"].lower()] if packed else None)
    if strip_extensions(ending) != "x":
        raise UsageError(
            f"The format is {format!r}, but must be one of {', '.join(FORMATS)}, perhaps with a "
            "compression after it, as in jsonl.zst."
        )
    return file_type(ending)


def _is_text(format: str) -> bool:
    given = given_type(format)
    return given is not None and given.format == "text"


def is_shard(path: str, format: str = "") -> bool:
    if not format or file_type(path):
        return file_type(path) is not None
    is_housekeeping = any(map(_HOUSEKEEPING.fullmatch, path.split("/")))
    return not (is_housekeeping if _is_text(format) else _is_left_out(path))


def strip_extensions(path: str) -> str:
    """The path less the extensions of its format and compression; other dots stay."""
    return _EXTENSIONS.sub("", path)


def stem(path: str) -> str:
    """As `strip_extensions`, but a name that gives only a compression loses that too."""
    return strip_extensions(path) if file_type(path) else strip_codec(path)


def strip_codec(path: str) -> str:
    return _CODEC.sub("", path)


def list_shards(folder: Folder, options: ReadOptions) -> Listing:
    files = {file.path: file for file in sorted(folder.walk(), key=_by_path)}
    is_text = _is_text(options.format)

    def picks(path: str) -> bool:
        return not options.include or _matches(path.split("/"), options.include)

    found = [] if is_text else tables_of(folder, files)
    tables = [table for table in found if not _is_left_out(table.prefix)]
    wanted = {table.prefix for table in tables if not options.include}
    plain, notes, strangers, excluded = [], [], [], []
    for path, file in files.items():
        parts = path.split("/")
        if any(map(_HOUSEKEEPING.fullmatch, parts)):
            continue
        if not picks(path):
            excluded.append(path)
        elif table := next((each for each in tables if path.startswith(each.prefix)), None):
            wanted.add(table.prefix)
            notes += [] if table.owns(path) else [path]
        elif not is_text and _is_aside(parts) and path != options.include:
            notes.append(path)
        elif file_type(path, options.format):
            plain.append(file)
        else:
            strangers.append(path)
    for file in plain:
        if file.path != _printable(file.path):
            raise CrawlError(
                f"The name of {_printable(file.path)} in {folder.url} is not UTF-8. Rename it."
            )

    tables = [table for table in tables if table.prefix in wanted]
    in_tables = [shard for table in tables for shard in table.shards(files, picks)]
    configs = configs_of(folder, files, [file.path for file in (*plain, *dict(in_tables))])
    ranks = evaluation_ranks(configs)
    shards = as_shards(plain, options, ranks) + in_tables
    if not shards:
        raise CrawlError(_no_shards(folder, options.include, excluded, notes + strangers))
    if strangers and options.on_bad_file == "fail":
        raise CrawlError(
            f"{folder.url} holds files of unknown type: {_some(strangers)}. Pick the shards with "
            "the setting include (--include GLOB), pass over such files with the setting "
            f"on_bad_file=skip (--on-bad-file skip), or say what they are with {_FORMAT}."
        )
    unknown = {*notes, *strangers}.difference(file.path for file, _ in shards)
    # A shard of text files goes where its first one does.
    firsts = {
        composition.files[0]: file.path for file, composition in shards if composition and is_text
    }
    for paths in (own for config in configs.values() for own in config.splits.values()):
        paths += [firsts[path] for path in paths if path in firsts]
    dataset = Dataset(
        configs,
        {firsts[path]: ranks[path] for path in firsts if path in ranks} if is_text else ranks,
        [table.prefix for table in tables if table.kind.extra],
        {path: record for table in tables for path, record in table.saved_records().items()},
    )
    return Listing.of(shards, sorted(map(_printable, unknown)), tables, dataset)


def as_shards(
    files: list[FileInfo], options: ReadOptions, ranks: Mapping[str, int]
) -> list[tuple[FileInfo, Composition | None]]:
    if _is_text(options.format):
        return [*bundled(files, ranks)]
    return [(file, None) for file in files]


def _by_path(file: FileInfo) -> bytes:
    return file.path.encode(errors="surrogateescape")


def _is_left_out(path: str) -> bool:
    parts = path.split("/")
    return any(map(_HOUSEKEEPING.fullmatch, parts)) or _is_aside(parts)


def _is_aside(parts: list[str]) -> bool:
    # Hadoop, Spark and Arrow read nothing that starts with an underscore, bar a Hive partition.
    if any(part.startswith("_") and "=" not in part for part in parts):
        return True
    name = parts[-1]
    return bool((_MANIFESTS if is_shard(name) else _NOTES).fullmatch(name))


def _matches(parts: list[str], pattern: str) -> bool:
    """Whether the glob picks this file or a folder above it. `*` crosses slashes."""
    pattern = pattern.removeprefix("./").rstrip("/")
    return any(
        path == pattern
        or fnmatchcase(path, pattern)
        or fnmatchcase(path, pattern.replace("**/", ""))
        for path in accumulate(parts, "{}/{}".format)
    )


def _no_shards(folder: Folder, include: str, excluded: list[str], others: list[str]) -> str:
    if excluded and not others:
        return (
            f"include={include!r} matches no file in {folder.url}. "
            f"It is matched against paths such as {_some(excluded)}."
        )
    found = f", only {_some(others)}" if others else ""
    return f"{folder.url} holds no shards{found}. {SHARD_NAMES}"


def _printable(path: str) -> str:
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _some(paths: list[str]) -> str:
    return first_few(list(map(_printable, paths)))


def reader_of(path: str, options: ReadOptions) -> str | None:
    """The identity of the reader that this shard is read with."""
    kind = file_type(path, options.format)
    return reader_identity(kind.format) if kind else None
