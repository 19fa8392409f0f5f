"""Crawls that take less time to decide and trim than their tasks would take to start."""

from dataclasses import dataclass, field
from itertools import takewhile

from crawlsift.airflow.telling import log, warn
from crawlsift.lake.records import Crawl
from crawlsift.pipeline.carry.carry import carry_over
from crawlsift.pipeline.decide.job import DedupJob, next_stale
from crawlsift.pipeline.failures import LeftOutError
from crawlsift.pipeline.trim.job import TrimJob, next_untrimmed
from crawlsift.runner.run import Run

# Looking through one page of the earlier crawls takes about as long as this much source does.
_BYTES_PER_EARLIER_PAGE = 10


@dataclass
class Outcome:
    left_out: list[str] = field(default_factory=list)
    decided: list[str] = field(default_factory=list)
    trimmed: list[str] = field(default_factory=list)
    following: DedupJob | TrimJob | None = None
    """The job for this run's mapped tasks. Whatever else is stale waits for the next run."""


def take_small(run: Run, budget: int) -> Outcome:
    """Decides and then trims stale crawls, in order, while they fit in `budget` bytes together."""
    outcome, room = Outcome(), budget
    while job := _next(run):
        size = _size(run, job.crawl, budget)
        if budget and isinstance(job, DedupJob) and job.partitions == 1:
            size = min(size, budget)  # its twenty stages would only follow each other
        if size > budget:
            break
        if size > room:
            return outcome
        room -= size
        try:
            _perform(run, job)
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


def _next(run: Run) -> DedupJob | TrimJob | None:
    if carried := carry_over(run).decisions:
        log.info("The decisions of these crawls stand: %s", ", ".join(carried))
    return next_stale(run) or next_untrimmed(run)


def _size(run: Run, crawl: Crawl, budget: int) -> int:
    """Of its source and its history. It is exact only up to `budget`."""
    crawls, settings = run.lake.state().crawls, run.lake.settings()
    earlier = takewhile(lambda name: name != crawl.name, settings.ranking(crawls))
    pages = sum(crawls[name].documents for name in earlier) if settings.scope == "lake" else 0
    size = 1 + crawl.documents + pages * _BYTES_PER_EARLIER_PAGE
    return size if size > budget else size + sum(shard.size for shard in run.lake.shards(crawl))


def _perform(run: Run, job: DedupJob | TrimJob) -> None:
    from crawlsift.pipeline import update

    if isinstance(job, TrimJob):
        update.trim(run, job)
        log.info("Trimmed %s.", job.crawl.name)
    else:
        update.decide(run, job)
        log.info("Decided %s.", job.crawl.name)
