"""The pages and `status` of a lake that does not rank by name, and drops by a second measure."""

import re
import shutil
from urllib.parse import urlencode

import pages
import pytest
from lakes import cli, words, write_crawl
from pages import figures, text_of
from visitors import Visitor

import crawlsift

PAGES = {
    "2025": {"home": words(100), "news": words(100, 1000), "old": words(100, 5000)},
    "2026": {"home": words(100, 2000), "moved": words(100, 1002), "copy": words(100, 3000)},
    "curated": {"best": words(100, 3000)},
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranked")
    crawls = [
        write_crawl(folder / name, [*own.values()], url=[f"https://a.example/{n}" for n in own])
        for name, own in PAGES.items()
    ]
    settings = {"priority": ["cur*"], "order": "newest", "duplicate_key": "url"}
    crawlsift.ingest(folder / "lake", crawls, settings=settings)
    return folder / "lake"


def test_status_shows_the_ranking(lake, tmp_path):
    assert crawlsift.status(lake)["ranking"] == ["curated", "2026", "2025"]
    assert "Ranking: as listed (cur*, then later names first)." in cli("status", lake).out
    size = sum(len(text) for own in PAGES.values() for text in own.values())
    assert re.search(rf"all +{size / 1000:.1f} kB", cli("status", lake).out)
    edited = shutil.copytree(lake, tmp_path / "lake")
    crawlsift.init(edited, settings={"order": "oldest"})
    assert "Ranking: from the next run, curated, 2025, 2026 (" in cli("status", edited).out


def test_crawls_are_listed_by_rank_and_seen_by_name(lake):
    page = Visitor(a=lake).get("/a/report.html")
    listed = [row.attributes["data-crawl"] for row in page.css("#crawls [data-crawl]")]
    assert listed == ["curated", "2026", "2025"]
    assert "cur*, then later names first" in text_of(page.css_first("#ranking"))
    seen = [[*map(text_of, row.css("td")[1:3])] for row in page.css("#largest tbody tr")]
    assert seen == [["2025", "2026"], ["2025", "2026"], ["2026", "curated"]]
    pages.check_bytes(page, lake)
    pages.check_overlap(page, lake, "text")


def test_each_drop_is_shown_by_its_own_measure(lake):
    visitor = Visitor(a=lake)
    page = visitor.get("/a/report.html")
    assert {row.attributes["data-measure"]: figures(row) for row in page.css("[data-measure]")} == {
        "key": {"lowest": "1.000", "drops": 1},
        "jaccard": {"lowest": "0.959", "drops": 1},  # 94 of 98 shingles
        "main_text": {"lowest": "–", "drops": 0},
    }
    assert figures(page.css_first(".tiles"))["lowest"] == "0.959"
    assert text_of(page.css_first(".tiles")).endswith("Every drop verified; 1 by key")
    assert [figures(call)["jaccard"] for call in page.css(".call")] == ["0.959"]

    place = urlencode({"crawl": "2025", "file": "part-0000.parquet", "row": 0})
    page = visitor.get(f"/a/document?{place}")
    assert "has the same url. Their Jaccard similarity is 0.000" in text_of(page.css_first("main"))
    assert figures(page)["column"] == "https://a.example/home as in its witness"
    assert "same key" in text_of(visitor.get(f"/a/cluster?{place}").css_first(".documents"))
