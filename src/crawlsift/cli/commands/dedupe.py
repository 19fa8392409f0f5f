import shlex
from typing import Annotated, Any

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import (
    in_bytes,
    plural,
    print_counts,
    print_json,
    print_warnings,
    progress_bars,
    say,
)
from crawlsift.cli.summary import (
    COUNTS,
    print_compared,
    print_learned,
    print_trimmed,
    way_to_rejected,
)
from crawlsift.errors import UsageError

PANEL = options.CLEAN


def dedupe(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE", help="A folder of shards, or one file. Of several, the first wins."
        ),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT", help="A folder or s3:// URL.")
    ],
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="REFERENCE...", help="Sources or lakes: drop what they have, too."),
    ] = None,
    dropped: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Write the removed rows there, with their witnesses."),
    ] = None,
    lake: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep a lake, for explain and report.")
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field", metavar="COLUMN", help="Compare records by a model learned from these."
        ),
    ] = None,
    preset: options.Preset = None,
    assignments: options.Assignments = None,
    format: Annotated[str, options.OutputFormat] = "same",
    compression: options.Compression = None,
    rows: options.Rows = "kept",
    annotate: options.Annotate = False,
    columns: options.Columns = None,
    base: options.Base = None,
    text_columns: options.TextColumns = None,
    id_column: options.IdColumn = None,
    url_column: options.UrlColumn = None,
    include: options.Include = None,
    max_document_bytes: options.MaxDocumentBytes = None,
    on_bad_file: options.OnBadFile = None,
    input_format: Annotated[str | None, options.input_format("--input-format")] = None,
    no_header: options.NoHeader = None,
    encoding: options.Encoding = None,
    roles: options.Roles = None,
    threads: options.Threads = None,
    memory: options.Memory = None,
    executor: options.Executor = None,
    workers: options.Workers = None,
    slurm: options.Slurm = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Write a folder again without its duplicates: the same paths, formats and columns.

    Example: `crawlsift dedupe crawl -o clean --dropped removed`
    """
    if format.strip().lower() in ("text", "txt"):  # which only text files can be written as
        input_format, format = input_format or format, "same"
    reading = {
        "text_columns": text_columns or None,
        "id_column": id_column,
        "url_column": url_column,
        "include": include,
        "max_document_bytes": max_document_bytes,
        "on_bad_file": on_bad_file,
        "format": input_format,
        "no_header": no_header,
        "encoding": encoding,
        "roles": ",".join(roles) if roles else None,
    }
    reading = {name: value for name, value in reading.items() if value is not None}
    settings = options.parse_assignments(assignments)
    if twice := reading.keys() & settings.keys():
        raise UsageError(f"The setting {min(twice)} is given twice: by its option and by --set.")
    with progress_bars() as progress:
        result = crawlsift.dedupe(
            sources,
            output=output,
            against=against,
            base=base,
            dropped=dropped,
            lake=lake,
            format=format,
            compression=compression,
            rows=rows,
            annotate=annotate,
            columns=columns,
            fields=fields,
            preset=preset,
            settings=settings | reading,
            threads=threads,
            memory=memory,
            device=device,
            **options.where_to_run(executor, workers, slurm),
            progress=progress,
        )
    print_warnings(result)
    if as_json:
        print_json(result)
    else:
        _print_summary(result, bool(against))


def _print_summary(result: dict[str, Any], is_against: bool) -> None:
    crawls = result["crawls"]
    if result["learned"]:
        print_learned(result["learned"])
    print_counts(crawls, COUNTS, "source")
    print_compared(crawls)
    print_trimmed(crawls)
    files = sum(crawl["files"] for crawl in crawls)
    say(f"In:      {_amount(crawls, 'documents', 'bytes', files, result['source_size'])}")
    for label, each in (("Out:", result), ("Dropped:", result["dropped"])):
        if each:
            files = each["written"] + each["unchanged"]
            amount = _amount(each["crawls"], "exported", "exported_bytes", files, each["size"])
            say(f"{label:<9}{amount}: {each['out']}")
    say(f"Done in {result['elapsed']:.1f} s.")
    if result["dropped"] and not is_against:
        say(f"To read the drops: crawlsift review {shlex.quote(result['lake'] or result['out'])}")
    if rejected := sum(crawl["rejected"] for crawl in crawls):
        more = "" if result["dropped"] else " --dropped DIR keeps them."
        if result["lake"]:
            more = f" {way_to_rejected(result['lake'])}"
        if "UTF-8" in result["rejected_for"]:
            more += " CSV, TSV and text files that are not UTF-8 need --encoding."
        say(f"{plural(rejected, 'row')} rejected, such as {result['rejected_for']}.{more}")


def _amount(crawls: list[dict[str, Any]], rows: str, text: str, files: int, size: int) -> str:
    documents, text_bytes = (sum(crawl[key] for crawl in crawls) for key in (rows, text))
    return (
        f"{plural(documents, 'document')}, {in_bytes(text_bytes)} of text, "
        f"in {plural(files, 'file')} of {in_bytes(size)}"
    )
