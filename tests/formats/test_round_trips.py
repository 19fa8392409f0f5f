"""Whatever a source holds shows in the views, and comes back in an export."""

import datetime
import decimal
import gzip
import json
import uuid

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import cli, decisions, words, write_crawl
from shard_helpers import warc_record

import crawlsift


def ingest(tmp_path, shards, **settings):
    for name, content in shards.items():
        path = tmp_path / "a" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path, row_group_size=2)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return crawlsift.ingest(tmp_path / "lake", tmp_path / "a", settings=settings)


def query(tmp_path, sql):
    return crawlsift.sql(tmp_path / "lake", sql)


def exported(tmp_path, format="parquet"):
    """The rows of each file."""
    out = tmp_path / format
    crawlsift.export(tmp_path / "lake", out, format=format)
    read = {
        "parquet": lambda path: pq.ParquetFile(path).read(),
        "jsonl": lambda path: list(map(json.loads, path.read_bytes().splitlines())),
    }[format]
    files = (path for path in (out / "a").rglob("*") if path.is_file())
    return {str(path.relative_to(out / "a")): read(path) for path in files}


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_columns_named_like_ours_are_neither_lost_nor_confused(tmp_path):
    names = ["status", "Crawl", "file", "row", "text", "source_status", "jaccard", "filename"]
    names += ["file_row_number", "_id_as_given", "", "Lang", "lang", 'a "b"; --', "é.x", "nul\0"]
    columns = {name: [f"{name}{n}" for n in range(3)] for name in names}
    table = pa.table(columns | {"body": ["oak", "oak", "elm"]})
    ingest(tmp_path, {"p.parquet": table}, text_columns=["body"])

    first, _ = query(tmp_path, "FROM kept ORDER BY row")
    ours = {"crawl": "a", "file": "p.parquet", "row": 0, "id": "p.parquet#0", "text": "oak"}
    renamed = {"source_source_status": "status0", "source_Crawl": "Crawl0", "source_text": "text0"}
    assert first.items() >= (ours | renamed | {"source_status": "source_status0"}).items()
    assert set(first.values()) >= {f"{name}0" for name in names}
    assert [row["status"] for row in decisions(tmp_path / "lake")] == ["kept", "exact", "kept"]
    assert exported(tmp_path)["p.parquet"] == table.take([0, 2])
    assert exported(tmp_path, "jsonl")["p.jsonl"] == table.take([0, 2]).to_pylist()


def test_columns_of_one_name_both_come_back(tmp_path):
    table = pa.table([["oak"], [1], ["x"]], names=["text", "n", "n"])
    ingest(tmp_path, {"p.parquet": table})
    assert query(tmp_path, "SELECT n, source_n FROM kept") == [{"n": 1, "source_n": "x"}]
    assert exported(tmp_path)["p.parquet"] == table
    assert exported(tmp_path, "jsonl")["p.jsonl"] == [{"text": "oak", "n": 1, "n_1": "x"}]


def test_shards_whose_schemas_differ(tmp_path):
    one = {"text": "oak", "n": 1, "v": 1, "raw": b"\xff", "m": {"x": 1}, "deep": [{"b": b"\xff"}]}
    two = {"Content": "elm", "N": 0.5, "v": "é", "raw": "é", "m": {"y": "é"}, "deep": [{"b": "é"}]}
    three = {"text": "ash", "v": [1], "n": None, "late": True}
    tables = {
        "1.parquet": pa.Table.from_pylist([one]),
        "lang=en/2.parquet": pa.Table.from_pylist([two]),
    }
    ingest(tmp_path, tables | {"z.jsonl": jsonl([three])})

    rows = query(tmp_path, "FROM kept ORDER BY file")
    assert [(row["text"], row["n"], row["v"], row["raw"], row["late"]) for row in rows] == [
        ("oak", 1, "1", "\\xFF", None),
        ("elm", 0.5, "é", "é", None),
        ("ash", None, "[1]", None, True),
    ]
    assert [row["m"] for row in rows] == [{"x": 1, "y": None}, {"x": None, "y": "é"}, None]
    assert "é" in rows[1]["deep"]
    assert exported(tmp_path).items() >= tables.items()
    assert exported(tmp_path, "jsonl")["z.jsonl"] == [three]


