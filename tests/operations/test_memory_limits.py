"""What cannot be split either fits in `memory`, or is refused with the size that it needs."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import words, write_crawl

import crawlsift
from crawlsift.measures.key import Key


@pytest.mark.parametrize(
    ("line", "settings"), [("a\n", {"boilerplate": "ignore"}), ("a ", {"fuzzy": 0.9})]
)
def test_a_document_that_needs_more_is_refused(tmp_path, line, settings):
    source = write_crawl(tmp_path / "a", [line * 3_000_000])
    with pytest.raises(crawlsift.IngestError, match=r"6 MB in part-0000.* Give it 1GB with"):
        crawlsift.ingest(tmp_path / "lake", source, settings=settings, memory="300MB")
    plain = {"boilerplate": "compare"}
    assert crawlsift.ingest(tmp_path / "plain", source, settings=plain, memory="300MB")["signed"]


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_parquet_is_refused_by_the_size_of_its_pages_and_not_of_its_rows(tmp_path, use_dictionary):
    images = [random.Random(n).randbytes(300_000) for n in range(100)]
    table = pa.table({"text": list(map(str, range(100))), "image": images})
    pq.write_table(table, tmp_path / "a.parquet", use_dictionary=use_dictionary)
    pq.write_table(table, tmp_path / "b.parquet", use_dictionary=use_dictionary, write_batch_size=4)
    with pytest.raises(crawlsift.IngestError, match=r"pages have 30 MB, needs .* row groups"):
        crawlsift.ingest(tmp_path / "lake", tmp_path / "a.parquet", memory="200MB")
    assert crawlsift.ingest(tmp_path / "lake", tmp_path / "b.parquet", memory="200MB")["signed"]
    assert crawlsift.ingest(tmp_path / "lake", tmp_path / "a.parquet")["signed"]


def test_check_holds_few_large_keys_at_once(tmp_path, monkeypatch):
    texts, held, scores = [words(9, 10 * n) for n in range(100)], [], Key.scores
    source = write_crawl(tmp_path / "a", texts, key=["k" * 300_000] * 100)
    crawlsift.ingest(tmp_path / "lake", source, settings={"duplicate_key": "key"})

    def watched(self, these, those):
        held.append(these.nbytes + those.nbytes)
        return scores(self, these, those)

    monkeypatch.setattr(Key, "scores", watched)
    assert crawlsift.check(tmp_path / "lake", memory="200MB")["recomputed"] == 99
    assert max(held) < 200e6 / 10
