from functools import partial
from typing import Annotated

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.summary import run_and_summarize

PANEL = options.BUILD


def remove(
    lake: options.LakeArgument,
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="The crawl, or a glob in quotes.", show_default=False),
    ],
    dry_run: options.DryRun = False,
    threads: options.Threads = None,
    memory: options.Memory = None,
    executor: options.Executor = None,
    workers: options.Workers = None,
    slurm: options.Slurm = None,
    as_json: options.Json = False,
) -> None:
    """Take a crawl out, and decide the later ones again.

    Its source is left alone. A schedule does not bring it back; `ingest` does.

    Example: `crawlsift remove lake 2026-01-01 --dry-run`
    """
    name = options.crawl_name(name)
    change = partial(
        crawlsift.remove,
        lake,
        name,
        dry_run=dry_run,
        threads=threads,
        memory=memory,
        **options.where_to_run(executor, workers, slurm),
    )
    run_and_summarize(change, as_json)
