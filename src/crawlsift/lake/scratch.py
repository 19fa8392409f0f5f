"""A lake that serves one `dedupe`, and is deleted with it."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, R, Record
from crawlsift.lake.stand_ins import InPlace, Spool, StandIn
from crawlsift.lake.text_store import NewFile, TextStore, Write
from crawlsift.measures.registry import columns_compared
from crawlsift.storage.local import PassingFolder
from crawlsift.storage.owners import owned_name


class _ScratchTextStore(TextStore):
    """Keeps no more of a shard than the run will read, and writes no Parquet if it can help it."""

    def __init__(self, needs_copy: bool) -> None:
        super().__init__()
        self._needs_copy = needs_copy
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
        if self._spooled_bytes + in_place.size > self._most_bytes:
            return in_place if in_place.is_practical else Spool(file.staged, texts)
        self._spooled_bytes += in_place.size
        return Spool(file.staged, texts if file.source.has_dictionary else file.schema)


class ScratchLake(Lake):
    """Its files are not named by checksum, since nothing is ever looked for by its contents."""

    is_scratch = True

    def __init__(self, folder: str) -> None:
        super().__init__(PassingFolder(folder))
        self._results: dict[str, Any] = {}

    def remember(self, fingerprint: str, record: Record) -> None:
        self._results[fingerprint] = record

    def recall_all(self, fingerprints: Iterable[str], kind: type[R]) -> dict[str, R]:
        return {each: self._results[each] for each in fingerprints if each in self._results}

    def store(self, staged: Path, kind: str, extension: str = "parquet") -> Blob:
        if extension == "json":  # which is checked as it is read
            return super().store(staged, kind, extension)
        blob = Blob(path=layout.blob(kind, owned_name(), extension), size=staged.stat().st_size)
        self.folder.put(staged, blob.path)
        self.texts.note_stored(staged, self.folder, blob.path)
        return blob

    def is_intact(self, blob: Blob) -> bool:
        return self.folder.info(blob.path) is not None


@contextmanager
def scratch_lake(changes: Mapping[str, Any], needs_copy: bool, is_shared: bool) -> Iterator[Lake]:
    """It `needs_copy` of every column if rows are to be trimmed or given another format. One that
    `is_shared` with other processes has real files, since stand-ins are known to one alone."""
    with TemporaryDirectory(prefix="crawlsift-") as folder:
        lake = ScratchLake(folder)
        lake.set_up(changes)
        settings = lake.settings()
        # Otherwise, of a shard's copy only the column `text` is ever read, and never by SQL.
        needs_copy |= bool(settings.sorts_rows or settings.group_by or columns_compared(settings))
        if not is_shared:
            lake.texts = _ScratchTextStore(needs_copy)
        yield lake
        with ThreadPoolExecutor(2) as pool:  # freeing their pages takes a while
            pool.map(lake.folder.delete, (f.path for f in lake.folder.walk() if f.size > 1_000_000))
