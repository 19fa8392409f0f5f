from itertools import groupby
from typing import Any

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import in_bytes, plural, print_counts, print_json, print_table, say
from crawlsift.cli.summary import COUNTS, print_faults, print_trimmed

PANEL = options.ASK
_MOST_FILES = 10


def status(lake: options.LakeArgument, as_json: options.Json = False) -> None:
    """Show each crawl's counts, their ranking, what was refused, and the work that is pending.

    Example: `crawlsift status lake`
    """
    result = crawlsift.status(lake)
    if as_json:
        print_json(result)
        return
    if result["crawls"]:
        print_counts(result["crawls"], COUNTS)
        _print_bytes(result["crawls"])
        print_trimmed(result["crawls"])
        _print_ranking(result)
    else:
        say("No crawl is published yet.")
    _print_refused(result)
    if landed := result["landed"]:
        say("Landed, but not in the lake. To take one now, trigger the ingest DAG with its name:")
        say("\n".join(f"  {name}" for name in landed))
    for run in result["running"]:
        since, stage = (
            run["started"][:16].replace("T", " "),
            f", {run['stage']}" * bool(run["stage"]),
        )
        say(f"Running on {run['host']} ({run['executor']}) since {since} UTC:")
        say(f"  {run['activity']}{stage}: {run['done']:.0%}")
    if pending := result["pending"]:
        until = "" if result["running"] else ", until the next `crawlsift ingest LAKE` or DAG run"
        say(f"Pending{until}:")
        say("\n".join(f"  {step} {name}" for name, step in pending.items()))
    elif pending is not None and not (result["running"] or landed):
        say("Nothing is pending.")
    if result["upgrade"]:
        say(
            f"The decisions are in an earlier format, and can be read as they are. The next "
            f"`crawlsift ingest LAKE` or DAG run makes them again in format {result['upgrade']}, "
            "from the lake's own files."
        )
    print_faults(result)


def _print_bytes(crawls: list[dict[str, Any]]) -> None:
    if any(crawl["bytes"] is None for crawl in crawls):  # as in format 1
        return
    columns = {"text": "bytes"} | {name: f"{name}_bytes" for name in ("kept", "exact", "near")}
    rows = [(crawl["crawl"], [crawl[key] for key in columns.values()]) for crawl in crawls]
    rows.append(("all", [sum(crawl[key] for crawl in crawls) for key in columns.values()]))
    *body, totals = ([name, *(f"{in_bytes(n):>9}" for n in sizes)] for name, sizes in rows)
    say("")
    print_table(["crawl", *(f"{name:>9}" for name in columns)], body, totals if body[1:] else None)


def _print_ranking(result: dict[str, Any]) -> None:
    from crawlsift.tools.status import ranking_rule

    if len(ranking := result["ranking"]) > 1:
        listed = [crawl["crawl"] for crawl in result["crawls"]]
        is_as_listed = listed == list(filter({*listed}.__contains__, ranking))
        order = "as listed" if is_as_listed else f"from the next run, {', '.join(ranking)}"
        say(f"Ranking: {order} ({ranking_rule(result['settings'])}). The first copy is kept.")


def _print_refused(result: dict[str, Any]) -> None:
    def since(row: dict[str, Any]) -> str:
        return f" since {row['since'][:16].replace('T', ' ')} UTC" if row["since"] else ""

    for name, rows in groupby(result["refused"], lambda row: row["crawl"]):
        files = []
        for row in rows:
            if row["file"] is not None:
                files.append(f"  {row['file']}{since(row)}: {row['cause']}")
                continue
            stays = name in result["ranking"] and name not in result["failed"]
            say(f"{name}: refused{since(row)}" + ", and keeps its last good version" * stays)
            say("\n".join(f"  {line}" for line in row["cause"].splitlines()))
        if files:
            say(f"{name}: skipped {plural(len(files), 'file')}")
            more = ["  --json lists the others."] * (len(files) > _MOST_FILES)
            say("\n".join(files[:_MOST_FILES] + more))
