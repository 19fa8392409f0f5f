"""The plugin's pages in a real Airflow, through a real browser."""

import json
import subprocess
import sys
from urllib.parse import quote

import buckets
import httpx
import jwt
import pages
import pytest
from browsers import chromium, fits_its_width, is_dark, watched_tab
from lakes import decisions, words, write_crawl
from playwright.sync_api import expect
from served import Site

import crawlsift
from crawlsift.web.app import router

CRAWL = "2026-01-01 #1 & 2"


@pytest.fixture(scope="module", autouse=True)
def lakes(airflow):
    markup = pages.markup_lake(airflow.home / "markup")
    (airflow.home / "markup/lake").symlink_to(markup)
    return {"usual": pages.usual_lake(airflow.home / "usual")}


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def log_in(page, airflow):
    page.fill("[name=username]", airflow.username)
    page.fill("[name=password]", airflow.password)
    page.click("[type=submit]")


@pytest.fixture(scope="module")
def login(airflow, browser):
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        tab = context.new_page()
        tab.goto(f"{airflow.url}/auth/login")
        log_in(tab, airflow)
        tab.get_by_label("crawlsift").wait_for()
        return context.storage_state()


@pytest.fixture
def tab(airflow, browser, login):
    with watched_tab(browser, f"{airflow.url}/", storage_state=login) as opened:
        yield opened


def frame_of(tab):
    frame = tab.wait_for_selector("iframe").content_frame()
    frame.wait_for_selector("main")
    frame.wait_for_load_state()  # main is there as soon as its opening tag is parsed
    return frame


def follow(frame, selector):
    with frame.expect_navigation():
        frame.click(selector)
    page = pages.parse(frame.content())
    pages.assert_inert(page)
    return page


def back_to(tab, selector):
    tab.evaluate("history.back()")
    tab.frame_locator("iframe").locator(selector).wait_for(timeout=30_000)


def test_the_plugin_is_loaded_once_with_both_ways_present(airflow):
    assert [p["name"] for p in airflow.api("GET", "plugins")["plugins"]].count("crawlsift") == 1
    assert airflow.api("GET", "plugins/importErrors")["import_errors"] == []


@pytest.mark.parametrize("entry_point", [True, False])
def test_either_way_loads_the_plugin_and_nothing_heavy(airflow, entry_point):
    script = f"""if True:
        import importlib.metadata, sys
        from airflow import plugins_manager
        from airflow._shared import module_loading
        if not {entry_point}:
            importlib.metadata.entry_points = lambda **_: []
            module_loading.entry_points_with_dist = lambda _: []
        plugins, faults = plugins_manager._get_plugins()
        (source,) = (type(p.source).__name__ for p in plugins if p.name == "crawlsift")
        heavy = {{"duckdb", "numba", "pyarrow", "pygal", "crawlsift.web"}} & set(sys.modules)
        print(source, faults, sorted(heavy))"""
    out = subprocess.check_output([sys.executable, "-c", script], env=airflow.env, text=True)
    source = "EntryPointSource" if entry_point else "PluginsDirectorySource"
    assert out.splitlines()[-1] == f"{source} {{}} []"


def test_every_route_needs_a_login_and_the_right_to_read_the_dag(airflow):
    password = json.loads((airflow.home / "passwords.json").read_text())["guest"]
    with httpx.Client(base_url=airflow.url, trust_env=False, timeout=120) as client:
        token = client.post("/auth/token", json={"username": "guest", "password": password}).json()
        client.cookies.clear()
        guest = {"Authorization": f"Bearer {token['access_token']}"}
        for route in router.routes:
            path = f"/crawlsift{route.path.format(lake='markup')}"
            for method in route.methods:
                assert client.request(method, path).status_code == 401
                forged = client.request(method, path, headers={"Authorization": "Bearer x"})
                assert forged.status_code in (401, 403)
                if route.path != "/":
                    assert client.request(method, path, headers=guest).status_code == 403
        withheld = client.get("/crawlsift/markup/", headers=guest).text
        assert "No access" in withheld and "Log in" not in withheld
        home = client.get("/crawlsift/", headers=guest, follow_redirects=True)
        assert (home.status_code, home.url.path) == (200, "/crawlsift/usual/")


