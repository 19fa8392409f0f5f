"""What the tasks that sketch one crawl's clusters are told, and which crawls lack that sketch."""

from collections.abc import Sequence

from crawlsift.lake.records import Blob, Decided, Part, Published, Record, fingerprint
from crawlsift.pipeline.ingest.batching import sketch_tasks
from crawlsift.runner.context import Context
from crawlsift.settings import Settings


class ClusterJob(Record):
    crawl: str
    parts: list[Part]
    origins: list[str]
    """The crawls that may hold the kept documents of its clusters."""
    size: int
    tasks: int

    @property
    def fingerprint(self) -> str:
        decisions = [part.file.identity for part in self.parts]
        return fingerprint("clusters", self.crawl, decisions, self.size)


class ClusterSketch(Record):
    """A receipt, for the publishing that is to come."""

    file: Blob


def sketches_and_jobs(
    ctx: Context, settings: Settings, crawls: Sequence[Decided], before: Published
) -> tuple[dict[str, Blob], list[ClusterJob]]:
    """The sketches that the lake has of these decisions, and a job for each that it lacks."""
    if settings.scope == "crawl":
        return {}, []
    same_size = before.settings.sketch_size == settings.sketch_size
    known = before.summaries.cluster_sketches if same_size else {}
    decided_as = {entry.crawl.name: entry.decision.parts for entry in before.crawls}
    names = [entry.crawl.name for entry in crawls]
    files, jobs, is_sound = {}, [], ctx.lake.inventory()
    for name, entry in zip(names, crawls, strict=True):
        parts = entry.decision.parts
        if name in known and decided_as[name] == parts and is_sound(known[name]):
            files[name] = known[name]
            continue
        tasks = sketch_tasks(ctx, entry.crawl.documents)
        size = settings.sketch_size
        job = ClusterJob(crawl=name, parts=parts, origins=names, size=size, tasks=tasks)
        if made := ctx.lake.recall(job.fingerprint, ClusterSketch):
            files[name] = made.file
        else:
            jobs.append(job)
    return files, jobs
