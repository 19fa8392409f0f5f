import shlex
from typing import Annotated, Any

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import plural, print_counts, print_json, print_table, progress_bars, say
from crawlsift.cli.summary import COUNTS, print_faults
from crawlsift.errors import IngestError

PANEL = options.BUILD


def _rules(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Rules (each may repeat)")


def forget(
    lake: options.LakeArgument,
    ids: Annotated[list[str] | None, _rules("--id", "ID", "The rows with this id.")] = None,
    urls: Annotated[list[str] | None, _rules("--url", "URL", "Those with this URL.")] = None,
    hosts: Annotated[
        list[str] | None, _rules("--host", "HOST", "Those of this host and its subdomains.")
    ] = None,
    from_files: Annotated[
        list[str] | None,
        _rules("--from", "FILE", "A list of URLs, or a table with a column url, id or host."),
    ] = None,
    with_duplicates: Annotated[
        bool, typer.Option("--with-duplicates", help="Forget the rest of their clusters too.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take these rules back, and restore from the sources.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the rows; change nothing.")
    ] = False,
    threads: options.Threads = None,
    memory: options.Memory = None,
    executor: options.Executor = None,
    workers: options.Workers = None,
    slurm: options.Slurm = None,
    as_json: options.Json = False,
) -> None:
    """Erase rows for good, from every crawl past and future.

    Their text leaves every file of the lake at once, and each export at its next run. Sources are
    left alone. With no rule, it lists the rules.

    Example: `crawlsift forget lake --host example.com --dry-run`
    """
    try:
        with progress_bars() as progress:
            result = crawlsift.forget(
                lake,
                ids=ids or None,
                urls=urls or None,
                hosts=hosts or None,
                from_files=from_files or None,
                with_duplicates=with_duplicates,
                undo=undo,
                dry_run=dry_run,
                threads=threads,
                memory=memory,
                **options.where_to_run(executor, workers, slurm),
                progress=progress,
            )
    except IngestError as error:
        result = error.result
    if as_json:
        print_json(result)
    elif "failed" not in result:
        _print_rules(result["rules"])
    elif dry_run:
        _print_plan(result)
    else:
        _print_work(result)
    print_faults({"failed": {}} | result)
    if result.get("failed") or not result.get("finished", True):
        raise typer.Exit(1)


def _print_rules(rules: list[dict[str, Any]]) -> None:
    if rules:
        rows = ([r["kind"], r["value"], "forgotten" * r["with_duplicates"]] for r in rules)
        print_table(["kind", "value", "duplicates"], rows)
    else:
        say("The lake has no rules.")


def _rows(by_crawl: dict[str, int]) -> str:
    some = ", ".join(f"{count:,} in {name}" for name, count in list(by_crawl.items())[:5])
    more = ", ..." * (len(by_crawl) > 5)
    return plural(sum(by_crawl.values()), "row") + f" ({some}{more})" * bool(some)


def _print_plan(result: dict[str, Any]) -> None:
    if "would_restore" in result:
        say(f"Would restore {_rows(result['would_restore'])}, if the sources are there.")
        return
    say(f"Would forget {_rows(result['would_forget'])}.")
    if spared := result["duplicates"]:
        say(f"{plural(spared, 'duplicate')} would stay; --with-duplicates forgets those too.")


def _print_work(result: dict[str, Any]) -> None:
    if result["crawls"]:
        print_counts(result["crawls"], COUNTS)
    rules = f"The lake has {plural(len(result['rules']), 'rule')}."
    if "restored" in result:
        say(f"Restored {_rows(result['restored'])}. {rules}")
        return
    say(f"Forgot {_rows(result['forgotten'])}. {rules}")
    if spared := result["duplicates"]:
        say(
            f"The lake still has {plural(spared, 'duplicate')}, of which {result['came_back']:,} "
            "came back as kept. To forget those too, run this again with --with-duplicates."
        )
    if result["finished"]:
        say("Superseded files are deleted, whatever grace_hours says: readers must connect again.")
    if result["forgotten"]:
        export = f"crawlsift export {shlex.quote(result['lake'])} OUT"
        say(f"The sources still hold the text, and so does each export until `{export}`.")
