"""What all folders that cannot be written to have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from crawlsift.errors import UsageError
from crawlsift.storage.folder import Folder


class ReadOnlyFolder(Folder):
    is_remote = True

    def canonical(self) -> str:
        return self.url

    def names(self, path: str) -> list[str]:
        start = len(path) + bool(path)
        return list({file.path[start:].partition("/")[0] for file in self.walk(path)})

    def subfolders(self) -> list[str]:
        return sorted({file.path.partition("/")[0] for file in self.walk() if "/" in file.path})

    def arrow_file(self, path: str) -> Any:
        import pyarrow as pa

        return pa.PythonFile(self.open(path), mode="r")

    @contextmanager
    def ranges(self, path: str) -> Iterator[Callable[[int, int], bytes]]:
        def read(start: int, size: int) -> bytes:
            file.seek(start)
            return file.read(size)

        with self.open(path) as file:
            yield read

    def digest(self, path: str, checkpoint: Callable[[], None] = lambda: None) -> str:
        if info := self.info(path):
            return info.stamp
        raise FileNotFoundError(2, "There is no such file")

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError(
            f"{self.url} can only be read, as a source. Give a folder or an s3:// URL."
        )

    write = update = require_conditional_writes = declare_immutable = _refuse
    staging = put = delete = prune = attach = _refuse
