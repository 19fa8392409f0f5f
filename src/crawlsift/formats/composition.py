"""Shards that are not just one file as it stands: a table's data file, or many text files."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import xxhash

from crawlsift.storage.folder import FileInfo, Folder


def _hash(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts).encode())


@dataclass(frozen=True)
class Composition:
    """What the listing found out and the reader needs. It travels with the job, as JSON."""

    files: tuple[str, ...]
    """From the crawl's root. Empty for a table that has no rows."""
    columns: str = ""
    """A table's schema, with one row: the value of each column in a file that lacks it."""
    deleted: str = ""
    """The rows that a table has deleted from the file."""

    def stamp(self, files: Iterable[FileInfo | None]) -> str:
        return self._with(file.stamp if file else None for file in files)

    def digest(self, root: Folder, checkpoint: Callable[[], None]) -> str:
        return self._with(root.digest(path, checkpoint) for path in self.files)

    def _with(self, of_files: Iterable[str | None]) -> str:
        return _hash(self.files, list(of_files), self.columns, self.deleted)

    def as_shard(self, path: str, files: Sequence[FileInfo | None]) -> FileInfo:
        there = list(filter(None, files))
        modified = max((file.modified for file in there), default=0)
        return FileInfo(path, sum(file.size for file in there), modified, self.stamp(files))


def stamp_now(root: Folder, path: str, composition: Composition | None) -> str | None:
    """None if a file of the shard is gone."""
    if composition:
        files = list(map(root.info, composition.files))
        return composition.stamp(files) if all(files) else None
    file = root.info(path)
    return file.stamp if file else None


def digest_of(
    root: Folder,
    path: str,
    composition: Composition | None,
    checkpoint: Callable[[], None] = lambda: None,
) -> str:
    return composition.digest(root, checkpoint) if composition else root.digest(path, checkpoint)
