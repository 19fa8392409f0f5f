"""A folder on a local or mounted disk."""

import errno
import os
import random
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, Self

import xxhash

from crawlsift.storage.folder import STAGING_PREFIX, FileInfo, Folder
from crawlsift.storage.owners import owned_name

_SYSTEM_FOLDER = "lost+found"  # at the top of a volume, and closed to all but root


def checksum(file: BinaryIO, checkpoint: Callable[[], None] = lambda: None) -> str:
    digest = xxhash.xxh3_128()
    while block := file.read(1 << 18):
        checkpoint()
        digest.update(block)
    return digest.hexdigest()


def _describe(path: str, status: os.stat_result) -> FileInfo:
    # The change time shows a rewrite that kept the size and put the modification time back.
    stamp = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return FileInfo(path, status.st_size, status.st_mtime, stamp)


def _sync(path: Path | str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _Ranges:
    """Every task opens a file of every other task, so this does no more than it must."""

    def __init__(self, path: str) -> None:
        self._path, self._descriptor = path, os.open(path, os.O_RDONLY)

    def __enter__(self) -> Callable[[int, int], bytes]:
        return self._read

    def __exit__(self, *error: object) -> None:
        os.close(self._descriptor)

    def _read(self, start: int, size: int) -> bytes:
        data = os.pread(self._descriptor, size, start)
        if len(data) == size:
            return data
        if not data:
            raise OSError(f"{self._path} has been cut short.")
        return data + self._read(start + len(data), size - len(data))  # one call reads under 2 GB


def _make(folder: str) -> None:
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)


class LocalFolder(Folder):
    is_remote = False
    _syncs = True

    def __init__(self, url: str) -> None:
        self.url = os.path.abspath(os.path.expanduser(url))
        self._root = Path(self.url)

    def _at(self, url: str) -> Self:
        return type(self)(url)

    def canonical(self) -> str:
        return os.path.realpath(self.url)

    def exists(self) -> bool:
        return self._root.is_dir()

    def info(self, path: str) -> FileInfo | None:
        try:
            status = os.stat(f"{self.url}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            return None
        return _describe(path, status) if stat.S_ISREG(status.st_mode) else None

    def walk(self, path: str = "") -> Iterator[FileInfo]:
        yield from self._walk(path, frozenset())

    def _walk(self, path: str, above: frozenset[str]) -> Iterator[FileInfo]:
        folder = os.path.realpath(self._root / path)
        if folder in above:  # a link that leads in a circle
            return
        try:
            entries = list(os.scandir(folder))
        except (FileNotFoundError, NotADirectoryError):
            return
        for entry in entries:
            inner = f"{path}/{entry.name}" if path else entry.name
            if entry.is_dir():
                if entry.name != _SYSTEM_FOLDER:
                    yield from self._walk(inner, above | {folder})
                continue
            with suppress(FileNotFoundError):  # deleted since the listing
                # A broken link is listed too, so that reading it fails by name.
                yield _describe(inner, entry.stat(follow_symlinks=entry.is_file()))

    def names(self, path: str) -> list[str]:
        try:
            return os.listdir(self._root / path)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def subfolders(self) -> list[str]:
        return sorted({e.name for e in os.scandir(self._root) if e.is_dir()} - {_SYSTEM_FOLDER})

    def open(self, path: str) -> BinaryIO:
        return (self._root / path).open("rb")

    def arrow_file(self, path: str) -> Any:
        import pyarrow as pa

        return pa.OSFile(str(self._root / path))

    def ranges(self, path: str) -> "_Ranges":
        return _Ranges(f"{self.url}/{path}")

    def digest(self, path: str, checkpoint: Callable[[], None] = lambda: None) -> str:
        with self.open(path) as file:
            return checksum(file, checkpoint)

    def write(
        self, path: str, data: bytes, *, exclusive: bool = False, lasting: bool = True
    ) -> None:
        with self.staging() as staged:
            staged.write_bytes(data)
            self._place(staged, path, exclusive, lasting=lasting)

    def update(self, path: str, change: Callable[[bytes | None], bytes]) -> bool:
        for attempt in count():
            before = self._contents(path)
            after = change(before)
            if after == before or self._swap(path, before, after):
                break
            time.sleep(random.uniform(0, 0.002 * 2 ** min(attempt, 8)))
        return after != before

    def _contents(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self.read(path)
        return None

    def _swap(self, path: str, before: bytes | None, after: bytes) -> bool:
        """Takes no lock, which a stalled writer would keep.

        Each writer stages its version, deletes all others, and only then compares. So of two that
        compare before either has renamed, at least one has nothing left to rename.
        """
        mark = f".{path.replace('/', '-')}"
        with self._staging(mark) as staged:
            staged.write_bytes(after)
            for name in self.names(""):
                if name.startswith(STAGING_PREFIX) and name.endswith(mark) and name != staged.name:
                    self.delete(name)
            if self._contents(path) == before:
                with suppress(FileNotFoundError):
                    self._place(staged, path, exclusive=False)
                    return True
        return False

    def require_conditional_writes(self) -> None:
        """A file system either has hard links or refuses them."""

    def declare_immutable(self, path: str) -> None:
        """An open file outlasts its name."""

    def staging(self) -> AbstractContextManager[Path]:
        return self._staging("")

    @contextmanager
    def _staging(self, suffix: str) -> Iterator[Path]:
        _make(self.url)
        staged = self._root / f"{STAGING_PREFIX}{owned_name()}{suffix}"
        try:
            yield staged
        except OSError as error:
            # A write to an open file does not say where, and may have been to a temporary one.
            if error.errno in (errno.ENOSPC, errno.EDQUOT) and not error.filename:
                folder = min(self.url, tempfile.gettempdir(), key=_free_bytes)
                raise OSError(error.errno, os.strerror(error.errno), folder) from error
            raise
        finally:
            staged.unlink(missing_ok=True)

    def put(self, staged: Path, path: str, *, lasting: bool = True) -> None:
        self._place(staged, path, exclusive=False, lasting=lasting)

    def _place(self, staged: Path, path: str, exclusive: bool, lasting: bool = True) -> None:
        target = f"{self.url}/{path}"
        _make(folder := os.path.dirname(target))
        if lasting and self._syncs:
            _sync(staged)  # or a power cut could leave the name without the contents
        (os.link if exclusive else os.replace)(staged, target)
        if exclusive and self._syncs:
            _sync(folder)  # a commit must outlast the cleaning that follows it

    def delete(self, path: str) -> None:
        (self._root / path).unlink(missing_ok=True)

    def prune(self, path: str) -> None:
        for folder, _, _ in os.walk(self._root / path, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)

    def attach(self, connection: Any) -> str:
        return self.url


def _free_bytes(folder: str) -> int:
    return shutil.disk_usage(folder).free


class PassingFolder(LocalFolder):
    """For files that need not outlast a power cut."""

    _syncs = False
