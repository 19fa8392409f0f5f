"""The report, opened from a file in a real browser."""

import pages
import pytest
from browsers import chromium, fits_its_width, is_dark, watched_tab
from lakes import cli, words, write_crawl

import crawlsift
from crawlsift.lake.sketches import KEYS

NOTHING_OVERPRINTS = """[document.documentElement, ...document.querySelectorAll('.heat tr > *')]
    .every(box => box.scrollWidth <= box.clientWidth + 1)"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def report_on(lake):
    file = lake.parent / "report.html"
    crawlsift.report(lake, file)
    return file


def test_figures_equal_the_views_in_light_and_dark(browser, tmp_path):
    lake = pages.usual_lake(tmp_path)
    address = report_on(lake).as_uri()
    with watched_tab(browser, address) as tab:
        tab.goto(address)
        page = pages.parse(tab.content())
        pages.check_overview(page, lake)
        pages.check_similarity(page, lake)
        pages.check_clusters(page, lake)
        for key in KEYS:
            tab.click(f"label:has([value={key}])")
            assert [other for other in KEYS if tab.is_visible(f"#by-{other}")] == [key]
            pages.check_overlap(page, lake, key)
        assert fits_its_width(tab)
        tab.set_viewport_size({"width": 500, "height": 800})
        assert tab.evaluate(NOTHING_OVERPRINTS)
        assert not is_dark(tab)
        tab.emulate_media(color_scheme="dark")
        assert is_dark(tab)


def test_each_refused_crawl_and_skipped_shard_is_named(browser, tmp_path):
    crawls = [write_crawl(tmp_path / name, [name]) for name in "abcde"]
    for crawl in crawls:
        (crawl / "cut.parquet").write_bytes(b"PAR1")
    assert cli("ingest", tmp_path / "lake", *crawls).code == 1
    crawlsift.ingest(tmp_path / "lake", crawls[-1], on_bad_file="skip")
    address = report_on(tmp_path / "lake").as_uri()
    with watched_tab(browser, address) as tab:
        tab.goto(address)
        assert not tab.query_selector(".badge.up")
        for card, names in {"#refused": "abcd", "#skipped": "e"}.items():
            for name, row in zip(names, tab.locator(f"{card} tr").all_inner_texts(), strict=True):
                assert row.startswith(name) and "cut.parquet" in row and "since 20" in row


def test_markup_stays_text(browser, tmp_path):
    address = report_on(pages.markup_lake(tmp_path)).as_uri()
    with watched_tab(browser, address) as tab:
        tab.goto(address)
        pages.assert_inert(pages.parse(tab.content()))
        assert pages.MARKUP in tab.inner_text(".diff")


def test_the_policy_would_stop_markup_that_got_through(browser, tmp_path):
    crawlsift.init(tmp_path / "lake")
    file = report_on(tmp_path / "lake")
    file.write_bytes(file.read_bytes() + b"<script>document.title = 'planted'</script>")
    with (
        pytest.raises(AssertionError, match="Content Security Policy"),
        watched_tab(browser, file.as_uri()) as tab,
    ):
        tab.goto(file.as_uri())
        title = tab.title()
    assert title == "lake · crawlsift"


def test_a_hundred_crawls(browser, tmp_path):
    crawls = [
        write_crawl(tmp_path / f"CC-MAIN-2026-{n:03}", [words(9, 9 * (n + k)) for k in range(20)])
        for n in range(100)
    ]
    crawlsift.ingest(tmp_path / "lake", crawls)
    file = report_on(tmp_path / "lake")
    assert file.stat().st_size < 3_000_000
    with watched_tab(browser, file.as_uri()) as tab:
        tab.goto(file.as_uri())
        page = pages.parse(tab.content())
        assert fits_its_width(tab)
        newest, totals = (tab.locator(f"#crawls {part} tr").last for part in ("tbody", "tfoot"))
        above = newest.bounding_box()
        assert above["y"] + above["height"] <= totals.bounding_box()["y"] + 1
        assert tab.locator("#crawls tbody tr:visible").count() == 12
        tab.click("#overview .unfold")
        assert tab.locator("#crawls tbody tr:visible").count() == 100
    pages.check_overview(page, tmp_path / "lake")
    assert len(cli("overlap", tmp_path / "lake").out.splitlines()) < 60
    assert [cell.attributes["title"] for cell in page.css("#by-text .dense [title]")] == [
        f"{crawls[a].name} in {crawls[b].name}: {max(20 - a + b, 0)} (±0)"
        for a in range(100)
        for b in range(a)
    ]
