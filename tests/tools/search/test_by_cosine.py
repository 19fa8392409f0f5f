import json

import numpy as np
import pytest
from lakes import cli, write_crawl

import crawlsift

VECTORS = np.random.default_rng(0).integers(-126, 127, (60, 6))
VECTORS[:, 0] = 127


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cosine")
    texts = [f"page {n}" if n != 7 else " " for n in range(60)]
    write_crawl(folder / "a", texts, 3, vector=VECTORS.tolist())
    crawlsift.ingest(folder / "lake", folder / "a", settings={"embedding": "column:vector"})
    return folder / "lake"


def test_hits_are_those_of_brute_force(lake):
    rows = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
    queries = [json.dumps(VECTORS[n].tolist()) for n in (7, 30)]
    best = crawlsift.search(lake, queries, by="cosine", limit=4)
    above = crawlsift.search(lake, queries, by="cosine", threshold=0.6)
    for query, n in enumerate((7, 30)):
        ranked = sorted(((c, f"a-{m}") for m, c in enumerate(rows @ rows[n]) if m != 7))[::-1]
        for hits, wanted in (best, ranked[:4]), (above, [r for r in ranked if r[0] >= 0.6]):
            found = [(pytest.approx(h["cosine"]), h["id"]) for h in hits if h["query"] == query]
            assert found == wanted
    assert "1.000" in cli("search", lake, queries[1], "--by", "cosine").out


def test_a_query_or_a_lake_without_fitting_vectors_is_refused(lake, original):
    for where, query, error in [
        (lake, "page 3", "not a list of numbers"),
        (lake, "[1, 2]", "has 2 numbers, and the lake's vectors have 6"),
        (original / "lake", "page 3", "no vectors"),
    ]:
        with pytest.raises(crawlsift.UsageError, match=error):
            crawlsift.search(where, query, by="cosine")
