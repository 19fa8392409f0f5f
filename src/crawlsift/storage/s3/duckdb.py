"""Lets DuckDB read files in S3 through Python, so that it needs no extension and no secret."""

import re
import threading
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

import xxhash
from fsspec import AbstractFileSystem

from crawlsift.storage.ranged_file import RangedFile
from crawlsift.storage.s3.bucket import Bucket
from crawlsift.storage.s3.file import open_object, tail_of


class _Handle:
    """DuckDB's threads share a file, and each seeks and then reads without a lock."""

    def __init__(self, file: RangedFile) -> None:
        self._file = file
        self._positions: dict[int, int] = {}

    def seek(self, position: int) -> None:
        self._positions[threading.get_ident()] = position

    def tell(self) -> int:
        return self._positions.get(threading.get_ident(), 0)

    def read(self, size: int) -> bytes:
        data = self._file.read_at(self.tell(), size)
        self.seek(self.tell() + len(data))
        return data

    def close(self) -> None:
        """DuckDB has heard of any error from `read`, and cannot take one here."""


class _Files(AbstractFileSystem):  # type: ignore[misc]
    """Files that never change, as a lake's do not."""

    cachable = False

    def __init__(self, protocol: str, bucket: Bucket, prefix: str) -> None:
        super().__init__()
        self.protocol = protocol
        self._bucket = bucket
        self._prefix = prefix
        # One query opens a file several times, and asks for its size each time.
        self._tail = lru_cache(maxsize=256)(partial(tail_of, bucket))

    def _key(self, url: str) -> str:
        return self._prefix + url.partition("://folder/")[2]

    def glob(self, path: str, **options: Any) -> list[str]:
        """Each of our patterns is one name, with its wildcards escaped."""
        return [re.sub(r"\[([*?\[])\]", r"\1", path)]

    def open(self, path: str, mode: str = "rb", **options: Any) -> _Handle:
        if "r" not in mode:
            raise PermissionError(f"{path} is only for reading.")
        key = self._key(path)
        return _Handle(open_object(self._bucket, key, self._tail(key)))

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return {"name": path, "size": self._tail(self._key(path)).size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)


def attach(connection: Any, bucket: Bucket, prefix: str) -> str:
    # A protocol for each folder, since two may need different credentials.
    protocol = f"bucket{xxhash.xxh64_hexdigest(f'{bucket.name}/{prefix}'.encode())}"
    if not connection.filesystem_is_registered(protocol):
        connection.register_filesystem(_Files(protocol, bucket, prefix))
    return f"{protocol}://folder"
