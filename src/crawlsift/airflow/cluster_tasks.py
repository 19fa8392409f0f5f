"""The tasks that sketch the clusters of large crawls. Each docstring is its page in the UI."""

from typing import Any

from airflow.sdk import task

from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.tasks import (
    Share,
    Step,
    from_on,
    label_share,
    most_mapped,
    running,
    share_out,
    skip_all_but,
    unless_ended,
)
from crawlsift.airflow.telling import LABEL
from crawlsift.engine.run import Run
from crawlsift.lake.workspace import Workspace
from crawlsift.stages.publish.cluster_job import ClusterJob, ClusterSketch, sketches_and_jobs
from crawlsift.stages.standing import standing


def wire(step: Step, decided: Any, publish: Any) -> None:
    shares = decided >> step(list_clusters, task.short_circuit, trigger_rule="none_failed")()
    (
        step(hash_clusters, map_index_template=LABEL).expand(share=shares)
        >> step(sketch_clusters, map_index_template=LABEL).expand(share=shares)
        >> step(join_clusters)(shares)
        >> publish
    )


def large_jobs(run: Run) -> list[ClusterJob]:
    """`publish` makes the sketches that take one task."""
    if all(c.documents <= run.partition_documents for c in run.lake.state().crawls.values()):
        return []
    now = standing(run.lake)
    _, jobs = sketches_and_jobs(run, now.settings, now.decided, now.state.published)
    return [job for job in jobs if job.tasks > 1]


def list_clusters(config: LakeConfig) -> list[Share]:
    """Shares out the rows of each large crawl that is decided, but lacks its cluster sketch."""
    shares: list[Share] = []
    with running(config) as run:
        jobs = large_jobs(run)[: most_mapped()]
        for job in jobs:
            tasks = min(job.tasks, most_mapped() // len(jobs))
            work = Workspace.start(run.lake, job.model_copy(update={"tasks": tasks}))
            shares += share_out(work.id, job.crawl, tasks)
    if not shares:
        skip_all_but(*from_on("publish"))
    return shares


def hash_clusters(config: LakeConfig, share: Share) -> None:
    """Hashes the clusters of one range of a crawl's rows."""
    from crawlsift.stages.publish.clusters import hash_clusters

    label_share(share, "rows")
    with unless_ended(config) as run:
        hash_clusters(run, Workspace(run.lake, share["job"]), share["number"])


def sketch_clusters(config: LakeConfig, share: Share) -> None:
    """Counts and sketches one range of those hashes."""
    from crawlsift.stages.publish.clusters import sketch_clusters

    label_share(share, "keys")
    with unless_ended(config) as run:
        sketch_clusters(run, Workspace(run.lake, share["job"]), share["number"])


def join_clusters(config: LakeConfig, shares: list[Share]) -> None:
    """Joins each crawl's sketches into one, which `publish` finds."""
    from crawlsift.stages.publish.clusters import join_clusters

    for job_id in dict.fromkeys(share["job"] for share in shares):
        with unless_ended(config) as run:
            work = Workspace(run.lake, job_id)
            made = ClusterSketch(file=join_clusters(run, work))
            run.lake.remember(work.job(ClusterJob).fingerprint, made)
            work.discard()
