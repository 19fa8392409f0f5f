"""The tasks of the ingest DAG. Each docstring is that task's page in the UI."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypedDict

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from crawlsift.airflow import ingest_stages, landing, taking
from crawlsift.airflow.assets import emit_pending, is_announced
from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.faults import fault_of, reporting_faults, unless_faulty
from crawlsift.airflow.small_ingests import small_and_large
from crawlsift.airflow.taking import Job
from crawlsift.airflow.tasks import (
    Share,
    label_share,
    most_mapped,
    running,
    share_out,
    skip_all_but,
    small_work_bytes,
    unless_ended,
)
from crawlsift.airflow.telling import as_text, label, log, some_of, tell
from crawlsift.lake.takedown import is_unfinished
from crawlsift.lake.workspace import JobGoneError, Workspace
from crawlsift.stages.ingest.faults import FaultyJobError, task_of
from crawlsift.stages.ingest.job import IngestJob, UnfinishedError
from crawlsift.stages.ingest.refusing import refuse
from crawlsift.stages.ingest.templates.stages import LineStage
from crawlsift.stages.standing import standing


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
    tick, most = taking.backfill_tick(), most_mapped()
    ahead, beside = [], []
    with running(config, create=True) as run:
        planned, errors = taking.plan_run(config, run)
        small, large = small_and_large(planned, small_work_bytes(config))
        jobs = taking.take_small(config, run, small, errors)
        if (waiting := len(jobs) + len(large) - most) > 0:
            log.warning("%d crawls are left for the next run.", waiting)
        jobs = jobs[:most]
        jobs += [taking.start(run, job) for job in large[: most - len(jobs)]]
        if tick and not params["crawl"] and config.landing not in errors:
            if small and not (jobs or params["redo"]):
                ahead = taking.take_ahead(config, run, tick)
            beside = taking.warn_of_neighbours(config, run, tick)
    taken = {job.name for job in planned if job.name not in errors}.union(ahead)
    done = {"takes": taken, "leaves out": errors, "does not reach": beside}
    said = "; ".join(f"{verb} {some_of(sorted(names))}" for verb, names in done.items() if names)
    label((f"{landing.covered(config, tick)}: " if tick else "") + (said or "nothing new"))
    instance.xcom_push("left_out", {as_text(name): as_text(why) for name, why in errors.items()})
    instance.xcom_push("clears", dag_run.clear_number)
    if not jobs:
        instance.xcom_push("return_value", jobs)
        if errors:
            skip_all_but("wake_dedup", "check_crawls")
        # The last runs of a backfill wake the dedup DAG, which then decides all at once.
        if tick and not ahead and instance.get_dr_count(dag_run.dag_id, states=["queued"]):
            skip_all_but()
        skip_all_but("wake_dedup")
    return jobs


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
    with unless_ended(config) as run, unless_faulty(run.lake, batch["job"], reads=True) as work:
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
                shares += share_out(work.id, job["crawl"], tasks)
    return shares


def hash_keys(config: LakeConfig, share: Share) -> None:
    """Hashes the texts, URLs and hosts of one range of a crawl's rows."""
    label_share(share, "rows")
    with unless_ended(config) as run, unless_faulty(run.lake, share["job"]) as work:
        from crawlsift.stages.ingest.sketching import hash_keys

        hash_keys(run, work, share["number"])


def sketch(config: LakeConfig, share: Share) -> None:
    """Counts and sketches one range of those hashes. Overlaps are estimated from the sketches."""
    label_share(share, "keys")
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
    handed on by then. Once it is cleared, it reads those crawls again, and hands them on too."""
    context = get_current_context()
    jobs, faults, clears = (
        context["ti"].xcom_pull(task_ids="select_crawls", key=key)
        for key in ("return_value", "left_out", "clears")
    )
    if jobs is None or faults is None:
        raise AirflowFailException("No crawl was taken, because select_crawls failed. See its log.")
    with running(config) as run:
        state, unfinished = run.lake.state(), {}
        for job in jobs:
            if fault := fault_of(run.lake, job["id"]):
                faults[job["crawl"]] = fault.message
            elif stuck := Workspace(run.lake, job["id"]).load("job", IngestJob):
                cause = "One of its tasks failed on every try. See that one's log."
                unfinished[stuck.name] = cause
                if stuck.refreshes is None:
                    refuse(run.lake, stuck.name, stuck.source, cause)
            elif job["crawl"] not in [*state.crawls, *state.removed]:
                faults[job["crawl"]] = "Its job ended before it was admitted."
        # A cause that is older than the last clear may have been mended since.
        is_dated = faults and (context["dag_run"].clear_number or 0) > (clears or 0)
        left_out = unfinished | (taking.try_again(config, run, faults) if is_dated else faults)
        if not left_out and is_dated:
            return emit_pending(config, standing(run.lake))
    if not left_out:
        raise AirflowSkipException("No crawl was left out.")
    if mended := sorted(faults.keys() - left_out.keys()):
        tell(f"Mended, and decided after the next run at the latest: {', '.join(mended)}.")
    causes = "".join(f"\n{name}: {why}" for name, why in sorted(left_out.items()))
    raise AirflowFailException(
        f"Left out {', '.join(sorted(left_out))}. Once the cause is mended, clear the failed tasks "
        f"or start another run. The settings are in {config.lake}/crawlsift.toml.{causes}"
    )
