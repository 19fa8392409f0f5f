"""Planning an ingest run, and the work that a single task does on it by itself."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from airflow.sdk import get_current_context

from crawlsift.airflow import landing
from crawlsift.airflow.backfills import left_beside, missed_by_a_shift, requests_ahead
from crawlsift.airflow.config import LakeConfig, RunConfig
from crawlsift.airflow.results import log_result
from crawlsift.airflow.stage_tasks import Job, job_of
from crawlsift.airflow.task_logs import as_text, in_words, log, tell, warn
from crawlsift.airflow.tasks import most_mapped
from crawlsift.lake import refusals
from crawlsift.lake.lake import Lake
from crawlsift.lake.landed import note_landing
from crawlsift.lake.records import State
from crawlsift.lake.refusals import refuse
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.ingest.batching import Batching
from crawlsift.pipeline.ingest.failures import IngestFailedError
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.pipeline.ingest.plan import Plan, Request, plan
from crawlsift.pipeline.ingest.refusal_notes import note_refusals
from crawlsift.pipeline.ingest.stages import INGEST
from crawlsift.pipeline.ingest.takedown import update_rules
from crawlsift.runner.context import Context
from crawlsift.runner.driver import run_job
from crawlsift.settings import Settings

_SHIFTED = (
    "This backfill misses it by one tick: trigger the DAG with its name.\nCrawls' dates are in "
    "{0.timezone.key}, while the backfill form takes times in the zone that the UI shows."
)


class RunPlan(NamedTuple):
    jobs: list[IngestJob]
    errors: dict[str, str]
    """Why each crawl is left out."""
    unchanged: list[str]


def backfill_tick() -> datetime | None:
    dag_run = get_current_context()["dag_run"]
    return dag_run.logical_date if dag_run.run_type == "backfill" else None


def plan_jobs(
    config: RunConfig, lake: Lake, requests: Sequence[Request], state: State, settings: Settings
) -> Plan:
    batching = Batching(config.batch_size, config.batch_shards, most_mapped(), range_size=1)
    planned = plan(lake, requests, settings, batching, state)
    limits = {"rejected": config.max_rejected_share, "empty": config.max_empty_share}
    shares = {kind: limit for kind, limit in limits.items() if limit is not None}
    planned.jobs = [job.model_copy(update={"most_shares": shares}) for job in planned.jobs]
    return planned


def plan_run(config: LakeConfig, ctx: Context, only: Collection[str] | None = None) -> RunPlan:
    """For this run, or for `only` some of its crawls."""
    context, lake = get_current_context(), ctx.lake
    update_rules(lake)
    note_landing(lake, config.landing_folder)
    state, settings = lake.state(), lake.settings()
    crawl = landing.crawl_named(config, context["params"]["crawl"] or "")
    is_cleared = bool(context["dag_run"].clear_number)
    selection = landing.select(
        config,
        state,
        crawl=crawl,
        redo=context["params"]["redo"],
        format=settings.format,
        backfill_tick=backfill_tick(),
        is_cleared=is_cleared,
        fixed=_refused_for_errors(ctx) if is_cleared else (),
    )
    requests = [r for r in selection.requests if only is None or as_text(r.name) in only]
    planned = plan_jobs(config, lake, requests, state, settings)
    if planned.lost or planned.outdated:
        from crawlsift.pipeline.ingest.admit import note_errors

        note_errors(lake, settings, planned)
    note_refusals(lake, requests, planned)
    for name, source in selection.sources.items():
        refuse(
            lake, name, source, selection.errors[name], is_unfinished=name in selection.unfinished
        )

    for note in selection.notes:
        tell(note)
    for name, why in selection.passed_over.items():
        tell(f"Passing over {name}: {why}.")
    for warning in selection.warnings + planned.warnings:
        warn(warning)
    busy = {*planned.errors, *(job.name for job in planned.jobs)}
    if same := [request.name for request in requests if request.name not in busy]:
        tell(f"In the lake already, and unchanged: {landing.last_of(same)}.")
    errors = selection.errors | planned.errors
    if (tick := backfill_tick()) and not (crawl or selection.requests or errors):
        errors = dict.fromkeys(
            missed_by_a_shift(config, lake, tick, _runs), _SHIFTED.format(config)
        )
    if only is None:
        return RunPlan(planned.jobs, errors, same)
    errors |= {name: f"It is passed over: {why}." for name, why in selection.passed_over.items()}
    if config.landing in errors:  # so that no crawl was looked at
        return RunPlan([], dict.fromkeys(only, errors[config.landing]), [])
    jobs = [job for job in planned.jobs if job.name in only]
    errors = {as_text(name): why for name, why in errors.items() if as_text(name) in only}
    return RunPlan(jobs, errors, same)


def _refused_for_errors(ctx: Context) -> list[str]:
    notes = refusals.notes(ctx.lake).items()
    return [name for name, note in notes if note.cause and not note.is_unfinished]


def start(ctx: Context, job: IngestJob) -> Job:
    counts = {"shards": len(job.shards), "to sign": sum(map(len, job.batches))}
    log.info("Taking %s: %s", job.name, in_words(counts | {"batches": len(job.batches)}))
    return job_of(INGEST, Workspace.start(ctx.lake, job), job.name)


def small_and_large(jobs: list[IngestJob], room: int) -> tuple[list[IngestJob], list[IngestJob]]:
    """The small ones have at most one batch each, and `room` bytes of source in all."""
    small, large = [], []
    for job in jobs:
        # Finished shards count too, since sketching reads them.
        size = max(sum(shard.size for shard in job.shards), 1)
        if len(job.batches) <= 1 and size <= room:
            small.append(job)
            room -= size
        else:
            large.append(job)
    return small, large


def _run_here(ctx: Context, work: Workspace) -> None:
    log_result(ctx, run_job(ctx, INGEST, work))


def take_small(ctx: Context, small: list[IngestJob], errors: dict[str, str]) -> list[Job]:
    """Adds to `errors`. Returns the jobs that met an error which a retry may fix."""
    unfinished = []
    for job in small:
        started = start(ctx, job)
        try:
            _run_here(ctx, Workspace(ctx.lake, started["id"]))
        except IngestFailedError as error:
            warn(f"{job.name} is left out. {error}")
            errors[job.name] = str(error)
        except Exception:
            log.exception("%s is left to the mapped tasks, which are retried.", job.name)
            unfinished.append(started)
    return unfinished


def try_again(config: LakeConfig, ctx: Context, causes: dict[str, str]) -> dict[str, str]:
    """Reads crawls that this run left out before it was cleared. Returns those still left out."""
    jobs, errors, _ = plan_run(config, ctx, only=causes)
    for job in jobs:
        if len(job.batches) > 1:
            errors[job.name] = (
                f"{causes[job.name]}\nThat is what the last try said. It was not read again, since "
                f"its {len(job.batches):,} batches are too many for this one task."
            )
            continue
        try:
            with Workspace.held(ctx.lake, job) as work:
                _run_here(ctx, work)
        except IngestFailedError as error:
            errors[job.name] = str(error)
    return errors


def _runs(ticks: list[datetime], states: list[str] | None = None) -> int:
    context: Any = get_current_context()
    dag_id = context["dag_run"].dag_id
    return int(context["ti"].get_dr_count(dag_id, logical_dates=ticks, states=states))


_unfinished = partial(_runs, states=["queued", "running"])


def take_ahead(config: LakeConfig, ctx: Context, tick: datetime) -> list[str]:
    """Those that it took. What goes wrong is left for the crawl's own run to meet and report."""
    room, taken = config.small_work_bytes, []
    try:
        ahead = list(requests_ahead(config, ctx.lake, tick, room, _unfinished))
        lake = ctx.lake
        jobs = plan_jobs(config, lake, ahead, lake.state(), lake.settings()).jobs if ahead else []
        names = {request.name for request in ahead}
        for job in small_and_large([job for job in jobs if job.name in names], room)[0]:
            with suppress(IngestFailedError), Workspace.held(ctx.lake, job) as work:
                _run_here(ctx, work)
                taken.append(job.name)
    except Exception:
        log.exception("The crawls of other ticks are left to their own runs.")
    return taken


def warn_of_neighbours(config: LakeConfig, ctx: Context, tick: datetime) -> list[str]:
    if names := left_beside(config, ctx.lake, tick, _unfinished):
        warn(
            f"Dated just outside this backfill, and not in the lake: {landing.last_of(names)}. "
            f"Crawls' dates are in {config.timezone.key}, while the backfill form takes times in "
            "the zone that the UI shows. To take them, backfill a wider range."
        )
    return names
