"""The stage contract. A job is a list of stages, and a stage is a function that tasks call.

Whatever runs it walks the list and knows no stage by name: `driver.py` for threads and workers, and
`airflow/stage_tasks.py` as a DAG. Tasks meet only through the job's files, and any may run twice.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from crawlsift.errors import CrawlError, CrawlsiftError
from crawlsift.lake.workspace import Workspace
from crawlsift.runner.context import Context
from crawlsift.runner.timeline import TaskTime

if TYPE_CHECKING:
    from crawlsift.runner.shuffle import Shuffle

TaskFunction: TypeAlias = Callable[[Context, Workspace, int], Any]
"""Takes the job's workspace, and the task's number within its stage."""


class JobFailedError(CrawlError):
    """One job has failed. Other jobs go on, and so does its own last stage, which reports it."""


class UnfinishedError(CrawlsiftError):
    """An earlier task of the job has not done its part."""


class Task(NamedTuple):
    label: str
    size: int = 1
    """Its share of the work, for progress. Larger tasks start first."""


def numbered(label: str, count: int, size: int = 1) -> list[Task]:
    return [Task(f"{label} {number}/{count}", size) for number in range(1, count + 1)]


@dataclass(frozen=True)
class Stage:
    name: str
    function: Callable[[], TaskFunction]
    """Behind a lambda, so that listing the stages imports neither NumPy nor DuckDB."""
    doc: str
    step: str
    """The manual's name for it and its neighbours, and their group in a DAG."""
    partitioning: Callable[[Workspace], list[Task]] | None = None
    """Lists its tasks. Without it there is one."""
    timed_as: str = ""
    """The key of its time in a result's `seconds`."""
    is_optional: bool = False
    """Whether some jobs have no task for it."""
    plans_tasks: bool = False
    """Whether the tasks of the stages after it are unknown until it has run."""
    last_reader_of: "Callable[[], Sequence[Shuffle]]" = tuple
    """Large shuffles, which can be deleted once it has run."""

    def tasks(self, work: Workspace) -> list[Task]:
        return self.partitioning(work) if self.partitioning else [Task("")]


@dataclass(frozen=True)
class JobKind:
    module: str
    """That declares it, and which a worker imports to find it."""
    name: str
    stages: tuple[Stage, ...]
    """The last has one task, which ends the job and gives its result."""
    around_task: Callable[[Context, Workspace, Stage, int], AbstractContextManager[object]] = (
        lambda ctx, work, stage, number: nullcontext()
    )
    """For checks, and for deciding what an error means for the job."""

    def perform(self, ctx: Context, work: Workspace, stage: Stage, number: int) -> Any:
        noted_in = None if stage is self.stages[-1] else work
        started = time.time()
        timer = ctx.timed(stage.timed_as, noted_in, f"{stage.name}.{number}")
        with self.around_task(ctx, work, stage, number), timer if stage.timed_as else nullcontext():
            result = stage.function()(ctx, work, number)
        ctx.task_times.append(TaskTime(self.name, work.id, stage.name, started, time.time()))
        if noted_in:
            work.note_done(stage.name, number)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return _declared_in, (self.module,)

    def planned_after(self, stage: Stage | None) -> Sequence[Stage]:
        """The stages whose tasks are known once this one has run, or else from the start."""
        later = self.stages[self.stages.index(stage) + 1 if stage else 0 :]
        stop = next((at + 1 for at, each in enumerate(later) if each.plans_tasks), None)
        return later[:stop]


def _declared_in(module: str) -> JobKind:
    declared = vars(import_module(module)).values()
    return next(each for each in declared if isinstance(each, JobKind) and each.module == module)


def modules_on_demand(package: str) -> Callable[[str], ModuleType]:
    """A package's `__getattr__`, through which a stage names its function's module."""

    def module(name: str) -> ModuleType:
        try:
            return import_module(f"{package}.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"{package}.{name}":
                raise
            raise AttributeError(f"module {package!r} has no attribute {name!r}") from None

    return module
