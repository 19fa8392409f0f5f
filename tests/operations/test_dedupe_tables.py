"""`dedupe` against brute force, for each kind of table."""

import tempfile

import cutting
import duckdb
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lakes import similar_texts, words

import crawlsift
from crawlsift.operations import dedupe_table

TEXTS = similar_texts(4, 120)
TABLE = pa.table({"n": range(len(TEXTS)), "text": TEXTS})
OUTCOMES = oracle.decide(enumerate(TEXTS))
KINDS = {
    "arrow": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "views": lambda: TABLE.cast(pa.schema({"n": pa.int64(), "text": pa.string_view()})),
    "pandas": TABLE.to_pandas,
    "polars": lambda: pl.DataFrame(TABLE),
    "lazy": lambda: pl.DataFrame(TABLE).lazy(),
    "duckdb": lambda: duckdb.connect().from_arrow(TABLE),
}


def rows_of(table):
    return pa.table(table.collect() if isinstance(table, pl.LazyFrame) else table).to_pylist()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_comes_back_with_the_rows_that_brute_force_keeps(kind):
    table = KINDS[kind]()
    kept = crawlsift.dedupe(table, settings=oracle.SURE_BANDING)
    every = crawlsift.dedupe(table, settings=oracle.SURE_BANDING, annotate=True)
    assert type(kept) is type(every) is type(table)
    expected = [(n, TEXTS[n]) for n, (status, _) in OUTCOMES.items() if status == "kept"]
    assert [(row["n"], row["text"]) for row in rows_of(kept)] == expected
    for row in rows_of(every):
        witness = row["kept_row"]
        assert (row["status"], witness) == OUTCOMES[row["n"]]
        assert witness is None or row["jaccard"] == oracle.jaccard(row["text"], TEXTS[witness])


def test_witnesses_are_positions_in_the_whole_table(monkeypatch):
    monkeypatch.setattr(dedupe_table, "_SHARD_BYTES", 6_000)
    every = crawlsift.dedupe(TABLE, settings=oracle.SURE_BANDING, annotate=True).to_pylist()
    assert {row["n"]: (row["status"], row["kept_row"]) for row in every} == OUTCOMES


def test_a_pandas_index_and_columns_that_arrow_cannot_hold_are_kept():
    columns = {"Body": ["oak", "elm", "oak", float("nan")], 7: [object(), 1, "x", None]}
    frame = pd.DataFrame(columns, index=pd.Index(["z", "y", "z", "x"], name="key"))
    before = frame.copy()
    pd.testing.assert_frame_equal(crawlsift.dedupe(frame, text_columns="body"), frame[:2])
    every = crawlsift.dedupe(frame, text_columns="body", annotate=True)
    pd.testing.assert_frame_equal(every[["Body", 7]], before, check_column_type=False)
    assert every["kept_row"].tolist() == [pd.NA, pd.NA, 0, pd.NA]
    pd.testing.assert_frame_equal(frame, before)


def test_a_relation_runs_once_and_keeps_its_types_and_connection():
    connection = duckdb.connect()
    connection.sql("CREATE TABLE pages AS FROM (VALUES ('oak'), ('oak'), ('elm')) AS t(text)")
    others = """uuid() AS "a ""b", 'x'::ENUM('x') AS e, '{}'::JSON AS j, 1::HUGEINT AS h"""
    relation = connection.sql(f"SELECT text, {others} FROM pages")
    kept = crawlsift.dedupe(relation)
    other = crawlsift.dedupe(connection.sql("SELECT 'ash' AS text"))
    assert (kept.columns, kept.types) == (relation.columns, relation.types)
    assert kept.fetchall() == kept.fetchall()
    assert connection.sql("SELECT count(*) FROM kept JOIN pages USING (text)").fetchall() == [(3,)]
    assert other.fetchall() == [("ash",)]
    assert connection.sql("SHOW TABLES").fetchall() == [("pages",)]


def test_settings_choose_what_is_kept():
    table = pa.table({"text": [words(104), words(104, 8)], "score": [1, 2]})
    assert crawlsift.dedupe(table, keep="score desc")["score"].to_pylist() == [2]
    assert crawlsift.dedupe(table, threshold=0.9) == table
    joined = pa.table({"title": ["a", "b", "a"], "page": [{"body": "oak"}] * 3})
    assert crawlsift.dedupe(joined, text_columns=["title", "page.body"]) == joined[:2]


def test_no_rows_and_no_leftovers(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert crawlsift.dedupe(TABLE[:0]) == TABLE[:0]
    assert crawlsift.dedupe(pd.DataFrame({"text": []}), annotate=True).shape == (0, 4)
    assert list(tmp_path.iterdir()) == []


def test_a_rejected_row_is_not_lost_in_silence():
    with pytest.warns(UserWarning, match="Rejected rows: 1, such as: larger than"):
        table = pa.table({"text": ["oak", words(99)]})
        assert crawlsift.dedupe(table, settings={"max_document_bytes": 50}) == table[:1]


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (["oak"], {}, "not list"),
        (pa.table({"body": ["oak"]}), {}, "text_columns .* Its columns are: 'body'"),
        (pd.DataFrame({"text": ["oak", 1]}), {}, "'text' does not hold values of one type"),
        (pa.table({"text": ["oak"], "Status": [200]}), {"annotate": True}, "'Status'"),
        (TABLE, {"keep": "score desc"}, "score"),
        (TABLE, {"threshold": 80}, "threshold"),
    ],
)
def test_wrong_use_is_explained(table, options, cause):
    with pytest.raises(crawlsift.UsageError, match=cause):
        crawlsift.dedupe(table, **options)


@pytest.mark.parametrize("kind", ["batch", "views", "pandas", "lazy", "duckdb"])
def test_the_cuts_are_made_in_a_copy(kind, monkeypatch):
    monkeypatch.setattr(dedupe_table, "_SHARD_BYTES", TABLE.nbytes // 2)
    table, trim = KINDS[kind](), {"trim": "passages", "trim_min_tokens": 10}
    left = cutting.trimmed([(n, TEXTS[n]) for n in OUTCOMES if OUTCOMES[n][0] == "kept"], **trim)
    assert "" in left.values()
    annotate = kind == "batch"
    result = crawlsift.dedupe(table, settings=oracle.SURE_BANDING | trim, annotate=annotate)
    wanted = dict(enumerate(TEXTS)) | left if annotate else {n: t for n, t in left.items() if t}
    assert {row["n"]: row["text"] for row in rows_of(result)} == wanted
    assert type(result) is type(table) and rows_of(table) == TABLE.to_pylist()


def test_each_text_column_of_a_frame_is_trimmed():
    titles = pd.Categorical(["News", "News", "Other"])
    pages = [{"body": "menu\none"}, {"body": "menu\ntwo"}, {"body": "three"}]
    frame = pd.DataFrame({"title": titles, "page": pages}, index=[7, 7, 5])
    settings = {"trim": "lines", "trim_min_bytes": 0}
    result = crawlsift.dedupe(frame, text_columns=["title", "page.body"], settings=settings)
    assert list(result.itertuples(name=None)) == [
        (7, "News", pages[0]),
        (7, "", {"body": "two"}),
        (5, "Other", pages[2]),
    ]
    assert result["title"].dtype == "category"
