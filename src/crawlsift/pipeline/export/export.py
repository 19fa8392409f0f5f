"""Export: for each source shard, one file of its kept rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from crawlsift.lake.lake import Lake
from crawlsift.pipeline.export.options import ExportOptions
from crawlsift.pipeline.export.plan import plan_export
from crawlsift.pipeline.export.tasks import run_export
from crawlsift.runner.context import Context, Progress
from crawlsift.storage.folder import Location, locations_in

_USUAL_COMPRESSION = 4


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
    memory: int | str | None = None,
    executor: str | None = None,
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write the kept documents under `out/<crawl>/`, and then `out/_manifest.json`.

    `exclude` lists documents to leave out, by crawl, file and row. With `signatures`, the files
    hold each kept document's packed signature instead of its source's columns.
    """
    options = ExportOptions.checked(
        format, compression, rows, columns, annotate=annotate, signatures=signatures
    )
    ctx = Context(
        Lake.open(lake),
        threads=threads,
        memory=memory,
        executor=executor,
        workers=workers,
        slurm=slurm,
        progress=progress,
    )
    names = [crawl] if isinstance(crawl, str) else list(dict.fromkeys(crawl or ()))
    plan = plan_export(ctx, out, options, names, locations_in(exclude))
    texts = (entry.decision.bytes.get("kept", 0) for entry in plan.crawls.values())
    ctx.workers.choose_for(ctx, sum(texts) // _USUAL_COMPRESSION)
    return run_export(ctx, [plan])[0]
