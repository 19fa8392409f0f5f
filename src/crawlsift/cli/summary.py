"""The closing summary of a command that changes a lake, and the parts that others share."""

import shlex
from collections.abc import Callable
from typing import Any

import typer

from crawlsift.cli.output import (
    complain,
    plural,
    print_counts,
    print_json,
    print_table,
    print_warnings,
    progress_bars,
    say,
)
from crawlsift.errors import IngestError, first_few

COUNTS = ("documents", "kept", "exact", "near", "empty", "rejected")


def run_and_summarize(change: Callable[..., dict[str, Any]], as_json: bool) -> None:
    try:
        with progress_bars() as progress:
            result = change(progress=progress)
    except IngestError as error:
        result = error.result
    if as_json:
        print_json(result)
    elif "would_sign" in result:
        _print_plan(result)
    else:
        _print_work(result)
    print_faults(result)
    if result["failed"]:
        raise typer.Exit(1)


def print_faults(result: dict[str, Any]) -> None:
    print_warnings(result)
    for name, message in result["failed"].items():
        complain("Error", f"{name} failed: {message}")


def print_compared(crawls: list[dict[str, Any]]) -> None:
    text, context = (
        first_few(list(dict.fromkeys(n for crawl in crawls for n in crawl["compared"][kind])), 8)
        for kind in ("text", "context")
    )
    if text:
        say(f"Compared: {text}" + f", where these are equal: {context}" * bool(context) + ".")


def print_trimmed(crawls: list[dict[str, Any]]) -> None:
    if "trimmed" in crawls[0]:
        gone, whole, documents, blank = (
            sum(crawl[name] for crawl in crawls)
            for name in ("trimmed_bytes", "kept_bytes", "trimmed", "left_blank")
        )
        say(
            f"Trimming cuts {gone:,} of {plural(whole, 'kept byte')} ({gone / (whole or 1):.1%}) "
            f"from {plural(documents, 'document')}, and leaves {blank:,} blank."
        )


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


def way_to_rejected(lake: str) -> str:
    return f'See why: crawlsift sql {shlex.quote(lake)} "FROM rejected"'


def _print_plan(result: dict[str, Any]) -> None:
    if "removed" in result:
        say(f"Would remove {', '.join(result['removed_crawls'])}.")
    for name, paths in result["would_sign"].items():
        more = ", ..." * (len(paths) > 3)
        say(f"Would sign {plural(len(paths), 'shard')} of {name}: {', '.join(paths[:3])}{more}")
    if result["would_decide"]:
        say(f"Would decide {', '.join(result['would_decide'])}.")
    if result["would_trim"]:
        say(f"Would trim {', '.join(result['would_trim'])}.")
    if not (result["would_sign"] or result["would_decide"] or result["would_trim"]):
        say("Nothing would be signed or decided.")


def _print_work(result: dict[str, Any]) -> None:
    if "removed" in result:
        say(f"Removed {', '.join(result['removed_crawls'])}.")
        say("While a source is there, `ingest --each` would take it again.")
    if result["crawls"]:
        print_counts(result["crawls"], COUNTS)
        print_compared(result["crawls"])
        print_trimmed(result["crawls"])
    shards, decided = sum(result["signed"].values()), len(result["decided"])
    if shards or decided or result["trimmed"]:
        work = f"Signed {plural(shards, 'shard')} and decided {plural(decided, 'crawl')}"
        if result["trimmed"]:
            work = f"{work.replace(' and', ',')} and trimmed {len(result['trimmed']):,}"
        say(f"{work} in {result['elapsed']:.1f} s.")
        if carried := len(result["carried"]):
            say(f"The decisions of {plural(carried, 'later crawl')} stand as they were.")
    elif not result["failed"]:
        say("The lake is up to date.")
    if rejected := sum(crawl["rejected"] for crawl in result["crawls"]):
        say(f"{plural(rejected, 'row')} rejected. {way_to_rejected(result['lake'])}")