def test_every_page_from_the_navigation(airflow, lakes, tab):
    lake = lakes["usual"]
    tab.goto(airflow.url)
    tab.get_by_label("crawlsift").click()
    frame = frame_of(tab)
    pages.check_overview(follow(frame, "a:text-is('usual')"), lake)
    assert fits_its_width(frame)
    crawl = follow(frame, "#crawls a:has-text('2026-02')")
    assert (
        pages.figures(crawl.css_first("#fates")).items() < pages.fates_of(lake)["2026-02"].items()
    )
    pages.check_similarity(follow(frame, "nav >> text=Similarity"), lake)
    clusters = follow(frame, "nav >> text=Clusters")
    pages.check_clusters(clusters, lake)
    copies = pages.figures(clusters.css_first("#largest tbody tr"))["copies"]
    assert len(follow(frame, "#largest a").css(".documents tbody tr")) == copies

    pages.check_overlap(follow(frame, "nav >> text=Overlap"), lake, "text")
    pages.check_overlap(follow(frame, ".tabs >> text=By cluster"), lake, "cluster")
    frame.fill("#expression", "2026-01 & 2026-02")
    size = crawlsift.overlap(lake, "2026-01 & 2026-02", by="cluster")["estimate"]
    assert pages.figures(follow(frame, "button").css_first(".answer"))["estimate"] == size

    follow(frame, "nav >> text=Search")
    frame.fill("textarea", words(100, 10) + " ," * 40_000)  # longer than an address can be
    follow(frame, "button:text-is('Search')")
    (best,) = crawlsift.search(lake, words(100, 10), limit=1)
    assert pages.text_of(follow(frame, "#hits a").css_first("h1")) == f"Document {best['id']}"
    assert not frame.query_selector("a[href^=http]"), "it would open in our place"
    back_to(tab, "#hits")

    follow(frame, "nav >> text=Playground")
    assert pages.figures(follow(frame, "button").css_first(".tiles"))["status"] == "dropped"
    frame.fill("textarea[name=b]", "")
    assert pages.figures(follow(frame, "button").css_first(".tiles"))["status"] == "empty"
    assert follow(frame, "nav >> text=Settings").css("[data-setting=threshold]")
    back_to(tab, "[data-figure=status]:text-is('empty')")
    with tab.expect_download() as download:
        frame.click("text=Download the report")
    pages.check_overview(pages.parse(download.value.path().read_bytes()), lake)


def test_markup_stays_text_on_every_page(airflow, tab):
    tab.goto(f"{airflow.url}/plugin/crawlsift")
    frame = frame_of(tab)
    for link in ("a:text-is('markup')", "#crawls a", "#largest a", ".documents tr:nth-child(2) a"):
        follow(frame, link)
    assert frame.inner_text(".text").startswith(pages.MARKUP)
    assert follow(frame, "text=This pair in the playground").css(".chips")
    for name in ("Similarity", "Clusters", "Settings", "Overlap"):
        follow(frame, f"nav >> text={name}")
    frame.fill("#expression", pages.MARKUP)
    assert follow(frame, "button").css("pre.error")
    follow(frame, "nav >> text=Search")
    frame.fill("textarea", f"{pages.MARKUP} {words(200)}")
    assert pages.MARKUP in follow(frame, "button:text-is('Search')").css_first("#hits").text()
    assert "planted" not in (tab.title(), frame.title())


def test_the_pages_follow_the_theme_of_the_ui(airflow, tab):
    tab.goto(f"{airflow.url}/plugin/crawlsift")
    assert not is_dark(frame_of(tab))
    tab.evaluate("localStorage.setItem('theme', 'dark')")
    tab.reload()
    assert is_dark(frame_of(tab))


@pytest.mark.parametrize("ended", [{"exp": 1}, {"aud": "an earlier server"}])
def test_an_ended_session_leads_to_the_login_and_back(airflow, browser, login, ended):
    (cookie,) = (cookie for cookie in login["cookies"] if cookie["name"] == "_token")
    claims = jwt.decode(cookie["value"], options={"verify_signature": False}) | ended
    token = jwt.encode(claims, airflow.env["AIRFLOW__API_AUTH__JWT_SECRET"], "HS512")
    address = f"{airflow.url}/crawlsift/usual/crawl?name=2026-02"
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        context.add_cookies([cookie | {"value": token}])
        tab = context.new_page()
        tab.goto(address)
        assert "session has ended" in tab.inner_text("main")
        tab.click("#login")
        log_in(tab, airflow)
        tab.wait_for_url(address)
        assert tab.inner_text("h1") == "2026-02"


