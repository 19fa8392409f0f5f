"""Some of a folder's files as a source: those that a glob matches, or that a list names."""

import gzip
import re
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import BinaryIO, Self

from fsspec.utils import glob_translate

from crawlsift.errors import CrawlError
from crawlsift.storage.folder import FileInfo, Folder
from crawlsift.storage.published.read_only import ReadOnlyFolder

_REQUESTS_AT_ONCE = 16
_LONGEST_LIST = 200_000_000


class Selection(ReadOnlyFolder):
    def _at(self, url: str) -> Self:
        raise CrawlError(
            f"{self.url} is one crawl, and has no folders of its own. Leave out --each."
        )

    def exists(self) -> bool:
        return True

    def as_file(self) -> None:
        return None

    def info(self, path: str) -> FileInfo | None:
        return self.root.info(path) if self._has(path) else None

    def open(self, path: str) -> BinaryIO:
        return self.root.open(path)

    @abstractmethod
    def _has(self, path: str) -> bool: ...


class Globbed(Selection):
    def __init__(self, root: Folder, glob: str) -> None:
        self._root, self.url = root, f"{root.url}/{glob}"
        self._pattern = re.compile(glob_translate(glob))

    @property
    def root(self) -> Folder:
        return self._root

    @property
    def name(self) -> str:
        return self._root.name

    def _has(self, path: str) -> bool:
        """It may match a folder above the file."""
        ends = (found.start() for found in re.finditer(r"/|\Z", path))
        return any(self._pattern.match(path[:end]) for end in ends)

    def walk(self, path: str = "") -> Iterator[FileInfo]:
        return (file for file in self._root.walk(path) if self._has(file.path))


class Listed(Selection):
    """A line for each file: its path from `base`, or else its URL."""

    def __init__(
        self, file: Folder, base: Folder | None, open_folder: Callable[[str], Folder]
    ) -> None:
        self._file, self._base, self._open_folder = file, base, open_folder
        self.url = file.url + (f"::{base.url}" if base else "")

    @property
    def name(self) -> str:
        """Common Crawl calls every dump's list wet.paths.gz."""
        folder = self._file.url.split("/")[-2]
        return folder if folder.startswith("CC-") else self._file.name.partition(".paths")[0]

    def canonical(self) -> str:
        return self._file.canonical() + (f"::{self._base.canonical()}" if self._base else "")

    @cached_property
    def _lines(self) -> list[str]:
        try:
            with self._file.parent.open(self._file.name) as file:
                is_packed = file.read(2) == b"\x1f\x8b"
                file.seek(0)
                data = (gzip.open(file) if is_packed else file).read(_LONGEST_LIST + 1)  # noqa: SIM115
            if len(data) > _LONGEST_LIST:
                raise OSError(f"it has over {_LONGEST_LIST:,} bytes")
            return list(filter(None, map(str.strip, data.decode("utf-8-sig").splitlines())))
        except (OSError, EOFError, UnicodeError, zlib.error) as error:
            why = "it is not UTF-8" if isinstance(error, UnicodeError) else error
            raise CrawlError(f"Cannot read the list {self._file.url}: {why}.") from None

    @cached_property
    def root(self) -> Folder:
        if self._base:
            return self._base
        if self._lines and (host := re.match(r"\w+://[^/]+", self._lines[0])):
            return self._open_folder(host[0])
        raise CrawlError(
            f"The paths in {self._file.url} need the URL that they start from, as in "
            "--base https://data.commoncrawl.org."
        )

    @cached_property
    def _paths(self) -> dict[str, None]:
        paths = [
            line.removeprefix(f"{self.root.url}/").removeprefix("./").lstrip("/")
            for line in self._lines
        ]
        for number, path in enumerate(paths, 1):
            if re.search(r"://|[?#\0]|(^|/)\.\.(/|$)", path):  # and may hold a secret
                raise CrawlError(
                    f"Path {number} of {self._file.url} is no plain path below {self.root.url}."
                )
        return dict.fromkeys(paths)

    def _has(self, path: str) -> bool:
        return path in self._paths

    def walk(self, path: str = "") -> Iterator[FileInfo]:
        """A file that is missing is listed too, and fails as it is read."""
        paths = [each for each in self._paths if not path or each.startswith(f"{path}/")]
        pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        try:
            for each, info in zip(paths, pool.map(self.root.info, paths), strict=True):
                yield info or FileInfo(each, 0, 0, "missing")
        finally:
            pool.shutdown(cancel_futures=True)
