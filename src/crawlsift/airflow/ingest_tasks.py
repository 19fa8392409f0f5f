"""The tasks of the ingest DAG. Each docstring is that task's page in the UI."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, TypedDict

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from crawlsift.airflow import ingest_stages, landing
from crawlsift.airflow.backfills import requests_ahead
from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.faults import fault_of, reporting_faults, unless_faulty
from crawlsift.airflow.small_ingests import small_and_large, take_through
from crawlsift.airflow.tasks import (
    Share,
    as_text,
    emit_pending,
    in_words,
    is_announced,
    label,
    log,
    most_mapped,
    running,
    skip_all_but,
    small_work_bytes,
    unless_ended,
)
from crawlsift.engine.run import Run
from crawlsift.lake.takedown import is_unfinished
from crawlsift.lake.workspace import JobGoneError, Workspace
from crawlsift.stages.ingest.batching import Batching
from crawlsift.stages.ingest.faults import FaultyJobError, task_of
from crawlsift.stages.ingest.job import IngestJob, UnfinishedError
from crawlsift.stages.ingest.plan import plan
from crawlsift.stages.ingest.templates.stages import LineStage
from crawlsift.stages.standing import standing


class Job(TypedDict):
    id: str
    crawl: str


class Batch(TypedDict):
    job: str
    number: int
    label: str
    counts_lines: bool


def select_crawls(config: LakeConfig) -> list[Job]:
    """Compares the landing folder and the settings with the lake, and starts a job for each
    crawl that needs work. It takes small jobs through all their stages by itself. The log says
    why any other crawl was passed over."""
    context = get_current_context()
    dag_run, params, instance = context["dag_run"], context["params"], context["ti"]
    is_backfill = dag_run.run_type == "backfill"
    with running(config, create=True) as run:
        lake, most = run.lake, most_mapped()
        state, settings = lake.state(), lake.settings()
        selection = landing.select(
            config,
            state,
            crawl=(params["crawl"] or "").strip(" "),
            redo=params["redo"],
            format=settings.format,
            backfill_tick=dag_run.logical_date if is_backfill else None,
        )
        batching = Batching(config.batch_size, config.batch_shards, most, range_size=1)
        planned = plan(lake, selection.requests, settings, batching, state)
        if planned.lost or planned.outdated:
            from crawlsift.stages.ingest.admit import note_faults

            note_faults(lake, settings, planned)
        for name, why in selection.passed_over.items():
            log.info("Passing over %s: %s.", as_text(name), why)
        for warning in selection.warnings + planned.warnings:
            log.warning("%s", as_text(warning))
        small, large = small_and_large(planned.jobs, small_work_bytes(config))
        errors = selection.errors | planned.errors
        jobs = _take_small(config, run, small, errors)
        if (waiting := len(jobs) + len(large) - most) > 0:
            log.warning("%d crawls are left for the next run.", waiting)
        jobs = jobs[:most]
        jobs += [_start(run, job) for job in large[: most - len(jobs)]]
        is_plain = is_backfill and not (params["crawl"] or params["redo"])
        is_ahead = is_plain and small and not jobs and _take_ahead(config, run, batching)
    instance.xcom_push("left_out", {as_text(name): as_text(why) for name, why in errors.items()})
    if not jobs:
        instance.xcom_push("return_value", jobs)
        if errors:
            skip_all_but("wake_dedup", "check_crawls")
        # The last runs of a backfill wake the dedup DAG, which then decides all at once.
        if (
            is_backfill
            and not is_ahead
            and instance.get_dr_count(dag_run.dag_id, states=["queued"])
        ):
            skip_all_but()
        skip_all_but("wake_dedup")
    return jobs


def _start(run: Run, job: IngestJob) -> Job:
    counts = {"shards": len(job.shards), "to sign": sum(map(len, job.batches))}
    log.info("Taking %s: %s", job.name, in_words(counts | {"batches": len(job.batches)}))
    return Job(id=Workspace.start(run.lake, job).id, crawl=job.name)


def _take_small(
    config: LakeConfig, run: Run, small: list[IngestJob], errors: dict[str, str]
) -> list[Job]:
    """Adds to `errors`. Returns the jobs that met a fault which a retry may mend."""
    unfinished = []
    for job in small:
        started = _start(run, job)
        try:
            take_through(config, run, Workspace(run.lake, started["id"]), job)
        except FaultyJobError as error:
            log.error("%s is left out. %s", job.name, as_text(str(error)))
            errors[job.name] = str(error)
        except Exception:
            log.exception("%s is left to the mapped tasks, which are retried.", job.name)
            unfinished.append(started)
    return unfinished


def _take_ahead(config: LakeConfig, run: Run, batching: Batching) -> bool:
    """Whether it took any. What goes wrong is left for the crawl's own run to meet and report."""
    context: Any = get_current_context()
    dag_run, room, taken = context["dag_run"], config.small_work_bytes, False

    def unfinished(ticks: list[datetime]) -> int:
        states = ["queued", "running"]
        return int(context["ti"].get_dr_count(dag_run.dag_id, logical_dates=ticks, states=states))

    try:
        ahead = list(requests_ahead(config, run.lake, dag_run.logical_date, room, unfinished))
        jobs = plan(run.lake, ahead, run.lake.settings(), batching).jobs if ahead else []
        names = {request.name for request in ahead}
        for job in small_and_large([job for job in jobs if job.name in names], room)[0]:
            if job.name not in run.lake.state().crawls:  # or its own run has been quicker
                with suppress(FaultyJobError), Workspace.held(run.lake, job) as work:
                    take_through(config, run, work, job)
                    taken = True
    except Exception:
        log.exception("The crawls of other ticks are left to their own runs.")
    return taken


