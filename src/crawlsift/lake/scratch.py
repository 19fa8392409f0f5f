"""A lake that serves one `dedupe`, and is deleted with it."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from crawlsift.lake import layout
from crawlsift.lake.in_place import InPlace
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob
from crawlsift.measures.registry import columns_compared
from crawlsift.storage.local import PassingFolder
from crawlsift.storage.owners import owned_name


class ScratchLake(Lake):
    """Its files are not named by checksum, since nothing is ever looked for by its contents."""

    is_scratch = True

    def __init__(self, folder: str, changes: Mapping[str, Any], needs_copy: bool) -> None:
        super().__init__(PassingFolder(folder))
        self.set_up(changes)
        settings = self.settings()
        self.needs_copy = needs_copy or settings.keep != "first" or bool(columns_compared(settings))
        """Otherwise, of a shard's copy only the column `text` is ever read, and never by SQL."""
        self._in_place: dict[str, InPlace] = {}

    def store(self, staged: Path, kind: str, extension: str = "parquet") -> Blob:
        if extension == "json":  # which is checked as it is read
            return super().store(staged, kind, extension)
        blob = Blob(path=layout.blob(kind, owned_name(), extension), size=staged.stat().st_size)
        self.folder.put(staged, blob.path)
        return blob

    def stand_in(self, blob: Blob, source: InPlace) -> None:
        """Have a copy that holds no rows give those of its source."""
        self._in_place[blob.path] = source

    def parquet(self, blob: Blob, metadata: Any = None) -> AbstractContextManager[Any]:  # type: ignore[override]
        source = self._in_place.get(blob.path)
        return source.opened(metadata) if source else super().parquet(blob, metadata)

    def is_intact(self, blob: Blob) -> bool:
        return self.folder.info(blob.path) is not None


@contextmanager
def scratch_lake(changes: Mapping[str, Any], needs_copy: bool) -> Iterator[Lake]:
    """It `needs_copy` of every column if rows are to be trimmed or given another format."""
    with TemporaryDirectory(prefix="crawlsift-") as folder:
        yield ScratchLake(folder, changes, needs_copy)
