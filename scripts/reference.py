"""Writes docs/reference.md from the code: `make docs`."""

import inspect
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

import crawlsift
from crawlsift.cli.main import build_app
from crawlsift.lake.results import RESULTS
from crawlsift.lake.views.catalog import VIEWS
from crawlsift.presets import PRESETS
from crawlsift.settings import Settings

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
INTRODUCTION = """\
<!-- Written by scripts/reference.py. Change the code, and run `make docs`. -->
# Reference

[Commands](#commands), [settings](#settings), [presets](#presets), [views](#views) and
[Python functions](#functions).

These keep working in later releases. So do the fields of `--json`, the SQL macros, the exceptions,
`make_dags` and `dedup_group`, the names of the DAGs, their groups and the Assets, the route
`/crawlsift/`, and the `CRAWLSIFT_*` variables. All else is private.

## Commands

A path may be an [`s3://` URL](inputs.md#s3). Results go to standard output, and progress and errors
to standard error. The exit code is 1 after an error, even of one crawl among many, 2 for wrong
usage, and 130 or 143 after Ctrl-C or `kill`.
"""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ((cell.replace("|", r"\|") for cell in line) for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def option_row(option: Any) -> tuple[str, str]:
    names = "/".join(option.opts + option.secondary_opts)
    default = f" Default: {option.default}." if option.default else ""
    return f"`{names} {option.metavar or ''}".strip() + "`", option.help + default


def argument(each: Any) -> str:
    name = each.metavar if each.required else f"[{each.metavar}]"
    return name + "..." * (each.nargs == -1)


def commands() -> Iterator[str]:
    found = typer.main.get_command(build_app()).commands
    options = {
        name: {option_row(p): p.opts[0] for p in command.params if p.opts[0].startswith("-")}
        for name, command in found.items()
    }
    uses = Counter(row for rows in options.values() for row in rows)
    for name, command in found.items():
        arguments = [argument(p) for p in command.params if not p.opts[0].startswith("-")]
        yield f"### {name}\n"
        summary = command.help.split("\n\n")[0]
        yield f"`{' '.join(['crawlsift', name, *arguments])}`: {summary}\n"
        if own := [row for row in options[name] if uses[row] == 1]:
            yield table(["Option", "Meaning"], own)
        if shared := [flag for row, flag in options[name].items() if uses[row] > 1]:
            yield f"[Shared](#shared-options): {listed(shared)}.\n"
    yield "### Shared options\n"
    yield table(["Option", "Meaning"], [row for row, count in uses.items() if count > 1])


def settings() -> Iterator[str]:
    yield "## Settings\n"
    yield (
        "Give them with `--set KEY=VALUE`, lists between commas, or edit `LAKE/crawlsift.toml`.\n"
        "[What counts as a duplicate](duplicates.md) says how to choose.\n"
    )
    values = Settings().model_dump(mode="json")
    rows = [
        (f"`{name}`", f"`{json.dumps(values[name])}`", field.description or "")
        for name, field in Settings.model_fields.items()
    ]
    yield table(["Setting", "Default", "Meaning"], rows)
    yield "An edit makes these results again, and those that are computed from them:\n"
    rows = [(each.name, listed(each.settings)) for each in RESULTS.values() if each.settings]
    yield table(["Result", "Settings"], rows)


def presets() -> Iterator[str]:
    yield "## Presets\n"
    yield "A preset first resets every setting that any preset sets. `--set` overrules it.\n"
    defaults, rows = Settings().model_dump(), []
    for name, values in PRESETS.items():
        changed = (f"{key}={json.dumps(v)}" for key, v in values.items() if v != defaults[key])
        rows.append((f"`{name}`", listed(changed) or "The defaults"))
    yield table(["Preset", "Sets"], rows)


def views() -> Iterator[str]:
    yield "## Views\n"
    yield "Each column has a comment in `duckdb_columns()`. [SQL](ask.md#sql) has the macros.\n"
    rows = [(f"`{name}`", view.comment, listed(view.columns)) for name, view in VIEWS.items()]
    yield table(["View", "Holds", "Columns"], rows)


def functions() -> Iterator[str]:
    yield "## Functions\n"
    yield "[Python](python.md) has examples, and `help(crawlsift.search)` types and defaults.\n"
    lines = []
    for name in crawlsift.__all__:
        if inspect.isfunction(function := getattr(crawlsift, name)):
            parameters = inspect.signature(function).parameters.values()
            bare = [p.replace(annotation=p.empty, default=p.empty) for p in parameters]
            lines.append(f"- `{name}{inspect.Signature(bare)}`\n")
    yield "".join(lines)


def page() -> str:
    return "\n".join([INTRODUCTION, *commands(), *settings(), *presets(), *views(), *functions()])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
