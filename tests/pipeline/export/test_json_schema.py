import json
import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats.shard_helpers import read
from lakes import words, write_crawl

import crawlsift


def write(folder, *shards, first=0):
    """Each shard is a list of rows, which get a text of their own."""
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(shards, first):
        texts = (words(9, 1000 * number + 10 * n) for n in range(len(rows)))
        rows = [{"text": text} | row for text, row in zip(texts, rows, strict=True)]
        (folder / f"{number}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def export(tmp_path, *crawls):
    crawlsift.ingest(tmp_path / "lake", *crawls)
    return crawlsift.export(tmp_path / "lake", tmp_path / "out")


def test_a_later_ingest_widens_the_files_that_are_there(tmp_path):
    first = write(tmp_path / "a", [{"score": 1, "tags": [], "meta": {}}])
    export(tmp_path, first, write_crawl(tmp_path / "p", ["from Parquet"], score=[1]))
    later = [{"tags": ["x"], "score": 0.4, "meta": {"a": [1]}, "new": True}]
    assert export(tmp_path, write(tmp_path / "b", later, first=1))["written"] == 2
    rows = duckdb.sql(f"SELECT * EXCLUDE text FROM '{tmp_path}/out/[ab]/*.parquet'").fetchall()
    assert rows == [(1, [], {"a": None}, None), (0.4, ["x"], {"a": [1]}, True)]
    assert pq.read_schema(tmp_path / "out/p/part-0000.parquet").field("score").type == pa.int64()
    assert export(tmp_path)["written"] == 0

    crawlsift.export(tmp_path / "lake", tmp_path / "one", crawl="a")
    assert pq.read_table(tmp_path / "one/a").equals(pq.read_table(tmp_path / "out/a"))
    crawlsift.export(tmp_path / "lake", tmp_path / "lines", format="jsonl")
    assert json.loads((tmp_path / "lines/a/0.jsonl").read_text()) == json.loads(
        (first / "0.jsonl").read_text()
    )


def test_types_that_do_not_unify_stay_and_the_others_still_do(tmp_path):
    first = {"n": 2**53 + 1, "m": {"a": 1, "b": 1}, "o": {}, "minus": -1, "plus": 1, "Title": "t"}
    second = {"n": 0.5, "m": {"a": "007", "b": 0.5}, "o": {"a": 1}, "title": "u"}
    second |= {"minus": 2**63, "plus": 2**63}
    export(tmp_path, write(tmp_path / "a", [first, first | {"o": 5}], [second]))
    tables = [pq.read_table(tmp_path / f"out/a/{n}.parquet").drop_columns("text") for n in (0, 1)]
    assert tables[0].to_pylist() == [first | {"o": "{}"}, first | {"o": "5"}]
    assert tables[1].to_pylist() == [second]
    assert tables[0].schema.field("plus").type == pa.uint64()
    assert tables[0].schema.field("m").type == pa.struct({"a": pa.int64(), "b": pa.float64()})


def value(chance, plan):
    if chance.random() < 0.2:
        return None
    if isinstance(plan, dict):
        return {k: value(chance, inner) for k, inner in plan.items() if chance.random() < 0.6}
    if isinstance(plan, list):
        return [value(chance, plan[0]) for _ in range(chance.randrange(3))]
    return chance.choice(plan)


@pytest.mark.parametrize("seed", range(3))
def test_shards_get_the_schema_that_one_file_of_all_their_lines_has(tmp_path, seed):
    chance, number = random.Random(seed), (1, -7, 0.25)
    plan = {"n": number, "l": [[number]], "m": {"s": ("x",), "deep": [{"n": number, "b": (True,)}]}}
    shards = [[value(chance, plan) or {} for _ in range(chance.randrange(4))] for _ in range(14)]
    export(tmp_path, write(tmp_path / "a", *shards, first=10))
    whole = b"".join(path.read_bytes() for path in sorted((tmp_path / "a").iterdir()))
    tables = [pq.read_table(path) for path in sorted((tmp_path / "out/a").iterdir())]
    assert pa.concat_tables(tables).equals(read(tmp_path / "whole.jsonl", whole).source)
