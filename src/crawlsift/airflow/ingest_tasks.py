"""The tasks of the ingest DAG. Each docstring is that task's page in the UI."""

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from crawlsift.airflow import ingest_planning, landing
from crawlsift.airflow.assets import emit_pending, is_announced, start_run
from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.stage_tasks import Job, failure_of, stages_with_tasks
from crawlsift.airflow.task_logs import as_text, in_short, label, log, tell
from crawlsift.airflow.tasks import from_on, most_mapped, running, skip_all_but, small_work_bytes
from crawlsift.lake import refusals
from crawlsift.lake.refusals import refuse
from crawlsift.lake.takedown import is_unfinished
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.backlog import backlog_of
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.pipeline.ingest.stages import INGEST
from crawlsift.runner.context import Context


def select_crawls(config: LakeConfig) -> list[Job]:
    """Compares the landing folder and the settings with the lake, and starts a job for each
    crawl that needs work. It takes small jobs through all their stages by itself. The log says
    why any other crawl was passed over."""
    context = get_current_context()
    dag_run, params, instance = context["dag_run"], context["params"], context["ti"]
    tick, most = ingest_planning.backfill_tick(), most_mapped()
    ahead, beside = [], []
    with running(config, create=True) as run:
        planned, errors, unchanged = ingest_planning.plan_run(config, run)
        small, large = ingest_planning.small_and_large(planned, small_work_bytes(config))
        jobs = ingest_planning.take_small(run, small, errors)
        if (waiting := len(jobs) + len(large) - most) > 0:
            log.warning("%d crawls are left for the next run.", waiting)
        jobs = jobs[:most]
        jobs += [ingest_planning.start(run, job) for job in large[: most - len(jobs)]]
        works = [Workspace(run.lake, job["id"]) for job in jobs]
        idle = {stage.name for stage in INGEST.stages} - stages_with_tasks(INGEST, works)
        if tick and not params["crawl"] and config.landing not in errors:
            if small and not (jobs or params["redo"]):
                ahead = ingest_planning.take_ahead(config, run, tick)
            beside = ingest_planning.warn_of_neighbours(config, run, tick)
    # A label stays as it is written, so it claims no outcome that a later task or a clear changes.
    tried = {*(job.name for job in planned), *ahead, *errors} - {*beside}
    is_for_some = tick or params["crawl"] or dag_run.clear_number
    done = {
        "looks at": tried,
        "has already": unchanged if is_for_some and not tried else [],
        "does not reach": beside,
    }
    said = in_short({verb: sorted(names) for verb, names in done.items()})
    label((f"{landing.covered(config, tick)}: " if tick else "") + (said or "nothing new"))
    instance.xcom_push("left_out", {as_text(name): as_text(why) for name, why in errors.items()})
    instance.xcom_push("clears", dag_run.clear_number)
    if idle:
        instance.xcom_push("return_value", jobs)
    if not jobs:
        if errors:
            skip_all_but("wake_dedup", "check_crawls")
        # The last runs of a backfill wake the dedup DAG, which then decides all at once.
        if tick and not ahead and instance.get_dr_count(dag_run.dag_id, states=["queued"]):
            skip_all_but()
        skip_all_but("wake_dedup")
    if idle:
        skip_all_but(*from_on(instance.task_id) - idle)
    return jobs


def wake_dedup(config: LakeConfig) -> None:
    """Starts the dedup DAG if the lake has anything to decide, publish, export or announce,
    whichever run left it there. So a lost event or a failed run only delays the work."""
    with running(config) as run:
        now = backlog_of(run.lake)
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
    jobs, errors, clears = (
        context["ti"].xcom_pull(task_ids="select_crawls", key=key)
        for key in ("return_value", "left_out", "clears")
    )
    if jobs is None or errors is None:
        raise AirflowFailException("No crawl was taken, because select_crawls failed. See its log.")
    with running(config) as run:
        failed, unfinished = failures_of(run, jobs)
        errors |= failed
        # A cause that is older than the last clear may have been fixed since.
        is_dated = errors and (context["dag_run"].clear_number or 0) > (clears or 0)
        left_out = unfinished | (
            ingest_planning.try_again(config, run, errors) if is_dated else errors
        )
        fixed = sorted(errors.keys() - left_out.keys())
        label(in_short({"took": fixed, "left out": sorted(left_out)}))
        if not left_out and is_dated:
            return emit_pending(config, backlog_of(run.lake))
        refused = {as_text(name) for name, note in refusals.notes(run.lake).items() if note.cause}
    if not left_out:
        raise AirflowSkipException("No crawl was left out.")
    if fixed:
        tell(f"Fixed, and handed on: {', '.join(fixed)}.")
        start_run(config.dedup_dag_id)  # since a task that fails emits no event
    step = "Once that is fixed, clear this whole run."
    steps = dict.fromkeys(refused | {config.landing}, step)
    raise AirflowFailException(
        f"{causes_and_steps(left_out, steps)}\nThe settings are in {config.lake}/crawlsift.toml."
    )


def causes_and_steps(causes: dict[str, str], steps: dict[str, str]) -> str:
    """For each crawl that is left out, a first line with its cause and the step that fixes it."""

    def told(name: str) -> str:
        first, *more = causes[name].splitlines()
        return "\n".join([f"Left out {name}: {first} {steps.get(name, '')}".rstrip(), *more])

    return "\n".join(map(told, sorted(causes)))


def failures_of(ctx: Context, jobs: list[Job]) -> tuple[dict[str, str], dict[str, str]]:
    """By crawl, why it is not admitted: of those that are to blame, and of those that are not."""
    state, failed, unfinished = ctx.lake.state(), {}, {}
    for job in jobs:
        if failure := failure_of(ctx.lake, job["id"]):
            failed[job["crawl"]] = failure.message
        elif stuck := Workspace(ctx.lake, job["id"]).load("job", IngestJob):
            cause = "One of its tasks failed on every try. See that one's log."
            unfinished[stuck.name] = cause
            if stuck.refreshes is None:
                refuse(ctx.lake, stuck.name, stuck.source, cause)
        elif job["crawl"] not in [*state.crawls, *state.removed]:
            failed[job["crawl"]] = "Its job ended before it was admitted."
    return failed, unfinished
