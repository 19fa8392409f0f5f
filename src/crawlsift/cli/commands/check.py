from typing import Annotated

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import complain, plural, print_json, print_warnings, progress_bars, say

PANEL = options.ASK


def check(
    lake: options.LakeArgument,
    every: Annotated[
        bool,
        typer.Option("--all", help="Recompute every similarity and cut, not 1,000 of each crawl."),
    ] = False,
    threads: options.Threads = None,
    memory: options.Memory = None,
    as_json: options.Json = False,
) -> None:
    """Audit the files, the counts, every drop's witness and every takedown.

    A damaged file is named and marked, so that the next `ingest` rebuilds it. The exit code is
    then 1.

    Example: `crawlsift check lake --all`
    """
    with progress_bars() as progress:
        result = crawlsift.check(lake, all=every, threads=threads, memory=memory, progress=progress)
    if as_json:
        print_json(result)
    else:
        for fault in result["faults"]:
            crawl = f" (crawl {fault['crawl']})" if fault["crawl"] else ""
            say(f"{result['lake']}/{fault['file']}{crawl}: {fault['problem']}")
        cuts = f" Checked {plural(result['cuts'], 'cut')}." if result["cuts"] else ""
        say(
            f"Checked {plural(result['files'], 'file')}, {plural(result['documents'], 'row')} and "
            f"the witnesses of {plural(result['drops'], 'drop')}; recomputed the similarity of "
            f"{result['recomputed']:,}.{cuts}{' All is well.' * result['ok']}"
        )
        for note in result["notes"]:
            say(f"Note: {note}")
    print_warnings(result)
    if not result["ok"]:
        found = plural(len(result["faults"]), "fault")
        complain("Error", f"Found {found}. `crawlsift ingest LAKE` rebuilds what can be rebuilt.")
        raise typer.Exit(1)
