import shlex
from typing import Annotated

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import print_json, print_warnings, progress_bars, say
from crawlsift.cli.summary import print_learned

PANEL = options.CHOOSE


def learn(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE", help="A folder of shards, or one file.")
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Such as model.json.")
    ],
    fields: Annotated[
        list[str] | None,
        typer.Option("--field", metavar="COLUMN", help="A column to compare. Give two or more."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A model from Splink: only count its term frequencies."),
    ] = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Learn, without labels, how to tell that two records are the same.

    Example: `crawlsift learn people.csv --field name --field born --field city -o model.json`
    """
    settings = options.parse_assignments(assignments)
    with progress_bars() as progress:
        result = crawlsift.learn(
            sources,
            fields=fields or (),
            output=output,
            model=model,
            settings=settings,
            progress=progress,
        )
    print_warnings(result)
    if as_json:
        print_json(result)
        return
    if model:
        say(f"Counted the values of {', '.join(result['counted']) or 'no column'}.")
    else:
        print_learned(result)
        shared = "; or ".join(map(" and ".join, result["blocking"]))
        say(f"Candidates share {shared or 'a likeness'}.")
    setting = shlex.quote(f"record_model={output}")
    say(
        f"\nWrote {result['model']}. Give it to dedupe or ingest: --set {setting} --set threshold=1"
    )
