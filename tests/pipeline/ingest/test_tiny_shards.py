"""Grouping tiny shards changes nothing that a user sees. The oracle is a lake that groups none."""

import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from guarded import contents, flip, stock_outcomes
from lakes import outcomes, templated_texts, write_crawl

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.pipeline.ingest import batching, copying

TEXTS = templated_texts(3, 40, families=3)


@pytest.fixture
def both(tmp_path, monkeypatch):
    """Does the same to two lakes, of which the first groups, and compares them."""

    def ingest(*crawls, **options):
        seen = []
        for name, many in (("grouped", 2), ("plain", 10**9)):
            monkeypatch.setattr(batching, "MANY_SMALL_SHARDS", many)
            lake, out = tmp_path / name, tmp_path / f"{name}-out"
            result = crawlsift.ingest(lake, crawls, **options)
            crawlsift.export(lake, out)
            files = {str(f.relative_to(out)): f.read_bytes() for f in out.glob("*/**/*.parquet")}
            seen.append((result["signed"], contents(lake), files))
        assert seen[0] == seen[1]
        assert crawlsift.check(tmp_path / "grouped")["ok"]
        return tmp_path / "grouped"

    monkeypatch.setattr(copying, "SEGMENT_BYTES", 40_000)
    return ingest


def files_in(lake, kind):
    return list((lake / "data" / kind).iterdir())


def test_shards_of_all_kinds_and_their_changes(tmp_path, both):
    a = write_crawl(tmp_path / "a", TEXTS, shards=12, file=range(40), _index=["x"] * 40)
    write_crawl(a / "lang=en", TEXTS[:6], shards=2)
    write_crawl(a / "no rows", [])
    write_crawl(a / "blank", [None, ""])
    write_crawl(a / "many rows", [f"row {n}" for n in range(300)])
    write_crawl(a / "words", TEXTS[:4], 2, kind=pa.array(list("abcd")).dictionary_encode())
    (a / "lines.jsonl").write_text(f"{json.dumps({'text': TEXTS[1]})}\nnot JSON\n")
    (a / "broken.parquet").write_text("not Parquet")
    same = [write_crawl(tmp_path / name, TEXTS[:8], 4, id=list("12345678")) for name in "bc"]
    lake = both(a, *same, settings={"on_bad_file": "skip", "keep": "file desc"})
    assert len(files_in(lake, "signatures")) < len(files_in(tmp_path / "plain", "signatures")) / 2

    # The rows of these two must leave their segment.
    (a / "part-0003.parquet").unlink()
    pq.write_table(pq.read_table(a / "part-0000.parquet").slice(1), a / "part-0000.parquet")
    (a / "part-0005.parquet").touch()
    both(a, settings={"shingle_size": 4})
    opened = Lake.open(lake)
    shards = opened.shards(opened.state().crawls["a"])
    for name in ("documents", "signatures"):
        rows = Counter()
        for shard in shards:
            rows[getattr(shard, name).file.path] += shard.documents.rows
        assert rows == {path: pq.read_metadata(lake / path).num_rows for path in rows}


def test_boilerplate_is_found_and_trimmed_in_segments(tmp_path, both):
    crawl = write_crawl(tmp_path / "a", TEXTS, shards=6)
    lake = both(crawl, settings={"trim": "boilerplate"})
    assert crawlsift.sql(lake, "FROM cuts") and stock_outcomes(lake) == outcomes(lake)
    both(settings={"boilerplate": "ignore", "trim": "lines"})


def test_a_damaged_segment_is_named_once_and_made_again(tmp_path, both):
    lake = both(write_crawl(tmp_path / "a", TEXTS[:20], shards=5))
    (copy,) = files_in(lake, "documents")
    flip(copy)
    errors = crawlsift.check(lake)["faults"]
    assert [error["file"] for error in errors] == [str(copy.relative_to(lake))]
    crawlsift.ingest(lake)
    assert crawlsift.check(lake)["ok"] and contents(lake) == contents(tmp_path / "plain")
