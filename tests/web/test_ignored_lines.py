"""Every tool that shows a pair of texts shows what was ignored of them."""

import json

import pages
import pytest
from lakes import cli, words, write_crawl
from pages import figures, text_of
from visitors import Visitor

import crawlsift

MENUS = [
    "\n".join(
        [f"{pages.MARKUP} {n}", *(words(10, start + 100_000 * n) for start in range(0, 890, 10))]
    )
    for n in (1, 2)
]


def site(number):
    return [f"{MENUS[number]}\n{words(60, 1000 * (12 * number + n))}" for n in range(12)]


MOVED = f"{MENUS[1]}\n{words(61)}"
PLACE = {"crawl": "b", "file": "part-0000.parquet", "row": 12}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """b-12 is a-0's article in b's template, and c-0 a copy of b-12 in a crawl that has none."""
    folder = tmp_path_factory.mktemp("web")
    crawls = {"a": [*site(0), MENUS[0]], "b": [*site(1), MOVED], "c": [MOVED]}
    sources = [write_crawl(folder / name, texts) for name, texts in crawls.items()]
    assert crawlsift.ingest(folder / "lake", sources, preset="web")["advice"] == []
    return folder / "lake"


@pytest.mark.parametrize(("crawl", "name"), [("b", "b-12"), ("c", "c-0")])
def test_explain_has_the_diff_of_what_was_compared(lake, crawl, name):
    (found,) = crawlsift.explain(lake, crawl, name)
    assert (found["kept_id"], found["jaccard"]) == ("a-0", 56 / 57)
    assert [(s["op"], s["text"]) for s in found["diff"] if s["op"] in ("added", "removed")] == [
        ("added", "w60")
    ]
    assert (found["ignored"]["lines"], found["ignored"]["bytes"]) == (90, len(MENUS[1]) + 1)
    assert found["kept_ignored"]["first_lines"] == MENUS[0].split("\n")[:5]
    assert cli("explain", lake, crawl, name).out.count("90 lines of boilerplate") == 2


def test_explain_says_when_a_page_is_compared_whole(lake):
    assert "next to no text" in cli("explain", lake, "a", "a-12").out


def test_search_ignores_of_a_query_what_each_crawl_does(lake):
    hits = crawlsift.search(lake, MOVED, limit=2)
    assert [(hit["id"], hit["jaccard"], hit["ignored_lines"]) for hit in hits] == [
        ("b-12", 1, 90),
        ("c-0", 1, 0),
    ]
    assert [hit["id"] for hit in crawlsift.search(lake, words(60), limit=2)] == ["a-0", "b-12"]


def test_compare_takes_its_boilerplate_from_a_lake(lake, tmp_path):
    for name, text in {"1.txt": site(0)[0], "2.txt": MOVED}.items():
        (tmp_path / name).write_text(text)
    files = tmp_path / "1.txt", tmp_path / "2.txt"
    assert json.loads(cli("compare", *files, "--lake", lake, "--json").out)["jaccard"] == 56 / 57
    assert "Ignored, B  90 lines" in cli("compare", *files, "--lake", lake).out
    assert "Ignored" not in cli("compare", *files).out


def test_the_pages_grey_out_what_was_ignored(lake):
    visitor = Visitor(web=lake)
    document = visitor.get("/web/document", **PLACE)
    assert [node.text() for node in document.css(".text .ignored")] == [f"{MENUS[1]}\n"]
    assert document.css_first(".text").text() == MOVED
    assert figures(document.css_first(".diff"))["ignored"] == "90 lines of boilerplate ignored"
    for played in (
        visitor.get("/web/playground", **PLACE),
        visitor.post("/web/playground", a=site(0)[0], b=MOVED),
    ):
        assert figures(played.css_first(".tiles"))["jaccard"] == "0.982"
        assert [node.text() for node in played.css(".ignored")] == [f"{m}\n" for m in MENUS]
    assert figures(visitor.post("/web/search", text=MOVED).css("#hits tbody tr")[0]) == {
        "jaccard": "1.000",
        "ignored_lines": 90,
    }
    assert len(visitor.get("/web/crawl", name="a").css("#boilerplate tbody tr")) == 12


def test_the_report_lists_the_commonest_lines(lake, tmp_path):
    crawlsift.report(lake, tmp_path / "report.html")
    page = pages.parse((tmp_path / "report.html").read_text())
    pages.assert_inert(page)
    commonest = crawlsift.sql(lake, "FROM boilerplate ORDER BY pages DESC, line LIMIT 12")
    shown = [figures(row) for row in page.css("#boilerplate tbody tr")]
    assert shown[2:] == [{"line": row["line"], "pages": 13} for row in commonest[2:]]
    assert text_of(page.css_first("#boilerplate h3 span")) == "the first 12 of 180"
