"""Bringing a lake up to date in one process: which jobs run, and in what order."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import dataclass, field
from importlib import import_module

from crawlsift.errors import CrawlsiftError, DamageError, UsageError
from crawlsift.lake.cleanup import clean_up
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Crawl, Shard
from crawlsift.lake.takedown import is_unfinished
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.backlog import backlog_of, held_up_warning, holding_up
from crawlsift.pipeline.carry.carry import carry_over
from crawlsift.pipeline.decide.job import DedupJob, next_stale
from crawlsift.pipeline.decide.stages import DECIDE
from crawlsift.pipeline.failures import LeftOutError
from crawlsift.pipeline.first_run import sharing_compiling
from crawlsift.pipeline.ingest.batching import Batching
from crawlsift.pipeline.ingest.failures import IngestFailedError
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.pipeline.ingest.plan import Request, plan
from crawlsift.pipeline.ingest.refusal_notes import note_refusals
from crawlsift.pipeline.ingest.stages import INGEST
from crawlsift.pipeline.ingest.takedown import update_rules
from crawlsift.pipeline.libraries import import_libraries
from crawlsift.pipeline.publish.publish import publish, withdraw_unerased
from crawlsift.pipeline.trim.job import TrimJob, next_untrimmed
from crawlsift.pipeline.trim.stages import TRIM
from crawlsift.runner.context import Context
from crawlsift.runner.driver import run_job, run_jobs
from crawlsift.runner.heartbeat import showing_progress
from crawlsift.runner.progress import Activity
from crawlsift.settings import Settings

# Each round after the first follows damage that came to light, or an edit during the run.
_MOST_ROUNDS = 10


@dataclass
class Work:
    """What a run did."""

    signed: dict[str, int] = field(default_factory=dict)
    """The number of shards of each crawl that were copied or signed."""
    decided: list[str] = field(default_factory=list)
    trimmed: list[str] = field(default_factory=list)
    carried: list[str] = field(default_factory=list)
    """Those among the decided that needed no job, for no change before them reaches them."""
    carried_cuts: list[str] = field(default_factory=list)
    """Likewise among the trimmed."""
    failed: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def warn(self, warnings: Iterable[str]) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *warnings]))

    def carry(self, ctx: Context, before: str | None = None) -> None:
        decisions, cuts = carry_over(ctx, before)
        self.carried += [name for name in decisions if name not in self.decided]
        self.decided += [name for name in decisions if name not in self.decided]
        self.carried_cuts += [name for name in cuts if name not in self.trimmed]
        self.trimmed += [name for name in cuts if name not in self.trimmed]

    def count(self, job: IngestJob, shards: list[Shard], resumed: set[str]) -> None:
        had = resumed | {
            r.fingerprint for s in job.shards for r in (s.documents, s.signatures) if r
        }
        new = sum(not had >= {s.documents.fingerprint, s.signatures.fingerprint} for s in shards)
        if new:
            self.signed[job.name] = self.signed.get(job.name, 0) + new


def bring_up_to_date(ctx: Context, requests: Sequence[Request]) -> Work:
    """Whatever fails on the way, a takedown is carried out."""
    with ctx.workers.kept_alive(), showing_progress(ctx):
        return _with_takedown(ctx, requests)


def _with_takedown(ctx: Context, requests: Sequence[Request]) -> Work:
    try:
        done = _in_rounds(ctx, requests)
    except CrawlsiftError:
        with suppress(CrawlsiftError):  # the first error is the one to report
            _finish_takedown(ctx)
        raise
    if done.failed:
        _finish_takedown(ctx)
    return done


def _finish_takedown(ctx: Context) -> None:
    """Under the settings that last worked; or else with no deciding, and fewer crawls on show."""
    lake = ctx.lake

    def under(settings: Settings) -> Context:
        other = copy(ctx)
        other.lake = Lake(lake.folder, settings)
        return other

    if not is_unfinished(lake, state := lake.state()):
        return
    if state.published.crawls:
        with suppress(CrawlsiftError):
            _in_rounds(under(state.published.settings), [])
    if is_unfinished(lake, state := lake.state()):
        plain = under(Settings())  # which needs no model, plug-in or column
        for job in plan(plain.lake, [], Settings(), Batching()).jobs:
            if job.refreshes and state.crawls[job.name].rules != state.rules:
                _run_jobs(plain, [job], Work())
        withdraw_unerased(lake)


def _in_rounds(ctx: Context, requests: Sequence[Request]) -> Work:
    done = Work()
    # First too, since what it deletes may be what keeps the run from fitting on the disk.
    clean_up(ctx.lake, ctx.lake.state(), ctx.lake.settings().grace_hours, is_pending=True)
    for _ in range(_MOST_ROUNDS):
        last = CrawlsiftError("The settings kept changing during the run. Run again.")
        try:
            with sharing_compiling(ctx, ctx.lake.settings()), ctx.lake.spooling(ctx.memory):
                _ingest(ctx, requests, done)
                requests = []
                if _decide_and_publish(ctx, done):
                    return done
        except DamageError as error:
            last = error
    raise last


def _decide_and_publish(ctx: Context, done: Work) -> bool:
    """False if crawls have to be signed first."""
    while True:
        _decide_stale(ctx, done)
        _trim_stale(ctx, done)
        if not publish(ctx).pending:
            return True
        if failing := holding_up(ctx.lake.state(), ctx.lake.settings()):
            done.warn([held_up_warning(failing)])
            return True
        if not (next_stale(ctx) or next_untrimmed(ctx)):
            return False


def _ingest(ctx: Context, requests: Sequence[Request], done: Work) -> None:
    update_rules(ctx.lake)
    settings = ctx.lake.settings()
    # Each task reads a piece from each of the stage before, which on a cluster is a request.
    batching = Batching(most=ctx.most_tasks) if ctx.workers.are_remote else Batching()
    planned = plan(ctx.lake, requests, settings, batching)
    ctx.workers.choose_for(ctx, sum(job.unfinished_bytes for job in planned.jobs))
    note_refusals(ctx.lake, requests, planned)
    done.failed |= planned.errors
    done.warn(planned.warnings)
    if not (planned.jobs or planned.lost or planned.outdated):
        return

    from crawlsift.pipeline.ingest.admit import note_errors

    note_errors(ctx.lake, settings, planned)
    first = {job.name: job for job in reversed(planned.jobs)}
    _run_jobs(ctx, [job for job in planned.jobs if first[job.name] is job], done)
    fallbacks = [job for job in planned.jobs if first[job.name] is not job]
    _run_jobs(ctx, [job for job in fallbacks if job.name in done.failed], done)


def _run_jobs(ctx: Context, planned: list[IngestJob], done: Work) -> None:
    """Damage that comes to light is raised last, for another round to rebuild."""
    if not planned:
        return
    import_libraries(planned[0].settings, {format for job in planned for format in job.formats})
    if ctx.device == "cuda" and not ctx.workers.are_remote:  # whose driver needs no card
        import_module("crawlsift.minhash.cuda").checked_card(planned[0].settings.text_options)
    if not ctx.lake.is_scratch:
        import_module("datasketches")
    by_name = {job.name: job for job in planned}
    ranked = [by_name[name] for name in planned[0].settings.ranking(by_name)]
    with ExitStack() as stack:
        jobs = {stack.enter_context(ctx.workspace(job)): job for job in ranked}
        ending = _Ending(ctx, jobs, done)
        sources = [job.root for job in planned if any(shard.must_read for shard in job.shards)]
        ctx.workers.check(ctx, next(iter(jobs)), [*sources, *ctx.lake.references.lakes])
        size = sum(job.unfinished_bytes for job in planned)
        label = Activity("Reading and signing", size, "bytes")
        run_jobs(ctx, INGEST, list(jobs), ending.of_job, label)
    if ending.damage:
        raise ending.damage


class _Ending:
    """What follows each ingest job.

    Deciding has stages that one thread must take alone. So while later crawls are being signed,
    one of the threads decides the earlier ones, and no core waits.
    """

    def __init__(self, ctx: Context, jobs: dict[Workspace, IngestJob], done: Work) -> None:
        self.damage: DamageError | None = None
        self._ctx, self._unfinished, self._done = ctx, dict(jobs), done
        self._resumed = ctx.lake.remembered()
        self._noting, self._deciding = threading.Lock(), threading.Lock()

    def of_job(self, work: Workspace, outcome: Crawl | IngestFailedError) -> None:
        ctx, done = self._ctx, self._done
        with self._noting:
            job = self._unfinished.pop(work)
            following = next(iter(self._unfinished.values()), None)
            if isinstance(outcome, Crawl):
                done.count(job, ctx.lake.shards(outcome), self._resumed)
                done.warn(f"{job.name}: skipped a file. {why}" for why in outcome.skipped.values())
            elif outcome.failure.is_damage:
                self.damage = DamageError(str(outcome))
            else:
                done.failed[job.name] = str(outcome)
        if following and not (self.damage or done.failed) and self._deciding.acquire(False):
            try:
                # These errors may pass once all crawls are in; if not, they are met again then.
                with suppress(UsageError, DamageError):
                    _decide_stale(ctx, done, before=following.name)
            finally:
                self._deciding.release()


def _decide_stale(ctx: Context, done: Work, before: str | None = None) -> None:
    done.carry(ctx, before)
    while job := _next_stale(ctx, expects_more=before is not None):
        if before is not None and not job.settings.ranks_before(job.crawl.name, before):
            return
        try:
            decide(ctx, job)
        except LeftOutError as error:
            done.failed[job.crawl.name] = str(error)
            continue
        if job.crawl.name not in done.decided:
            done.decided.append(job.crawl.name)
        done.carry(ctx, before)


def _next_stale(ctx: Context, expects_more: bool) -> DedupJob | None:
    if ctx.workers.are_used and not backlog_of(ctx.lake).undecided:
        return None  # which needs no worker started
    return next_stale(ctx.of_a_task(), 1 if ctx.workers.are_used else ctx.threads, expects_more)


def decide(ctx: Context, job: DedupJob) -> None:
    import_libraries(job.settings)
    with ctx.workspace(job) as work:
        run_job(
            ctx,
            DECIDE,
            work,
            Activity(f"Deciding {job.crawl.name}", job.crawl.documents, "documents"),
        )


def _trim_stale(ctx: Context, done: Work) -> None:
    while job := next_untrimmed(ctx):
        if ctx.workers.are_used:  # which need not start unless there is a job
            job = next_untrimmed(ctx.of_a_task()) or job
        try:
            trim(ctx, job)
        except LeftOutError as error:
            done.failed[job.crawl.name] = str(error)
            continue
        if job.crawl.name not in done.trimmed:
            done.trimmed.append(job.crawl.name)
        done.carry(ctx)


def trim(ctx: Context, job: TrimJob) -> None:
    import_libraries(job.settings)
    with ctx.workspace(job) as work:
        run_job(
            ctx,
            TRIM,
            work,
            Activity(f"Trimming {job.crawl.name}", job.crawl.documents, "documents"),
        )
