"""What publishing works out over all the crawls: cluster sketches, overlap and novelty."""

from crawlsift.engine.run import Run
from crawlsift.lake.records import Blob, Decided, Published, Summaries
from crawlsift.settings import Settings
from crawlsift.stages.libraries import import_libraries
from crawlsift.stages.publish.cluster_job import sketches_and_jobs
from crawlsift.stages.publish.clusters import cluster_sketch
from crawlsift.stages.publish.overlaps import with_tables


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
    files |= dict(run.side_by_side(lambda job: (job.crawl, cluster_sketch(run, job)), jobs))
    return {entry.crawl.name: files[entry.crawl.name] for entry in crawls if files}
