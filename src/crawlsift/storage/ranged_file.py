"""A remote file as a seekable one that takes few requests to read."""

import io
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from crawlsift.errors import StorageError

# A request takes as long as a megabyte or two, so reads are widened, the more so the longer they
# keep moving forward. Parquet is read at one place for each column.
_NARROWEST = 1 << 20
_WIDEST = 8 << 20
_WINDOWS = 6


class RangedFile(io.RawIOBase):
    def __init__(self, size: int, fetch: Callable[[int, int], bytes], tail: bytes = b"") -> None:
        """`fetch` gives the bytes from one offset up to another, or at least the first of them."""
        self._size, self._fetch, self._position = size, fetch, 0
        self._error: StorageError | None = None
        self._tail = (size - len(tail), tail)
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
        try:
            data = self._fetch(first, min(max(stop, first + width), self._tail[0]))
        except StorageError as error:
            self._error = error
            raise
        self._windows.append((first, data))
        return first, data

    def close(self) -> None:
        """Arrow reports some failed reads as a corrupt file, so their error is raised again."""
        super().close()
        error, self._error = self._error, None
        if error:
            raise error

    def __del__(self) -> None:
        """There is nothing to release, and nobody to hear of an error."""
