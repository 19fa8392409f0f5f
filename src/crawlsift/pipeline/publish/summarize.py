"""What publishing works out over all the crawls: cluster sketches, overlap and novelty."""

from crawlsift.lake.records import Blob, Decided, Published, Summaries
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.libraries import import_libraries
from crawlsift.pipeline.publish.cluster_job import ClusterJob, sketches_and_jobs
from crawlsift.pipeline.publish.overlaps import with_tables
from crawlsift.pipeline.publish.stages import SKETCH_CLUSTERS
from crawlsift.runner.local import run_job
from crawlsift.runner.run import Run
from crawlsift.settings import Settings


def summarize(run: Run, settings: Settings, crawls: list[Decided], before: Published) -> Summaries:
    """Whatever `before` worked out from the same sketches is used again."""
    summaries = Summaries(cluster_sketches=_cluster_sketches(run, settings, crawls, before))
    now = Published(settings=settings, crawls=crawls, summaries=summaries)
    return with_tables(run, now, before)


def _cluster_sketches(
    run: Run, settings: Settings, crawls: list[Decided], before: Published
) -> dict[str, Blob]:
    files, jobs = sketches_and_jobs(run, settings, crawls, before)
    if jobs:
        import_libraries()
    files |= dict(run.side_by_side(lambda job: (job.crawl, _cluster_sketch(run, job)), jobs))
    return {entry.crawl.name: files[entry.crawl.name] for entry in crawls if files}


def _cluster_sketch(run: Run, job: ClusterJob) -> Blob:
    with Workspace.held(run.lake, job) as work:
        file: Blob = run_job(run, SKETCH_CLUSTERS, work)
    return file
