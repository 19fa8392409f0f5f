"""Removes duplicates from web crawls as they arrive, and says how crawls overlap.

The names in `__all__` are public, as is `crawlsift.airflow`'s. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crawlsift.errors import CrawlsiftError, IngestError, UsageError

if TYPE_CHECKING:
    from crawlsift.operations.dedupe import dedupe
    from crawlsift.operations.forget import forget
    from crawlsift.operations.ingest import ingest
    from crawlsift.operations.init import init
    from crawlsift.operations.learn import learn
    from crawlsift.operations.remove import remove
    from crawlsift.operations.sketch import sketch
    from crawlsift.pipeline.export.export import export
    from crawlsift.tools.check.check import check
    from crawlsift.tools.decontaminate.decontaminate import decontaminate
    from crawlsift.tools.explain.compare import compare
    from crawlsift.tools.explain.explain import explain
    from crawlsift.tools.overlap.overlap import overlap
    from crawlsift.tools.search.search import search
    from crawlsift.tools.sql.connect import connect, sql
    from crawlsift.tools.status import status
    from crawlsift.tools.tune.tune import tune
    from crawlsift.web.report import report

__all__ = [
    "CrawlsiftError",
    "IngestError",
    "UsageError",
    "check",
    "compare",
    "connect",
    "decontaminate",
    "dedupe",
    "explain",
    "export",
    "forget",
    "ingest",
    "init",
    "learn",
    "overlap",
    "remove",
    "report",
    "search",
    "sketch",
    "sql",
    "status",
    "tune",
]

# Loaded on first use: Airflow parses DAG files often, and `--help` should be instant.
_HOMES = {
    "check": "tools.check.check",
    "compare": "tools.explain.compare",
    "connect": "tools.sql.connect",
    "decontaminate": "tools.decontaminate.decontaminate",
    "dedupe": "operations.dedupe",
    "explain": "tools.explain.explain",
    "export": "pipeline.export.export",
    "forget": "operations.forget",
    "ingest": "operations.ingest",
    "init": "operations.init",
    "learn": "operations.learn",
    "overlap": "tools.overlap.overlap",
    "remove": "operations.remove",
    "report": "web.report",
    "search": "tools.search.search",
    "sketch": "operations.sketch",
    "sql": "tools.sql.connect",
    "status": "tools.status",
    "tune": "tools.tune.tune",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("crawlsift")
    if name not in __all__:
        raise AttributeError(f"module 'crawlsift' has no attribute {name!r}")
    return getattr(import_module(f"crawlsift.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
