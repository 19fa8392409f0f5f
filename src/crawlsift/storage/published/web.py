"""Files that an fsspec file system reads from a web server."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO, Self, TypeVar, cast

from crawlsift.errors import AccessError
from crawlsift.storage.folder import FileInfo
from crawlsift.storage.published.read_only import ReadOnlyFolder
from crawlsift.storage.published.retrying import retried
from crawlsift.storage.ranged_file import RangedFile

T = TypeVar("T")

_LEAST_REQUEST, _LARGEST_REQUEST = 256, 8 << 20


class WebFolder(ReadOnlyFolder):
    credentials_hint: str

    def __init__(self, url: str, files: Any = None) -> None:
        self.url = url.rstrip("/")
        self._files = files or self._file_system()

    @abstractmethod
    def _file_system(self) -> Any: ...

    @abstractmethod
    def _version(self, entry: dict[str, Any]) -> str:
        """What changes with the file's contents, from what fsspec says of it."""

    def _at(self, url: str) -> Self:
        return type(self)(url, self._files)

    def _retried(self, request: Callable[[int], T], path: str) -> T:
        return retried(request, f"{self.url}/{path}".rstrip("/"), self.credentials_hint)

    def _entry(self, path: str) -> dict[str, Any] | None:
        with suppress(FileNotFoundError):
            return dict(
                self._retried(lambda _: self._files.info(f"{self.url}/{path}".rstrip("/")), path)
            )
        return None

    def _described(self, path: str, entry: dict[str, Any]) -> FileInfo:
        if entry["size"] is None:
            raise AccessError(
                f"The server does not say how large {self.url}/{path} is, so a part could pass "
                "for the whole. Download it first."
            )
        return FileInfo(path, entry["size"], 0, f"{entry['size']}-{self._version(entry)}")

    def info(self, path: str) -> FileInfo | None:
        entry = self._entry(path)
        return self._described(path, entry) if entry and entry["type"] == "file" else None

    def open(self, path: str) -> BinaryIO:
        if not (info := self.info(path)):
            raise FileNotFoundError(2, "There is no such file", f"{self.url}/{path}")
        return cast(BinaryIO, RangedFile(info.size, self._fetcher(info)))

    def _fetcher(self, info: FileInfo) -> Callable[[int, int], bytes]:
        def request(first: int, stop: int, failures: int) -> bytes:
            # A server that cuts long answers may still finish short ones.
            size = min(stop - first, _LARGEST_REQUEST)
            size = min(size, max(size >> failures, _LEAST_REQUEST))
            if data := self._range(info, first, first + size):
                return data
            raise ConnectionResetError

        return lambda first, stop: self._retried(lambda n: request(first, stop, n), info.path)

    def _range(self, info: FileInfo, first: int, stop: int) -> bytes:
        with self._open_remote(info) as file:
            file.seek(first)
            return bytes(file.read(stop - first))

    def _open_remote(self, info: FileInfo) -> Any:
        return self._files.open(f"{self.url}/{info.path}", cache_type="none", size=info.size)