def list_batches(config: LakeConfig, jobs: list[Job]) -> list[Batch]:
    """Lists the batches of shards of all the jobs. Each is one instance of normalize and sign."""
    batches = []
    with running(config) as run:
        for entry in jobs:
            with suppress(JobGoneError):
                job = Workspace(run.lake, entry["id"]).job(IngestJob)
                batches += [
                    Batch(
                        job=entry["id"],
                        number=number,
                        label=job.label(number),
                        counts_lines=bool(job.line_ranges),
                    )
                    for number in range(len(job.batches))
                ]
    return batches


def normalize(config: LakeConfig, batch: Batch) -> None:
    """Copies a batch of shards into the lake in one schema, with a hash of each text."""
    label(batch["label"])
    with unless_ended(config) as run, unless_faulty(run.lake, batch["job"]) as work:
        ingest_stages.normalize(run, work, batch["number"])


def list_lines(config: LakeConfig, batches: list[Batch]) -> list[Batch]:
    """Lists the batches in which boilerplate is to be found: none, unless a setting needs it."""
    return [batch for batch in batches if batch.get("counts_lines")]


def finding_boilerplate(stage: LineStage) -> Callable[..., None]:
    def task(config: LakeConfig, batch: Batch) -> None:
        crawl = batch["label"].partition("/")[0]
        label(f"{crawl} lines {batch['number'] + 1}" if stage.by_range else batch["label"])
        with unless_ended(config) as run, unless_faulty(run.lake, batch["job"]) as work:
            stage.perform(run, work, batch["number"])

    task.__name__, task.__doc__ = stage.name, stage.purpose
    return task


def sign(config: LakeConfig, batch: Batch) -> None:
    """Computes the MinHash signature and the band keys of every document of a batch."""
    label(batch["label"])
    with unless_ended(config) as run, unless_faulty(run.lake, batch["job"]) as work:
        ingest_stages.sign(run, work, batch["number"])


def list_shares(config: LakeConfig, jobs: list[Job] | None) -> list[Share]:
    """Shares the rows of each signed crawl out among the instances of hash_keys and sketch."""
    if not jobs:
        raise AirflowSkipException("No crawl was taken.")
    shares = []
    with running(config) as run:
        from crawlsift.stages.ingest.sketching import share_rows

        for job in jobs:
            # `admit` and `check_crawls` tell what became of a crawl that is passed over here.
            work = Workspace(run.lake, job["id"])
            with suppress(JobGoneError, FaultyJobError, UnfinishedError), task_of(work):
                tasks = share_rows(run, work, most_mapped() // len(jobs))
                shares += [
                    Share(job=work.id, crawl=job["crawl"], number=n, of=tasks) for n in range(tasks)
                ]
    return shares


def hash_keys(config: LakeConfig, share: Share) -> None:
    """Hashes the texts, URLs and hosts of one range of a crawl's rows."""
    label(f"{share['crawl']} rows {share['number'] + 1}/{share['of']}")
    with unless_ended(config) as run, unless_faulty(run.lake, share["job"]) as work:
        from crawlsift.stages.ingest.sketching import hash_keys

        hash_keys(run, work, share["number"])


def sketch(config: LakeConfig, share: Share) -> None:
    """Counts and sketches one range of those hashes. Overlaps are estimated from the sketches."""
    label(f"{share['crawl']} keys {share['number'] + 1}/{share['of']}")
    with unless_ended(config) as run, unless_faulty(run.lake, share["job"]) as work:
        from crawlsift.stages.ingest.sketching import sketch_range

        sketch_range(run, work, share["number"])


def admit(config: LakeConfig, job: Job) -> dict[str, int] | None:
    """Commits a signed crawl to the lake, where it waits to be decided, unless too many of its
    rows are rejected or empty."""
    label(job["crawl"])
    with unless_ended(config) as run, reporting_faults(run.lake, job["id"]) as work:
        return ingest_stages.admit(config, run, work)
    return None


def wake_dedup(config: LakeConfig) -> None:
    """Starts the dedup DAG if the lake has anything to decide, publish, export or announce,
    whichever run left it there. So a lost event or a failed run only delays the work."""
    with running(config) as run:
        now = standing(run.lake)
        if now.unsigned:
            raise AirflowSkipException(f"{', '.join(now.unsigned)} must be signed first.")
        is_swept = not is_unfinished(run.lake, now.state)
        if now.is_published and is_swept and is_announced(config, now.state):
            raise AirflowSkipException("The lake is up to date.")
        emit_pending(config, now)


def check_crawls(config: LakeConfig) -> None:
    """Fails, and names each crawl with its cause, if this run left any out. The others have been
    handed on by then."""
    instance = get_current_context()["ti"]
    jobs = instance.xcom_pull(task_ids="select_crawls")
    left_out = instance.xcom_pull(task_ids="select_crawls", key="left_out")
    if jobs is None or left_out is None:
        raise AirflowFailException("No crawl was taken, because select_crawls failed. See its log.")
    with running(config) as run:
        state = run.lake.state()
        for job in jobs:
            if fault := fault_of(run.lake, job["id"]):
                left_out[job["crawl"]] = fault.message
            elif Workspace(run.lake, job["id"]).load("job", IngestJob):
                left_out[job["crawl"]] = "One of its tasks failed on every try. See that one's log."
            elif job["crawl"] not in [*state.crawls, *state.removed]:
                left_out[job["crawl"]] = "Its job ended before it was admitted."
    if left_out:
        causes = "".join(f"\n{name}: {why}" for name, why in sorted(left_out.items()))
        raise AirflowFailException(
            f"Left out {', '.join(sorted(left_out))}. Once the cause is mended, clear this whole "
            f"run or start another.{causes}"
        )
    if not jobs:
        raise AirflowSkipException("No crawl needed work.")
