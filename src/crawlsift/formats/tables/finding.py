"""Where a crawl has tables, and their current files as shards."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from crawlsift.errors import AccessError, CrawlError, StorageError
from crawlsift.formats import hive
from crawlsift.formats.composition import Composition
from crawlsift.storage.folder import FileInfo, Folder

ICEBERG_METADATA = re.compile(r"metadata/v?(?P<version>\d+)[^/]*\.metadata\.json(\.gz)?")
_EMPTY = "empty.parquet"
"""Stands for a table of no rows, since a crawl has at least one shard."""

_Shards: TypeAlias = Iterator[tuple[FileInfo, Composition | None]]


class Kind(NamedTuple):
    title: str
    sign: re.Pattern[str]
    """A file that such a folder has."""
    own: re.Pattern[str]
    """Its records and its files of old, which are left out in silence."""
    extra: str = ""
    """Also the name of its module here."""


_DELTA = Kind(
    "Delta table",
    re.compile(r"_delta_log/\d{20}\.(json|checkpoint\.[^/]+)"),
    re.compile(r".*\.(parquet|bin)|(metadata|_symlink_format_manifest)/.*", re.DOTALL),
    "delta",
)
_ICEBERG = Kind(
    "Iceberg table",
    ICEBERG_METADATA,
    re.compile(r"(metadata|data)/.*|.*\.(parquet|puffin)", re.DOTALL),
    "iceberg",
)
_HUDI = Kind("Hudi table", re.compile(r"\.hoodie/hoodie\.properties"), re.compile(".*"))
_SAVED = re.compile(r"([^/]+/)?(state\.json|dataset_(info|dict)\.json|[^/]*\.arrow)")
_SPLITS = Kind("saved DatasetDict", re.compile(r"dataset_dict\.json"), _SAVED)
_DATASET = Kind("saved Dataset", re.compile(r"state\.json"), _SAVED)
# A Delta table may keep Iceberg's records too, which lag behind its own.
_KINDS = (_DELTA, _ICEBERG, _HUDI, _SPLITS, _DATASET)
_SIGN = re.compile(
    rf"(?:^|(?<=/))(?:{'|'.join(f'(?P<k{n}>{k.sign.pattern})' for n, k in enumerate(_KINDS))})\Z"
)


class Table(NamedTuple):
    kind: Kind
    root: Folder
    prefix: str = ""
    """Its folder within the crawl, with a slash at the end."""
    part: str = ""
    """Or the crawl's folder within it."""

    def owns(self, path: str) -> bool:
        """Of a file of the crawl that lies in the table's folder."""
        return bool(self.kind.own.fullmatch(self.part + path.removeprefix(self.prefix)))

    def saved_records(self) -> dict[str, Any]:
        """Of a saved data set, once its `shards` have been found."""
        if self.kind not in (_SPLITS, _DATASET):
            return {}
        from crawlsift.formats.tables import saved_datasets

        records = saved_datasets.records(self.root, splits=self.kind is _SPLITS)
        return {self.prefix + path: record for path, record in records.items()}

    def shards(self, known: Mapping[str, FileInfo], picks: Callable[[str], bool]) -> _Shards:
        """`known` has the files of the crawl, as they were listed a moment ago."""
        try:
            yield from self._shards(known, picks)
        except (StorageError, MemoryError):
            raise
        except Exception as error:  # the libraries raise many kinds for damaged records
            cause = " ".join(str(error).split()).rstrip(".")[:500] or type(error).__name__
            if isinstance(error, ModuleNotFoundError):
                cause = f"install crawlsift[{self.kind.extra}], to tell its current files from old"
            raise CrawlError(
                f"Cannot read the {self.kind.title} {self.root.url}: {cause}."
            ) from error

    def _shards(self, known: Mapping[str, FileInfo], picks: Callable[[str], bool]) -> _Shards:
        if self.kind is _HUDI:
            raise ValueError("its current files cannot be told from old ones. Export it as Parquet")
        if not self.kind.extra:
            from crawlsift.formats.tables import saved_datasets

            for path in saved_datasets.data_files(self.root, splits=self.kind is _SPLITS):
                if picks(self.prefix + path):
                    if self.prefix + path not in known:
                        raise ValueError(f"its file {path} is missing")
                    yield known[self.prefix + path], None
            return
        from crawlsift.formats.tables.data_files import composition_of

        table = import_module(f"{__package__}.{self.kind.extra}").snapshot(self.root)
        any_picked = False
        for data in table.files:
            path = self.prefix + data.path.removeprefix(self.part)
            if data.path.startswith(self.part) and picks(path):
                any_picked, composition = True, composition_of(table, data, path)
                # One that is missing fails when it is read, as any other shard would.
                yield (
                    composition.as_shard(path, [known.get(path) or self.root.info(data.path)]),
                    composition,
                )
        if not any_picked:
            composition = composition_of(table, None, self.prefix + _EMPTY)
            yield composition.as_shard(self.prefix + _EMPTY, []), composition


def tables_of(crawl: Folder, files: Mapping[str, FileInfo]) -> list[Table]:
    """Inner ones first."""
    found: dict[str, Kind] = {}
    signs = [(int(m.lastgroup[1:]), m) for m in map(_SIGN.search, files) if m and m.lastgroup]
    for number, match in sorted(signs, key=lambda sign: sign[0]):
        kind, prefix = _KINDS[number], match.string[: match.start()]
        is_split = prefix and found.get(re.sub(r"[^/]*/\Z", "", prefix)) is _SPLITS
        if kind is not _DATASET or (f"{prefix}dataset_info.json" in files and not is_split):
            found.setdefault(prefix, kind)
    tables = [
        Table(kind, crawl.child(prefix[:-1]) if prefix else crawl, prefix)
        for prefix, kind in sorted(found.items(), key=lambda item: item[0], reverse=True)
    ]
    return tables if "" in found else [*tables, *_table_around(crawl)]


def _table_around(crawl: Folder) -> Iterator[Table]:
    """A crawl may be one partition of a table, as with --each."""
    root, part = crawl.root, ""
    # Credentials may reach no further than the crawl.
    with suppress(AccessError, PermissionError):
        while (hive.is_partition(root.name) or root.name == "data") and root.parent.url != "s3:/":
            root, part = root.parent, f"{root.name}/{part}"
            for kind, records in ((_DELTA, "_delta_log"), (_ICEBERG, "metadata")):
                if any(kind.sign.fullmatch(file.path) for file in root.walk(records)):
                    yield Table(kind, root, part=part)
                    return
