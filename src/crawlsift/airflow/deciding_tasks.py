"""The tasks of the dedup DAG that decide a crawl. Each docstring is that task's page in the UI."""

from collections.abc import Callable
from typing import Any, TypedDict

from airflow.sdk import get_current_context

from crawlsift.airflow.cluster_tasks import large_jobs
from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.faults import unless_left_out
from crawlsift.airflow.small_dedups import Outcome, take_small
from crawlsift.airflow.tasks import (
    Step,
    from_on,
    running,
    skip_all_but,
    small_work_bytes,
    unless_ended,
)
from crawlsift.airflow.telling import LABEL, in_words, label, log, some_of
from crawlsift.lake.records import Decision
from crawlsift.lake.workspace import Workspace
from crawlsift.stages.decide.job import DedupJob
from crawlsift.stages.decide.stages import STAGES, Stage, performer


class Job(TypedDict):
    id: str
    crawl: str
    partitions: int


def wire(step: Step, job: Any) -> Any:
    """Gives the last task."""
    partitions = step(list_partitions)(job)
    last, since_sure = job, [job]
    for before, stage in zip([None, *STAGES], STAGES, strict=False):
        work, follows_idle = deciding(stage), before and before.may_idle
        rule = {"trigger_rule": "none_failed"} if follows_idle and not stage.may_idle else {}
        if stage.share:
            mapped = step(work, map_index_template=LABEL, **rule).partial(job=job)
            last = last >> mapped.expand(partition=partitions)
        else:
            last = last >> step(work, **rule)(job)
        if rule:  # idle stages are skipped from the start, and so hold nothing back
            for earlier in since_sure[:-1]:
                earlier >> last
        since_sure = [*since_sure, last] if stage.may_idle else [last]
    return last


def next_stale(config: LakeConfig) -> Job:
    """Finds the first crawl, by rank, whose decisions are missing or out of date. It asks the
    lake, never the event that started this run. It decides and trims small crawls by itself."""
    instance = get_current_context()["ti"]
    with running(config, create=True) as run:
        small = take_small(run, small_work_bytes(config))
        label(_in_short(small))
        if not isinstance(job := small.following, DedupJob):
            needed = from_on("list_clusters" if large_jobs(run) else "publish")
            if done := small.trimmed + small.decided:
                instance.xcom_push("decided", {"crawl": done[-1]})
            elif job:
                instance.xcom_push("decided", {"crawl": job.crawl.name})
            if small.left_out:
                instance.xcom_push("left_out", small.left_out)
                needed.add("check_crawl")
            skip_all_but(*needed, *(from_on("next_untrimmed") if job else ()))
        counts = {"documents": job.crawl.documents, "earlier crawls": len(job.earlier)}
        log.info("Deciding %s: %s", job.crawl.name, in_words(counts | {"shares": job.partitions}))
        work = Workspace.start(run.lake, job)
    started = Job(id=work.id, crawl=job.crawl.name, partitions=job.partitions)
    if idle := {stage.name for stage in STAGES if not stage.partitions(job)}:
        instance.xcom_push("return_value", started)
        skip_all_but(*from_on(instance.task_id) - idle)
    return started


def _in_short(small: Outcome) -> str:
    done = {"decides": small.decided[:], "trims": small.trimmed[:], "leaves out": small.left_out}
    if job := small.following:
        done["decides" if isinstance(job, DedupJob) else "trims"].append(job.crawl.name)
    said = "; ".join(f"{verb} {some_of(names)}" for verb, names in done.items() if names)
    return said or "nothing to decide"


def list_partitions(config: LakeConfig, job: Job) -> list[int]:
    """Numbers the crawl's shares. Each mapped stage has a task for each."""
    return list(range(job["partitions"]))


def deciding(stage: Stage) -> Callable[..., Any]:
    def task(config: LakeConfig, job: Job, partition: int = 0) -> dict[str, int] | None:
        if stage.share:
            label(f"{job['crawl']} {stage.share} {partition + 1}/{job['partitions']}")
        with (
            unless_ended(config) as run,
            unless_left_out(run.lake, job["id"], job["crawl"]) as work,
        ):
            result = performer(run, work)(stage, partition)
            if isinstance(result, Decision):
                log.info("Decided %s: %s", job["crawl"], in_words(result.counts))
                return result.counts
            if result:
                log.info("Verified: %s", in_words(result))
        return None

    task.__name__, task.__doc__ = stage.name, stage.purpose
    return task
