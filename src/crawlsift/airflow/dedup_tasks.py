"""The tasks of the dedup DAG that start jobs. Each docstring is that task's page in the UI."""

from airflow.sdk import get_current_context

from crawlsift.airflow.config import RunConfig
from crawlsift.airflow.small_dedups import Outcome, take_small
from crawlsift.airflow.stage_tasks import Instance, Job, job_of, list_tasks, stages_with_tasks
from crawlsift.airflow.task_logs import in_words, label, log, some_of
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
        label(_in_short(small))
        if not (job := small.following):
            needed = from_on(
                "plan_cluster_sketches" if _large_cluster_jobs(ctx) else "publish_state"
            )
            if done := small.trimmed + small.decided:
                instance.xcom_push("decided", done[-1])
            if small.left_out:
                instance.xcom_push("left_out", small.left_out)
                needed.add("check_crawl")
            skip_all_but(*needed)
        kind = DECIDE if isinstance(job, DedupJob) else TRIM
        counts = {"documents": job.crawl.documents, "earlier crawls": len(job.earlier)}
        log.info("To %s: %s: %s", kind.name, job.crawl.name, in_words(counts))
        work = Workspace.start(ctx.lake, job)
        instance.xcom_push("return_value", [job_of(kind, work, job.crawl.name)])
        instance.xcom_push("decided", job.crawl.name)
        needed = stages_with_tasks(kind, [work])
    skip_all_but("list_tasks", *needed, "check_crawl", *from_on("plan_cluster_sketches"))


def _in_short(small: Outcome) -> str:
    done = {"decides": small.decided[:], "trims": small.trimmed[:], "leaves out": small.left_out}
    if job := small.following:
        done["decides" if isinstance(job, DedupJob) else "trims"].append(job.crawl.name)
    said = "; ".join(f"{verb} {some_of(names)}" for verb, names in done.items() if names)
    return said or "nothing to decide"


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
