"""Files on their way into an export's folder, whose checksums are taken as they are written."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from crawlsift.pipeline.export.manifest import Written
from crawlsift.storage.folder import Folder
from crawlsift.storage.short_writes import open_to_write


class _Summed(io.RawIOBase):
    """Closing it, as Arrow's writers do, leaves the file open."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.digest = xxhash.xxh3_128()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.digest.update(data)
        return self._file.write(data)

    def tell(self) -> int:
        return self._file.tell()


class Placing:
    def __init__(self, folder: Folder, stack: ExitStack, is_at_once: bool) -> None:
        """If `is_at_once`, files wait for `release` where a disk lets them, and are not synced.

        Those that still wait when `stack` closes are deleted.
        """
        self._folder, self._stack = folder, stack
        self._waits = is_at_once and not folder.is_remote
        self._waiting: list[tuple[Path, str]] = []
        self.written: dict[str, Written] = {}

    @contextmanager
    def file(self, path: str) -> Iterator[io.RawIOBase]:
        with ExitStack() as own:
            staged = (self._stack if self._waits else own).enter_context(self._folder.staging())
            with open_to_write(staged) as file, _Summed(file) as sink:
                yield sink
                self.written[path] = Written(size=file.tell(), checksum=sink.digest.hexdigest())
            if self._waits:
                self._waiting.append((staged, path))
            else:
                self._folder.put(staged, path)

    def release(self) -> None:
        for staged, path in self._waiting:
            self._folder.put(staged, path, lasting=False)
