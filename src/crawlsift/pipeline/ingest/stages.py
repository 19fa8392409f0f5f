"""The stages that ingest a crawl, in order."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline import ingest
from crawlsift.pipeline.ingest import templates
from crawlsift.pipeline.ingest.failures import unless_failed
from crawlsift.pipeline.ingest.job import IngestJob, SketchPlan
from crawlsift.runner.context import Context
from crawlsift.runner.stage import JobKind, Stage, Task, numbered


def _by_batch(work: Workspace) -> list[Task]:
    job = work.job(IngestJob)
    return [
        Task(job.label(number), 1 + sum(job.shards[shard].size for shard in batch))
        for number, batch in enumerate(job.batches)
    ]


def _by_batch_if_lines_count(work: Workspace) -> list[Task]:
    """Otherwise no stage needs all of the crawl before `sign`, which then normalizes too."""
    return _by_batch(work) if work.job(IngestJob).line_ranges else []


def _by_range_of_lines(work: Workspace) -> list[Task]:
    job = work.job(IngestJob)
    return numbered(f"{job.name} lines", job.line_ranges)


def _by_sketch_task(unit: str) -> Callable[[Workspace], list[Task]]:
    def tasks(work: Workspace) -> list[Task]:
        plan = work.load("sketching", SketchPlan)
        return numbered(f"{plan.crawl} {unit}", plan.tasks) if plan else []

    return tasks


def _around_task(
    ctx: Context, work: Workspace, stage: Stage, number: int
) -> AbstractContextManager[None]:
    if stage is _STAGES[-1]:  # which has a failed job to end too
        return nullcontext()
    reads = stage is _NORMALIZE or (stage is _SIGN and not work.job(IngestJob).line_ranges)
    return unless_failed(work, number if reads else None)


_NORMALIZE = Stage(
    "normalize",
    lambda: ingest.normalize.normalize,
    "Copies a batch of shards into the lake, with a hash of each text and of each line.",
    "normalize",
    _by_batch_if_lines_count,
    timed_as="normalize",
    is_optional=True,
)
_SIGN = Stage(
    "sign",
    lambda: ingest.sign.sign,
    "Computes each document's MinHash signature and band keys, normalizing first if need be.",
    "sign",
    _by_batch,
)
_STAGES = (
    _NORMALIZE,
    Stage(
        "count_lines",
        lambda: templates.election.count_lines,
        "Finds the lines that many pages hold.",
        "boilerplate",
        _by_range_of_lines,
        timed_as="boilerplate",
        is_optional=True,
    ),
    Stage(
        "vote",
        lambda: templates.election.vote,
        "Has each page with content of its own vote for its common lines.",
        "boilerplate",
        _by_batch_if_lines_count,
        timed_as="boilerplate",
        is_optional=True,
    ),
    Stage(
        "elect",
        lambda: templates.election.elect,
        "Finds the lines that have enough votes to be boilerplate.",
        "boilerplate",
        _by_range_of_lines,
        timed_as="boilerplate",
        is_optional=True,
    ),
    _SIGN,
    Stage(
        "plan_sketches",
        lambda: ingest.sketching.plan_sketches,
        "Cuts the signed crawl's rows into ranges, unless the lake has their sketches.",
        "sketch",
        plans_tasks=True,
    ),
    Stage(
        "hash_keys",
        lambda: ingest.sketching.hash_keys,
        "Hashes the texts, URLs and hosts of one range of rows.",
        "sketch",
        _by_sketch_task("rows"),
        timed_as="sketch",
    ),
    Stage(
        "sketch_keys",
        lambda: ingest.sketching.sketch_keys,
        "Counts and sketches one range of those hashes. Overlaps are estimated from the sketches.",
        "sketch",
        _by_sketch_task("keys"),
        timed_as="sketch",
    ),
    Stage(
        "admit",
        lambda: ingest.admit.admit,
        "Commits the crawl to the lake, to be decided, unless too many rows are rejected or empty.",
        "admit",
    ),
)
INGEST = JobKind(__name__, "ingest", _STAGES, _around_task)
