"""What a run that changed a lake says of itself."""

import time
from typing import Any

from crawlsift.errors import IngestError
from crawlsift.pipeline.ingest.unread_rows import unread_warnings
from crawlsift.pipeline.update import Work
from crawlsift.runner.context import Context
from crawlsift.runner.timeline import summed_up
from crawlsift.tools.status import counts_of


def summary(ctx: Context, work: Work, started: float) -> dict[str, Any]:
    published = ctx.lake.references.left_out_of(ctx.lake.state().published).crawls
    return {
        "lake": ctx.lake.folder.url,
        "crawls": [counts_of(entry) for entry in published],
        "signed": work.signed,
        "decided": work.decided,
        "trimmed": work.trimmed,
        "carried": work.carried,
        "carried_cuts": work.carried_cuts,
        "failed": work.failed,
        "advice": [],
        "warnings": work.warnings + unread_warnings(entry.crawl for entry in published),
        **times_of(ctx, started),
    }


def times_of(ctx: Context, started: float) -> dict[str, Any]:
    return {
        "seconds": {stage: round(seconds, 3) for stage, seconds in ctx.seconds.items()},
        "tasks": summed_up(ctx.task_times, independent={"ingest", "sketch"}),
        "elapsed": round(time.perf_counter() - started, 3),
    }


def finished(result: dict[str, Any], warnings: list[str]) -> dict[str, Any]:
    result["warnings"] = warnings + result["warnings"]
    if result["failed"]:
        raise IngestError(result)
    return result
