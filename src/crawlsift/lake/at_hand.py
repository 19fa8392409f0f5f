"""The texts that this process has just read, kept plain for it to verify from.

Decoding them again, and passing them on to the homes, costs several times as much.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crawlsift.lake.stand_ins import Spool

_MOST_OPEN_FILES = 128


class AtHand:
    def __init__(self) -> None:
        self.spools: dict[str, Spool] = {}
        """By the path of a shard's copy. Each has the first of its texts, and as a rule all."""
        self.room = 0
        """Bytes that may yet be spooled beside a lake's copies."""
        self._files = ExitStack()
        self._place: str | None = None

    @contextmanager
    def spooling(self, most_bytes: int, place: str | None) -> Iterator[None]:
        """Into files that have no names, so that no text outlasts the run, however that ends."""
        self.room, self._place = most_bytes, place
        try:
            with self._files:
                yield
        finally:
            self.room, self.spools = 0, {}

    def new_spool(self, staged: Path) -> "Spool | None":
        """For the copy that is being staged there, if there is room."""
        import pyarrow as pa

        from crawlsift.lake.stand_ins import Spool

        if self.room <= 0 or len(self.spools) >= _MOST_OPEN_FILES:
            return None
        file = self._files.enter_context(TemporaryFile(dir=self._place))  # noqa: SIM115
        self.spools[str(staged)] = Spool(staged, pa.schema({"text": pa.string()}), file)
        return self.spools[str(staged)]

    def note_stored(self, staged: Path, path: str) -> None:
        if spool := self.spools.pop(str(staged), None):
            self.spools[path] = spool
