from typing import Annotated

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import (
    plural,
    print_counts,
    print_json,
    print_warnings,
    progress_bars,
    say,
)

PANEL = options.CLEAN


def export(
    lake: options.LakeArgument,
    out: Annotated[
        str, typer.Argument(metavar="OUT", help="A folder or s3:// URL.", show_default=False)
    ],
    crawl: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this crawl. Repeatable.")
    ] = None,
    format: Annotated[str, options.OutputFormat] = "parquet",
    compression: options.Compression = None,
    rows: options.Rows = "kept",
    annotate: options.Annotate = False,
    columns: options.Columns = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="Documents to leave out, by crawl, file and row. Repeatable."
        ),
    ] = None,
    signatures: Annotated[
        bool, typer.Option("--signatures", help="Write packed signatures instead of documents.")
    ] = False,
    threads: options.Threads = None,
    memory: options.Memory = None,
    executor: options.Executor = None,
    workers: options.Workers = None,
    slurm: options.Slurm = None,
    as_json: options.Json = False,
) -> None:
    """Write the kept documents, one file for each source shard.

    Run again, it rewrites only what changed and deletes its own stale files.

    Example: `crawlsift export lake clean --format jsonl`
    """
    with progress_bars() as progress:
        result = crawlsift.export(
            lake,
            out,
            crawl=crawl and [*map(options.crawl_name, crawl)],
            format=format,
            compression=compression,
            rows=rows,
            annotate=annotate,
            columns=columns,
            exclude=exclude,
            signatures=signatures,
            threads=threads,
            memory=memory,
            **options.where_to_run(executor, workers, slurm),
            progress=progress,
        )
    print_warnings(result)
    if as_json:
        print_json(result)
        return
    if result["crawls"]:
        trimmed = [name for name in ("trimmed_bytes", "left_blank") if name in result["crawls"][0]]
        shown = ["documents", *["excluded"] * bool(exclude), *trimmed, "exported"]
        print_counts(result["crawls"], shown)
    say(
        f"Wrote {plural(result['written'], 'file')} to {result['out']}; "
        f"{result['unchanged']:,} unchanged, {result['deleted']:,} deleted."
    )
