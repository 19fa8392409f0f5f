from functools import partial
from typing import Annotated

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.summary import run_and_summarize

PANEL = options.BUILD


def ingest(
    lake: options.LakeArgument,
    crawls: Annotated[
        list[str] | None,
        typer.Argument(metavar="CRAWL", help="A folder of shards, or one file."),
    ] = None,
    each: Annotated[bool, typer.Option("--each", help="Take every subfolder as a crawl.")] = False,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Another name, and so rank.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Accept a known name from another path.")
    ] = False,
    base: options.Base = None,
    text_columns: options.TextColumns = None,
    id_column: options.IdColumn = None,
    url_column: options.UrlColumn = None,
    include: options.Include = None,
    max_document_bytes: options.MaxDocumentBytes = None,
    on_bad_file: options.OnBadFile = None,
    format: Annotated[str | None, options.input_format("--format")] = None,
    no_header: options.NoHeader = None,
    encoding: options.Encoding = None,
    roles: options.Roles = None,
    preset: options.Preset = None,
    assignments: options.Assignments = None,
    dry_run: options.DryRun = False,
    threads: options.Threads = None,
    memory: options.Memory = None,
    executor: options.Executor = None,
    workers: options.Workers = None,
    slurm: options.Slurm = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Add or refresh crawls, and bring the lake up to date.

    Crawls rank by name, and a document is dropped only for an earlier one that is kept. With no
    CRAWL, it redoes what an edit of the settings has made stale. The options of how to read are
    remembered with the crawls.

    Example: `crawlsift ingest lake crawls/2026-01-01 crawls/2026-02-01`
    """
    change = partial(
        crawlsift.ingest,
        lake,
        crawls or [],
        name=name and options.crawl_name(name),
        each=each,
        replace=replace,
        base=base,
        text_columns=text_columns or None,
        id_column=id_column,
        url_column=url_column,
        include=include,
        max_document_bytes=max_document_bytes,
        on_bad_file=on_bad_file,
        format=format,
        no_header=no_header,
        encoding=encoding,
        roles=",".join(roles) if roles else None,
        preset=preset,
        settings=options.parse_assignments(assignments),
        dry_run=dry_run,
        threads=threads,
        memory=memory,
        device=device,
        **options.where_to_run(executor, workers, slurm),
    )
    run_and_summarize(change, as_json)
    if preset and not as_json and not dry_run:
        print(crawlsift.init(lake)["banding"])
