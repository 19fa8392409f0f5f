import json
import re
import shutil
import subprocess
import sys
from importlib.resources import files

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from lakes import words, write_crawl
from months import FEBRUARY, HOME, JANUARY, MARCH, ingest_months, write_month

import crawlsift
from crawlsift.lake.sql import literal
from crawlsift.lake.views.catalog import VIEWS

ROWS = {"crawls": 3, "decisions": 10, "documents": 10, "kept": 5, "clusters": 5, "rejected": 0}
ROWS |= {"signatures": 9, "overlap": 24, "novelty": 12, "sketches": 12, "trimmed": 5}
ROWS |= {"cuts": 0, "boilerplate": 0, "losses": 4, "runs": 1}


def stock_duckdb(lake, *, variable=True, **options):
    config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config=config, **options)
    if variable:
        connection.execute(f"SET VARIABLE crawlsift_lake = {literal(str(lake))}")
    return connection.execute((lake / "views.sql").read_text())


def row_counts(connection):
    return {view: connection.sql(f"FROM {view}").to_arrow_table().num_rows for view in VIEWS}


def test_a_moved_lake_opens_in_a_stock_duckdb(tmp_path, monkeypatch):
    lake = shutil.move(ingest_months(tmp_path), tmp_path / "it's [a] dt=1 *")
    duckdb.connect(tmp_path / "own.db").close()
    read_only = stock_duckdb(lake, database=tmp_path / "own.db", read_only=True)
    assert row_counts(read_only) == ROWS
    monkeypatch.chdir(lake)
    connection = stock_duckdb(lake, variable=False)
    assert row_counts(connection) == ROWS
    urls = connection.sql(f"FROM difference_size(['{MARCH}'], ['{JANUARY}'], key := 'url')")
    assert urls.fetchall() == [(2, 2, 2)]


@pytest.mark.parametrize("empty", [False, True])
def test_every_view_has_its_columns_and_comments(months, tmp_path, empty):
    crawlsift.init(tmp_path / "empty")
    lake = tmp_path / "empty" if empty else months
    for connection in (crawlsift.connect(lake), stock_duckdb(lake)):
        views = connection.sql("SELECT view_name, comment FROM duckdb_views() WHERE NOT internal")
        assert dict(views.fetchall()) == {name: view.comment for name, view in VIEWS.items()}
        for name, view in VIEWS.items():
            columns = connection.sql(
                "SELECT column_name, data_type, comment FROM duckdb_columns() "
                f"WHERE table_name = '{name}' AND NOT internal ORDER BY column_index"
            )
            assert columns.fetchall() == [(column, *rest) for column, rest in view.columns.items()]
        assert row_counts(connection) == (dict.fromkeys(VIEWS, 0) if empty else ROWS)


def test_clusters_count_each_kept_document_and_its_drops(months):
    clusters = "SELECT id, copies, first_seen, last_seen FROM clusters ORDER BY crawl, file, row"
    assert crawlsift.connect(months).sql(clusters).fetchall() == [
        ("007", 4, JANUARY, MARCH),
        ("7", 1, JANUARY, JANUARY),
        ("gone", 1, JANUARY, JANUARY),
        ("news", 1, FEBRUARY, FEBRUARY),
        ("twice", 2, MARCH, MARCH),
    ]


def test_open_connections_keep_their_state_while_a_crawl_is_published(tmp_path):
    lake = ingest_months(tmp_path, [FEBRUARY, MARCH])
    readers = [crawlsift.connect(lake), stock_duckdb(lake)]
    before = row_counts(readers[0])
    crawlsift.ingest(lake, write_month(tmp_path, JANUARY))
    assert [row_counts(reader) for reader in readers] == [before, before]
    assert readers[0].sql("SELECT expression_size('*').estimate").fetchall() == [(4,)]
    assert row_counts(stock_duckdb(lake)) == ROWS | {"runs": 2} != before


def test_odd_names_and_equal_crawls_stay_apart(tmp_path):
    names = ["it's; CREATE OR REPLACE --", 'say "a"']
    for name in names:
        crawlsift.ingest(
            tmp_path / "lake", write_crawl(tmp_path / f"{len(name)}", ["x"]), name=name
        )
    connection = stock_duckdb(tmp_path / "lake")
    assert connection.sql(
        "SELECT list(crawl ORDER BY crawl) FROM sketches WHERE key = 'text'"
    ).fetchall() == [(names,)]
    assert connection.execute("FROM intersection_size(?)", [names]).fetchall() == [(1, 1, 1)]


