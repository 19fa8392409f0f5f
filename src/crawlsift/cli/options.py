"""Arguments and options that several commands share."""

from typing import Annotated

import typer

from crawlsift.errors import UsageError

BUILD, ASK, CHOOSE = PANELS = ("Build a lake", "Ask about it", "Choose settings")

LakeArgument = Annotated[
    str, typer.Argument(metavar="LAKE", help="The lake's folder or s3:// URL.", show_default=False)
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Preset = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="For a kind of text: web, code, chat, records. Or another system's settings: "
        "gpt3, fineweb, curator, milvus.",
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="A setting, such as threshold=0.9. Repeatable."
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="List what would be signed or decided; change nothing.")
]
Threads = Annotated[
    int | None,
    typer.Option(metavar="N", help="Default: one for each core. Each needs 125MB of memory."),
]
Memory = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE", help="For data, such as 4GB. Default: 500MB a thread, 1GB at least."
    ),
]


def crawl_name(typed: str) -> str:
    """A shell completes a folder's name with a slash, which no crawl's name has."""
    return typed.rstrip("/") or typed


def parse_assignments(assignments: list[str] | None) -> dict[str, str]:
    changes = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, such as threshold=0.9, not {assignment!r}.")
        changes[key] = value.strip()
    return changes
