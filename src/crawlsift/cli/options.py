"""Arguments and options that several commands share."""

from typing import Annotated, Any

import typer

from crawlsift.errors import UsageError

CLEAN, BUILD, ASK, CHOOSE = PANELS = (
    "Get clean data",
    "Build a lake",
    "Ask about it",
    "Choose settings",
)

LakeArgument = Annotated[
    str, typer.Argument(metavar="LAKE", help="The lake's folder or s3:// URL.", show_default=False)
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Preset = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="For a kind of text: code, chat, records, noisy, paraphrase. plain: Jaccard alone. "
        "Or another system's settings: gpt3, fineweb, curator, milvus.",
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


def _running(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Where to run")


Executor = Annotated[
    str | None,
    _running("NAME", "threads, processes, ray or slurm. Default: one of the first two."),
]
Device = Annotated[str, _running("cpu|cuda", "Where signatures are computed.")]
Workers = Annotated[
    int | None, _running("N", "Tasks at once. On a cluster, --threads and --memory are for each.")
]
Slurm = Annotated[
    list[str] | None,
    _running("KEY=VALUE", "For Slurm, such as partition=cpu. Repeatable.", "--slurm"),
]


def _reading(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="How to read")


def input_format(name: str) -> Any:
    help = "Where names give none: jsonl.zst, parquet; text for a document a file."
    return _reading("FORMAT", help, name)


TextColumns = Annotated[
    list[str] | None, _reading("COLUMN", "The text. Repeat to join several.", "--text-column")
]
Base = Annotated[str | None, _reading("URL", "Where the paths of a .paths list start.")]
IdColumn = Annotated[str | None, _reading("COLUMN", "The id.")]
UrlColumn = Annotated[str | None, _reading("COLUMN", "The URL.")]
Include = Annotated[str | None, _reading("GLOB", "Read only the shards that match.")]
MaxDocumentBytes = Annotated[str | None, _reading("SIZE", "Reject longer documents.")]
OnBadFile = Annotated[str | None, _reading("fail|skip", "If a file cannot be read.")]
NoHeader = Annotated[
    bool | None,
    _reading("", "CSV and TSV have none: columns are column0, column1...", "--no-header/--header"),
]
Encoding = Annotated[str | None, _reading("NAME", "Of CSV, TSV and text files: cp1252, utf-16.")]
Roles = Annotated[
    list[str] | None,
    _reading("ROLES", "The turns of a chat to compare: user,assistant.", "--roles"),
]


def _writing(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="What to write")


OutputFormat = _writing("FORMAT", "parquet, jsonl, or the same as each source file.", "--format")
Compression = Annotated[
    str | None,
    _writing("CODEC", "none, zstd, gzip or lz4; bz2 or xz; for Parquet, snappy or brotli."),
]
Rows = Annotated[str, _writing("kept|dropped|all", "Which rows.")]
Annotate = Annotated[
    bool,
    _writing("", "Add status, copies, kept_crawl, kept_id, measure and score.", "--annotate"),
]
Columns = Annotated[
    list[str] | None, _writing("COLUMN", "Only this column. Repeatable.", "--column")
]


def crawl_name(typed: str) -> str:
    """A shell completes a folder's name with a slash, which no crawl's name has."""
    return typed.rstrip("/") or typed


def parse_assignments(
    assignments: list[str] | None, option: str = "--set", example: str = "threshold=0.9"
) -> dict[str, str]:
    changes: dict[str, str] = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"{option} takes KEY=VALUE, such as {example}, not {assignment!r}.")
        if changes.setdefault(key, value.strip()) != value.strip():
            raise UsageError(
                f"{option} gives {key} twice. Give one value, or a list with commas: {key}=a,b."
            )
    return changes


def where_to_run(
    executor: str | None, workers: int | None, slurm: list[str] | None
) -> dict[str, Any]:
    options = parse_assignments(slurm, "--slurm", "partition=cpu")
    return {"executor": executor, "workers": workers, "slurm": options}
