"""Results to standard output; progress, warnings and errors to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

# Control characters could move the cursor or reorder a line.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NARROWEST_FOLD = 16  # a column squeezed further is no longer read as words
_GAP = 3
_IGNORED_SHOWN = 60


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def console(*, stderr: bool = False) -> "Console":
    """Takes no text for markup, and does not wrap what goes into a pipe."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else 1_000_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def say(text: str) -> None:
    print(printable(text))


def complain(kind: str, message: str) -> None:
    from rich.text import Text

    style = "bold yellow" if kind == "Warning" else "bold red"
    text = Text.assemble((f"{kind}: ", style), printable(message))
    console(stderr=True).print(text, soft_wrap=True)


def print_warnings(result: dict[str, Any]) -> None:
    for warning in result["warnings"]:
        complain("Warning", warning)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, default=str))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], *footers: Sequence[Any] | None
) -> None:
    """Integers get separators, and columns of numbers stand on the right.

    If the terminal has no room for the columns, each row is shown as a list of its fields.
    """
    from rich import box
    from rich.cells import cell_len
    from rich.table import Table

    def cell(value: Any) -> str:
        return f"{value:,}" if type(value) is int else "" if value is None else printable(value)

    body = list(rows)
    names = [*map(printable, header)]
    cells = [[*map(cell, row)] for row in [*body, *filter(None, footers)]]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    least_width = -_GAP
    for at, name in enumerate(names):
        numbers = any(type(row[at]) in (int, float) for row in body)
        width = max(map(cell_len, [name, *(row[at] for row in cells)]))
        folds = width > _NARROWEST_FOLD and not numbers
        least_width += _GAP + (_NARROWEST_FOLD if folds else width)
        justify: Any = "right" if numbers else "left"
        table.add_column(name, justify=justify, overflow="fold", no_wrap=not folds)
    out = console()
    if least_width > out.width:
        _print_records(names, cells)
        return
    for at, row in enumerate(cells):
        table.add_row(*row, style="bold" if at >= len(body) else None)
    out.print(table)


def _print_records(names: list[str], rows: list[list[str]]) -> None:
    width = max(map(len, names))
    records = (
        "\n".join(
            f"{name:<{width}}  {value.strip()}".rstrip()
            for name, value in zip(names, row, strict=True)
        )
        for row in rows or [[""] * len(names)]
    )
    print("\n\n".join(records))


def print_counts(crawls: list[dict[str, Any]], columns: Sequence[str], of: str = "crawl") -> None:
    """With a last row of the bytes of their text, under the counts whose bytes are known."""
    keys = ["bytes" if column == "documents" else f"{column}_bytes" for column in columns]
    sizes = [[crawl.get(key) for crawl in crawls] for key in keys]
    text = [None if None in each else in_bytes(sum(filter(None, each))) for each in sizes]
    totals = ["all", *(sum(crawl[column] for crawl in crawls) for column in columns)]
    rows = ([crawl["crawl"], *(crawl[column] for column in columns)] for crawl in crawls)
    print_table([of, *columns], rows, totals * (len(crawls) > 1), ["text", *text] * any(text))


def print_ignored(label: str, ignored: dict[str, Any] | None, width: int = 10) -> None:
    if ignored and ignored["whole"]:
        say(f"{label:<{width}}nothing: it has next to no text beside its boilerplate")
    elif ignored and ignored["lines"]:
        first = shortened(" | ".join(ignored["first_lines"]), _IGNORED_SHOWN)
        say(f"{label:<{width}}{plural(ignored['lines'], 'line')} of boilerplate: {first}")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def in_bytes(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size) if size >= 1000 else f"{size} B"


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Bars on a terminal. In a log, a line as each step begins, and then now and again."""
    bars: dict[str, Any] = {}
    if not sys.stderr.isatty():
        from crawlsift.cli.progress_log import logging_progress

        with logging_progress(
            lambda line: print(printable(line), file=sys.stderr, flush=True)
        ) as log:
            yield log
        return
    from rich import progress

    columns = (
        progress.SpinnerColumn(finished_text="✓"),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console(stderr=True), transient=True) as display:

        def show(label: str, done: int, total: int) -> None:
            if label not in bars:
                bars[label] = display.add_task(printable(label))
            display.update(bars[label], completed=done, total=total)

        yield show
