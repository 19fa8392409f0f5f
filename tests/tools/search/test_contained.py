import oracle
import pytest
from lakes import cli, similar_texts, words, write_crawl

import crawlsift
from crawlsift.tools.search import contained


def test_it_gives_what_holds_a_passage_and_what_lies_within_it(tmp_path, monkeypatch):
    monkeypatch.setattr(contained, "_COUNTS_AT_ONCE", 20)
    texts = [words(8, 22), *similar_texts(0, 40, families=2), words(5000)]
    lake, queries = tmp_path / "lake", [words(30, 15), words(300, 1000), words(9, 90_000), ""]
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", texts, 2))

    def ranked(query):
        ours = oracle.shingles(query)
        return sorted(
            (-len(ours & theirs) / min(len(ours), len(theirs)), len(theirs) < len(ours), n)
            for n, text in enumerate(texts)
            if query and text and ours & (theirs := oracle.shingles(text))
        )

    for options, least in ({"limit": 3}, 0), ({"limit": 99}, 0), ({"threshold": 0.7}, 0.7):
        hits = crawlsift.search(lake, queries, by="containment", **options)
        assert len(hits) >= 6
        assert [(hit["query"], hit["id"], hit["containment"]) for hit in hits] == [
            (at, f"a-{n}", -score)
            for at, query in enumerate(queries)
            for score, _, n in ranked(query)[: options.get("limit")]
            if -score >= least
        ]
    assert "a-41" in cli("search", lake, words(9, 4000), "--by", "Containment").out
    assert "shares a shingle" in cli("search", lake, "oak", "--by", "containment").out
    for options in {"by": "nearness"}, {"by": "containment", "refine": "none"}:
        with pytest.raises(crawlsift.UsageError, match="containment"):
            crawlsift.search(lake, "oak", **options)