def test_the_pages_of_a_lake_on_s3(airflow, lakes, tab, s3_endpoint, monkeypatch):
    buckets.point_at(s3_endpoint, monkeypatch)
    buckets.upload(lakes["usual"], airflow.lakes["bucket"]["lake"])
    tab.goto(f"{airflow.url}/crawlsift/bucket/")
    frame = tab.main_frame
    pages.check_overview(pages.parse(frame.content()), lakes["usual"])
    pages.check_overlap(follow(frame, "nav >> text=Overlap"), lakes["usual"], "text")
    pages.check_similarity(follow(frame, "nav >> text=Similarity"), lakes["usual"])
    follow(frame, "nav >> text=Search")
    frame.fill("textarea", words(100, 10))
    follow(frame, "button:text-is('Search')")
    assert "w10" in follow(frame, "#hits a").css_first(".text").text()


def test_an_operator_mends_a_crawl_and_follows_it_to_its_report(airflow, tab):
    site = Site(airflow, "mended")
    crawl = write_crawl(site.landing / CRAWL, ["oak", "elm", "oak", "ash"], shards=4)
    whole = {shard: shard.read_bytes() for shard in sorted(crawl.iterdir())[2:]}
    for shard in whole:
        shard.write_bytes(b"PAR1")
    airflow.unpause(site.ingest)
    run = airflow.trigger(site.ingest, crawl=f"{CRAWL}/")
    assert airflow.wait_for_run(site.ingest, run) == "failed"

    tab.goto(f"{airflow.url}/dags/{site.ingest}/runs/{quote(run)}/tasks/check_crawls")
    for cause in (*(shard.name for shard in whole), "on_bad_file=skip"):
        expect(tab.get_by_text(cause).last).to_be_in_viewport(timeout=120_000)
    traceback, last = (tab.get_by_text(t).last.bounding_box() for t in ("task_runner.py", cause))
    assert traceback["y"] < last["y"]
    assert " --" not in site.log(site.ingest, run, "check_crawls")["error"]
    tab.goto(f"{airflow.url}/crawlsift/mended/")
    assert all(shard.name in tab.inner_text("#refused") for shard in whole)

    for shard, data in whole.items():
        shard.write_bytes(data)
    assert site.clear(site.ingest, run, task_ids=["check_crawls"]) == "success"
    site.wait_for_clean_state()
    assert site.wait_for_rest() == {"success"}
    assert site.labels(site.dedup, "next_stale") == [f"decides {CRAWL}"]

    # Retention deletes a shard, and the run that named the crawl is cleared.
    before = decisions(site.lake)
    (crawl / "part-0000.parquet").unlink()
    (crawl / "_SUCCESS").touch()
    assert site.clear(site.ingest, run) == "success"
    assert "kept in the lake" in site.log(site.ingest, run, "select_crawls")["warning"]
    assert decisions(site.lake) == before and not crawlsift.status(site.lake)["pending"]

    tab.goto(f"{airflow.url}/dags/{site.dedup}/tasks/next_stale/task_instances")
    tab.get_by_text(f"decides {CRAWL}").wait_for()
    (dedup,) = airflow.runs(site.dedup)
    tasks = f"dags/{site.dedup}/dagRuns/{quote(dedup['dag_run_id'])}/taskInstances"
    links = [airflow.api("GET", f"{tasks}/{task}/links") for task in ("next_stale", "publish")]
    assert links[0] == links[1]
    page = f"dags/{site.dedup}/runs/{quote(dedup['dag_run_id'])}/tasks/next_stale/details"
    tab.goto(f"{airflow.url}/{page}")
    tab.click("a:text-is('Crawl report')")
    frame = frame_of(tab)
    assert frame.inner_text("h1") == CRAWL
    assert frame.text_content("#fates [data-figure=exact_within]").strip() == "1"
    assert not frame.query_selector("#refused")
