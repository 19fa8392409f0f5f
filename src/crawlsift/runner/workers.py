"""The driver's side of every executor: which one a run has, and handing tasks to it."""

import pickle
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from crawlsift.errors import UsageError
from crawlsift.lake.workspace import Workspace
from crawlsift.runner.executors.executor import Executor, Request

if TYPE_CHECKING:
    from crawlsift.runner.context import Context
    from crawlsift.runner.stage import JobKind, Stage

EXECUTORS = ("threads", "processes", "ray", "slurm")
_CLUSTERS = ("ray", "slurm")
# Python's lock is held for about 15% of a run, so threads gain little beyond seven cores.
_CORES_FOR_PROCESSES = 8
_BYTES_FOR_A_PROCESS, _MEMORY_FOR_A_PROCESS = 100_000_000, 500_000_000
_LEAST_MEMORY = 200_000_000


class Workers:
    """Other processes for a run's tasks. With the executor `threads` there are none."""

    def __init__(
        self, name: str | None, count: int | None, slurm: Mapping[str, Any] | None
    ) -> None:
        self.is_chosen = name is not None
        self.name = "threads" if name is None else name.strip().lower()
        if self.name not in EXECUTORS:
            raise UsageError(f"executor is {name!r}, but must be one of {', '.join(EXECUTORS)}.")
        if count is not None and count < 1:
            raise UsageError(f"workers is {count}, but must be 1 or more.")
        if slurm and self.name != "slurm":
            raise UsageError("--slurm is for --executor slurm. Give that too.")
        self.count, self._options = count, dict(slurm or {})
        self.threads = self.memory = 0
        """Of each task."""
        self._executor: Executor | None = None
        self._starting, self._users = threading.Lock(), 0

    @property
    def are_used(self) -> bool:
        return self.name != "threads"

    @property
    def are_remote(self) -> bool:
        """Whether they may be on other machines, and outlive the driver."""
        return self.name in _CLUSTERS

    def use_processes(self, count: int, threads: int, memory: int) -> None:
        """`memory` is for all of them. It limits their number, as it does that of threads."""
        self.name, self.count = "processes", max(min(count, memory // _LEAST_MEMORY), 1)
        self.threads, self.memory = threads, memory // self.count

    def choose_for(self, ctx: "Context", source_bytes: int) -> None:
        """Unless the user has: processes, where the cores and the work are worth their start."""
        worth = min(source_bytes // _BYTES_FOR_A_PROCESS, ctx.memory // _MEMORY_FOR_A_PROCESS)
        if not self.is_chosen and min(ctx.threads, worth) >= _CORES_FOR_PROCESSES:
            self.use_processes(min(ctx.threads, ctx.memory // _MEMORY_FOR_A_PROCESS), 1, ctx.memory)
        self.is_chosen = True

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        """Workers start when they are first needed, and end with the outermost of these."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users and (executor := self._executor):
                self._executor = None
                executor.close()

    def executor(self, ctx: "Context") -> Executor:
        def report_waiting(why: str) -> None:
            ctx.progress(why, 0, 1)

        with self._starting:
            if not self._executor:
                request = Request(
                    self.count,
                    self.threads,
                    self.memory,
                    ctx.device == "cuda",
                    self._options,
                    report_waiting,
                )
                self._executor = _start(self.name, request)
            return self._executor

    def parallel_tasks(self, ctx: "Context") -> int:
        """How many a job should be cut into, to keep all workers busy."""
        return self.executor(ctx).workers

    def check(self, ctx: "Context", work: Workspace, places: Sequence[str]) -> None:
        """That the workers have this version, and see the lake, the workspace and `places`."""
        if self.are_remote:
            message = self._message(ctx, work, None, places)
            for future in self.executor(ctx).submit_everywhere(message):
                take_answer(ctx, work, future.result())

    def submit(
        self, ctx: "Context", kind: "JobKind", work: Workspace, stage: "Stage", number: int
    ) -> Future[bytes]:
        task = kind, kind.stages.index(stage), number
        return self.executor(ctx).submit(self._message(ctx, work, task))

    def _message(
        self,
        ctx: "Context",
        work: Workspace,
        task: "tuple[JobKind, int, int] | None",
        places: Sequence[str] = (),
    ) -> bytes:
        from crawlsift.lake.scratch import ScratchLake
        from crawlsift.runner.worker import Call, Resources, message_of

        limit = self.memory if self.are_remote else ctx.memory_limit
        scratch = ctx.lake.scratch if isinstance(ctx.lake, ScratchLake) else None
        sizes = self.threads, self.memory, limit, ctx.partition_documents
        resources = Resources(ctx.lake.folder.url, scratch, *sizes, ctx.device)
        return message_of(Call(resources, work.address, task, tuple(places)))


def take_answer(ctx: "Context", work: Workspace, pickled: bytes) -> None:
    """Raises the task's error, if it had one."""
    answer = pickle.loads(pickled)
    if error := answer if isinstance(answer, BaseException) else answer.error:
        raise error
    ctx.task_times += answer.times
    for (stage, part), seconds in answer.seconds.items():
        ctx.spent(stage, seconds, work, part)


def _start(name: str, request: Request) -> Executor:
    try:
        if name == "ray":
            from crawlsift.runner.executors.ray import Ray

            return Ray(request)
        if name == "slurm":
            from crawlsift.runner.executors.slurm import Slurm

            return Slurm(request)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"--executor {name} needs {error.name}: install crawlsift[{name}]."
        ) from None
    from crawlsift.runner.executors.processes import Processes

    return Processes(request)
