"""The shards of an ingest job once all its batches are signed."""

from typing import NamedTuple

from crawlsift.errors import CrawlError
from crawlsift.lake.records import Shard
from crawlsift.lake.results import of_content
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.ingest.job import (
    BatchResult,
    IngestJob,
    PlannedShard,
    Skipped,
)
from crawlsift.runner.stage import UnfinishedError


class SignedCrawl(NamedTuple):
    shards: list[Shard]
    skipped: dict[str, Skipped]

    @property
    def content(self) -> str:
        return of_content([shard.documents for shard in self.shards])


def shards_after(
    stage: str, work: Workspace, job: IngestJob
) -> tuple[list[PlannedShard], dict[str, Skipped]]:
    """The shards in rank order and the files passed over, once every batch is through a stage."""
    planned, skipped = dict(enumerate(job.shards)), dict(job.skipped)
    for batch in range(len(job.batches)):
        result = work.load(f"{stage}-{batch}", BatchResult)
        if result is None:
            raise UnfinishedError(f"{job.label(batch)} has not been {stage}.")
        planned |= result.shards
        skipped |= {planned.pop(number).path: why for number, why in result.skipped.items()}
    if not planned:
        reason = next(iter(skipped.values())).reason
        raise CrawlError(f"No file of {job.source} can be read. {reason}")
    return list(planned.values()), skipped


def signed_crawl(work: Workspace, job: IngestJob) -> SignedCrawl:
    shards, skipped = shards_after("signed", work, job)
    assert not any(shard.must_erase for shard in shards)
    return SignedCrawl([Shard.model_validate(vars(shard)) for shard in shards], skipped)
