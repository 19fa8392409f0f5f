"""Sketches away from their lake. The oracle is Python's sets."""

import random

import duckdb
import pyarrow.parquet as pq
import pytest
from lakes import cli, templated_texts, words, write_crawl

import crawlsift


def crawl(folder, numbers):
    urls = [f"https://host{n % 700}.example/{n}" for n in numbers]
    return write_crawl(folder, [f"Secret page {n}" for n in numbers], 3, url=urls)


@pytest.mark.parametrize("analyzer", ["standard", "whitespace", "code"])
def test_a_source_gives_the_sketches_that_its_lake_has(tmp_path, analyzer):
    source = write_crawl(tmp_path / "a", [*templated_texts(1, 80), "...", "\u200b", "É é"], 3)
    settings = {"sketch_size": 32, "analyzer": analyzer}
    crawlsift.ingest(tmp_path / "lake", source, settings=settings)
    crawlsift.sketch(tmp_path / "lake", output=tmp_path / "1.parquet")
    crawlsift.sketch(source, output=tmp_path / "2.parquet", settings=settings)
    ours, theirs = (pq.read_table(tmp_path / f"{n}.parquet").drop_columns("count") for n in "12")
    assert ours == theirs and ours["key"].to_pylist() == ["text", "url", "host"]


def test_intervals_hold_across_files_of_different_sizes(tmp_path):
    held = []
    for seed in range(25):
        chance = random.Random(seed)
        everything = range(10**6 * seed, 10**6 * seed + 6000)
        a, b, c = (set(chance.sample(everything, size)) for size in (3000, 2000, 1500))
        ours, theirs = tmp_path / "ours.parquet", tmp_path / "theirs.parquet"
        sources = crawl(tmp_path / "1/may", a), crawl(tmp_path / "1/june", b)
        crawlsift.sketch(sources, output=ours, settings={"sketch_size": 1024})
        crawlsift.sketch(crawl(tmp_path / "2/may", c), output=theirs, settings={"sketch_size": 256})
        truths = {
            "ours/* & theirs/*": (a | b) & c,
            "theirs/may - june": c - b,
            "*": a | b | c,
            "ours/may": a,
        }
        for expression, truth in truths.items():
            for key in ("text", "url"):
                size = crawlsift.overlap(ours, expression, others=theirs, by=key)
                held.append(size["low"] <= len(truth) <= size["high"])
                assert 0 < size["high"] - size["low"] < 0.8 * len(truth)
    assert 0.9 <= sum(held) / len(held) < 1


def test_stock_duckdb_reads_it_and_it_holds_no_text(tmp_path):
    crawlsift.sketch(crawl(tmp_path / "a", range(50)), output=tmp_path / "a.parquet")
    rows = duckdb.sql(
        f"SELECT crawl, key, count, len(bottom_k) FROM '{tmp_path}/a.parquet'"
    ).fetchall()
    assert rows == [("a", key, 50, 50) for key in ("text", "url", "host")]
    assert "ecret" not in str(pq.read_table(tmp_path / "a.parquet").to_pylist())


def test_a_lake_with_a_file(months, tmp_path):
    theirs = write_crawl(tmp_path / "theirs", [words(104).upper(), "new"])
    crawlsift.sketch(theirs, output=(file := tmp_path / "f.parquet"), preset="plain")
    assert (
        cli("overlap", months, "theirs & lake/*", "--with", file).out == "1 distinct text (exact)\n"
    )
    pairs = crawlsift.overlap(file, others=[months])["overlap"]
    assert [row["intersection_size"] for row in pairs if row["crawl_a"] == "theirs"] == [1, 0, 1]
    assert "theirs" in cli("overlap", months, "--with", file).out

    crawlsift.sketch(theirs, output=file, preset="code")
    assert "normalized differently" in cli("overlap", months, "--with", file).err
    assert cli("overlap", months, "--with", file, "--by", "url").code == 0
    assert "not by cluster" in cli("overlap", file, "--by", "cluster").err
    shard = theirs / "part-0000.parquet"
    assert "is not a file of sketches" in cli("overlap", shard).err
    assert "is a file of yours" in cli("sketch", months, "-o", shard).err
    file.write_bytes(file.read_bytes()[:-50])
    assert "is not a file of sketches" in cli("overlap", file).err
