import shlex
from typing import Annotated, Any

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import complain, plural, print_json, print_table, say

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
    for warning in result["warnings"]:
        complain("Warning", warning)
    if as_json:
        print_json(result)
        return
    print_learned(result)
    say(f"Candidates share {'; or '.join(map(' and '.join, result['blocking'])) or 'a likeness'}.")
    model = shlex.quote(f"record_model={output}")
    say(f"\nWrote {result['model']}. Give it to dedupe or ingest: --set {model} --set threshold=1")


def print_learned(learned: dict[str, Any]) -> None:
    records, matches = plural(learned["records"], "record"), plural(learned["matches"], "pair")
    say(f"Learned from {records}, of which {matches} seem to match. Weights are in bits.\n")
    print_table(
        ["field", "compared by", "if the same", "if different"],
        (
            [each["field"], each["by"], round(each["same"], 1), round(each["different"], 1)]
            for each in learned["fields"]
        ),
    )
    say("")
    for name, reason in learned["left_out"].items():
        say(f"{name} is left out, as {reason}.")
