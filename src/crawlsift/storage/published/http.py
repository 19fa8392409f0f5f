"""Files at `http://` and `https://` URLs. A web server has no folders that could be listed."""

import os
from collections.abc import Callable, Iterator
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import urlsplit

import aiohttp
from fsspec.implementations.http import HTTPFileSystem

from crawlsift.errors import UsageError
from crawlsift.storage.folder import FileInfo
from crawlsift.storage.published.web import WebFolder

_SILENT_SECONDS = 60


class HttpFolder(WebFolder):
    credentials_hint = "A password goes in ~/.netrc."

    def _file_system(self) -> Any:
        try:
            parts = urlsplit(self.url)
            is_plain = parts.hostname and parts.port != 0 and not set(self.url) & {"?", "#"}
        except ValueError:
            is_plain = False
        if not is_plain or "@" in parts.netloc:
            raise UsageError(  # which does not repeat it
                "A source's URL is kept in the lake, so it may have a host and a path, but no "
                f"password, query or fragment. {self.credentials_hint}"
            )
        timeout = aiohttp.ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
        # Some servers label a .gz file as compressed for the transfer.
        options = {"timeout": timeout, "trust_env": True, "auto_decompress": False}
        return HTTPFileSystem(client_kwargs=options, headers={"Accept-Encoding": "identity"})

    def _version(self, entry: dict[str, Any]) -> str:
        return str(entry.get("ETag") or entry.get("Last-Modified", ""))

    def exists(self) -> bool:
        return False

    def as_file(self) -> FileInfo | None:
        return super().as_file() if urlsplit(self.url).path else None

    def walk(self, path: str = "") -> Iterator[FileInfo]:
        return iter(())

    def _fetcher(self, info: FileInfo) -> Callable[[int, int], bytes]:
        ranged, whole = super()._fetcher(info), list[IO[bytes]]()

        def fetch(first: int, stop: int) -> bytes:
            try:
                if not whole:
                    return ranged(first, stop)
            except ValueError:  # as fsspec says that the server ignores ranges
                whole.append(self._retried(lambda _: self._downloaded(info), info.path))
            return os.pread(whole[0].fileno(), stop - first, first)

        return fetch

    def _downloaded(self, info: FileInfo) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115
        self._files.get_file(f"{self.url}/{info.path}", file)
        file.flush()
        if file.tell() != info.size:
            raise ConnectionResetError
        return file
