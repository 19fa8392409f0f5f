import re
import shutil
from urllib.parse import urlencode

import pages
import pytest
from fastapi import HTTPException
from fastapi.testclient import TestClient
from lakes import decisions, words, write_crawl
from pages import figures, text_of
from visitors import Visitor

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.lake.sketches import KEYS
from crawlsift.text import reference
from crawlsift.web.app import make_app, router

ROUTES = [(method, route.path) for route in router.routes for method in sorted(route.methods)]
PLAIN_PAGES = ["", "overlap", "similarity", "clusters", "search", "playground", "settings"]


def place(row):
    return {name: row[name] for name in ("crawl", "file", "row")}


def first(lake, status):
    return next(row for row in decisions(lake) if row["status"] == status)


@pytest.fixture(scope="module")
def visitor(usual_lake):
    return Visitor(a=usual_lake)


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_every_route_is_guarded(usual_lake, method, path):
    def unknown():
        raise HTTPException(401)

    address = path.format(lake="a")
    assert TestClient(make_app(unknown)).request(method, address).status_code == 401
    assert Visitor(some_withheld=True).client.request(method, address).status_code == 403
    if address != "/":
        assert Visitor(True, b=usual_lake).client.request(method, address).status_code == 403


def test_nothing_is_served_beside_the_routes(visitor):
    for path in ("/docs", "/redoc", "/openapi.json", "/a/style.css", "/a/crawlsift.toml"):
        visitor.get(path, 404)


def test_figures_equal_the_views(visitor, usual_lake):
    pages.check_overview(visitor.get("/"), usual_lake)
    pages.check_similarity(visitor.get("/a/similarity"), usual_lake)
    pages.check_clusters(visitor.get("/a/clusters"), usual_lake)
    pages.check_overview(visitor.get("/a/report.html"), usual_lake)
    for key in KEYS:
        pages.check_overlap(visitor.get("/a/overlap", by=key), usual_lake, key)
    for name, counts in pages.outcomes_of(usual_lake).items():
        page = visitor.get("/a/crawl", name=name)
        documents = figures(page.css_first(".tiles"))["documents"]
        assert figures(page.css_first("#decisions")) | {"documents": documents} == counts


def test_a_crawls_clusters_say_when_they_were_last_seen_in_any_crawl(visitor, usual_lake):
    wanted = {
        f"cluster?{urlencode(place(row))}": [row["first_seen"], row["last_seen"]]
        for row in crawlsift.sql(usual_lake, "FROM clusters")
    }
    rows = visitor.get("/a/crawl", name="2026-01").css("#largest tbody tr")
    shown = {r.css_first("a").attributes["href"]: [*map(text_of, r.css("td")[1:3])] for r in rows}
    assert shown.items() <= wanted.items()
    assert ["2026-01", "2026-03"] in shown.values()


def test_a_long_difference_is_cut_between_words_and_can_be_seen_whole(tmp_path):
    added = words(100, 500_000)
    texts = [words(2000), f"{words(1000)} {added} {words(1000, 1000)}"]
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "c", texts))
    visitor = Visitor(a=tmp_path / "lake")
    page = visitor.get("/a/document", crawl="c", file="part-0000.parquet", row=1)
    head, left_out, tail = re.split(
        r" \[… | more characters …\] ", page.css_first(".diff ins").text()
    )
    assert added.startswith(f"{head} ") and added.endswith(f" {tail}")
    assert len(head) + int(left_out) + len(tail) == len(added)
    whole = visitor.get(f"/a/{page.css_first('.gap a').attributes['href']}")
    assert whole.css_first(".diff ins").text() == added and not whole.css(".gap a")
    assert not page.css("a[href^=http]"), "it would open inside Airflow's frame"


def test_expression(visitor, usual_lake):
    size = crawlsift.overlap(usual_lake, "2026-03 - 2026-0[12]", by="text")
    page = visitor.get("/a/overlap", expression=size["expression"])
    assert figures(page.css_first(".answer")) == {
        "estimate": size["estimate"],
        "interval": f"95% interval: {size['low']}–{size['high']}",
    }
    page = visitor.get("/a/overlap", expression="2026-01 & oak")
    assert "oak" in page.css_first("pre.error").text()
    assert page.css_first("#expression").attributes["value"] == "2026-01 & oak"


