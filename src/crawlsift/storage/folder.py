"""What crawlsift needs of a place that holds files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self, TypeAlias

Location: TypeAlias = str | os.PathLike[str]

STAGING_PREFIX = ".crawlsift-staged-"


def locations_in(*given: Location | Iterable[Location] | None) -> list[Location]:
    """Each argument is one, several or none."""
    lists = ([each] if isinstance(each, str | os.PathLike) else each for each in given)
    return [location for some in lists if some is not None for location in some]


class FileInfo(NamedTuple):
    path: str
    """Relative to the folder, with forward slashes."""
    size: int
    modified: float
    """Seconds since the epoch."""
    stamp: str
    """Changes whenever the contents may have."""


class Folder(ABC):
    """A local folder, an S3 prefix or published files. Paths are relative to it and are never
    patterns."""

    url: str
    """Absolute, free of secrets, and accepted by `open_folder`."""
    is_remote: bool
    """Whether a request can take effect after its sender has given up on it, or has died."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return self._at(self.url.rpartition("/")[0] or "/")

    @property
    def root(self) -> "Folder":
        """Where its paths start. It is another only for a selection of files."""
        return self

    def child(self, path: str) -> Self:
        return self._at(f"{self.url.rstrip('/')}/{path}")

    def as_file(self) -> FileInfo | None:
        """What `parent` knows of this place, if it is a file and not a folder."""
        return self.parent.info(self.name)

    def holds(self, other: "Folder") -> bool:
        """Whether `other` is this folder or lies inside it."""
        return f"{other.canonical()}/".startswith(f"{self.canonical().rstrip('/')}/")

    @abstractmethod
    def _at(self, url: str) -> Self: ...

    @abstractmethod
    def canonical(self) -> str:
        """The same for every spelling of this place."""

    @abstractmethod
    def exists(self) -> bool:
        """Whether this is a folder, and not a file or nothing."""

    @abstractmethod
    def info(self, path: str) -> FileInfo | None:
        """None unless `path` is a file."""

    @abstractmethod
    def walk(self, path: str = "") -> Iterator[FileInfo]:
        """Every file below `path`, in no set order; none if it is missing."""

    @abstractmethod
    def names(self, path: str) -> list[str]:
        """What lies directly in the folder `path`. Of a small one, that is a snapshot."""

    @abstractmethod
    def subfolders(self) -> list[str]:
        """The names of the folders directly inside, sorted."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """A seekable Python file."""

    @abstractmethod
    def arrow_file(self, path: str) -> Any:
        """A seekable pyarrow file, which a local folder reads without the GIL."""

    @abstractmethod
    def ranges(self, path: str) -> AbstractContextManager[Callable[[int, int], bytes]]:
        """A function that reads so many bytes from an offset, and no others. They must exist."""

    @abstractmethod
    def digest(self, path: str, checkpoint: Callable[[], None] = lambda: None) -> str:
        """Identifies a file's contents. If it must read them, it calls `checkpoint` as it goes."""

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    @abstractmethod
    def write(
        self, path: str, data: bytes, *, exclusive: bool = False, lasting: bool = True
    ) -> None:
        """As `put` does. With `exclusive`, raise FileExistsError rather than replace."""

    @abstractmethod
    def update(self, path: str, change: Callable[[bytes | None], bytes]) -> bool:
        """Replace a small file by `change` of it, or of None, and say whether that differed.

        No update is lost to another: `change` is called again if one has come between.
        """

    @abstractmethod
    def require_conditional_writes(self) -> None:
        """Refuse a store on which two exclusive writes, or two updates, could both win."""

    @abstractmethod
    def declare_immutable(self, path: str) -> None:
        """A file below `path` is only ever replaced by the same bytes, so reading may go on."""

    @abstractmethod
    def staging(self) -> AbstractContextManager[Path]:
        """A local path to write a file to before `put`; whatever is left there is deleted."""

    @abstractmethod
    def put(self, staged: Path, path: str, *, lasting: bool = True) -> None:
        """Move a staged file into place, all or nothing. If `lasting`, through a power cut too."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Delete a file, if it is there."""

    def delete_once(self, path: str) -> bool:
        """`delete`. False if it took several tries, of which an earlier may still be on its way."""
        self.delete(path)
        return True

    def old_versions(self) -> Iterator[FileInfo]:
        """What a versioned store keeps of the files that were deleted or replaced."""
        return iter(())

    def delete_old_versions(self, is_ours: Callable[[str], bool]) -> None:  # noqa: B027
        """Of the paths that `is_ours` picks. Raises AccessError if the store does not allow it."""

    @abstractmethod
    def prune(self, path: str) -> None:
        """Delete the empty folders at and below `path`."""

    @abstractmethod
    def attach(self, connection: Any) -> str:
        """Let a DuckDB connection read this folder, and return the path that it knows it by."""
