"""Export: for each source shard, one file of its kept rows."""

from collections.abc import Sequence
from typing import Any

from crawlsift.lake.lake import Lake
from crawlsift.pipeline.export.options import ExportOptions
from crawlsift.pipeline.export.plan import plan_export
from crawlsift.pipeline.export.tasks import export_here
from crawlsift.runner.context import Context, Progress
from crawlsift.storage.folder import Location, locations_in


def export(
    lake: Location,
    out: Location,
    *,
    crawl: str | Sequence[str] | None = None,
    format: str = "parquet",
    compression: str | None = None,
    rows: str = "kept",
    annotate: bool = False,
    columns: str | Sequence[str] | None = None,
    exclude: Location | Sequence[Location] | None = None,
    signatures: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write the kept documents under `out/<crawl>/`, and then `out/_manifest.json`.

    `exclude` lists documents to leave out, by crawl, file and row. With `signatures`, the files
    hold each kept document's packed signature instead of its source's columns.
    """
    options = ExportOptions.checked(
        format, compression, rows, columns, annotate=annotate, signatures=signatures
    )
    ctx = Context(Lake.open(lake), threads=threads, progress=progress)
    names = [crawl] if isinstance(crawl, str) else list(dict.fromkeys(crawl or ()))
    return export_here(ctx, [plan_export(ctx, out, options, names, locations_in(exclude))])[0]
