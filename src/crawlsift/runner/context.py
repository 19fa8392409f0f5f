"""What a task has to work with: the lake, threads and memory. None of it changes a result."""

import os
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar

from pydantic import ByteSize, TypeAdapter, ValidationError

from crawlsift.errors import UsageError
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Record
from crawlsift.lake.workspace import Workspace
from crawlsift.runner.timeline import TaskTime
from crawlsift.runner.workers import Workers
from crawlsift.storage.folder import Folder

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is."""

T = TypeVar("T")
U = TypeVar("U")

_MEMORY_PER_THREAD = 500_000_000
# A thread's batches, Parquet buffers and DuckDB instance, none of which can spill.
_LEAST_MEMORY_PER_THREAD = 125_000_000
_LEAST_MEMORY = 200_000_000
_PARTITION_DOCUMENTS = 250_000
_MOST_TASKS = 1024  # each task of a stage reads a piece from each of the stage before
_ITEMS_AHEAD, _SMALL_ITEM_BYTES = 3, 8_000_000


class Context:
    def __init__(
        self,
        lake: Lake,
        *,
        threads: int | None = None,
        memory: int | str | None = None,
        executor: str | None = None,
        workers: int | None = None,
        slurm: Mapping[str, Any] | None = None,
        device: str = "cpu",
        partition_documents: int | None = None,
        most_tasks: int = _MOST_TASKS,
        progress: Progress | None = None,
    ) -> None:
        self.lake = lake
        self.started = time.time()
        self.device = device.strip().lower()
        if self.device not in ("cpu", "cuda"):
            raise UsageError(f"device is {device!r}, but must be cpu or cuda.")
        self.workers = Workers(executor, workers, slurm)
        if threads is not None and threads < 1:
            raise UsageError(f"threads is {threads}, but must be 1 or more.")
        if self.workers.are_remote:  # where the driver, as on a login node, is as one task
            asked = threads or 1
        else:
            asked = (workers * (threads or 1) if workers else threads) or _cores()
        if self.workers.name == "processes" and not workers:
            asked = max(asked, _cores())
        default_memory = max(asked, 2) * _MEMORY_PER_THREAD
        self.memory = default_memory if memory is None else _bytes(memory)
        self.memory_limit = _machine_memory() if memory is None else self.memory
        """What one thing that cannot be split may take. Unasked, that is all there is."""
        self.threads = min(asked, self.memory // _LEAST_MEMORY_PER_THREAD)
        if self.workers.are_remote:
            self.workers.threads, self.workers.memory = self.threads, self.memory
        elif self.workers.are_used:
            self.workers.use_processes(asked // (threads or 1), threads or 1, self.memory)
        self.parallel_tasks = 1
        """How many workers a job that is planned with this context should keep busy."""
        self.airflow_run: str | None = None
        # The rest is for the Arrow batches on their way through.
        self.duckdb_bytes = self.memory // 2
        self.array_bytes = self.memory // 5
        """For each of the two large things that verifying holds: signatures and shingle sets."""
        self.partition_documents = partition_documents or _PARTITION_DOCUMENTS
        self.most_tasks = min(most_tasks, _MOST_TASKS)
        """For one stage of one job."""
        self.progress: Progress = progress or (lambda label, done, total: None)
        self.seconds: Counter[str] = Counter()
        self.task_times: list[TaskTime] = []
        self.idle_databases: dict[int, list[Any]] = {}
        self.idle_arenas: list[Any] = []
        """Memory for shingle sets, used again for each crawl: fresh pages are expensive."""
        self.interrupts: set[Callable[[], None]] = set()
        self._stopping = threading.Event()
        self._busy: set[int] = set()

    def of_a_task(self) -> "Context":
        """To plan a job with: its tasks have this much, wherever they run."""
        workers = self.workers
        if not workers.are_used:
            return self
        ctx = Context(
            self.lake,
            threads=workers.threads,
            memory=workers.memory,
            partition_documents=self.partition_documents,
        )
        ctx.parallel_tasks = workers.parallel_tasks(self)
        return ctx

    def workspace(
        self, job: Record, folder: Folder | None = None
    ) -> AbstractContextManager[Workspace]:
        """For a job that this process sees to its end. By default its files are in the lake."""
        if self.workers.are_remote:
            return Workspace.resumed(self.lake, job, folder)
        return Workspace.held(self.lake, job, folder, is_shared=self.workers.are_used)

    def free_threads(self) -> int:
        """How many threads the caller may use now, itself included."""
        return max(self.threads - len(self._busy - {threading.get_ident()}), 1)

    def in_parallel(self, task: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """`map` on the free threads. An error or Ctrl-C stops the rest soon."""
        items = list(items)
        if len(items) < 2 or (threading.get_ident() in self._busy and self.free_threads() == 1):
            return [task(item) for item in self.until_stopped(items)]
        with self.thread_pool(self.free_threads()) as submit:
            return [future.result() for future in [submit(task, item) for item in items]]

    @contextmanager
    def thread_pool(self, size: int) -> Iterator[Callable[..., Future[Any]]]:
        """Gives a function that starts a call. If the block fails, all calls stop soon."""
        is_nested = threading.get_ident() in self._busy
        with ThreadPoolExecutor(size) as pool:
            try:
                yield lambda task, item: pool.submit(self._counted, task, item)
            except BaseException:
                if is_nested:  # the outer tasks go on, unless the error reaches their caller
                    pool.shutdown(cancel_futures=True)
                    raise
                self._stopping.set()
                for interrupt in list(self.interrupts):
                    with suppress(Exception):  # its query has ended meanwhile
                        interrupt()
                pool.shutdown(cancel_futures=True)
                self._stopping.clear()
                raise

    def _counted(self, task: Callable[[T], U], item: T) -> U:
        self._busy.add(threading.get_ident())
        try:
            return task(item)
        finally:
            self._busy.discard(threading.get_ident())

    def ahead(
        self, items: Iterator[T], size: Callable[[T], int] | None = None
    ) -> Generator[T, None, None]:
        """Whenever a thread is free, it makes the next items while this one is used.

        It makes several if their `size` is small, since they take uneven times. No item is None.
        Close it before anything that `items` uses.
        """
        coming: deque[Future[T | None]] = deque()
        maker, make = ThreadPoolExecutor(1), partial(next, items)
        try:
            while (item := coming.popleft().result() if coming else make(None)) is not None:
                is_at_work = bool(coming) and not coming[-1].done()
                if self.free_threads() + is_at_work > 1:
                    is_small = size is not None and size(item) <= _SMALL_ITEM_BYTES
                    more = range((_ITEMS_AHEAD if is_small else 1) - len(coming))
                    coming.extend(maker.submit(self._counted, make, None) for _ in more)
                yield item
        finally:
            maker.shutdown(cancel_futures=True)

    def checkpoint(self) -> None:
        """Long tasks call this, since only the main thread hears of Ctrl-C."""
        if self._stopping.is_set():
            raise KeyboardInterrupt

    def until_stopped(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.checkpoint()
            yield item

    def spent(
        self, stage: str, seconds: float, work: Workspace | None, part: int | str = 0
    ) -> None:
        self.seconds.update({stage: seconds})
        if work:
            work.note_seconds(stage, part, seconds)

    @contextmanager
    def timed(
        self, stage: str, work: Workspace | None = None, part: int | str = 0
    ) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.spent(stage, time.perf_counter() - started, work, part)


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return allowed or 1


def _machine_memory() -> int:
    with suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return sys.maxsize


def _bytes(memory: int | str) -> int:
    try:
        size = int(TypeAdapter(ByteSize).validate_python(memory))
    except ValidationError:
        size = 0
    if size < _LEAST_MEMORY:
        raise UsageError(f"memory is {memory!r}, but must be a size of 200MB or more, such as 2GB.")
    return size
