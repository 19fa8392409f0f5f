import csv
import io
import json
import shlex
import shutil
import sys

import pytest
from lakes import cli
from months import JANUARY

import crawlsift
from crawlsift.lake.views.catalog import VIEWS

COUNT = "SELECT count(*) AS größe FROM kept; -- all of them\r\n"


def give_input(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def test_json_holds_only_jsons_values(months):
    query = """SELECT sum(kept) AS n, 1.50 AS n, 'nan'::DOUBLE AS nan, DATE '2026-01-02' AS day,
        '007' AS id, [{a: NULL}] AS nested, 18446744073709551615::UBIGINT AS big FROM crawls"""
    expected = {"n": 5, "n_1": 1.5, "nan": None, "day": "2026-01-02", "id": "007"}
    expected |= {"nested": [{"a": None}], "big": 2**64 - 1}
    assert json.loads(cli("sql", months, query, "--json").out) == [expected]
    assert crawlsift.sql(months, query) == [expected]


@pytest.mark.parametrize("query", ["FROM rejected", "SET threads = 1", "-- nothing"])
def test_no_rows_are_an_empty_list(months, query):
    assert json.loads(cli("sql", months, "--json", "--", query).out) == []


def test_csv_stays_text_in_a_spreadsheet(months):
    query = """SELECT '=1+1' AS "@a", -3 AS n, e'x,"y"\\nz' AS t, NULL AS none, [1] AS n"""
    rows = csv.reader(io.StringIO(cli("sql", months, query, "--csv").out))
    assert list(rows) == [["'@a", "n", "t", "none", "n"], ["'=1+1", "-3", 'x,"y"\nz', "", "[1]"]]


def test_a_table_is_cut_short_and_the_other_forms_are_not(months):
    query = "SELECT range AS n, '[bold]' || chr(27) || repeat('x', 300) AS t FROM range(1500)"
    ran = cli("sql", months, query)
    assert len(ran.out.splitlines()) == 1002
    assert ran.out.splitlines()[2].split() == ["0", r"[bold]\x1b" + "x" * 193 + "…"]
    assert "first 1,000 rows" in ran.err
    assert len(cli("sql", months, query, "--csv").out.splitlines()) == 1501
    assert [row["n"] for row in json.loads(cli("sql", months, query, "--json").out)] == [
        *range(1500)
    ]
    assert cli("sql", months, "FROM rejected").out.split()[:6] == list(VIEWS["rejected"].columns)


@pytest.mark.parametrize("way", ["file", "dash", "pipe"])
def test_a_query_comes_from_a_file_or_standard_input(months, tmp_path, monkeypatch, way):
    data = f"CREATE TABLE t AS SELECT 1;\r\n{COUNT}".encode("utf-8-sig")
    (tmp_path / "q.sql").write_bytes(data)
    give_input(monkeypatch, b"" if way == "file" else data)
    arguments = {"file": ["-f", tmp_path / "q.sql"], "dash": ["-"], "pipe": []}[way]
    assert json.loads(cli("sql", months, *arguments, "--json").out) == [{"größe": 5}]


def test_no_query_lists_the_views_and_the_way_to_the_shell(months, monkeypatch):
    give_input(monkeypatch, b"")
    lines = cli("sql", months).out.splitlines()
    assert set(VIEWS) <= {line.partition(" ")[0] for line in lines}
    assert shlex.split(lines[-1]) == ["cd", str(months), "&&", "duckdb", "-init", "views.sql"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["FROM decision"], "The views are: crawls, decisions"),
        (["SELECT nothing FROM crawls"], "nothing"),
        (["SELEC 1"], "syntax error"),
        ([f"SELECT expression_size('{JANUARY} &')"], "Expected the name of a crawl"),
        ([" "], "The query is empty"),
        (["q.sql"], "write --file q.sql"),
        (["-f", "absent.sql"], "no file at absent.sql"),
        (["-f", "wide.sql"], "Save it as UTF-8"),
        (["FROM crawls", "-f", "wide.sql"], "not both"),
        (["FROM crawls", "--csv", "--json"], "not both"),
    ],
)
def test_a_mistake_is_named(months, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wide.sql").write_text(COUNT, "utf-16")
    ran = cli("sql", months, *arguments)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err
    assert ".py" not in ran.err


@pytest.mark.parametrize("loses_the_race", [False, True])
def test_a_error_late_in_a_result_is_reported(months, monkeypatch, loses_the_race):
    def interrupted(*_):
        raise OSError("INTERRUPT Error: Interrupted!")

    if loses_the_race:
        monkeypatch.setattr("duckdb.DuckDBPyRelation.to_arrow_reader", interrupted)
    query = "SELECT if(range = 300000, error('late error'), 'x') FROM range(300001)"
    ran = cli("sql", months, query, "--csv")
    assert ran.code
    assert ran.err.strip().endswith("late error")


def test_a_missing_file_of_the_lake_is_named(months, tmp_path):
    lake = shutil.copytree(months, tmp_path / "lake")
    for path in (lake / "data/decisions").iterdir():
        path.rename(tmp_path / path.name)
        ran = cli("sql", lake, "SELECT max(id) FROM decisions")
        assert (ran.code, f"{path.name} is missing or damaged" in ran.err) == (1, True)
        (tmp_path / path.name).rename(path)
