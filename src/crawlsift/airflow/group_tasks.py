"""The tasks that `dedup_group` has of its own. Each docstring is that task's page in the UI.

A DAG cannot loop, and each crawl is decided after those before it. So a run maps one job of each
kind, that of its largest crawl, and a single task does the others.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from crawlsift.airflow import ingest_planning, small_dedups
from crawlsift.airflow.config import RunConfig
from crawlsift.airflow.dedup_tasks import plan_cluster_sketches
from crawlsift.airflow.ingest_tasks import causes_and_steps, failures_of
from crawlsift.airflow.publishing_tasks import totals_of
from crawlsift.airflow.stage_tasks import Instance, Job, job_of, stages_with_tasks
from crawlsift.airflow.task_logs import as_text, warn
from crawlsift.airflow.tasks import most_mapped, running, skip_in_group, small_work_bytes
from crawlsift.errors import UsageError
from crawlsift.lake.workspace import Workspace
from crawlsift.operations.ingest import named_sources
from crawlsift.pipeline.backlog import backlog_of
from crawlsift.pipeline.decide.job import DedupJob
from crawlsift.pipeline.decide.stages import DECIDE
from crawlsift.pipeline.failures import LeftOutError
from crawlsift.pipeline.ingest.admit import note_errors
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.pipeline.ingest.refusal_notes import note_refusals
from crawlsift.pipeline.ingest.stages import INGEST
from crawlsift.pipeline.ingest.takedown import update_rules
from crawlsift.pipeline.trim.stages import TRIM
from crawlsift.runner.context import Context
from crawlsift.runner.stage import JobKind


def plan_ingest(config: RunConfig, sources: Any, changes: dict[str, Any]) -> list[Job]:
    """Compares the sources and the settings with the lake, and starts a job for each crawl that
    needs work. It takes small jobs through all their stages by itself."""
    with running(config, create=True) as ctx:
        lake, requests = ctx.lake, _requests(ctx, sources)
        lake.set_up(changes)
        update_rules(lake)
        planned = ingest_planning.plan_jobs(config, lake, requests, lake.state(), lake.settings())
        note_errors(lake, lake.settings(), planned)
        note_refusals(lake, requests, planned)
        for warning in planned.warnings:
            warn(warning)
        small, large = ingest_planning.small_and_large(planned.jobs, small_work_bytes(config))
        if len(large) > most_mapped():
            raise UsageError(f"{len(large):,} crawls at once are more than max_map_length allows.")
        jobs = ingest_planning.take_small(ctx, small, planned.errors)
        jobs += [ingest_planning.start(ctx, job) for job in large]
        needed = stages_with_tasks(INGEST, [Workspace(lake, job["id"]) for job in jobs])
    left_out = {as_text(name): as_text(why) for name, why in planned.errors.items()}
    get_current_context()["ti"].xcom_push("left_out", left_out)
    return skip_in_group(jobs, {"list_tasks", "list_jobs", *needed} if jobs else ())


def _requests(ctx: Context, sources: Any) -> list[Request]:
    if isinstance(sources, Mapping):
        given = list(sources.items())
    else:
        is_one = sources is None or isinstance(sources, str | os.PathLike)
        given = [(None, source) for source in ([sources] if is_one else sources)]
    for _, source in given:
        # Airflow's processes do not share a working directory.
        if not (
            isinstance(source, str | os.PathLike)
            and (os.path.isabs(source) or "://" in str(source))
        ):
            raise UsageError(f"The source {source!r} must be an absolute path or a URL.")
    named = named_sources(ctx.lake.folder, [source for name, source in given if name is None])
    for name, source in given:
        named |= {} if name is None else named_sources(ctx.lake.folder, [source], name)
    return [Request(name, source.url) for name, source in named.items()]


def plan_decide(config: RunConfig, plan_id: str) -> list[Job]:
    """Starts the job that decides the largest stale crawl, after deciding those that rank before
    it. If that crawl is small, it decides them all."""
    if get_current_context()["ti"].xcom_pull(task_ids=plan_id, key="left_out") is None:
        raise AirflowSkipException(
            "Nothing has been ingested, since a task before did not succeed."
        )
    return _start_largest(config, DECIDE)


def plan_trim(config: RunConfig) -> list[Job]:
    """Decides the crawls that are left. If the setting `trim` is on, it then starts the job that
    trims the largest, after trimming those that rank before it."""
    return _start_largest(config, TRIM)


def _start_largest(config: RunConfig, kind: JobKind) -> list[Job]:
    with running(config) as ctx:
        budget, now = small_work_bytes(config), backlog_of(ctx.lake)
        stale = now.undecided if kind is DECIDE else now.untrimmed
        largest = max((now.state.crawls[name].documents for name in stale), default=0)
        while (job := small_dedups.next_job(ctx)) and (isinstance(job, DedupJob) or kind is TRIM):
            is_next = (
                isinstance(job, DedupJob) == (kind is DECIDE) and job.crawl.documents >= largest
            )
            if is_next and small_dedups.size_of(ctx, job.crawl, budget) > budget:
                work = Workspace.start(ctx.lake, job)
                needed = {"list_tasks", *stages_with_tasks(kind, [work])}
                return skip_in_group([job_of(kind, work, job.crawl.name)], needed)
            with suppress(LeftOutError):  # which `finish` reports
                small_dedups.perform(ctx, job)
    return skip_in_group([])


def plan_sketch(config: RunConfig) -> list[Instance]:
    """Trims the crawls that are left, and starts a job for each large crawl that lacks the sketch
    of its clusters."""
    with running(config) as ctx:
        while job := small_dedups.next_job(ctx):
            with suppress(LeftOutError):
                small_dedups.perform(ctx, job)
    return plan_cluster_sketches(config)


def publish(config: RunConfig) -> None:
    """Shows readers the new state in one swap, after whatever another run has made stale."""
    from crawlsift.pipeline.update import bring_up_to_date

    with running(config) as ctx:
        for warning in bring_up_to_date(ctx, []).warnings:
            warn(warning)


def finish(config: RunConfig, plan_id: str) -> dict[str, Any]:
    """Returns the lake's counts. It fails, and names each crawl with its cause, if any was left
    out, so that no later task takes a part for the whole."""
    pull = get_current_context()["ti"].xcom_pull
    jobs, errors = (pull(task_ids=plan_id, key=key) for key in ("return_value", "left_out"))
    with running(config) as ctx:
        state = ctx.lake.state()
        failed, unfinished = failures_of(ctx, jobs or [])
    left_out = (
        {name: each.message for name, each in state.failures.items()} | errors | failed | unfinished
    )
    if left_out:
        step = f"Once that is fixed, clear {plan_id} and what follows it."
        raise AirflowFailException(causes_and_steps(left_out, dict.fromkeys(left_out, step)))
    return {"lake": config.lake, "export_to": config.export_to} | totals_of(state.published)
