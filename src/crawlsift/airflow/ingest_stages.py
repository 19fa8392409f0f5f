"""Stages of an ingest job with the log and the guard of the DAG, whichever task runs them."""

from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.faults import check_shares
from crawlsift.airflow.tasks import as_text, in_words, log
from crawlsift.engine.run import Run
from crawlsift.lake.records import Crawl
from crawlsift.lake.workspace import Workspace
from crawlsift.stages.ingest.faults import conclude
from crawlsift.stages.ingest.job import BatchResult, IngestJob
from crawlsift.stages.ingest.shares import unread_warnings


def normalize(run: Run, work: Workspace, batch: int) -> None:
    from crawlsift.stages.ingest.normalize import normalize

    _log_batch("Normalized", normalize(run, work, batch))


def sign(run: Run, work: Workspace, batch: int) -> None:
    from crawlsift.stages.ingest.sign import sign

    _log_batch("Signed", sign(run, work, batch))


def _log_batch(verb: str, result: BatchResult) -> None:
    copies = [shard.documents for shard in result.shards.values() if shard.documents]
    counts = {
        "shards": len(copies),
        "documents": sum(copy.rows for copy in copies),
        "rejected": sum(copy.rejected for copy in copies),
    }
    log.info("%s: %s", verb, in_words(counts))
    for skipped in result.skipped.values():
        log.warning("Skipped a file. %s", skipped.reason)


def admit(config: LakeConfig, run: Run, work: Workspace) -> dict[str, int]:
    def guard(crawl: Crawl) -> None:
        known = run.lake.state().crawls.get(crawl.name)
        # It is for what arrives: documents that are in the lake are only signed again.
        if not known or (known.content != crawl.content and not work.job(IngestJob).refreshes):
            check_shares(config, crawl)

    crawl = conclude(run, work, guard)
    counts = crawl.model_dump(include={"files", "documents", "empty", "rejected"})
    log.info("Admitted %s: %s", crawl.name, in_words(counts))
    for warning in unread_warnings([crawl]):
        log.warning("%s", as_text(warning))
    return counts