def test_search(visitor, usual_lake):
    hits = crawlsift.search(usual_lake, words(100, 10), limit=20)
    rows = visitor.post("/a/search", text=words(100, 10)).css("#hits tbody tr")
    assert [row.css_first(".name a").attributes["href"] for row in rows] == [
        f"document?{urlencode(place(hit))}" for hit in hits
    ]
    scores = [float(figures(row)["jaccard"]) for row in rows]
    assert scores == pytest.approx([hit["jaccard"] for hit in hits], abs=0.001)
    assert "No document is like" in visitor.post("/a/search", text="oak").body.text()
    assert "blank" in visitor.post("/a/search", text=" ").css_first(".error").text()
    visitor.post("/a/search", 413, text="x" * 5_000_000)

    for url in ("https://site1.example/7", "site1.example/7", "site1…le/7"):
        rows = visitor.get("/a/search", find=url).css(".documents tbody tr")
        assert [figures(row)["id"] for row in rows] == [f"2026-0{n}-7" for n in (1, 2, 3)]
    for url in ("site1.example/_", "%", "example/7", "\\"):
        assert not visitor.get("/a/search", find=url).css(".documents")


@pytest.mark.parametrize("status", ["kept", "exact", "near", "empty", "rejected"])
def test_document(visitor, usual_lake, status):
    row = first(usual_lake, status)
    page = visitor.get("/a/document", **place(row))
    assert figures(page.css_first(".facts")) == {"status": status}
    assert bool(page.css(".diff")) == (status == "near")
    if status in ("empty", "rejected"):
        visitor.get("/a/cluster", 404, **place(row))
    else:
        (own,) = crawlsift.sql(usual_lake, f"SELECT text FROM documents WHERE id = '{row['id']}'")
        assert page.css_first(".text").text() == own["text"]


def test_a_cluster_is_listed_whole_and_is_live(tmp_path):
    lake = tmp_path / "lake"
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", ["oak"] * 150 + ["elm"] * 2))
    visitor, drop = Visitor(a=lake), place(first(lake, "exact"))
    listed = [visitor.get("/a/cluster", **drop, page=n).css(".documents tbody tr") for n in (1, 2)]
    assert [figures(row)["id"] for rows in listed for row in rows] == [f"a-{n}" for n in range(150)]
    assert figures(visitor.get("/a/clusters").css_first("#largest tbody tr"))["copies"] == 150

    crawlsift.ingest(lake, write_crawl(tmp_path / "b", ["oak"]))
    assert figures(visitor.get("/a/clusters").css_first("#largest tbody tr"))["copies"] == 151
    assert figures(visitor.get("/a/cluster", **drop).css_first(".tiles"))["copies"] == 151


def test_playground(visitor):
    a, b = words(94, 100), words(94, 110)
    page = visitor.post("/a/playground", a=a, b=b)
    minima = list(zip(reference.signature(a), reference.signature(b), strict=True))
    matching = [all(x == y for x, y in minima[n * 6 : n * 6 + 6]) for n in range(21)]
    shown = figures(page.css_first(".tiles"))
    assert (shown["status"], shown["jaccard"]) == ("dropped", "0.800")
    assert shown["bands"] == f"{sum(matching)} of 21"
    assert ["match" in band.attributes["class"] for band in page.css(".band")] == matching
    assert [int(n.text(), 16) for n in page.css(".band div span")] == [*sum(minima[:126], ())]
    shared = [chip.text() for chip in page.css_first(".chips").css(".same")]
    assert shared == [words(5, start) for start in range(110, 190)]

    assert not page.css(".short-text")
    for first_text, second, status in [(a, " ", "empty"), ("", "", "empty"), ("", b, "kept")]:
        assert (
            figures(visitor.post("/a/playground", a=first_text, b=second).body)["status"] == status
        )
    (short,) = visitor.post("/a/playground", a=a, b=words(4)).css(".short-text")
    assert text_of(short).startswith("Second text is too short for a run of 5.")
    assert (
        "200,000" in visitor.post("/a/playground", a=a, b="x" * 300_000).css_first(".error").text()
    )


