"""The tasks of the dedup DAG that start jobs. Each docstring is that task's page in the UI."""

from itertools import chain

from airflow.sdk import get_current_context

from crawlsift.airflow.config import RunConfig
from crawlsift.airflow.small_dedups import Outcome, take_small
from crawlsift.airflow.stage_tasks import Instance, Job, job_of, list_tasks, stages_with_tasks
from crawlsift.airflow.task_logs import in_short, in_words, label, log
from crawlsift.airflow.tasks import (
    from_on,
    most_mapped,
    running,
    skip_all_but,
    skip_in_group,
    small_work_bytes,
)
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.backlog import backlog_of
from crawlsift.pipeline.decide.job import DedupJob
from crawlsift.pipeline.decide.stages import DECIDE
from crawlsift.pipeline.publish.cluster_job import ClusterJob, sketches_and_jobs
from crawlsift.pipeline.publish.stages import SKETCH_CLUSTERS
from crawlsift.pipeline.trim.stages import TRIM
from crawlsift.runner.context import Context


def next_stale(config: RunConfig) -> list[Job]:
    """Finds the first crawl, by rank, whose decisions or else whose cuts are missing or out of
    date. It asks the lake, never the event that started this run. It decides and trims small
    crawls by itself."""
    instance = get_current_context()["ti"]
    with running(config, create=True) as ctx:
        small = take_small(ctx, small_work_bytes(config))
        done = _done(ctx, small)
        label(in_short(done) or "nothing to decide")
        instance.xcom_push("crawls", list(dict.fromkeys(chain(*done.values()))))
        if not (job := small.following):
            needed = from_on(
                "plan_cluster_sketches" if _large_cluster_jobs(ctx) else "publish_state"
            )
            if small.left_out:
                instance.xcom_push("left_out", small.left_out)
                needed.add("check_crawl")
            skip_all_but(*needed)
        kind = DECIDE if isinstance(job, DedupJob) else TRIM
        counts = {"documents": job.crawl.documents, "earlier crawls": len(job.earlier)}
        log.info("To %s: %s: %s", kind.name, job.crawl.name, in_words(counts))
        work = Workspace.start(ctx.lake, job)
        instance.xcom_push("return_value", [job_of(kind, work, job.crawl.name)])
        needed = stages_with_tasks(kind, [work])
    skip_all_but("list_tasks", *needed, "check_crawl", *from_on("plan_cluster_sketches"))


def _done(ctx: Context, small: Outcome) -> dict[str, list[str]]:
    """A label stays as it is written, so it claims no outcome that a later task could change."""
    done = {"decided": small.decided, "trimmed": small.trimmed, "failed on": small.left_out}
    if job := small.following:
        done["starts deciding" if isinstance(job, DedupJob) else "starts trimming"] = [
            job.crawl.name
        ]
    elif get_current_context()["dag_run"].clear_number:  # which has erased the label before
        from crawlsift.pipeline.publish.history import runs_of

        for run in runs_of(ctx.lake, ctx.lake.state().published):
            if run["airflow_run"] == ctx.airflow_run:
                done |= {
                    key: list(dict.fromkeys(run[key] + done[key])) for key in ("decided", "trimmed")
                }
    return done


def _large_cluster_jobs(ctx: Context) -> list[ClusterJob]:
    """Publishing makes the sketches that take one task."""
    if all(c.documents <= ctx.partition_documents for c in ctx.lake.state().crawls.values()):
        return []
    now = backlog_of(ctx.lake)
    _, jobs = sketches_and_jobs(ctx, now.settings, now.decided, now.state.published)
    return [job for job in jobs if job.tasks > 1]


def plan_cluster_sketches(config: RunConfig) -> list[Instance]:
    """Starts a job for each large crawl that is decided, but lacks the sketch of its clusters."""
    started = []
    with running(config) as ctx:
        jobs = _large_cluster_jobs(ctx)[: most_mapped()]
        for job in jobs:
            tasks = min(job.tasks, most_mapped() // len(jobs))
            work = Workspace.start(ctx.lake, job.model_copy(update={"tasks": tasks}))
            started.append(job_of(SKETCH_CLUSTERS, work, job.crawl))
    if not started:
        skip_in_group([])
    return list_tasks(config, started)
