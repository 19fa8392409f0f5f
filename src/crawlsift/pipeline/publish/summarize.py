"""What publishing works out over all the crawls: cluster sketches, overlap and novelty."""

from crawlsift.lake.records import Blob, Decided, Published, Summaries
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.libraries import import_libraries
from crawlsift.pipeline.publish.cluster_job import ClusterJob, sketches_and_jobs
from crawlsift.pipeline.publish.overlaps import with_tables
from crawlsift.pipeline.publish.stages import SKETCH_CLUSTERS
from crawlsift.runner.context import Context
from crawlsift.runner.driver import run_job
from crawlsift.settings import Settings


def summarize(
    ctx: Context, settings: Settings, crawls: list[Decided], before: Published
) -> Summaries:
    """Whatever `before` worked out from the same sketches is used again."""
    summaries = Summaries(cluster_sketches=_cluster_sketches(ctx, settings, crawls, before))
    now = Published(settings=settings, crawls=crawls, summaries=summaries)
    return with_tables(ctx, now, before)


def _cluster_sketches(
    ctx: Context, settings: Settings, crawls: list[Decided], before: Published
) -> dict[str, Blob]:
    files, jobs = sketches_and_jobs(ctx, settings, crawls, before)
    if jobs:
        import_libraries()
    files |= dict(ctx.in_parallel(lambda job: (job.crawl, _cluster_sketch(ctx, job)), jobs))
    return {entry.crawl.name: files[entry.crawl.name] for entry in crawls if files}


def _cluster_sketch(ctx: Context, job: ClusterJob) -> Blob:
    with ctx.workspace(job) if job.tasks > 1 else Workspace.held(ctx.lake, job) as work:
        file: Blob = run_job(ctx, SKETCH_CLUSTERS, work)
    return file
