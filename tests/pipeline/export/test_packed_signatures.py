"""Exported signatures, read as Milvus's MHJACCARD reads a binary vector."""

import json
import struct

import pyarrow.parquet as pq
import pytest
from lakes import cli, words, write_crawl

import crawlsift
from crawlsift.text import reference
from crawlsift.text.options import TextOptions


def elements(vector):
    """With mh_element_bit_width = 32, a vector is cut every four bytes."""
    return [vector[at : at + 4] for at in range(0, len(vector), 4)]


@pytest.mark.parametrize(
    ("preset", "features"),
    [(None, TextOptions()), ("milvus", TextOptions(shingle_size=3, num_hashes=256))],
)
def test_a_vector_is_the_minima_end_to_end(tmp_path, preset, features):
    texts = [None, words(100), words(100), words(100, 30)]
    lake = tmp_path / "lake"
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", texts), preset=preset)
    assert cli("export", lake, tmp_path / "parquet", "--signatures").code == 0
    table = pq.read_table(tmp_path / "parquet" / "a")
    assert table["id"].to_pylist() == ["a-1", "a-3"]
    assert table["signature"].type.bit_width == 32 * features.num_hashes
    vectors = table["signature"].to_pylist()
    minima = [reference.signature(texts[row], features) for row in (1, 3)]
    assert vectors == [struct.pack(f"<{features.num_hashes}I", *each) for each in minima]

    equal = sum(map(bytes.__eq__, *map(elements, vectors)))
    hit = crawlsift.search(lake, texts[3], refine="signature")[1]
    assert hit["estimate"] == equal / features.num_hashes

    crawlsift.export(lake, tmp_path / "jsonl", signatures=True, format="jsonl")
    lines = (tmp_path / "jsonl" / "a" / "part-0000.jsonl").read_text().splitlines()
    assert [bytes.fromhex(json.loads(line)["signature"]) for line in lines] == vectors