SEVEN = uuid.UUID(int=7)
ODD_IDS = {
    "text": (pa.array(["007", "7", "7"]), ["007", "7", "7"]),
    "missing": (pa.array(["", None, "x"]), ["missing.parquet#0", "missing.parquet#1", "x"]),
    "integers": (pa.array([2**53 + 1, -1, 0]), ["9007199254740993", "-1", "0"]),
    "uuid": (pa.array([SEVEN.bytes] * 3, pa.uuid()), [str(SEVEN)] * 3),
    "bytes": (pa.array([b"\xff\x00", b"ff00", b"ok"]), ["ff00", "ff00", "ok"]),
    "category": (pa.array(["b", "", "b"]).dictionary_encode(), ["b", "category.parquet#1", "b"]),
}


def test_odd_ids_come_back_as_they_were(tmp_path):
    tables = {
        f"{name}.parquet": pa.table({"id": ids, "url": ids, "text": [f"{name}{n}" for n in "123"]})
        for name, (ids, _) in ODD_IDS.items()
    }
    ingest(tmp_path, tables)

    for view in ("kept", "decisions"):
        rows = query(
            tmp_path, f"SELECT list(id ORDER BY row) AS ids FROM {view} GROUP BY file ORDER BY file"
        )
        assert [row["ids"] for row in rows] == [ODD_IDS[name][1] for name in sorted(ODD_IDS)]
    for name, table in exported(tmp_path).items():
        assert (table.schema, table.to_pylist()) == (tables[name].schema, tables[name].to_pylist())
    lines = exported(tmp_path, "jsonl")
    assert [row["id"] for row in lines["missing.jsonl"]] == ["", None, "x"]
    assert lines["integers.jsonl"][0]["id"] == 2**53 + 1
    assert lines["uuid.jsonl"][0]["id"] == str(SEVEN)


@pytest.mark.parametrize(
    "kind",
    [pa.large_string(), pa.string_view(), pa.binary(), pa.dictionary(pa.int8(), pa.string())],
    ids=str,
)
def test_the_text_keeps_its_name_and_type_and_is_stored_once(tmp_path, kind):
    schema = pa.schema([pa.field("Raw_Content", kind, False, {"unit": "page"})], {"by": "us"})
    table = pa.table([pa.array(["één", "één", "Two  "]).cast(kind)], schema=schema)
    ingest(tmp_path, {"p.parquet": table})

    assert list(query(tmp_path, "FROM kept")[0]) == ["crawl", "file", "row", "id", "url", "text"]
    back = exported(tmp_path)["p.parquet"]
    assert back.schema.equals(schema, check_metadata=True)
    assert back.to_pylist() == table.to_pylist()[::2]
    lines = exported(tmp_path, "jsonl")["p.jsonl"]
    assert lines == [{"Raw_Content": "één"}, {"Raw_Content": "Two  "}]


