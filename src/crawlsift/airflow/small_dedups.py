"""Crawls that take less time to decide and trim than their tasks would take to start."""

from dataclasses import dataclass, field
from itertools import takewhile

from crawlsift.airflow.task_logs import log, warn
from crawlsift.lake.records import Crawl
from crawlsift.pipeline.carry.carry import carry_over
from crawlsift.pipeline.decide.job import DedupJob, next_stale
from crawlsift.pipeline.failures import LeftOutError
from crawlsift.pipeline.trim.job import TrimJob, next_untrimmed
from crawlsift.runner.context import Context

# Looking through one page of the earlier crawls takes about as long as this much source does.
_BYTES_PER_EARLIER_PAGE = 10


@dataclass
class Outcome:
    left_out: list[str] = field(default_factory=list)
    decided: list[str] = field(default_factory=list)
    trimmed: list[str] = field(default_factory=list)
    following: DedupJob | TrimJob | None = None
    """The job for this run's mapped tasks. Whatever else is stale waits for the next run."""


def take_small(ctx: Context, budget: int) -> Outcome:
    """Decides and then trims stale crawls, in order, while they fit in `budget` bytes together."""
    outcome, room = Outcome(), budget
    while job := next_job(ctx):
        size = size_of(ctx, job.crawl, budget)
        if budget and isinstance(job, DedupJob) and job.tasks == 1:
            size = min(size, budget)  # its twenty stages would only follow each other
        if size > budget:
            break
        if size > room:
            return outcome
        room -= size
        try:
            perform(ctx, job)
            done = outcome.decided if isinstance(job, DedupJob) else outcome.trimmed
            done.append(job.crawl.name)
        except LeftOutError as error:
            warn(f"{job.crawl.name} is left out. {error}")
            outcome.left_out.append(job.crawl.name)
        except Exception:
            log.exception("%s is left to the mapped tasks, which are retried.", job.crawl.name)
            break
    # `check_crawl` runs only where the mapped tasks are skipped.
    if not outcome.left_out:
        outcome.following = job
    return outcome


def next_job(ctx: Context) -> DedupJob | TrimJob | None:
    if carried := carry_over(ctx).decisions:
        log.info("The decisions of these crawls stand: %s", ", ".join(carried))
    return next_stale(ctx) or next_untrimmed(ctx)


def size_of(ctx: Context, crawl: Crawl, budget: int) -> int:
    """Of its source and its history. It is exact only up to `budget`."""
    crawls, settings = ctx.lake.state().crawls, ctx.lake.settings()
    earlier = takewhile(lambda name: name != crawl.name, settings.ranking(crawls))
    pages = sum(crawls[name].documents for name in earlier) if settings.compares_crawls else 0
    size = 1 + crawl.documents + pages * _BYTES_PER_EARLIER_PAGE
    return size if size > budget else size + sum(shard.size for shard in ctx.lake.shards(crawl))


def perform(ctx: Context, job: DedupJob | TrimJob) -> None:
    from crawlsift.pipeline import update

    if isinstance(job, TrimJob):
        update.trim(ctx, job)
        log.info("Trimmed %s.", job.crawl.name)
    else:
        update.decide(ctx, job)
        log.info("Decided %s.", job.crawl.name)
