from typing import Annotated

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import (
    in_bytes,
    print_json,
    print_table,
    print_warnings,
    progress_bars,
    say,
)

PANEL = options.ASK


def sketch(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE|LAKE", help="A folder of shards, one file, or a lake."),
    ],
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="A Parquet file.")],
    preset: options.Preset = None,
    assignments: options.Assignments = None,
    base: options.Base = None,
    threads: options.Threads = None,
    memory: options.Memory = None,
    as_json: options.Json = False,
) -> None:
    """Write a small file of each crawl's sketches, for `overlap`. It holds no text.

    Whoever has it can test it for a URL or a text that they know.

    Example: `crawlsift sketch crawls/* -o ours.parquet`
    """
    with progress_bars() as progress:
        result = crawlsift.sketch(
            sources,
            output=output,
            base=base,
            preset=preset,
            settings=options.parse_assignments(assignments),
            threads=threads,
            memory=memory,
            progress=progress,
        )
    print_warnings(result)
    if as_json:
        print_json(result)
        return
    print_table(
        ["crawl", "distinct texts", "URLs", "hosts"],
        [list(row.values()) for row in result["crawls"]],
    )
    say(f"Wrote {in_bytes(result['size'])} to {result['out']}. Large counts are estimates.")
