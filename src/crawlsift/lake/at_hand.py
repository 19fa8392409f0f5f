"""The texts and signatures that this process has just stored, kept plain for it to decide from.

Decoding them again, and passing the texts on to the homes, costs several times as much.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

    from crawlsift.lake.stand_ins import Spool

_MOST_OPEN_FILES = 128
_WORTH_A_SPOOL = 1_000_000


class AtHand:
    def __init__(self) -> None:
        self.spools: dict[str, Spool] = {}
        """By the path of a stored file. Each has its first rows, and as a rule all."""
        self._room = 0
        self._files = ExitStack()
        self._place: str | None = None

    @contextmanager
    def spooling(self, most_bytes: int, place: str | None) -> Iterator[None]:
        """Into files that have no names, so that no text outlasts the run, however that ends."""
        self._room, self._place = most_bytes, place
        try:
            with self._files:
                yield
        finally:
            self._room, self.spools = 0, {}

    @contextmanager
    def beside(
        self, staged: Path, schema: "pa.Schema", source_bytes: int
    ) -> Iterator[Callable[["pa.RecordBatch"], None]]:
        """Gives what spools these columns of a staged file's rows, for as long as there is room."""
        from crawlsift.lake.stand_ins import Spool

        if source_bytes < _WORTH_A_SPOOL or self._room <= 0 or len(self.spools) >= _MOST_OPEN_FILES:
            yield lambda batch: None
            return

        def write(batch: "pa.RecordBatch") -> None:
            spool.is_whole &= self._room > 0
            if spool.is_whole:
                spool.write(own := batch.select(schema.names))
                self._room -= own.nbytes

        file = self._files.enter_context(TemporaryFile(dir=self._place))  # noqa: SIM115
        with Spool(staged, schema, file) as spool:
            self.spools[str(staged)] = spool
            yield write

    def note_stored(self, staged: Path, path: str) -> None:
        if spool := self.spools.pop(str(staged), None):
            self.spools[path] = spool

    def whole(self, path: str, columns: list[str] | None) -> "Spool | None":
        """If it has these columns of every row."""
        spool = self.spools.get(path)
        has_columns = spool and columns and {*columns} <= {*spool.schema.names}
        return spool if spool and has_columns and spool.is_whole else None