def test_functions_agree_with_the_lake(months):
    connection = crawlsift.connect(months)
    agree = """SELECT count(*), bool_and(text_signature(text) IS NOT DISTINCT FROM signature)
        FROM documents LEFT JOIN signatures USING (crawl, file, row)"""
    assert connection.sql(agree).fetchall() == [(10, True)]
    measures = """SELECT exact_jaccard($a, $b), estimated_jaccard($a, $b),
        signature_jaccard(text_signature($a), text_signature($b))"""

    def measured(a, b):
        return connection.execute(measures, {"a": a, "b": b}).fetchall()[0]

    exact, estimated, from_signatures = measured(HOME, words(104, 8))
    assert exact == 92 / 108
    assert estimated == from_signatures == pytest.approx(exact, abs=0.1)
    assert measured(" ", " ") == (0, 0, None)
    assert measured(HOME, None) == (None, None, None)
    sizes = "SELECT expression_size(crawl || ' - 2026-01*', key := 'url').high FROM crawls"
    assert connection.sql(sizes).fetchall() == [(0,), (1,), (2,)]


def test_functions_use_the_lakes_settings(tmp_path):
    settings = {"shingle_size": 1, "num_hashes": 32}
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "a", ["x"]), settings=settings)
    query = "SELECT exact_jaccard('a b c', 'b c d') AS j, len(text_signature('a')) AS n"
    assert crawlsift.sql(tmp_path / "lake", query) == [{"j": 0.5, "n": 32}]


def test_numba_is_loaded_only_by_a_function_that_signs(months):
    script = f"""
import json, sys, crawlsift
lake = {str(months)!r}
connection = crawlsift.connect(lake)
connection.sql("SELECT expression_size('*') FROM clusters").fetchall()
crawlsift.overlap(lake, exact=True)
crawlsift.explain(lake, {FEBRUARY!r}, "home")
before = "numba" in sys.modules
connection.sql("SELECT text_signature(text) FROM documents").fetchall()
print(json.dumps([before, "numba" in sys.modules]))
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert json.loads(ran.stdout) == [False, True]


def test_macros_name_what_is_wrong(months):
    connection = stock_duckdb(months)
    with pytest.raises(duckdb.Error, match=f"No crawl is called May. The crawls are: {JANUARY}, "):
        connection.sql(f"FROM difference_size(['{MARCH}'], ['May'])").fetchall()
    with pytest.raises(duckdb.Error, match="The keys are text, url, host and cluster"):
        connection.sql(f"FROM union_size(['{MARCH}'], key := 'title')").fetchall()


def test_the_macros_intervals_hold_the_truth():
    trials, size = 200, 128
    spans = {"a": (0, 2000), "b": (1500, 3500), "c": (1000, 1900), "tiny": (0, 5)}
    rows = []
    for trial in range(trials):
        keys = np.random.default_rng(trial).integers(0, 2**64, 3500, dtype=np.uint64)
        for name, (start, stop) in spans.items():
            bottom_k = np.sort(keys[start:stop])[:size]
            rows.append(
                {"crawl": f"{name}{trial}", "distinct_keys": stop - start, "bottom_k": bottom_k}
            )
    connection = duckdb.connect()
    connection.register("drawn", pa.Table.from_pylist(rows))
    connection.execute("CREATE TABLE sketches AS SELECT 'text' AS key, * FROM drawn")
    connection.execute("CREATE VIEW crawls AS SELECT crawl FROM sketches")
    connection.execute(files("crawlsift.lake.views").joinpath("macros.sql").read_text())

    def over_trials(call, select):
        call = re.sub(r"'\w+'", r"\g<0> || trial", call)
        return connection.sql(
            f"SELECT {select} FROM range({trials}) AS t(trial), {call}"
        ).fetchall()[0]

    for call, truth in {
        "union_size(['a', 'b'])": 3500,
        "intersection_size(['a', 'b', 'a'])": 500,
        "intersection_size(['a', 'b', 'c'])": 400,
        "difference_size(['a', 'c'], ['b'])": 1500,
    }.items():
        held, mean = over_trials(call, f"avg(({truth} BETWEEN low AND high)::INT), avg(estimate)")
        assert 0.9 <= held <= 0.99, call
        assert mean == pytest.approx(truth, rel=0.04), call
    assert over_trials("intersection_size(['a', 'tiny'])", "min(estimate) > 0, min(high)") == (
        True,
        5,
    )
    assert over_trials("union_size(['a'])", "min(low), max(high)") == (2000, 2000)


def test_a_query_finds_views_however_it_names_them(lake):
    with crawlsift.connect(lake) as connection:
        count = connection.sql("SELECT count(*) AS n FROM kept").fetchall()[0][0]
    for source in ['"KEPT"', "main.kept", "query_table('ke' || 'pt')", "(FROM trimmed)"]:
        assert crawlsift.sql(lake, f"SELECT count(*) AS n FROM {source}") == [{"n": count}]
    assert {"name": "novelty"} in crawlsift.sql(lake, "FROM (SHOW TABLES)")