def test_markup_stays_text_on_every_page_that_a_link_leads_to(markup_lake):
    visitor = Visitor(a=markup_lake)
    before = {path: path.stat().st_mtime_ns for path in markup_lake.rglob("*")}
    seen, waiting = set(), {"./"}
    while waiting:
        seen.add(address := waiting.pop())
        links = {a.attributes["href"] for a in visitor.get(f"/a/{address}").css("a")}
        waiting |= {link for link in links if not link.startswith(("https:", "#"))} - seen
    reached = {f"/{{lake}}/{address.partition('?')[0].removeprefix('./')}" for address in seen}
    assert reached == {path for _, path in ROUTES} - {"/"}

    typed = f"\n{pages.MARKUP} {words(200)}"
    assert visitor.post("/a/search", text=typed).css_first("textarea").text() == typed
    assert visitor.post("/a/playground", a=typed, b=typed).css_first("textarea").text() == typed
    assert visitor.get("/a/search", find=f"{pages.MARKUP}1").css(".documents")
    assert visitor.get("/a/overlap", expression=pages.MARKUP).css("pre.error")
    assert "planted" in visitor.get("/a/crawl", 404, name=pages.MARKUP).body.text()
    assert {path: path.stat().st_mtime_ns for path in markup_lake.rglob("*")} == before


def test_wrong_addresses(visitor, usual_lake):
    there = place(first(usual_lake, "kept"))
    visitor.get("/b/", 404)
    visitor.get("/a/overlap", 404, by="oak")
    visitor.get("/a/document", 400)
    for wrong, status in [("crawl", 404), ("file", 404), ("row", 400)]:
        visitor.get("/a/document", status, **there | {wrong: "../'\0"})
    visitor.get("/a/document", 404, **there | {"row": 10**9})
    visitor.get("/a/document", 400, **there | {"row": 10**30})


def test_lakes_that_are_unmade_empty_or_damaged(usual_lake, tmp_path):
    crawlsift.init(tmp_path / "empty")
    damaged = shutil.copytree(usual_lake, tmp_path / "damaged")
    decision = Lake.open(damaged).state().published.crawls[0].decision
    (damaged / decision.files[0].path).write_bytes(b"")
    visitor = Visitor(a=usual_lake, new=tmp_path / "new", empty=tmp_path / "empty", bad=damaged)
    rows = [list(map(text_of, row.css("th, td"))) for row in visitor.get("/").css("tbody tr")]
    assert rows[0][:4] == ["a", "2026-03", "3", "453"]
    assert rows[1:3] == [[name, "No crawl is published yet"] for name in ("new", "empty")]
    for page in PLAIN_PAGES:
        assert "has not been made yet" in visitor.get(f"/new/{page}").body.text()
        visitor.get(f"/empty/{page}")
    assert not (tmp_path / "new").exists()
    assert "missing or damaged" in visitor.get("/bad/", 503).body.text()
    assert "No lake is configured" in Visitor().get("/").body.text()


def test_the_pages_show_what_is_cut(tmp_path):
    texts = ["<b>thé</b> menu\nfirst story\n", "second & story\n<b>thé</b> menu\nits end"]
    settings = {"trim": "lines", "trim_min_bytes": 0}
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "c", texts), settings=settings)
    visitor = Visitor(a=tmp_path / "lake")
    page = visitor.get("/a/document", crawl="c", file="part-0000.parquet", row=1)
    assert figures(page)["cuts"] == "17 bytes of 39 go, in 1 cut"
    (cut,) = page.css(".text del")
    assert re.search("&row=0&.*#passage$", cut.css_first("a").attributes["href"])
    assert cut.text() == "stays in c-0<b>thé</b> menu\n"
    assert page.css_first(".text").text().replace("stays in c-0", "") == texts[1]
    for path, query in (("/a/", {}), ("/a/crawl", {"name": "c"}), ("/a/report.html", {})):
        cells = visitor.get(path, **query).css("#trimming td.n")
        assert [*map(text_of, cells)] == ["68 B", "17 B", "25.0%", "1", "0"]
