import shlex
from typing import Annotated

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import print_json, print_warnings, say
from crawlsift.cli.summary import print_learned

PANEL = options.CHOOSE


def learn(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE", help="A folder of shards, or one file.")
    ],
    fields: Annotated[
        list[str],
        typer.Option("--field", metavar="COLUMN", help="A column to compare. Give two or more."),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Such as model.json.")
    ],
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Learn, without labels, how to tell that two records are the same.

    Example: `crawlsift learn people.csv --field name --field born --field city -o model.json`
    """
    settings = options.parse_assignments(assignments)
    result = crawlsift.learn(sources, fields=fields, output=output, settings=settings)
    print_warnings(result)
    if as_json:
        print_json(result)
        return
    print_learned(result)
    say(f"Candidates share {'; or '.join(map(' and '.join, result['blocking'])) or 'a likeness'}.")
    model = shlex.quote(f"record_model={output}")
    say(f"\nWrote {result['model']}. Give it to dedupe or ingest: --set {model} --set threshold=1")
