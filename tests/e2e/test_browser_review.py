"""`crawlsift review`, as its own process, through a real browser."""

import signal
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from browsers import chromium, fits_its_width, watched_tab
from lakes import cli, similar_texts, words, write_crawl
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    long = [f"{words(9000, 100_000 * n)}\n{words(60, 900_000)}\nend {n}" for n in (1, 2)]
    crawl = write_crawl(folder / "a", [*similar_texts(1, 150), *long])
    cli("dedupe", crawl, "-o", folder / "out", "--dropped", folder / "gone", "--set=trim=lines")
    (temporary := folder / "tmp").mkdir()
    command = ["env", f"TMPDIR={temporary}", sys.executable, "-m", "crawlsift", "review", "out"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[1], server.pid, temporary
        finally:
            server.send_signal(signal.SIGTERM)
    assert not list(temporary.glob("crawlsift-*"))


def test_nobody_without_the_address_can_read_it(served):
    url, pid, temporary = served
    root, secret, _ = url.removesuffix("/review").rsplit("/", 2)
    with httpx.Client(trust_env=False, timeout=120) as client:
        assert "Access-Control-Allow-Origin" not in client.get(url).raise_for_status().headers
        for path in ("/", "/lake/review", f"/{secret[:-1]}/lake/review", "/docs"):
            refused = client.get(root + path)
            assert refused.status_code == 404 and secret not in refused.text
    process = psutil.Process(pid)
    assert {each.laddr.ip for each in process.net_connections("tcp")} == {"127.0.0.1"}
    assert secret not in " ".join(process.cmdline())
    assert {Path(each).stat().st_mode & 0o077 for each in temporary.glob("crawlsift-*")} == {0}


def test_a_reader_goes_through_the_drops_by_keyboard_and_follows_a_cut(served):
    url = served[0]
    with chromium() as browser, watched_tab(browser, url.removesuffix("review")) as tab:
        tab.goto(url)
        for key in "jjjk":
            tab.keyboard.press(key)
        expect(tab.locator(".pair").nth(1)).to_be_focused()
        expect(tab.locator(".pair h3").nth(1)).to_be_in_viewport()
        for key, page in (("n", "page 2 of"), ("p", "page 1 of")):
            with tab.expect_navigation():
                tab.keyboard.press(key)
            assert page in tab.inner_text("form")
        tab.locator("[name=host]").press_sequentially("nj")
        assert tab.input_value("[name=host]") == "nj"

        tab.goto(url.replace("/review", "/document?crawl=a&file=part-0000.parquet&row=151"))
        tab.click("text=Later text")
        tab.click(".stays")
        expect(tab.locator("mark")).to_be_in_viewport(timeout=60_000)

        tab.set_viewport_size({"width": 400, "height": 800})
        tab.goto(url)
        assert fits_its_width(tab)
        for page in ("", "similarity", "overlap"):
            tab.goto(url.replace("review", page))
            labels = "[...document.querySelectorAll('.chart text:not(.minor)')]"
            sizes = "parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a"
            assert tab.evaluate(f"Math.min(...{labels}.map(text => {sizes}))") >= 10
