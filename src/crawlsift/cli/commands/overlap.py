import shutil
from typing import Annotated, Any

import typer

import crawlsift
from crawlsift.cli import options
from crawlsift.cli.output import plural, print_json, print_table, say

PANEL = options.ASK

_NOUNS = {"text": "distinct text", "url": "URL", "host": "host", "cluster": "cluster"}
_NEAR = "up to near-duplicates"
_LARGEST_MATRIX, _LONGEST_LIST = 8, 15


def overlap(
    lake: Annotated[
        str,
        typer.Argument(
            metavar="LAKE|FILE", help="A lake, or a file of sketches.", show_default=False
        ),
    ],
    expression: Annotated[
        str | None,
        typer.Argument(
            metavar="EXPR",
            help="Crawls and globs joined by `|`, `&` and ` - `, in quotes. Default: all pairs.",
        ),
    ] = None,
    others: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="LAKE|FILE...", help="Further lakes and files, after EXPR."),
    ] = None,
    by: Annotated[
        str, typer.Option(metavar="KEY", help="What to count: text, url, host or cluster.")
    ] = "text",
    exact: Annotated[
        bool, typer.Option("--exact", help="Count from the data instead of the sketches.")
    ] = False,
    every: Annotated[
        bool, typer.Option("--all", help="Print every pair, however many crawls there are.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show how crawls overlap, with 95% intervals: by text, and up to near-duplicates.

    Example: `crawlsift overlap lake "2026-03-01 - 2026-0[12]-*" --by url`
    """
    from crawlsift.tools.overlap.overlap import with_near_duplicates

    if as_json:
        print_json(crawlsift.overlap(lake, expression, by=by.lower(), exact=exact, others=others))
        return
    results = with_near_duplicates(lake, expression, by.lower(), exact=exact, others=others or ())
    if expression is None:
        _print_all_pairs(results, every)
    else:
        say(f"\n{_NEAR.capitalize()}: ".join(map(_size, results)))


def _size(size: dict[str, Any]) -> str:
    noun = _NOUNS[size["key"]]
    if size["exact"]:
        return f"{plural(size['estimate'], noun)} (exact)"
    if size["low"] == 0:
        return f"0 to {plural(size['high'], noun)} (95% interval). Too few to sample; try --exact."
    interval = f"{size['low']:,} to {size['high']:,}"
    return f"about {plural(size['estimate'], noun)} (95% interval: {interval})"


def _print_all_pairs(results: list[dict[str, Any]], every: bool) -> None:
    """The first result is the one asked for. A second is by cluster, and stands beside it."""
    from crawlsift.tools.overlap.overlap import why_missing

    asked = results[0]
    nouns, names = f"{_NOUNS[asked['key']]}s", asked["crawls"]
    if len(names) > _LARGEST_MATRIX and not every:
        _print_closest(results)
    elif asked["overlap"]:
        say(f"The {nouns} that each pair shares, and their part of the row's crawl:\n")
        _print_matrix(asked)
        for near in results[1:]:
            say("Up to near-duplicates, the clusters that each pair shares:\n")
            _print_matrix(near)
    if asked["novelty"]:
        shown = len(names) if every else _LONGEST_LIST
        last = f"of the last {shown} crawls" if len(names) > shown else "crawl"
        say(f"The {nouns} that each {last} adds to all before it:\n")
        _print_novelty(results, shown)
    if len(names) > _LARGEST_MATRIX and not every:
        say("\n--all prints every pair and crawl. The views overlap and novelty have them too.")
    rows = (row for result in results for row in result["overlap"] + result["novelty"])
    if any(row["low"] < row["high"] for row in rows):
        say("\nA ± or a range covers the 95% interval. --exact counts from the data.")
    if asked["missing"]:
        say("\n" * bool(names) + why_missing(asked["key"], asked["missing"]))
    elif not names:
        say("No crawl is published yet.")


def _shared(row: dict[str, Any]) -> str:
    return _count(row["intersection_size"], row["low"], row["high"], of=row["size_a"])


def _print_matrix(result: dict[str, Any]) -> None:
    """In blocks of as many columns as the terminal has room for."""
    names = result["crawls"]
    cells = {(row["crawl"], row["crawl"]): f"{row['size']:,} (100.0%)" for row in result["novelty"]}
    cells |= {(row["crawl_a"], row["crawl_b"]): _shared(row) for row in result["overlap"]}
    room = shutil.get_terminal_size((120, 0)).columns - max(map(len, names))
    columns = max(room // (max(map(len, [*names, *cells.values()])) + 3), 1)
    for start in range(0, len(names), columns):
        block = names[start : start + columns]
        rows = ([a, *(cells[a, b] for b in block)] for a in names)
        _print_figures([["", *block], *rows])
        say("")


def _print_closest(results: list[dict[str, Any]]) -> None:
    """Each pair once, from the side of its smaller crawl. What is certain sets the order."""
    tables = [{(row["crawl_a"], row["crawl_b"]): row for row in r["overlap"]} for r in results]
    shares = {
        (a, b): row["low"] / row["size_a"]
        for (a, b), row in tables[-1].items()
        if row["high"] and (row["size_a"], b) < (row["size_b"], a) and (a, b) in tables[0]
    }
    closest = sorted(shares, key=shares.__getitem__, reverse=True)[:_LONGEST_LIST]
    pairs, nouns = len(tables[0]) // 2, [f"{_NOUNS[result['key']]}s" for result in results]
    if not closest:
        say(f"None of the {pairs:,} pairs of crawls shares any {nouns[-1]}.\n")
        return
    say(f"The {len(closest)} of {pairs:,} pairs that share most, and their part of the crawl:\n")
    rows = ([*pair, *(_shared(table[pair]) for table in tables)] for pair in closest)
    _print_figures([["crawl", "shares with", *nouns[:1], *[_NEAR] * len(nouns[1:])], *rows], 2)
    say("")


def _print_novelty(results: list[dict[str, Any]], shown: int) -> None:
    def new(row: dict[str, Any]) -> str:
        return _count(row["new_size"], row["low"], row["high"], of=row["size"])

    beside = [{row["crawl"]: new(row) for row in near["novelty"]} for near in results[1:]]
    rows = [
        [
            row["crawl"],
            f"{row['size']:,}",
            new(row),
            _count(row["running_union"], row["running_low"], row["running_high"]),
            *(cells[row["crawl"]] for cells in beside),
        ]
        for row in results[0]["novelty"][-shown:]
    ]
    _print_figures(
        [["crawl", "size", "new", "running union", *[f"new {_NEAR}"] * len(beside)], *rows]
    )


def _print_figures(rows: list[list[str]], names: int = 1) -> None:
    """A header and rows, in which all but the first columns, of names, stand on the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths[:names] = [0] * names
    header, *body = ([*map(str.rjust, row, widths)] for row in rows)
    print_table(header, body)


def _count(estimate: int, low: int, high: int, of: int = 0) -> str:
    if low == 0 < high:
        return f"0 to {high:,}"
    margin = f" ±{max(estimate - low, high - estimate):,}" * (low < high)
    return f"{estimate:,}{margin}" + (f" ({estimate / of:.1%})" if of else "")