NANOS = "1970-01-01T00:00:00.000000001"
TYPES = {
    "nanos": (1, pa.timestamp("ns"), NANOS),
    "zoned": (0, pa.timestamp("ms", "UTC"), "1970-01-01T00:00:00.000Z"),
    "day": (datetime.date(2026, 1, 2), pa.date32(), "2026-01-02"),
    "time": (1000, pa.time32("ms"), "00:00:01.000"),
    "lasted": (5, pa.duration("ns"), 5),
    "price": (decimal.Decimal("1.50"), pa.decimal128(5, 2), 1.5),
    "half": (0.5, pa.float16(), 0.5),
    "huge": (2**64 - 1, pa.uint64(), 2**64 - 1),
    "blob": (b"\xff", pa.binary(), "ff"),
    "fixed": (b"ab", pa.binary(2), "6162"),
    "view": (["a"], pa.list_(pa.string_view()), ["a"]),
    "vector": ([1, 2], pa.list_(pa.float32(), 2), [1, 2]),
    "counts": ([(1, b"x")], pa.map_(pa.int8(), pa.binary()), {"1": "x"}),
    "seen": ([{"at": 1}], pa.list_(pa.struct({"at": pa.timestamp("ns")})), [{"at": NANOS}]),
    "tags": (["a"], pa.list_(pa.dictionary(pa.int32(), pa.string())), ["a"]),
    "json": ('{"a": 1}', pa.json_(), '{"a": 1}'),
    "nothing": (None, pa.null(), None),
}
if pa.__version__.startswith("25."):  # which cannot read a null among lists of a fixed size
    del TYPES["vector"]


def test_other_columns_of_every_type_are_carried(tmp_path):
    def table(texts, values):
        columns = {name: pa.array(values(value), kind) for name, (value, kind, _) in TYPES.items()}
        return pa.table(columns | {"text": texts})

    # Long enough for the lake's copy to have several row groups.
    oak, elm = (words(60_000, start) for start in (0, 100_000))
    ingest(tmp_path, {"p.parquet": table([oak, oak, elm], lambda value: [value, value, None])})

    with crawlsift.connect(tmp_path / "lake") as connection:
        assert len(connection.sql("FROM kept").to_arrow_table()) == 2
    assert exported(tmp_path)["p.parquet"].combine_chunks() == table(
        [oak, elm], lambda v: [v, None]
    )
    assert exported(tmp_path, "jsonl")["p.jsonl"] == [
        {name: spelled for name, (_, _, spelled) in TYPES.items()} | {"text": oak},
        dict.fromkeys(TYPES) | {"text": elm},
    ]


def test_feed_items_with_nested_columns(tmp_path):
    items = [
        {"title": "Oak", "page": {"body": words(50), "link": "https://A.example/1"}, "key": 1},
        {"title": "Oak", "page": {"body": words(50), "link": "https://b.example/2"}, "key": 2},
        {"title": words(50, 100), "page": {"body": words(50)}, "key": "003", "extra": [1, "x"]},
    ]
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(jsonl(items).encode()))
    columns = "--text-column title --text-column page.body --id-column key --url-column page.link"
    assert cli("ingest", tmp_path / "lake", tmp_path / "a.json.gz", *columns.split()).code == 0

    rows = decisions(tmp_path / "lake")
    assert [(row["id"], row["host"], row["kept_id"]) for row in rows] == [
        ("1", "a.example", None),
        ("2", "b.example", "1"),
        ("003", None, None),
    ]
    assert query(tmp_path, "FROM kept ORDER BY row")[0]["text"] == f"Oak\n{words(50)}"
    assert exported(tmp_path, "jsonl") == {"a.jsonl": items[::2]}
    assert exported(tmp_path)["a.parquet"]["title"].to_pylist() == ["Oak", words(50, 100)]


def test_every_format_in_one_crawl_with_rows_and_files_that_cannot_be_read(tmp_path):
    shards = {
        "p.csv": b"id;text\r\n007;oak\r\n;caf\xe9\r\n;f\xc3\xadr\r\n",
        "p.jsonl": '{"text": "oak"}\n{"text": \n{"text": "far too long"}\n{"text": "elm"}\n',
        "p.warc.wet": warc_record("conversion", b"ash"),
        "q.parquet": b"PAR1 cut",
        "README.md": "notes",
    }
    with pytest.raises(crawlsift.IngestError, match=r"q\.parquet"):
        ingest(tmp_path, shards, max_document_bytes=10)
    ran = cli("ingest", tmp_path / "lake", tmp_path / "a", "--set", "on_bad_file=skip")

    assert ran.code == 0
    assert all(word in ran.out + ran.err for word in ("q.parquet", "README.md", "rejected"))
    rejected = query(tmp_path, "FROM rejected ORDER BY file, row")
    assert [(row["file"], row["row"], row["reason"][:13]) for row in rejected] == [
        ("p.csv", 1, "invalid UTF-8"),
        ("p.jsonl", 1, "line 2: inval"),
        ("p.jsonl", 2, "larger than m"),
    ]
    assert len(query(tmp_path, "FROM documents")) == 8
    lines = exported(tmp_path, "jsonl")
    assert lines.pop("p.warc.wet.jsonl")[0]["text"] == "ash"
    assert lines == {
        "p.csv.jsonl": [{"id": "007", "text": "oak"}, {"id": "", "text": "fír"}],
        "p.jsonl": [{"text": "elm"}],
    }


