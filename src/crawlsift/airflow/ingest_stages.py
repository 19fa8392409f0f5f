"""Stages of an ingest job with the log and the guard of the DAG, whichever task runs them."""

from collections.abc import Callable

from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.telling import in_words, label, log, warn
from crawlsift.engine.run import Run
from crawlsift.errors import BadFileError, CrawlError
from crawlsift.lake.records import Crawl
from crawlsift.lake.workspace import Workspace
from crawlsift.stages.ingest.faults import bad_files, conclude, joined
from crawlsift.stages.ingest.job import BatchResult, IngestJob
from crawlsift.stages.ingest.shares import rejected_warning, unread_warnings


def normalize(run: Run, work: Workspace, batch: int) -> None:
    from crawlsift.stages.ingest.normalize import normalize

    _log_batch("Normalized", _naming_bad_files(normalize, run, work, batch))


def sign(run: Run, work: Workspace, batch: int) -> None:
    from crawlsift.stages.ingest.sign import sign

    _log_batch("Signed", _naming_bad_files(sign, run, work, batch))


def _naming_bad_files(
    stage: Callable[[Run, Workspace, int], BatchResult], run: Run, work: Workspace, batch: int
) -> BatchResult:
    """An operator's next try may be a day away, so one failure names every bad file."""
    try:
        return stage(run, work, batch)
    except BadFileError:
        if not (causes := bad_files(run, work, batch)):
            raise
    first, *more = causes
    label(f"{work.job(IngestJob).name}/{first}" + f" +{len(more)}" * bool(more))
    raise BadFileError(joined(list(causes.values())))


def _log_batch(verb: str, result: BatchResult) -> None:
    copies = [shard.documents for shard in result.shards.values() if shard.documents]
    counts = {
        "shards": len(copies),
        "documents": sum(copy.rows for copy in copies),
        "rejected": sum(copy.rejected for copy in copies),
    }
    log.info("%s: %s", verb, in_words(counts))
    for skipped in result.skipped.values():
        warn(f"Skipped a file. {skipped.reason}")


def admit(config: LakeConfig, run: Run, work: Workspace) -> dict[str, int]:
    def guard(crawl: Crawl) -> None:
        known = run.lake.state().crawls.get(crawl.name)
        # It is for what arrives: documents that are in the lake are only signed again.
        if not known or (known.content != crawl.content and not work.job(IngestJob).refreshes):
            _check_shares(config, crawl)

    crawl = conclude(run, work, guard)
    counts = crawl.model_dump(include={"files", "documents", "empty", "rejected"})
    log.info("Admitted %s: %s", crawl.name, in_words(counts))
    if crawl.rejected > crawl.forgotten:
        warn(rejected_warning(run.lake, crawl))
    for warning in unread_warnings([crawl]):
        warn(warning)
    return counts


def _check_shares(config: LakeConfig, crawl: Crawl) -> None:
    for kind, count, limit in (
        ("rejected", crawl.rejected - crawl.forgotten, config.max_rejected_share),
        ("empty", crawl.empty, config.max_empty_share),
    ):
        if limit is not None and count and count / crawl.documents > limit:
            raise CrawlError(
                f"{count:,} of the {crawl.documents:,} rows of {crawl.name} are {kind} "
                f"({count / crawl.documents:.1%}), and max_{kind}_share is {limit:g}. "
                "Mend the crawl, or raise the limit."
            )
