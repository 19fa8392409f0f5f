"""The stages that sketch a decided crawl's clusters, in order."""

from collections.abc import Callable

from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline import publish
from crawlsift.pipeline.publish.cluster_job import ClusterJob
from crawlsift.runner.stage import JobKind, Stage, Task, numbered


def _by(unit: str) -> Callable[[Workspace], list[Task]]:
    def tasks(work: Workspace) -> list[Task]:
        job = work.job(ClusterJob)
        return numbered(f"{job.crawl} {unit}", job.tasks)

    return tasks


_STAGES = (
    Stage(
        "hash_clusters",
        lambda: publish.clusters.hash_clusters,
        "Hashes the cluster of each row, which is known by its kept document.",
        "sketch",
        _by("rows"),
    ),
    Stage(
        "sketch_clusters",
        lambda: publish.clusters.sketch_clusters,
        "Counts and sketches one range of those hashes.",
        "sketch",
        _by("keys"),
    ),
    Stage(
        "join_clusters",
        lambda: publish.clusters.join_clusters,
        "Joins the ranges into the crawl's sketch, from which overlaps are estimated.",
        "sketch",
    ),
)
SKETCH_CLUSTERS = JobKind(__name__, "sketch", _STAGES)
