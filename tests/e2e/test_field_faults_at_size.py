"""The errors of other deduplication tools that show only on larger input."""

import pyarrow.parquet as pq
from lakes import decisions, words, write_crawl

import crawlsift
from crawlsift.lake.lake import Lake


def test_the_pairs_checked_grow_with_the_rows(tmp_path):
    lake, template = tmp_path / "lake", words(100, 100)
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", [f"{template} p{n}" for n in range(20_000)]))

    assert [row["kept_row"] for row in decisions(lake)] == [None] + [0] * 19_999
    assert Lake.open(lake).state().published.crawls[0].decision.comparisons <= 2 * 20_000


def test_one_huge_page_among_small_ones_under_a_memory_limit(tmp_path):
    texts = [words(30, -100 * n) for n in range(1, 1001)]
    texts.insert(500, words(2_400_000))
    assert len(texts[500]) > 20_000_000
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "a", texts), memory="500MB")
    crawlsift.export(tmp_path / "lake", tmp_path / "out")

    assert pq.read_table(tmp_path / "out/a/part-0000.parquet")["text"].to_pylist() == texts
