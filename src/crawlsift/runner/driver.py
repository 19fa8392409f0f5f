"""The driver: it takes jobs through their stages, on its own threads or on an executor's workers.

A stage with no partitioning is always its own, since those do little.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any, NamedTuple

from crawlsift.lake.workspace import Workspace
from crawlsift.runner.context import Context
from crawlsift.runner.progress import Activity
from crawlsift.runner.stage import JobFailedError, JobKind, Stage
from crawlsift.runner.workers import take_answer

_CHECKPOINT_SECONDS = 0.2


def run_job(ctx: Context, kind: JobKind, work: Workspace, label: Activity | None = None) -> Any:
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
    label: Activity | None = None,
) -> None:
    """Earlier jobs come first, and later ones use the threads that those leave idle.

    `at_end` is given each job's result or its `JobFailedError`, on the thread of its last task.
    """

    def perform(task: _Ready) -> None:
        if (task.stage.name, task.number) in task.job.done:
            return
        try:
            outcome = kind.perform(ctx, task.job.work, task.stage, task.number)
        except JobFailedError as error:
            outcome = error
        if task.stage is kind.stages[-1]:
            at_end(task.job.work, outcome)

    def start(task: _Ready) -> Future[Any]:
        if task.is_for_a_worker:
            return ctx.workers.submit(ctx, kind, task.job.work, task.stage, task.number)
        task.stage.function()  # here first, since two threads must not import a module at once
        return submit(perform, task)

    def report() -> None:
        if label:
            ctx.progress(label.at(jobs[0].stage if jobs else ""), min(done, total), total)

    jobs = [_Job(kind, work) for work in works]
    done, total = 0, sum(job.size for job in jobs)
    running: dict[Future[Any], _Ready] = {}
    report()
    with ctx.thread_pool(max(ctx.threads, 2)) as submit, ExitStack() as on_error:
        on_error.callback(lambda: [future.cancel() for future in running])
        while jobs:
            ctx.checkpoint()
            if works[0].is_shared:
                room = ctx.workers.executor(ctx).most_submitted - len(running)
            else:
                room = min(ctx.free_threads(), ctx.threads - len(running))
            ready = list(islice((task for job in jobs for task in job.ready()), room))
            if len(ready) == 1 and not (running or ready[0].is_for_a_worker):
                perform(ready[0])  # on this thread, which alone hears of Ctrl-C
                finished = ready
            else:
                for task in ready:
                    running[start(task)] = task
                finished = list(_wait_for_some(ctx, running))
            for task in finished:
                task.job.finish(task.stage)
                if task.stage is kind.stages[-1]:
                    jobs.remove(task.job)
                done += task.size
                report()


def _wait_for_some(ctx: Context, running: "dict[Future[Any], _Ready]") -> "Iterator[_Ready]":
    """Takes the tasks that have ended out of `running`, and raises the error of any."""
    while not (ended := wait(running, _CHECKPOINT_SECONDS, FIRST_COMPLETED).done):
        ctx.checkpoint()
    for future in ended:
        task, result = running.pop(future), future.result()
        if task.is_for_a_worker:
            with suppress(JobFailedError):  # which the job's last stage reports
                take_answer(ctx, task.job.work, result)
        yield task


class _Ready(NamedTuple):
    job: "_Job"
    stage: Stage
    number: int
    size: int

    @property
    def is_for_a_worker(self) -> bool:
        is_done = (self.stage.name, self.number) in self.job.done
        return self.job.work.is_shared and self.stage.partitioning is not None and not is_done


class _Job:
    """What is left to do of one job."""

    def __init__(self, kind: JobKind, work: Workspace) -> None:
        self.work, self._kind, self.done = work, kind, work.done()
        self._stages: deque[deque[_Ready]] = deque()
        self._running, self._is_partitioned = 0, False
        self._plan(after=None)
        self.stage = self._stages[0][0].stage.name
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
            yield self._stages[0].popleft()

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
        self.stage = self._stages[0][0].stage.name if self._stages else ""
