"""All the stages in one process. The DAGs call the same functions as tasks."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from itertools import count

from crawlsift.engine.run import Run
from crawlsift.errors import CrawlsiftError, DamageError, UsageError
from crawlsift.lake.cleanup import clean_up
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Shard
from crawlsift.lake.takedown import is_unfinished
from crawlsift.lake.workspace import Workspace
from crawlsift.settings import Settings
from crawlsift.stages.carry.carry import carry_over
from crawlsift.stages.decide.job import DedupJob, next_stale
from crawlsift.stages.decide.stages import LAST_READ_BY, STAGES, LeftOutError, performer
from crawlsift.stages.first_run import sharing_compiling
from crawlsift.stages.ingest.batching import Batching
from crawlsift.stages.ingest.faults import FaultyJobError, conclude, task_of
from crawlsift.stages.ingest.job import IngestJob
from crawlsift.stages.ingest.plan import Request, plan
from crawlsift.stages.ingest.refusing import note_refusals
from crawlsift.stages.ingest.takedown import update_rules
from crawlsift.stages.ingest.templates.stages import LINE_STAGES
from crawlsift.stages.libraries import import_libraries
from crawlsift.stages.publish.publish import publish, withdraw_unerased
from crawlsift.stages.standing import held_up_warning, holding_up
from crawlsift.stages.trim import stages as trimming
from crawlsift.stages.trim.job import TrimJob, next_untrimmed

# Each round after the first follows damage that came to light, or an edit during the run.
_MOST_ROUNDS = 10
_SIGNING = "Reading and signing"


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

    def carry(self, run: Run, before: str | None = None) -> None:
        decisions, cuts = carry_over(run, before)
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


def bring_up_to_date(run: Run, requests: Sequence[Request]) -> Work:
    """Whatever fails on the way, a takedown is carried out."""
    try:
        done = _in_rounds(run, requests)
    except CrawlsiftError:
        with suppress(CrawlsiftError):  # the first error is the one to report
            _finish_takedown(run)
        raise
    if done.failed:
        _finish_takedown(run)
    return done


def _finish_takedown(run: Run) -> None:
    """Under the settings that last worked; or else with no deciding, and fewer crawls on show."""
    lake = run.lake

    def under(settings: Settings) -> Run:
        other = copy(run)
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


def _in_rounds(run: Run, requests: Sequence[Request]) -> Work:
    done = Work()
    # First too, since what it deletes may be what keeps the run from fitting on the disk.
    clean_up(run.lake, run.lake.state(), run.lake.settings().grace_hours, is_pending=True)
    for _ in range(_MOST_ROUNDS):
        fault = CrawlsiftError("The settings kept changing during the run. Run again.")
        try:
            with sharing_compiling(run, run.lake.settings()), run.lake.spooling(run.memory):
                _ingest(run, requests, done)
                requests = []
                if _decide_and_publish(run, done):
                    return done
        except DamageError as error:
            fault = error
    raise fault


def _decide_and_publish(run: Run, done: Work) -> bool:
    """False if crawls have to be signed first."""
    while True:
        _decide_stale(run, done)
        _trim_stale(run, done)
        if not publish(run).pending:
            return True
        if failing := holding_up(run.lake.state(), run.lake.settings()):
            done.warn([held_up_warning(failing)])
            return True
        if not (next_stale(run) or next_untrimmed(run)):
            return False


def _ingest(run: Run, requests: Sequence[Request], done: Work) -> None:
    update_rules(run.lake)
    settings = run.lake.settings()
    planned = plan(run.lake, requests, settings, Batching())
    note_refusals(run.lake, requests, planned)
    done.failed |= planned.errors
    done.warn(planned.warnings)
    if not (planned.jobs or planned.lost or planned.outdated):
        return

    from crawlsift.stages.ingest.admit import note_faults

    note_faults(run.lake, settings, planned)
    first = {job.name: job for job in reversed(planned.jobs)}
    _run_jobs(run, [job for job in planned.jobs if first[job.name] is job], done)
    fallbacks = [job for job in planned.jobs if first[job.name] is not job]
    _run_jobs(run, [job for job in fallbacks if job.name in done.failed], done)


def _run_jobs(run: Run, planned: list[IngestJob], done: Work) -> None:
    """Damage that comes to light is raised last, for another round to rebuild."""
    if not planned:
        return
    import_libraries(planned[0].settings, {format for job in planned for format in job.formats})
    if not run.lake.is_scratch:
        import_module("datasketches")
    with ExitStack() as stack:
        by_name = {job.name: job for job in planned}
        ranked = [by_name[name] for name in planned[0].settings.ranking(by_name)]
        jobs = [(job, stack.enter_context(Workspace.held(run.lake, job))) for job in ranked]
        _Ingestion(run, jobs, done).run_all()


class _Ingestion:
    """Signs the batches of all crawls side by side, the earliest crawl's first.

    Deciding has steps that one thread must take alone. So while later crawls are being signed,
    one of the threads admits and decides the earlier ones, and no core waits.
    """

    def __init__(self, run: Run, jobs: list[tuple[IngestJob, Workspace]], done: Work) -> None:
        self._run, self._done = run, done
        self._waiting = deque(jobs)
        self._resumed = run.lake.remembered()
        self._unsigned = {
            (job.name, batch): sum(job.shards[number].size for number in shards)
            for job, _ in jobs
            for batch, shards in enumerate(job.batches)
        }
        self._total = self._bytes_left = sum(self._unsigned.values())
        self._batches_left = Counter(name for name, _ in self._unsigned)
        self._workspaces = {job.name: work for job, work in jobs}
        self._any_failed = False
        self._damage: DamageError | None = None
        self._counting, self._advancing = threading.Lock(), threading.Lock()

    def run_all(self) -> None:
        self._find_boilerplate()
        if self._unsigned:
            self._run.progress(_SIGNING, 0, self._total)
        # A crawl's largest batches go first, so that no core waits long for its last.
        rank = {name: at for at, name in enumerate(self._workspaces)}
        order = sorted(self._unsigned, key=lambda task: (rank[task[0]], -self._unsigned[task]))
        self._run.side_by_side(self._sign, order)
        while self._waiting:
            self._admit(*self._waiting.popleft())
        if self._damage:
            raise self._damage

    def _find_boilerplate(self) -> None:
        """Each stage needs all of the one before, so the crawls go through them together."""
        jobs = [(job, work) for job, work in self._waiting if job.line_ranges]
        if not jobs:
            return
        from crawlsift.stages.ingest.normalize import normalize

        names = {job.name for job, _ in jobs}
        batches = sorted(
            (t for t in self._unsigned if t[0] in names), key=lambda t: -self._unsigned[t]
        )
        self._all("Reading", normalize, [(self._workspaces[name], n) for name, n in batches])
        for stage in LINE_STAGES:
            parts = [(work, part) for job, work in jobs for part in range(stage.parts(job))]
            self._all("Finding boilerplate", stage.perform, parts)

    def _all(
        self, label: str, task: Callable[..., object], parts: list[tuple[Workspace, int]]
    ) -> None:
        finished = count(1)

        def attempt(part: tuple[Workspace, int]) -> None:
            self._attempt(task, *part)
            self._run.progress(label, next(finished), len(parts))

        self._run.progress(label, 0, len(parts))
        self._run.side_by_side(attempt, parts)

    def _sign(self, task: tuple[str, int]) -> None:
        from crawlsift.stages.ingest.sign import sign

        name, batch = task
        self._attempt(sign, self._workspaces[name], batch)
        with self._counting:
            self._batches_left[name] -= 1
            self._bytes_left -= self._unsigned[task]
            self._run.progress(_SIGNING, self._total - self._bytes_left, self._total)
        if self._advancing.acquire(blocking=False):
            try:
                self._advance()
            finally:
                self._advancing.release()

    def _attempt(self, task: Callable[..., object], work: Workspace, *part: int) -> None:
        try:
            with task_of(work):
                task(self._run, work, *part)
        except FaultyJobError:  # which is reported as the job ends
            self._any_failed = True

    def _advance(self) -> None:
        while self._batches_left.total() and not self._batches_left[self._waiting[0][0].name]:
            self._admit(*self._waiting.popleft())
            if not self._waiting or self._any_failed:
                return
            # These faults may pass once all crawls are in; if not, they are met again then.
            with suppress(UsageError, DamageError):
                _decide_stale(self._run, self._done, before=self._waiting[0][0].name)

    def _admit(self, job: IngestJob, work: Workspace) -> None:
        from crawlsift.stages.ingest.sketching import sketch

        run, done = self._run, self._done
        self._attempt(sketch, work)
        try:
            crawl = conclude(run, work)
        except FaultyJobError as error:
            if error.fault.is_damage:
                self._damage = DamageError(str(error))
            else:
                done.failed[job.name] = str(error)
            return
        done.count(job, run.lake.shards(crawl), self._resumed)
        done.warn(f"{job.name}: skipped a file. {why}" for why in crawl.skipped.values())


def _decide_stale(run: Run, done: Work, before: str | None = None) -> None:
    done.carry(run, before)
    while job := next_stale(run, run.threads, expects_more=before is not None):
        if before is not None and not job.settings.ranks_before(job.crawl.name, before):
            return
        try:
            decide(run, job)
        except LeftOutError as error:
            done.failed[job.crawl.name] = str(error)
            continue
        if job.crawl.name not in done.decided:
            done.decided.append(job.crawl.name)
        done.carry(run, before)


def decide(run: Run, job: DedupJob) -> None:
    label, stages = f"Deciding {job.crawl.name}", [s for s in STAGES if s.partitions(job)]
    with Workspace.held(run.lake, job) as work:
        perform = performer(run, work)
        for finished, stage in enumerate(run.until_stopped(stages)):
            run.progress(label, finished, len(stages))
            if stage.partitions(job) == 1:
                perform(stage, 0)
            else:
                run.side_by_side(partial(perform, stage), range(stage.partitions(job)))
            if job.partitions > 1 and stage.name in LAST_READ_BY:
                work.delete_pieces(LAST_READ_BY[stage.name])
        run.progress(label, len(stages), len(stages))


def _trim_stale(run: Run, done: Work) -> None:
    while job := next_untrimmed(run):
        try:
            trim(run, job)
        except LeftOutError as error:
            done.failed[job.crawl.name] = str(error)
            continue
        if job.crawl.name not in done.trimmed:
            done.trimmed.append(job.crawl.name)
        done.carry(run)


def trim(run: Run, job: TrimJob) -> None:
    import_libraries(job.settings)
    label, stages = f"Trimming {job.crawl.name}", trimming.STAGES
    with Workspace.held(run.lake, job) as work:
        for finished, stage in enumerate(stages):
            run.progress(label, finished, len(stages))
            partitions = range(job.partitions if stage.share else 1)
            run.side_by_side(partial(trimming.perform, run, work, stage), partitions)
        run.progress(label, len(stages), len(stages))
