"""The executor for one process: it runs the tasks of jobs on threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import Any, NamedTuple

from crawlsift.lake.workspace import Workspace
from crawlsift.runner.context import Context
from crawlsift.runner.stage import JobFailedError, JobKind, Stage


def run_job(ctx: Context, kind: JobKind, work: Workspace, label: str = "") -> Any:
    """Gives the job's result. With a `label`, it reports its progress."""
    outcomes = []
    run_jobs(ctx, kind, [work], lambda _, outcome: outcomes.append(outcome), label)
    if isinstance(outcomes[0], JobFailedError):
        raise outcomes[0]
    return outcomes[0]


def run_jobs(
    ctx: Context,
    kind: JobKind,
    works: Sequence[Workspace],
    at_end: Callable[[Workspace, Any], None],
    label: str = "",
) -> None:
    """Earlier jobs come first, and later ones use the threads that those leave idle.

    `at_end` is given each job's result or its `JobFailedError`, on the thread of its last task.
    """

    def perform(task: _Ready) -> None:
        try:
            outcome = kind.perform(ctx, task.job.work, task.stage, task.number)
        except JobFailedError as error:
            outcome = error
        if task.stage is kind.stages[-1]:
            at_end(task.job.work, outcome)

    jobs = [_Job(kind, work) for work in works]
    done, total = 0, sum(job.size for job in jobs)
    running: dict[Future[None], _Ready] = {}
    report = ctx.progress if label else lambda *_: None
    report(label, 0, total)
    with ctx.thread_pool(ctx.threads) as submit:
        while jobs:
            ctx.checkpoint()
            room = min(ctx.free_threads(), ctx.threads - len(running))
            ready = list(islice((task for job in jobs for task in job.ready()), room))
            if len(ready) == 1 and not running:  # on this thread, which alone hears of Ctrl-C
                perform(ready[0])
                finished = ready
            else:
                running |= {submit(perform, task): task for task in ready}
                futures = wait(running, return_when=FIRST_COMPLETED).done
                for future in futures:
                    future.result()
                finished = [running.pop(future) for future in futures]
            for task in finished:
                task.job.finish(task.stage)
                if task.stage is kind.stages[-1]:
                    jobs.remove(task.job)
                report(label, min(done := done + task.size, total), total)


class _Ready(NamedTuple):
    job: "_Job"
    stage: Stage
    number: int
    size: int


class _Job:
    """What is left to do of one job."""

    def __init__(self, kind: JobKind, work: Workspace) -> None:
        self.work, self._kind = work, kind
        self._stages: deque[deque[_Ready]] = deque()
        self._running, self._is_partitioned = 0, False
        self._plan(after=None)
        self.size = sum(task.size for tasks in self._stages for task in tasks)

    def _plan(self, after: Stage | None) -> None:
        for stage in self._kind.planned_after(after):
            sizes = [task.size for task in stage.tasks(self.work)]
            tasks = (_Ready(self, stage, number, size) for number, size in enumerate(sizes))
            if sizes:
                self._stages.append(deque(sorted(tasks, key=lambda task: -task.size)))
            self._is_partitioned |= len(sizes) > 1

    def ready(self) -> Iterator[_Ready]:
        """The tasks of the current stage. Each counts as started once it is taken."""
        while self._stages[0]:
            self._running += 1
            task = self._stages[0].popleft()
            task.stage.function()  # which imports its module, as two threads must not do at once
            yield task

    def finish(self, stage: Stage) -> None:
        self._running -= 1
        if self._running or self._stages[0]:
            return
        self._stages.popleft()
        # Not in a job whose tasks someone may clear, and so run again.
        if self._is_partitioned and self.work.is_held and (shuffles := stage.last_reader_of()):
            self.work.delete_pieces(shuffle.name for shuffle in shuffles)
        if stage.plans_tasks:
            self._plan(after=stage)
