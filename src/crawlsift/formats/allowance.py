"""What a reader may take from the run that it works for. None of it changes a row."""

import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from crawlsift.errors import CrawlError

USUAL_WINDOW = 1 << 27
"""What `zstd` allows unasked, and more than any level of `xz` takes. Always granted."""

_freed = threading.Condition()
_held: list[int] = []
"""The long windows of the whole process."""


@dataclass(frozen=True)
class Allowance:
    memory: int = sys.maxsize
    """The run's, of which half may go to the windows of compressed files."""
    checkpoint: Callable[[], None] = lambda: None
    """Raises once the run is to stop. A reader may go through a whole file before it yields."""
    may_guess: bool = False
    """Whether rows may come under the schema of the first, for the caller can start over."""
    limit: int = sys.maxsize
    """For what has to be held whole."""

    @property
    def window_bytes(self) -> int:
        return max(self.memory // 2, USUAL_WINDOW)

    @contextmanager
    def holding(self, window: int) -> Iterator[None]:
        """Files with long windows take turns, unless they fit in parallel."""
        if window <= USUAL_WINDOW:
            yield
            return
        with _freed:
            while _held and sum(_held) + window > self.window_bytes:
                self.checkpoint()
                _freed.wait(0.1)
            _held.append(window)
        try:
            yield
        finally:
            with _freed:
                _held.remove(window)
                _freed.notify_all()


UNLIMITED = Allowance()


def require_memory(what: str, needed: int, limit: int, other_way: str) -> None:
    """Not a bad file: which files are skipped must not depend on the machine."""
    if needed > limit:
        raise CrawlError(
            f"{what} needs about {needed / 1e9:.1f} GB of memory, more than the run has. "
            f"Give it {math.ceil(needed / 1e9)}GB with --memory (in Airflow, CRAWLSIFT_MEMORY), "
            f"or {other_way}."
        )


def too_little_memory(name: str, window: int | None) -> CrawlError:
    """Not a bad file: which files are skipped must not depend on the machine."""
    size = f"a window of {window / 1e6:,.0f} MB" if window else "a long window"
    memory = f"{math.ceil(2 * window / 1e9)}GB or more" if window else "more"
    return CrawlError(
        f"{name} was compressed with {size}, which must fit in half of the run's memory. Give the "
        f"run {memory} with --memory (in Airflow, CRAWLSIFT_MEMORY), or compress the file again "
        "with the usual window."
    )
