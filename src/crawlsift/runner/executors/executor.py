"""What an executor does: it has some worker call `worker.handle` with a message."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from crawlsift.errors import CrawlsiftError

MOST_TRIES = 4
"""Of a task whose worker dies."""
PROCESS_BYTES = 500_000_000
"""What a worker takes beside its tasks' memory: Python, the libraries and the kernels."""


class Request(NamedTuple):
    """What a run asks of an executor."""

    workers: int | None
    threads: int
    memory: int
    """Both for each task."""
    needs_gpu: bool
    options: Mapping[str, Any]
    report_waiting: Callable[[str], None]


class Executor(ABC):
    workers: int
    """How many tasks run at once, as far as that is known."""
    most_submitted: int
    """How many it should be given before one has ended."""

    @abstractmethod
    def submit(self, message: bytes) -> Future[bytes]:
        """If the worker dies, another gets the message. Any thread may call this."""

    def submit_everywhere(self, message: bytes) -> list[Future[bytes]]:
        """To each machine, as far as the executor can choose those."""
        return [self.submit(message)]

    @abstractmethod
    def close(self) -> None:
        """Stops whatever is still running."""


def lost_task(hint: str = "") -> CrawlsiftError:
    return CrawlsiftError(
        f"A task lost its worker {MOST_TRIES} times, perhaps for lack of memory. Give more with "
        f"--memory, and run again: finished work is kept. {hint}".rstrip()
    )
