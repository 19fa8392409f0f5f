"""A lake that serves one `dedupe`, and is deleted with it."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob
from crawlsift.lake.stand_ins import Spool, StandIn
from crawlsift.measures.registry import columns_compared
from crawlsift.storage.local import PassingFolder
from crawlsift.storage.owners import owned_name

S = TypeVar("S", bound=StandIn)


class ScratchLake(Lake):
    """Its files are not named by checksum, since nothing is ever looked for by its contents."""

    is_scratch = True

    def __init__(self, folder: str, changes: Mapping[str, Any], needs_copy: bool) -> None:
        super().__init__(PassingFolder(folder))
        self.set_up(changes)
        settings = self.settings()
        self.needs_copy = needs_copy or settings.sorts_rows or bool(columns_compared(settings))
        """Otherwise, of a shard's copy only the column `text` is ever read, and never by SQL."""
        self.spooled_bytes = 0
        """Of sources that could have been read in place."""
        self._staged: dict[Path, StandIn] = {}

    def standing_in(self, stand_in: S) -> S:
        """For the staged file at its path, once that is stored."""
        self._staged[stand_in.path] = stand_in
        return stand_in

    def store(self, staged: Path, kind: str, extension: str = "parquet") -> Blob:
        if extension == "json":  # which is checked as it is read
            return super().store(staged, kind, extension)
        blob = Blob(path=layout.blob(kind, owned_name(), extension), size=staged.stat().st_size)
        self.folder.put(staged, blob.path)
        self.at_hand.note_stored(staged, blob.path)
        if stand_in := self._staged.pop(staged, None):
            stand_in.path, self.stand_ins[blob.path] = Path(self.folder.url, blob.path), stand_in
            if isinstance(stand_in, Spool) and kind == "documents":
                self.at_hand.spools[blob.path] = stand_in
        return blob

    def is_intact(self, blob: Blob) -> bool:
        return self.folder.info(blob.path) is not None


@contextmanager
def scratch_lake(changes: Mapping[str, Any], needs_copy: bool) -> Iterator[Lake]:
    """It `needs_copy` of every column if rows are to be trimmed or given another format."""
    with TemporaryDirectory(prefix="crawlsift-") as folder:
        lake = ScratchLake(folder, changes, needs_copy)
        yield lake
        with ThreadPoolExecutor(2) as pool:  # freeing their pages takes a while
            pool.map(lake.folder.delete, lake.stand_ins)