@pytest.mark.parametrize(
    "others", [{}, {"1.csv": "id,text\n7,oak\n"}], ids=["alone", "among others"]
)
def test_an_empty_file_exports_as_part_of_one_table(tmp_path, others):
    ingest(tmp_path, {"0.jsonl": ""} | others)
    assert len(exported(tmp_path)["0.parquet"]) == 0
    rows = duckdb.read_parquet(f"{tmp_path}/parquet/a/*.parquet").fetchall()
    assert rows == [("7", "oak")] * len(others)


def test_names_and_paths_with_quotes_spaces_globs_and_accents(tmp_path):
    odd = 'it\'s "é" [a-z]*? {x} %20 $y; #1'
    lake, out = tmp_path / f"lake {odd}", tmp_path / f"out {odd}"
    crawl = tmp_path / odd
    (crawl / odd).mkdir(parents=True)
    table = pa.table({odd: ["oak", "oak", "elm"]})
    pq.write_table(table, crawl / odd / f"{odd}.parquet")
    assert cli("ingest", lake, crawl, "--text-column", odd).code == 0

    file = f"{odd}/{odd}.parquet"
    drop = decisions(lake)[1]
    assert (drop["kept_crawl"], drop["kept_file"], drop["kept_id"]) == (odd, file, f"{file}#0")
    with duckdb.connect() as stock:
        stock.execute("SET VARIABLE crawlsift_lake = ?", [str(lake)])
        stock.execute((lake / "views.sql").read_text())
        found = stock.sql("SELECT crawl, file, text FROM kept ORDER BY row").fetchall()
    assert found == [(odd, file, "oak"), (odd, file, "elm")]
    assert cli("export", lake, out, "--crawl", odd).code == 0
    assert pq.ParquetFile(out / odd / file).read() == table.take([0, 2])
    assert cli("remove", lake, odd).code == 0
    assert decisions(lake) == []


@pytest.mark.parametrize("name", ["..", "../x", "/x", "a/b", "..\\x", ".", "a\nb", "x" * 256])
def test_no_name_leads_outside_the_lake(tmp_path, name):
    crawl = write_crawl(tmp_path / "a", ["oak"])
    ran = cli("ingest", tmp_path / "in" / "lake", crawl, "--name", name)
    assert ran.code != 0
    assert "cannot name a crawl" in ran.err
    assert {path.name for path in tmp_path.glob("in/*")} <= {"lake"}


def test_no_header_is_remembered_with_its_crawl_until_it_is_taken_back(tmp_path):
    source, lake = tmp_path / "a.csv", tmp_path / "lake"
    source.write_text("key,column1\n7,oak\n")
    texts = "SELECT text FROM kept ORDER BY row"
    assert cli("ingest", lake, source, "--no-header", "--text-column", "column1").code == 0
    source.write_text("key,column1\n7,elm\n")
    crawlsift.ingest(lake, source)
    assert query(tmp_path, texts) == [{"text": "column1"}, {"text": "elm"}]
    assert cli("ingest", lake, source, "--header").code == 0
    assert query(tmp_path, texts) == [{"text": "elm"}]
