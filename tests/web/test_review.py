"""The review page, long texts, the playground's verdict, and the lake behind a `dedupe`."""

import shutil

import pages
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import cli, decisions, similar_texts, words, write_crawl
from people import FIELDS, people
from visitors import Visitor

import crawlsift
from crawlsift.operations.review import lake_to_review


def every_pair(visitor, **choice):
    page, found = visitor.get("/a/review", **choice), []
    while True:
        found += [pair.attributes["data-id"] for pair in page.css(".pair")]
        if not (following := page.css_first("a[rel=next]")):
            return found
        page = visitor.get(f"/a/{following.attributes['href']}")


def test_it_pages_through_all_drops_in_either_order_and_by_any_filter(usual_lake):
    visitor, drops = Visitor(a=usual_lake), [row for row in decisions(usual_lake) if row["kept_id"]]
    nearest = [
        row["id"] for row in sorted(drops, key=lambda r: (r["status"] == "exact", r["score"]))
    ]
    assert every_pair(visitor) == nearest and len(nearest) > 20
    at_random = every_pair(visitor, order="random")
    assert at_random != nearest and sorted(at_random) == sorted(nearest)

    one = drops[-1]
    for choice, wanted in (
        ({"crawl": one["crawl"], "host": one["host"].upper()}, ("crawl", "host")),
        ({"measure": "exact" if one["status"] == "exact" else "jaccard"}, ("status",)),
    ):
        expected = [row["id"] for row in drops if all(row[name] == one[name] for name in wanted)]
        assert sorted(every_pair(visitor, **choice)) == sorted(expected)
    assert every_pair(visitor, host="' OR 1 = 1 --") == []
    visitor.get("/a/review", 404, crawl="none")
    visitor.get("/a/review", 400, order="any")


def test_markup_stays_text(markup_lake):
    assert every_pair(Visitor(a=markup_lake))


def test_it_lists_the_close_pairs_that_were_kept_and_why(tmp_path):
    texts = [f"{words(900)}\n{words(30, 1000 * n)}" for n in (1, 2)]
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "a", texts))
    visitor = Visitor(a=tmp_path / "lake")
    (pair,) = visitor.get("/a/review", show="kept").css(".pair")
    assert pages.figures(pair)["why"] == "Kept, since each has a passage of its own."
    assert pair.css_first(".diff ins").text() == words(30, 2000)
    played = visitor.get(f"/a/{pair.css_first('h3 a').attributes['href']}")
    assert "a passage of its own" in played.css_first(".tiles").text()


def test_a_pair_that_is_kept_for_its_boilerplate_is_shown_whole(tmp_path):
    dateline = "Eastvale, 3 March 2026, from our harbour correspondent"
    articles = [words(200, 10_000 * n) for n in (1, 2)]
    quoting = [f"{articles[n % 2]}\n{words(30, 100 * n)}" for n in range(20)]
    crawl = write_crawl(tmp_path / "a", [*(f"{dateline}\n{each}" for each in articles), *quoting])
    crawlsift.ingest(tmp_path / "lake", crawl)
    page = Visitor(a=tmp_path / "lake").get("/a/review", show="kept")
    assert articles[1].startswith(page.css_first(".pair[data-id=a-1] .diff ins").text()[:100])
    diff = crawlsift.explain(tmp_path / "lake", "a", "a-1")[0]["close"]["diff"]
    assert sum(run["words"] for run in diff if run["op"] == "added") == 200


@pytest.mark.parametrize("trim", ["lines", "passages"])
def test_a_cut_far_down_a_text_leads_to_its_passage_marked(tmp_path, trim):
    passage = words(60, 900_000)
    texts = [
        f"{words(size, 100_000 * n)}\n{passage}\nend {n}" for n, size in ((1, 20_000), (2, 9000))
    ]
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "a", texts), settings={"trim": trim})
    visitor, read = Visitor(a=tmp_path / "lake"), ""
    page = visitor.get("/a/document", crawl="a", file="part-0000.parquet", row=1)
    while not (stays := page.css_first(".stays")):
        read += page.css_first(".text").text()
        page = visitor.get(f"/a/{page.css('.pages a')[-1].attributes['href']}")
    assert read == texts[1][:50_000] and stays.attributes["href"].endswith("#passage")
    witness = visitor.get(f"/a/{stays.attributes['href']}")
    assert witness.css_first("mark#passage").text().removesuffix("\nend") == passage


