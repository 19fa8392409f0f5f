from contextlib import nullcontext
from typing import Annotated, Any

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import (
    console,
    in_bytes,
    plural,
    print_json,
    print_table,
    print_warnings,
    say,
    shortened,
)
from crawlsift.minhash.banding import percent, probability

PANEL = options.CHOOSE
_WIDTH, _HEIGHT = 60, 8
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_LONGEST_CHANGE, _LONGEST_LINE = 32, 100


def tune(
    threshold: Annotated[
        float | None, typer.Option(metavar="T", help="The similarity to find. Default: 0.8.")
    ] = None,
    num_hashes: Annotated[
        int | None, typer.Option(metavar="K", help="Minima in a signature. Default: 128.")
    ] = None,
    bands: Annotated[int | None, typer.Option(metavar="B", help="Keys for each document.")] = None,
    rows: Annotated[int | None, typer.Option(metavar="R", help="Minima in each key.")] = None,
    preset: options.Preset = None,
    lake: Annotated[
        str | None,
        typer.Option(
            "--lake",
            metavar="LAKE",
            help="Start from this lake's settings, and show what each threshold would drop.",
        ),
    ] = None,
    sample: Annotated[
        int, typer.Option(metavar="N", help="Documents to sample from the lake.")
    ] = 1000,
    pairs: Annotated[
        int, typer.Option(metavar="N", help="Pairs to show on each side of each threshold.")
    ] = 3,
    as_json: options.Json = False,
) -> None:
    """Choose bands and rows for a threshold, or judge yours. Changes nothing.

    Example: `crawlsift tune --threshold 0.7 --lake lake`
    """
    with console(stderr=True).status("Sampling the lake") if lake else nullcontext():
        result = crawlsift.tune(
            lake,
            threshold=threshold,
            num_hashes=num_hashes,
            bands=bands,
            rows=rows,
            preset=preset,
            sample=sample,
            pairs=pairs,
        )
    if as_json:
        print_json(result)
    else:
        _print_banding(result)
        if result["forecast"]:
            _print_forecast(result["forecast"])
    print_warnings(result)


def _print_banding(result: dict[str, Any]) -> None:
    bands, rows, threshold = result["bands"], result["rows"], result["threshold"]
    say(
        f"bands = {bands}, rows = {rows}, num_hashes = {result['num_hashes']}\n"
        f"A pair at {threshold:g} is found {percent(result['probability'])} of the time, "
        f"and one at {result['halfway']:.2f} half of the time.\n\n"
        "Chance that a pair is compared, by its Jaccard similarity:"
    )
    heights = [round(8 * _HEIGHT * probability(x / _WIDTH, bands, rows)) for x in range(_WIDTH + 1)]
    for line in reversed(range(_HEIGHT)):
        label = f"{(line + 1) / _HEIGHT:.0%}" if line % 2 else ""
        cells = "".join(_EIGHTHS[min(max(height - 8 * line, 0), 8)] for height in heights)
        say(f"{label:>5} │{cells}".rstrip())
    axis = ["─" if x % (_WIDTH // 10) else "┬" for x in range(_WIDTH + 1)]
    axis[round(threshold * _WIDTH)] = "▲"
    say(f"      └{''.join(axis)}  ▲ threshold")
    say("      " + "".join(f"{tenth / 10:<{_WIDTH // 10}.1f}" for tenth in range(11)).rstrip())


def _print_forecast(forecast: dict[str, Any]) -> None:
    """The table comes last, where it stays on the screen."""
    for row in forecast["thresholds"]:
        if row["above"] or row["below"]:
            say(f"\nClosest to {row['threshold']:g}:")
        for pair in reversed(row["pairs_above"]):
            _print_pair("dropped", pair)
        for pair in row["pairs_below"]:
            _print_pair("kept", pair)
    say(
        f"\nWhat each threshold would drop, estimated from {forecast['sampled']:,} "
        f"of {forecast['documents']:,} documents ({in_bytes(forecast['bytes'])}):\n"
    )
    print_table(
        ["threshold", "dropped", "share", "95% interval", "bytes", "share", "95% interval"],
        (
            [
                *(r["threshold"], r["dropped"], f"{r['share']:.1%}"),
                f"{r['low']:,} to {r['high']:,}",
                *(in_bytes(r["bytes"]), f"{r['bytes_share']:.1%}"),
                f"{in_bytes(r['bytes_low'])} to {in_bytes(r['bytes_high'])}",
            ]
            for r in forecast["thresholds"]
        ),
    )


def _print_pair(decision: str, pair: dict[str, Any]) -> None:
    later, earlier = (
        " ".join(f"{d['crawl']} {d['id']} {d['url'] or ''}".split())
        for d in (pair["document"], pair["earlier"])
    )
    # Cut, not rounded, so that a pair just under the threshold does not seem to reach it.
    similarity = f"{pair['jaccard']:.9f}"[:5]
    say(f"  {decision:>7} at {similarity}  {later}\n{'beside':>18}  {earlier}")
    say(f"{plural(pair['differing_words'], 'word'):>18}  {_changes(pair['diff'])}".rstrip())


def _changes(diff: list[dict[str, Any]]) -> str:
    """The first changes, each once, on one line."""
    forms = {"removed": "[-{}-]", "added": "{{+{}+}}"}
    parts = []
    for segment in diff:
        if form := forms.get(segment["op"]):
            parts.append(form.format(shortened(" ".join(segment["text"].split()), _LONGEST_CHANGE)))
    return shortened(" ".join(dict.fromkeys(parts)), _LONGEST_LINE)
