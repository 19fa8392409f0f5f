import csv
import json
import shlex
import sys
import textwrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crawlsift.cli import options
from crawlsift.cli.output import complain, print_json, print_table, printable, say
from crawlsift.errors import UsageError

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

PANEL = options.ASK

_TABLE_ROWS = 1000
_CELL_CHARACTERS = 200
_LIST_VIEWS = "SELECT view_name AS view, comment FROM duckdb_views() WHERE NOT internal ORDER BY 1"
_TYPES_OF_TEXT = ("varchar", "enum", "blob", "union", "variant")


def sql(
    lake: options.LakeArgument,
    query: Annotated[
        str | None,
        typer.Argument(metavar="QUERY", help="DuckDB's SQL. Default, or -: standard input."),
    ] = None,
    file: Annotated[
        str | None, typer.Option("--file", "-f", metavar="FILE", help="Read the query from a file.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the result as CSV.")] = False,
    as_json: options.Json = False,
) -> None:
    """Query the lake's views. With no query, list them.

    Example: `crawlsift sql lake "FROM clusters ORDER BY copies DESC LIMIT 10"`
    """
    from crawlsift.tools.sql.connect import result_of

    if as_csv and as_json:
        raise UsageError("Give --csv or --json, not both.")
    text = _query_text(query, file).strip()
    if not text and (query, file) != (None, None):
        raise UsageError("The query is empty. With no query, `crawlsift sql LAKE` lists the views.")
    with result_of(lake, text or _LIST_VIEWS) as result:
        if result is not None:
            (_print_csv if as_csv else _print_json if as_json else _print_table)(result)
        elif as_json:
            print_json([])
    if not (text or as_csv or as_json):
        _print_way_to_shell(lake)


def _query_text(query: str | None, file: str | None) -> str:
    from crawlsift.storage.opening import open_folder

    if query is not None and file is not None:
        raise UsageError("Give a query or --file, not both.")
    if file not in (None, "-"):
        place = open_folder(str(file))
        if not place.as_file():
            raise UsageError(f"There is no file at {file}.")
        data = place.parent.read(place.name)
    elif "-" in (query, file) or (query is None and sys.stdin and not sys.stdin.isatty()):
        data = sys.stdin.buffer.read()
    elif query and query.endswith(".sql") and len(query.split()) == 1:
        raise UsageError(f"To run the query in a file, write --file {shlex.quote(query)}.")
    else:
        return query or ""
    return data.decode("utf-8-sig", "surrogateescape")


def _print_json(result: "DuckDBPyRelation") -> None:
    """A row at a time, since a result may not fit in memory."""
    from crawlsift.tools.sql.connect import json_rows

    before = "[\n"
    for row in json_rows(result):
        print(before, textwrap.indent(json.dumps(row, indent=2), "  "), sep="", end="")
        before = ",\n"
    print("\n]" if before == ",\n" else "[]")


def _print_csv(result: "DuckDBPyRelation") -> None:
    from crawlsift.formats.spreadsheet import guarded
    from crawlsift.tools.sql.connect import streamed

    is_text = [kind.id in _TYPES_OF_TEXT for kind in result.types]
    on_terminal = sys.stdout.isatty()
    writer = csv.writer(sys.stdout)

    def write(cells: list[Any]) -> None:
        writer.writerow([cell and printable(cell) for cell in cells] if on_terminal else cells)

    write([guarded(name) for name in result.columns])
    for row in streamed(result.select("COLUMNS(*)::VARCHAR")):
        write([guarded(cell) if text else cell for cell, text in zip(row, is_text, strict=True)])


def _print_table(result: "DuckDBPyRelation") -> None:
    from crawlsift.tools.sql.connect import json_rows

    rows = list(json_rows(result.limit(_TABLE_ROWS + 1)))

    def cell(value: Any) -> Any:
        if isinstance(value, bool | list | dict):
            value = json.dumps(value, ensure_ascii=False)
        if isinstance(value, str) and len(rows) > 1:
            return " ".join(value[:_CELL_CHARACTERS].split()) + "…" * (
                len(value) > _CELL_CHARACTERS
            )
        return value

    print_table(result.columns, ([*map(cell, row.values())] for row in rows[:_TABLE_ROWS]))
    if len(rows) > _TABLE_ROWS:
        complain("Warning", f"These are the first {_TABLE_ROWS:,} rows. --csv or --json gives all.")


def _print_way_to_shell(lake: str) -> None:
    from crawlsift.lake.layout import VIEWS
    from crawlsift.lake.sql import literal
    from crawlsift.storage.opening import open_folder

    url = open_folder(lake).url
    say(
        "\nMacros: union_size, intersection_size, difference_size, signature_jaccard, fuzzy_jaccard"
    )
    say("Here only: text_signature, exact_jaccard, estimated_jaccard, expression_size")
    say("\nTo open the views in DuckDB's own shell:")
    if "://" not in url:
        say(f"  cd {shlex.quote(url)} && duckdb -init {VIEWS}")
        return
    setup = (
        "CREATE SECRET (TYPE s3, PROVIDER credential_chain); "
        f"SET VARIABLE crawlsift_lake = {literal(url)}"
    )
    say(f"  aws s3 cp {shlex.quote(f'{url}/{VIEWS}')} {VIEWS}")
    say(f"  duckdb -cmd {shlex.quote(setup)} -cmd '.read {VIEWS}'")
