import json
import os

import pages
import pyarrow as pa
import pytest
from lakes import cli, similar_texts, words, write_crawl
from pages import figures, text_of

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.lake.sketches import KEYS
from crawlsift.web import formats, snapshot
from crawlsift.web.report import report_of


@pytest.fixture
def report(tmp_path):
    def written(lake):
        crawlsift.report(lake, tmp_path / "report.html")
        return pages.parse((tmp_path / "report.html").read_text(encoding="utf-8"))

    return written


def small_lake(folder, texts, **settings):
    crawlsift.ingest(folder / "lake", write_crawl(folder / "a", texts), settings=settings)
    return folder / "lake"


def test_figures_equal_the_views(usual_lake, report):
    page = report(usual_lake)
    assert all(
        any(row[name] for row in pages.outcomes_of(usual_lake).values())
        for name in snapshot.OUTCOMES
    )
    assert "–" in text_of(page.css_first("#by-text [data-figure=interval]"))
    pages.check_overview(page, usual_lake)
    pages.check_similarity(page, usual_lake)
    pages.check_clusters(page, usual_lake)
    assert sorted(map(text_of, page.css("#losses .series title"))) == sorted(
        f"{row['crawl']} "
        + ("Within the crawl" if row["crawl"] == row["kept_crawl"] else f"To {row['kept_crawl']}")
        + f": {formats.size(row['bytes'])}"
        for row in pages.check_bytes(page, usual_lake)
    )
    for key in KEYS:
        pages.check_overlap(page, usual_lake, key)
    assert text_of(page.css_first("[data-setting=sketch_size] td")) == "32 not the default"
    assert text_of(page.css_first("[data-setting=bands] td")) == "auto (21)"


def test_every_timed_stage_is_shown(usual_lake):
    for entry in Lake.open(usual_lake).state().published.crawls:
        assert {*entry.crawl.seconds, *entry.decision.seconds} <= set(snapshot.STAGES)


def test_markup_stays_text(markup_lake, report):
    page = report(markup_lake)
    pages.assert_inert(page)
    assert pages.MARKUP in page.css_first(".diff").text()
    assert text_of(page.css_first("h1")) == markup_lake.name
    assert "1 file skipped" in text_of(page.css_first("#crawls"))


def test_differences_are_marked_on_their_own_side(tmp_path, report):
    kept, dropped = (f"{words(90)} {word} {words(90, 100)}" for word in ("oak", "elm"))
    page = report(small_lake(tmp_path, [kept, dropped]))
    left, right = page.css(".diff tbody tr:not(.gap) td")
    assert text_of(left) == f"{words(10, 80)} oak {words(10, 100)}"
    assert text_of(right) == f"{words(10, 80)} elm {words(10, 100)}"
    assert [text_of(mark) for mark in left.css("del, ins") + right.css("ins")] == ["oak", "elm"]
    assert [text_of(gap) for gap in page.css(".gap")] == ["80 words the same"] * 2


def test_long_documents_do_not_make_a_long_report(tmp_path):
    kept = words(60_000).split()
    dropped = [f"x{word}" if n % 50 == 0 else word for n, word in enumerate(kept)]
    lake = small_lake(tmp_path, [" ".join(kept), " ".join(dropped) + " " + "y" * 500_000])
    assert crawlsift.status(lake)["crawls"][0]["near"] == 1
    assert crawlsift.report(lake, tmp_path / "report.html")["bytes"] < 100_000


def test_empty_lake(tmp_path, report):
    crawlsift.init(tmp_path / "lake", settings={"threshold": 0.9})
    page = report(tmp_path / "lake")
    assert "No crawl is published yet" in page.body.text()
    assert text_of(page.css_first("[data-setting=threshold] td code")) == "0.9"
    assert all(page.css_first(link.attributes["href"]) for link in page.css("nav a"))


def test_one_crawl_without_urls_or_duplicates(tmp_path, report):
    crawl = write_crawl(tmp_path / "a", ["oak", "elm"], url=pa.nulls(2, pa.string()))
    crawlsift.ingest(tmp_path / "lake", crawl)
    page = report(tmp_path / "lake")
    assert figures(page.css_first(".tiles")) == dict(documents=2, kept=2, dropped=0, lowest="–")
    assert "Overlap needs a second crawl" in page.css_first("#by-text").text()
    assert "no row has a URL" in page.css_first("#by-url").text()
    assert "No document has a URL" in page.css_first("#clusters").text()


def test_a_crawl_of_blanks(tmp_path, report):
    page = report(small_lake(tmp_path, ["", None]))
    assert figures(page.css_first("#crawls"))["empty"] == 2


def test_unverified_drops_are_not_called_verified(tmp_path, report):
    lake = small_lake(tmp_path, similar_texts(1, 60), verify="none", threshold=0.9)
    (counts,) = crawlsift.sql(
        lake,
        "SELECT count_if(NOT verified) AS near, count_if(jaccard < 0.9) AS under FROM decisions",
    )
    tiles = text_of(report(lake).css_first(".tiles"))
    assert counts["under"]
    assert tiles.endswith(f"{counts['near']} drops not verified, {counts['under']} under 0.9")


def test_an_edit_shows_as_pending_beside_the_published_figures(tmp_path, report):
    lake = small_lake(tmp_path, [words(94, 100), words(94, 110)])
    toml = lake / "crawlsift.toml"
    toml.write_text(toml.read_text().replace("threshold = 0.8", "threshold = 0.801"))
    page = report(lake)
    assert "stale a waits to be decided" in text_of(page.css_first("#pending"))
    assert text_of(page.css_first("[data-setting=threshold] td")) == "0.8 next run: 0.801"
    assert figures(page.css_first(".tiles"))["lowest"] == "0.800"

    toml.write_text("threshold = ")
    assert "not valid TOML" in report(lake).css_first(".notice").text()


def test_a_publication_meanwhile_changes_no_figure(tmp_path):
    lake = small_lake(tmp_path, ["oak", "oak"])
    opened = snapshot.Snapshot(lake)
    crawlsift.ingest(lake, write_crawl(tmp_path / "b", ["oak"]))
    page = pages.parse(report_of(opened))
    assert figures(page.css_first(".tiles"))["dropped"] == 1
    assert figures(page.css_first("#largest"))["copies"] == 2
    assert not page.css("[data-crawl=b]")


def test_command(usual_lake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "3 crawls" in cli("report", usual_lake).out
    assert (tmp_path / "report.html").exists()
    result = json.loads(cli("report", usual_lake, "-o", "new/r.html", "--json").out)
    file = tmp_path / "new/r.html"
    assert result == {"output": str(file), "bytes": file.stat().st_size, "crawls": 3}

    (tmp_path / "latest.html").symlink_to(file)
    file.write_text("old")
    assert cli("report", usual_lake, "-o", "latest.html").code == 0
    assert file.read_text(encoding="utf-8").startswith("<!doctype html>")


def test_wrong_outputs_are_refused(usual_lake, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "file").touch()
    for output, code, cause in [
        (tmp_path, 2, "is a folder"),
        (f"{tmp_path}/new/", 2, "is a folder"),
        (tmp_path / "pipe", 2, "not a plain file"),
        (usual_lake / "crawlsift.toml", 2, "a file of the lake"),
        (tmp_path / "file/report.html", 1, str(tmp_path / "file")),
    ]:
        ran = cli("report", usual_lake, "-o", output)
        assert (ran.code, cause in ran.err) == (code, True), ran.err
    assert "no lake" in cli("report", tmp_path / "nowhere", "-o", tmp_path / "r.html").err
