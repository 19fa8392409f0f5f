"""A lake that serves one `dedupe`, and is deleted with it."""

import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa

from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Crawl, R, Record
from crawlsift.lake.stand_ins import InPlace, Spool, StandIn
from crawlsift.lake.text_store import NewFile, TextStore, Write
from crawlsift.measures.registry import columns_compared
from crawlsift.settings import Settings
from crawlsift.storage.folder import Folder
from crawlsift.storage.local import PassingFolder
from crawlsift.storage.opening import open_folder
from crawlsift.storage.owners import owned_name

_SPOOL = "arrows"
_MOST_USUAL_COMPRESSION = 6


class _ScratchTextStore(TextStore):
    """Keeps no more of a shard than the run will read, and writes no Parquet if it can help it."""

    def __init__(self, needs_copy: bool, spool_bytes: int) -> None:
        super().__init__()
        self._needs_copy, self._spool_bytes = needs_copy, spool_bytes
        self._spooled_bytes = 0
        """Of sources that could have been read in place."""

    @contextmanager
    def writing(self, file: NewFile) -> Iterator[Write]:
        if not (stand_in := self._in_place_of(file)):
            with super().writing(file) as write:
                yield write
            return
        with stand_in:
            self._stand_ins[str(file.staged)] = stand_in
            yield lambda batch: stand_in.write(batch.select(stand_in.schema.names))

    def _in_place_of(self, file: NewFile) -> StandIn | None:
        """Decoding Parquet again costs several times what a spool does while that is in the
        system's cache. So the first sources, which later ones meet most, are spooled."""
        if file.kind == "signatures":
            return Spool(file.staged, file.schema)
        is_shared = "file" in file.schema.names  # whose sources would each be opened again
        if file.kind != "documents" or self._needs_copy or is_shared:
            return None
        texts = pa.schema([file.schema.field("text")], file.schema.metadata)
        if not file.source:
            return Spool(file.staged, texts)
        in_place = InPlace(file.staged, texts, file.source)
        if self._spooled_bytes + in_place.size > self._spool_bytes:
            return in_place if in_place.is_practical else Spool(file.staged, texts)
        self._spooled_bytes += in_place.size
        return Spool(file.staged, texts if file.source.has_dictionary else file.schema)


class _SharedSpools(_ScratchTextStore):
    """For several processes, each of which finds the others' spools by their names."""

    def __init__(self, needs_copy: bool, folder: str) -> None:
        super().__init__(needs_copy, sys.maxsize)
        self._folder = folder

    def stand_in(self, blob: Blob) -> StandIn | None:
        if blob.path.endswith(f".{_SPOOL}") and blob.path not in self._stand_ins:
            self._stand_ins[blob.path] = Spool.at(Path(self._folder, blob.path))
        return super().stand_in(blob)


class Scratch(NamedTuple):
    """How a scratch lake keeps its files."""

    needs_copy: bool
    """Of every column. Otherwise only the column `text` is ever read, and never by SQL."""
    spool_bytes: int
    """How much text it may spool. A shared one spools all or nothing."""
    is_shared: bool
    is_resumable: bool = False


class ScratchLake(Lake):
    """Its files are not named by checksum, since nothing is ever looked for by its contents."""

    is_scratch = True

    def __init__(self, folder: Folder, scratch: Scratch) -> None:
        super().__init__(folder if folder.is_remote else PassingFolder(folder.url))
        self.scratch = scratch
        self._results: dict[str, Any] = {}
        if not scratch.is_shared:
            self.texts = _ScratchTextStore(scratch.needs_copy, scratch.spool_bytes)
        elif scratch.spool_bytes:
            self.texts = _SharedSpools(scratch.needs_copy, self.folder.url)

    def remember(self, fingerprint: str, record: Record) -> None:
        self._results[fingerprint] = record
        if self.scratch.is_resumable:
            super().remember(fingerprint, record)

    def recall_all(self, fingerprints: Iterable[str], kind: type[R]) -> dict[str, R]:
        wanted = list(fingerprints)
        if self.scratch.is_resumable:
            self._results |= super().recall_all((f for f in wanted if f not in self._results), kind)
        return {each: self._results[each] for each in wanted if each in self._results}

    def may_have_spools(self, crawl: Crawl) -> bool:
        return True

    def store(self, staged: Path, kind: str, extension: str = "parquet") -> Blob:
        if extension == "json":  # which is checked as it is read
            return super().store(staged, kind, extension)
        extension = _SPOOL if self.texts.is_a_spool(staged) else extension
        blob = Blob(path=layout.blob(kind, owned_name(), extension), size=staged.stat().st_size)
        self.folder.put(staged, blob.path)
        self.texts.note_stored(staged, self.folder, blob.path)
        return blob

    def is_intact(self, blob: Blob) -> bool:
        return self.folder.info(blob.path) is not None


class Needs(NamedTuple):
    """What is known of a run before it reads anything."""

    rewrites_rows: bool
    """Whether they are to be trimmed or given another format."""
    source_bytes: int
    is_shared: bool
    memory: int
    memory_limit: int


def _scratch(place: Folder, changes: Mapping[str, Any], needs: Needs) -> Scratch:
    settings = Settings().changed(changes)
    reads_columns = settings.sorts_rows or settings.group_by or columns_compared(settings)
    room = 0
    if not place.is_remote:  # as much as the system's cache is likely to hold
        there = next(each for each in Path(place.url, "_").parents if each.exists())
        room = max(needs.memory, min(needs.memory_limit // 3, shutil.disk_usage(there).free // 4))
    if needs.is_shared and needs.source_bytes * _MOST_USUAL_COMPRESSION > room:
        room = 0
    return Scratch(needs.rewrites_rows or bool(reads_columns), room, needs.is_shared)


@contextmanager
def scratch_lake(changes: Mapping[str, Any], needs: Needs) -> Iterator[Lake]:
    with TemporaryDirectory(prefix="crawlsift-") as folder:
        place = open_folder(folder)
        lake = ScratchLake(place, _scratch(place, changes, needs))
        lake.set_up(changes)
        yield lake
        with ThreadPoolExecutor(2) as pool:  # freeing their pages takes a while
            pool.map(lake.folder.delete, (f.path for f in lake.folder.walk() if f.size > 1_000_000))


def resumable_lake(place: Folder, changes: Mapping[str, Any], needs: Needs) -> Lake:
    """A scratch lake that a run may leave behind, for the same command to go on from."""
    scratch = _scratch(place, changes, needs)._replace(is_resumable=True)
    # The disk is fuller by now, and spools that are there must still be read as such.
    if any(file.path.endswith(_SPOOL) for file in place.walk(layout.DATA)):
        scratch = scratch._replace(spool_bytes=sys.maxsize)
    lake = ScratchLake(place, scratch)
    lake.set_up(changes)
    return lake
