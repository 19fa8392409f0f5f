"""A lake that serves one `dedupe`, and is deleted with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob
from crawlsift.storage.local import PassingFolder
from crawlsift.storage.owners import owned_name


class ScratchLake(Lake):
    """Its files are not named by checksum, since nothing is ever looked for by its contents."""

    is_scratch = True

    def store(self, staged: Path, kind: str, extension: str = "parquet") -> Blob:
        if extension == "json":  # which is checked as it is read
            return super().store(staged, kind, extension)
        blob = Blob(path=layout.blob(kind, owned_name(), extension), size=staged.stat().st_size)
        self.folder.put(staged, blob.path)
        return blob

    def is_intact(self, blob: Blob) -> bool:
        return self.folder.info(blob.path) is not None


@contextmanager
def scratch_lake() -> Iterator[Lake]:
    with TemporaryDirectory(prefix="crawlsift-") as folder:
        yield ScratchLake(PassingFolder(folder))
