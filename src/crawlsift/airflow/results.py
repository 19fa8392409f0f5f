"""What the log says of a task's result."""

from typing import Any

from crawlsift.airflow.task_logs import in_words, log, warn
from crawlsift.lake.records import Crawl, Decision, Trim
from crawlsift.pipeline.ingest.unread_rows import rejected_warning, unread_warnings
from crawlsift.runner.context import Context


def log_result(ctx: Context, result: Any) -> None:
    match result:
        case dict():
            log.info("Done: %s", in_words(result))
        case Decision() | Trim():
            log.info("Done: %s", in_words(result.counts))
        case Crawl():
            _log_admitted(ctx, result)
        case list():
            for export in result:
                _log_exported(export)


def _log_admitted(ctx: Context, crawl: Crawl) -> None:
    counts = crawl.model_dump(include={"files", "documents", "empty", "rejected"})
    log.info("Admitted %s: %s", crawl.name, in_words(counts))
    for reason in crawl.skipped.values():
        warn(f"Skipped a file. {reason}")
    if crawl.rejected > crawl.forgotten:
        warn(rejected_warning(ctx.lake, crawl))
    for warning in unread_warnings([crawl]):
        warn(warning)


def _log_exported(result: dict[str, Any]) -> None:
    files = {key: result[key] for key in ("written", "unchanged", "deleted")}
    log.info("Files in %s: %s", result["out"], in_words(files))
    for warning in result["warnings"]:
        warn(warning)