def test_the_playground_keeps_the_lakes_verdict_until_a_text_is_changed(tmp_path):
    texts = [f"{words(50)}\r\nfirst", f"{words(50, 100)}\r\nsecond"]
    crawl = write_crawl(tmp_path / "a", texts, url=pa.array(["https://a.example"] * 2))
    crawlsift.ingest(tmp_path / "lake", crawl, settings={"duplicate_key": "url"})
    visitor = Visitor(a=tmp_path / "lake")
    first = visitor.get("/a/playground", crawl="a", file="part-0000.parquet", row=1)
    action = f"/a/{first.css_first('form').attributes['action']}"
    same, changed = (visitor.post(action, a=texts[0], b=texts[1] + end) for end in ("", "!"))
    said = [pages.figures(page.css_first(".tiles")) for page in (first, same, changed)]
    assert said[0] == said[1] and [each["status"] for each in said[1:]] == ["dropped", "kept"]


def test_search_lists_no_hit_that_shows_as_nothing(tmp_path):
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "a", [words(1500)]))
    visitor = Visitor(a=tmp_path / "lake")
    assert visitor.post("/a/search", text=words(1000)).css("#hits")
    for start in range(0, 1400, 7):
        if crawlsift.search(tmp_path / "lake", text := words(5, start)):
            assert not visitor.post("/a/search", text=text).css("#hits")
            return
    pytest.fail("No passage was found at all.")


def test_the_runs_link_every_crawl_that_they_decided(usual_lake):
    page = Visitor(a=usual_lake).get("/a/runs", decided="2026-02")
    runs = crawlsift.sql(usual_lake, "FROM runs ORDER BY run DESC")
    cells = page.css("#runs [data-figure=decided]")
    assert [[a.text() for a in cell.css("a")] for cell in cells] == [r["decided"] for r in runs]
    assert [a.text() for a in page.css("#decided a")] == ["2026-02"]


def test_the_output_of_dedupe_is_reviewed_as_its_lake_would_be(tmp_path):
    folder = tmp_path / "first"
    sources = [write_crawl(folder / name, similar_texts(1, 40 + n)) for n, name in enumerate("ba")]
    given = *sources, "--set=threshold=0.7", "-o"
    assert (
        "crawlsift review"
        in cli("dedupe", *given, folder / "out", "--dropped", folder / "gone").out
    )
    cli("dedupe", *given, folder / "bare", "--lake", tmp_path / "lake")
    assert "--dropped" in cli("review", folder / "bare").err
    moved = shutil.move(folder, tmp_path / "moved")
    for name in ("out", "gone"):
        with lake_to_review(moved / name) as lake:
            assert decisions(lake) == decisions(tmp_path / "lake")

    shutil.rmtree(moved / "a")
    assert "needs its sources as they were" in cli("review", moved / "out").err
    write_crawl(moved / "a", ["another"])
    assert "has changed since" in cli("review", moved / "out").err


def test_records_are_reviewed_field_by_field(tmp_path):
    pq.write_table(pa.Table.from_pylist(people(1, 90)), source := tmp_path / "people.parquet")
    crawlsift.dedupe(source, output=tmp_path / "out", dropped=tmp_path / "gone", fields=FIELDS)
    with lake_to_review(tmp_path / "out") as lake:
        pair = Visitor(a=lake).get("/a/review").css_first(".pair")
    assert [cell.text() for cell in pair.css("td:first-child bdi.muted")] == FIELDS
