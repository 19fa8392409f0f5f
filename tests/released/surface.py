"""Everything that a user's program can rely on, as facts of one line each.

A release adds its facts to the pinned ones, and never takes one away:

    PYTHONPATH=tests:. python tests/released/surface.py > tests/released/surface.txt
"""

import inspect
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import typer
from lakes import words
from months import FEBRUARY, HOME, JANUARY, MARCH, ingest_months

import crawlsift
from crawlsift.cli.main import build_app
from crawlsift.presets import PRESETS
from crawlsift.settings import Settings
from crawlsift.web.app import router
from demo.local_airflow import environment

_IN_AIRFLOW = """
import inspect
from crawlsift.airflow import make_dags
from crawlsift.airflow.config import KEYS, LakeConfig
facts = [f"make_dags takes {p.name}" for p in inspect.signature(make_dags).parameters.values()]
facts += [f"lake key {key} = {LakeConfig.model_fields[key].default!r}" for key in KEYS]
for dag in make_dags():
    facts += [f"dag {dag.dag_id} param {name} = {dag.params[name]!r}" for name in dag.params]
    for task in dag.tasks:
        facts += [f"dag {dag.dag_id} updates {a.name}" for a in task.outlets]
print(__import__("json").dumps(facts))
"""


def functions():
    for name in crawlsift.__all__:
        value = getattr(crawlsift, name)
        if inspect.isclass(value):
            yield from (f"class {name} is a {base.__name__}" for base in value.__mro__)
            continue
        for at, each in enumerate(inspect.signature(value).parameters.values()):
            default = "" if each.default is each.empty else f" = {each.default!r}"
            place = "keyword" if each.kind == each.KEYWORD_ONLY else f"{each.kind.name} {at}"
            yield f"function {name} {place} {each.name}{default}"
            yield f"function {name} {place} {each.name}"  # one that was required may gain a default


def commands():
    for name, command in typer.main.get_command(build_app()).commands.items():
        arguments = [p for p in command.params if not p.opts[0].startswith("-")]
        for at, argument in enumerate(arguments):
            yield f"command {name} argument {at} {argument.name}"
        for option in command.params:
            kind = "flag" if getattr(option, "is_flag", False) else "option"
            for spelling in option.opts * (option not in arguments):
                yield f"command {name} {kind} {spelling} = {option.default!r}"


def settings():
    yield from (f"setting {k} = {v!r}" for k, v in Settings().model_dump(mode="json").items())
    for name, values in PRESETS.items():
        yield from (f"preset {name} {key} = {value!r}" for key, value in values.items())


def routes():
    yield from (f"route {m} {route.path}" for route in router.routes for m in route.methods)


def views(lake):
    with crawlsift.connect(lake) as connection:
        columns = """SELECT table_name, column_index, column_name, data_type
                     FROM duckdb_columns() WHERE NOT internal"""
        for view, at, name, kind in connection.sql(columns).fetchall():
            yield f"view {view} column {at} {name} {kind}"
        macros = """SELECT function_name, parameters FROM duckdb_functions()
                    WHERE NOT internal AND function_name[1] <> '_'"""
        for name, parameters in connection.sql(macros).fetchall():
            yield f"macro {name} {parameters}"
        for name in ("text_signature", "exact_jaccard", "estimated_jaccard"):
            described = f"SELECT return_type FROM duckdb_functions() WHERE function_name = '{name}'"
            yield f"sql function {name} {connection.sql(described).fetchall()}"


def _fields(label, value):
    if isinstance(value, list):
        for item in value:
            yield from _fields(f"{label}[]", item)
    elif isinstance(value, dict):
        for name, item in value.items():
            # Names of crawls and files are data.
            field = f"{label}.{'*' if name[0].isdigit() else name}"
            yield field
            yield from _fields(field, item)


def results(lake, folder):
    (folder / "items.txt").write_text(HOME)
    table = pa.table({"text": [HOME, HOME]})
    answers = {
        "init": crawlsift.init(lake),
        "status": crawlsift.status(lake),
        "check": crawlsift.check(lake),
        "compare": crawlsift.compare(HOME, words(104, 2)),
        "dedupe": crawlsift.dedupe(table, annotate=True).to_pylist(),
        "decontaminate": crawlsift.decontaminate(
            lake, folder / "items.txt", output=folder / "leaks.jsonl"
        ),
        "leaks": json.loads((folder / "leaks.jsonl").read_text().splitlines()[0]),
        "explain": [
            *crawlsift.explain(lake, FEBRUARY, "home"),
            *crawlsift.explain(lake, JANUARY, "007"),
        ],
        "export": crawlsift.export(lake, folder / "out"),
        "export manifest": json.loads((folder / "out/_manifest.json").read_text()),
        "overlap": [crawlsift.overlap(lake), crawlsift.overlap(lake, f"{JANUARY} & {MARCH}")],
        "report": crawlsift.report(lake, folder / "report.html"),
        "search": [*crawlsift.search(lake, [HOME]), *crawlsift.search(lake, HOME, refine="none")],
        "tune": crawlsift.tune(lake),
        "dry run": crawlsift.remove(lake, JANUARY, dry_run=True),
        "remove": crawlsift.remove(lake, JANUARY),
        "ingest": crawlsift.ingest(lake, folder / JANUARY),
    }
    for name, answer in answers.items():
        yield from _fields(f"result {name}", answer)


def dags(folder):
    places = {"CRAWLSIFT_LAKE": "/lake", "CRAWLSIFT_LANDING": "/in", "CRAWLSIFT_EXPORT_TO": "/out"}
    variables = environment(folder / "airflow", folder / "dags") | places
    printed = subprocess.check_output([sys.executable, "-c", _IN_AIRFLOW], env=variables)
    return json.loads(printed.splitlines()[-1])


def surface(folder):
    lake = ingest_months(folder)
    parts = functions(), commands(), settings(), routes(), views(lake), results(lake, folder)
    return {fact for part in (*parts, dags(folder)) for fact in part}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("\n".join(sorted(surface(Path(scratch)))))
