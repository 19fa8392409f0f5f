"""Where a run reads back the texts and signatures that it has just stored.

Decoding them from Parquet, and passing the texts on to the partitions, costs several times as much
as reading a plain file. So a stored file may have a *stand-in*, which `rows.py` reads in its place.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from crawlsift.lake.records import Blob
from crawlsift.storage.folder import Folder

if TYPE_CHECKING:
    import pyarrow as pa

    from crawlsift.lake.stand_ins import StandIn

Write: TypeAlias = "Callable[[pa.RecordBatch], None]"

_MOST_OPEN_FILES = 128
_WORTH_A_SPOOL = 1_000_000


class ParquetSource(NamedTuple):
    """A local file that holds a shard's texts as they are compared."""

    root: Folder
    path: str
    stamp: str
    column: str
    has_dictionary: bool


class NewFile(NamedTuple):
    staged: Path
    kind: str
    schema: "pa.Schema"
    open_parquet: Callable[[], AbstractContextManager[Write]]
    read_back: list[str]
    """The columns that this run will read again."""
    source_bytes: int
    source: ParquetSource | None = None


class TextStore:
    """Writes Parquet, and while it has room a spool beside it."""

    def __init__(self) -> None:
        self._stand_ins: dict[str, StandIn] = {}
        """By the path of the staged file, and then of the stored one."""
        self._room = 0
        self._files = ExitStack()
        self._place: str | None = None

    @contextmanager
    def spooling(self, most_bytes: int, place: str | None) -> Iterator[None]:
        """Into files that have no names, so that no text outlasts the run, however that ends."""
        self._room = most_bytes
        self._place = place
        try:
            with self._files:
                yield
        finally:
            self._room = 0
            self._stand_ins = {k: s for k, s in self._stand_ins.items() if s.replaces_file}

    @contextmanager
    def writing(self, file: NewFile) -> Iterator[Write]:
        import pyarrow as pa

        from crawlsift.lake.stand_ins import Spool

        def write_both(batch: "pa.RecordBatch") -> None:
            write(batch)
            spool.is_whole &= self._room > 0
            if spool.is_whole:
                spool.write(own := batch.select(file.read_back))
                self._room -= own.nbytes

        spools = sum(not each.replaces_file for each in list(self._stand_ins.values()))
        has_room = self._room > 0 and spools < _MOST_OPEN_FILES
        with file.open_parquet() as write:
            if not (file.read_back and file.source_bytes >= _WORTH_A_SPOOL and has_room):
                yield write
                return
            unnamed = self._files.enter_context(TemporaryFile(dir=self._place))  # noqa: SIM115
            schema = pa.schema(map(file.schema.field, file.read_back))
            with Spool(file.staged, schema, unnamed) as spool:
                self._stand_ins[str(file.staged)] = spool
                yield write_both

    def is_a_spool(self, staged: Path) -> bool:
        from crawlsift.lake.stand_ins import Spool

        stand_in = self._stand_ins.get(str(staged))
        return isinstance(stand_in, Spool) and stand_in.replaces_file

    def note_stored(self, staged: Path, folder: Folder, path: str) -> None:
        if stand_in := self._stand_ins.pop(str(staged), None):
            stand_in.path, self._stand_ins[path] = Path(folder.url, path), stand_in

    def stand_in(self, blob: Blob) -> "StandIn | None":
        """It has the file's first rows, and as a rule all."""
        return self._stand_ins.get(blob.path)

    def for_columns(self, blob: Blob, columns: list[str] | None) -> "StandIn | None":
        """If it has these columns of every row."""
        found = self.stand_in(blob)
        if not found or found.replaces_file:
            return found
        return found if columns and {*columns} <= {*found.schema.names} and found.is_whole else None
