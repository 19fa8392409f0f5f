"""An S3 object as a seekable file that takes few requests to read."""

import io
import threading
from collections import deque
from typing import Any

from crawlsift.errors import StorageError
from crawlsift.storage.s3.bucket import Bucket, Part
from crawlsift.storage.s3.errors import replaced

# A request takes as long as a megabyte or two, so reads are widened, the more so the longer they
# keep moving forward. Parquet is read at one place for each column.
_TAIL = 256 << 10
_NARROWEST = 1 << 20
_WIDEST = 8 << 20
_WINDOWS = 6


def tail_of(bucket: Bucket, key: str) -> Part:
    """One request brings the size, a Parquet footer, and the whole of a small file."""
    return bucket.get(key, Range=f"bytes=-{_TAIL}")


class S3File(io.RawIOBase):
    def __init__(self, bucket: Bucket, key: str, tail: Part) -> None:
        self._bucket = bucket
        self._key = key
        self._position = 0
        self._error: StorageError | None = None
        self._size = tail.size
        # Under SSE-KMS equal bytes get a new ETag, which means nothing where no others can come.
        self._version = {} if key.startswith(bucket.immutable) else {"IfMatch": tail.etag}
        self._tail = (tail.size - len(tail.data), tail.data)
        self._fetching = threading.Lock()
        self._windows: deque[tuple[int, bytes]] = deque(maxlen=_WINDOWS)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        data = self.read_at(self._position, self._size if size is None or size < 0 else size)
        self._position += len(data)
        return data

    def read_at(self, first: int, size: int) -> bytes:
        """Leaves the position alone, so threads may call it in parallel."""
        stop = min(self._size, first + size)
        pieces = []
        while first < stop:
            with self._fetching:
                start, data = self._window(first, stop)
            pieces.append(data[first - start : stop - start])
            first += len(pieces[-1])
        return b"".join(pieces)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _window(self, first: int, stop: int) -> tuple[int, bytes]:
        for start, data in (self._tail, *self._windows):
            if start <= first < start + len(data):
                return start, data
        width = _NARROWEST
        for start, data in self._windows:
            if start <= first < start + len(data) + _NARROWEST:
                width = min(2 * len(data), _WIDEST)
                self._windows.remove((start, data))
                break
        last = min(max(stop, first + width), self._tail[0]) - 1
        try:
            part = self._bucket.get(self._key, Range=f"bytes={first}-{last}", **self._version)
        except StorageError as error:
            self._error = error
            raise
        if part.size != self._size:
            raise replaced(f"s3://{self._bucket.name}/{self._key}")
        self._windows.append((first, part.data))
        return first, part.data

    def close(self) -> None:
        """Arrow reports some failed reads as a corrupt file, so their error is raised again."""
        super().close()
        error, self._error = self._error, None
        if error:
            raise error

    def __del__(self) -> None:
        """There is nothing to release, and nobody to hear of an error."""
