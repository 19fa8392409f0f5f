"""The stages that trim a crawl, in order."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline import trim
from crawlsift.pipeline.failures import handling_errors
from crawlsift.pipeline.libraries import import_libraries
from crawlsift.pipeline.trim.job import ROUNDS, TrimJob
from crawlsift.runner.context import Context
from crawlsift.runner.stage import JobKind, Stage, Task, numbered


def _by(
    unit: str, is_needed: Callable[[TrimJob], bool] = lambda job: True
) -> Callable[[Workspace], list[Task]]:
    def tasks(work: Workspace) -> list[Task]:
        job = work.job(TrimJob)
        return numbered(f"{job.crawl.name} {unit}", job.partitions if is_needed(job) else 0)

    return tasks


def _follow_round(number: int) -> Stage:
    return Stage(
        f"follow_cuts_{number}",
        lambda: partial(trim.follow.follow_cuts, turn=number),
        "Follows each cut passage whose first copy is cut too, towards where its text stays.",
        "trim",
        _by("ranks", lambda job: job.has_rounds),
        timed_as="follow",
        is_optional=True,
    )


def _around_task(
    ctx: Context, work: Workspace, stage: Stage, number: int
) -> AbstractContextManager[None]:
    import_libraries()
    return handling_errors(ctx, work, work.job(TrimJob), stage)


_STAGES = (
    Stage(
        "hash_units",
        lambda: trim.occurrences.hash_units,
        "Hashes the lines or passages of the kept documents.",
        "trim",
        _by("rows", lambda job: job.finds_repeats),
        timed_as="sight",
        is_optional=True,
    ),
    Stage(
        "find_first_occurrences",
        lambda: trim.match.find_first_occurrences,
        "Finds where each first occurs, in this crawl or an earlier one.",
        "trim",
        _by("keys", lambda job: job.finds_repeats),
        timed_as="match",
        is_optional=True,
    ),
    Stage(
        "find_cuts",
        lambda: trim.cut.find_cuts,
        "Turns the repeats in each kept document into cuts, and stores what stays.",
        "trim",
        _by("rows"),
        timed_as="cut",
    ),
    *map(_follow_round, range(1, ROUNDS + 1)),
    Stage(
        "store_cuts",
        lambda: trim.store.store_cuts,
        "Stores the cuts, each with where its text stays.",
        "trim",
        _by("ranks"),
        timed_as="store",
    ),
    Stage(
        "record_cuts",
        lambda: trim.record.record_cuts,
        "Ends the job. Readers see the cuts once they are published.",
        "trim",
        timed_as="settle",
    ),
)
TRIM = JobKind(__name__, "trim", _STAGES, _around_task)
