"""The stored table behind the view `runs`, to which each publication adds a row."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import pyarrow as pa

from crawlsift.errors import DamageError
from crawlsift.lake import refusals
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Decided, Published
from crawlsift.lake.sketches import read_table, store_table
from crawlsift.lake.views.runs import RUNS
from crawlsift.pipeline.backlog import Backlog
from crawlsift.runner.context import Context

_TYPES = {"BIGINT": pa.int64(), "TIMESTAMP": pa.timestamp("us"), "VARCHAR": pa.string()}
_TYPES["VARCHAR[]"] = pa.list_(pa.string())
_SCHEMA = pa.schema([(name, _TYPES[column.type]) for name, column in RUNS.columns.items()])


def runs_of(lake: Lake, published: Published) -> list[dict[str, Any]]:
    """The rows of the view, oldest first."""
    with suppress(DamageError):
        if file := published.summaries.tables.get("runs"):
            return list(read_table(lake, file).to_pylist())
    return []


def with_this_run(ctx: Context, now: Backlog) -> Blob:
    """Nothing can rebuild the earlier rows, so if their file is damaged, it starts again."""
    rows = runs_of(ctx.lake, published := now.state.published)
    before = {entry.crawl.name: entry for entry in published.crawls}

    def changed(part: Callable[[Decided], object]) -> list[str]:
        pairs = ((entry, before.get(entry.crawl.name)) for entry in now.decided if part(entry))
        return [new.crawl.name for new, old in pairs if not old or part(old) != part(new)]

    refused = (name for name, note in refusals.notes(ctx.lake).items() if note.cause)
    row = {
        "run": len(rows) + 1,
        "started": datetime.fromtimestamp(ctx.started, UTC),
        "finished": datetime.now(UTC),
        "executor": "airflow" if ctx.airflow_run else ctx.workers.name,
        "airflow_run": ctx.airflow_run,
        "signed": changed(lambda entry: (entry.crawl.content, entry.crawl.made)),
        "decided": changed(lambda entry: entry.decision.fingerprint),
        "trimmed": changed(lambda entry: entry.trim and entry.trim.fingerprint),
        "removed": sorted(before.keys() - {entry.crawl.name for entry in now.decided}),
        # The name of a refused folder need not be UTF-8.
        "failed": [n.encode(errors="replace") for n in sorted({*now.state.failures, *refused})],
        "documents": sum(entry.crawl.documents for entry in now.decided),
        "kept": sum(entry.decision.counts["kept"] for entry in now.decided),
        "version": metadata.version("crawlsift"),
    }
    return store_table(ctx.lake, pa.Table.from_pylist([*rows, row], _SCHEMA), "runs")
