from typing import Annotated

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import (
    plural,
    print_counts,
    print_json,
    print_table,
    print_warnings,
    progress_bars,
    say,
)

PANEL = options.CLEAN


def decontaminate(
    lake: options.LakeArgument,
    references: Annotated[
        list[str],
        typer.Argument(
            metavar="REFERENCE",
            help="A shard, plain text with one item a line, a folder or a glob.",
        ),
    ],
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The list: .parquet, .jsonl, .csv or .tsv."
        ),
    ],
    tokens: Annotated[
        int, typer.Option(metavar="N", help="Tokens in a row that make a passage.")
    ] = 13,
    min_tokens: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="A shorter item is looked for whole if it has so many. Default: 8."
        ),
    ] = None,
    text_columns: Annotated[
        list[str] | None,
        typer.Option(
            "--text-column", metavar="COLUMN", help="A column of the references. Repeatable."
        ),
    ] = None,
    id_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Names the items. Default: id.")
    ] = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """List the documents that contain passages of a benchmark, for `export --exclude`.

    It scans every column that holds text, and changes nothing in the lake.

    Example: `crawlsift decontaminate lake "evals/*.jsonl" -o leaks.csv`
    """
    with progress_bars() as progress:
        result = crawlsift.decontaminate(
            lake,
            references,
            output=output,
            tokens=tokens,
            min_tokens=min_tokens,
            text_columns=text_columns,
            id_column=id_column,
            threads=threads,
            progress=progress,
        )
    print_warnings(result)
    if as_json:
        print_json(result)
        return
    header = ["reference", "column", "items", "sought whole", "too short"]
    print_table(header, (list(counts.values()) for counts in result["references"]))
    say("")
    if result["crawls"]:
        print_counts(result["crawls"], ["documents", "contaminated", "kept"])
        scanned = (
            each["column"] + f" ({each['contaminated']:,} found)" * bool(each["contaminated"])
            for each in result["columns"]
        )
        say(f"Scanned the columns {', '.join(scanned)}.")
    say(
        f"Found passages in {plural(result['contaminated'], 'document')}, "
        f"{result['kept']:,} of them kept. "
        f"Wrote {result['output']} for `crawlsift export --exclude`."
    )
