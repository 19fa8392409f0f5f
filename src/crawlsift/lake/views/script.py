"""The SQL that defines a published state's views, for `views.sql` and for `connect`."""

import re
from importlib.resources import files

from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published, fingerprint
from crawlsift.lake.sql import identifier, literal, without_wildcards_in_sql
from crawlsift.lake.views.catalog import VIEWS
from crawlsift.lake.views.view import Shown, View

_HEADER = """\
-- The views of this crawlsift lake, for any DuckDB. Runs rewrite this file; do not edit it.
-- From the lake's folder:  duckdb -init views.sql
-- From anywhere else:      SET VARIABLE crawlsift_lake = '/path/to/lake';  then read this file.
"""
_SEAL = "-- Checksum: "
_FIRST_ENDING = "'The similarity that two signatures estimate.';\n"  # that release had no checksum
_VARIABLE_ROOT = "coalesce(getvariable('crawlsift_lake'), '.')"


def views_sql(lake: Lake, published: Published, root: str | None = None, note: str = "") -> str:
    """With no `root`, the views are temporary and find the lake through a variable."""
    create = "CREATE OR REPLACE" + ("" if root else " TEMP")
    folder = literal(root) if root else _VARIABLE_ROOT
    shown, statements = _shown(lake, published), [_files_macro(create, folder)]
    for name, view in VIEWS.items():
        statements += [
            f"\n{create} VIEW {name} AS\n{_select(view, shown)};",
            f"COMMENT ON VIEW {name} IS {literal(view.comment)};",
            *(
                f"COMMENT ON COLUMN {name}.{identifier(column)} IS {literal(comment)};"
                for column, (_, comment) in view.columns.items()
            ),
        ]
    macros = files(__package__).joinpath("macros.sql").read_text(encoding="utf-8")
    script = "\n".join(
        [_HEADER + note, *statements, "", macros.replace("CREATE OR REPLACE", create)]
    )
    return script + _seal(script, published)


def views_for(lake: Lake, published: Published, root: str, text: str) -> str:
    """Only the views that `text` names, and what they rest on. Defining one opens its files."""
    shown, statements = _shown(lake, published), []
    for name, view in reversed(VIEWS.items()):
        if re.search(rf"\b{name}\b", text, re.IGNORECASE):
            select = _select(view, shown)
            statements.append(f"CREATE VIEW {name} AS\n{select};")
            text += f"\n{select}"
    return "\n".join([_files_macro("CREATE", literal(root)), *reversed(statements)])


def _shown(lake: Lake, published: Published) -> Shown:
    return Shown(published, {e.crawl.name: lake.shards(e.crawl) for e in published.crawls})


def _files_macro(create: str, folder: str) -> str:
    return (
        f"{create} MACRO _lake_files(paths) AS list_transform(paths, lambda path: "
        f"{without_wildcards_in_sql(folder)} || '/' || path);"
    )


def _seal(script: str, published: Published) -> str:
    return f"{_SEAL}{fingerprint(script, published.fingerprint)}\n"


def shows(script: str, published: Published) -> bool:
    """Whether this `views.sql` is whole and of this state, whichever release wrote it."""
    body, seal, rest = script.rpartition(_SEAL)
    if seal:
        return seal + rest == _seal(body, published)
    decisions = (file.path for entry in published.crawls for file in entry.decision.files)
    return script.endswith(_FIRST_ENDING) and all(path in script for path in decisions)


def repair_views_file(lake: Lake) -> None:
    """Until the file matches the newest state, which another run may change meanwhile."""

    scripts: dict[int, bytes] = {}

    def wanted(_: bytes | None) -> bytes:
        state = lake.state()
        if state.number not in scripts:
            # With the number, the file never returns to bytes that a stalled run is to replace.
            note = f"-- Manifest {state.number}.\n"
            scripts[state.number] = views_sql(lake, state.published, note=note).encode()
        return scripts[state.number]

    while lake.folder.update(layout.VIEWS, wanted):
        pass


def _select(view: View, shown: Shown) -> str:
    if shown.published.crawls and (select := view.select(shown)):
        return select
    nulls = ", ".join(f"NULL::{kind} AS {name}" for name, (kind, _) in view.columns.items())
    return f"SELECT {nulls} WHERE false"
