"""What a run that changed a lake says of itself."""

import time
from contextlib import suppress
from typing import Any

from crawlsift.engine.run import Run
from crawlsift.errors import CrawlsiftError, IngestError
from crawlsift.stages.ingest.shares import unread_warnings
from crawlsift.stages.pipeline import Work
from crawlsift.tools.status import counts_of

_WORTH_A_SAMPLE = 10


def summary(run: Run, work: Work, started: float) -> dict[str, Any]:
    published = run.lake.state().published.crawls
    return {
        "lake": run.lake.folder.url,
        "crawls": [counts_of(entry) for entry in published],
        "signed": work.signed,
        "decided": work.decided,
        "trimmed": work.trimmed,
        "carried": work.carried,
        "carried_cuts": work.carried_cuts,
        "failed": work.failed,
        "advice": _advice(run, work),
        "warnings": work.warnings + unread_warnings(entry.crawl for entry in published),
        **times_of(run, started),
    }


def times_of(run: Run, started: float) -> dict[str, Any]:
    return {
        "seconds": {stage: round(seconds, 3) for stage, seconds in run.seconds.items()},
        "elapsed": round(time.perf_counter() - started, 3),
    }


def finished(result: dict[str, Any], warnings: list[str]) -> dict[str, Any]:
    result["warnings"] = warnings + result["warnings"]
    if result["failed"]:
        raise IngestError(result)
    return result


def _advice(run: Run, work: Work) -> list[str]:
    """Judged on the crawl, of those that this run decided, that lost most as near duplicates."""
    published = run.lake.state().published
    near = {
        e.crawl.name: e.decision.counts["near"]
        for e in published.crawls
        if e.crawl.name in work.decided and e.crawl.name not in work.carried
    }
    if published.settings.ignores_boilerplate or max(near.values(), default=0) < _WORTH_A_SAMPLE:
        return []
    from crawlsift.operations.advice import template_advice

    with suppress(CrawlsiftError, OSError):  # the run has succeeded, and advice is no part of it
        return template_advice(run.lake, published, max(near, key=near.__getitem__))
    return []
