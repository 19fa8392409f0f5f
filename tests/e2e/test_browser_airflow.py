"""The plugin's pages in a real Airflow, through a real browser."""

import json
import os
import subprocess
import sys
import time
from urllib.parse import quote

import buckets
import httpx
import jwt
import pages
import pyarrow as pa
import pytest
from browsers import chromium, fits_its_width, is_dark, plain_tab, watched_tab
from lakes import cli, decisions, words, write_crawl
from playwright.sync_api import Error as PlaywrightError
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


def password_of(airflow, user):
    return json.loads((airflow.home / "passwords.json").read_text())[user]


def log_in(page, airflow, user="admin"):
    page.fill("[name=username]", user)
    page.fill("[name=password]", password_of(airflow, user))
    page.click("[type=submit]")


@pytest.fixture(scope="module")
def login(airflow, browser):
    with plain_tab(browser) as tab:
        tab.goto(f"{airflow.url}/auth/login")
        log_in(tab, airflow)
        tab.get_by_label("crawlsift").wait_for()
        return tab.context.storage_state()


@pytest.fixture
def tab(airflow, browser, login):
    options = {"storage_state": login, "timezone_id": "America/Los_Angeles"}
    with watched_tab(browser, f"{airflow.url}/", **options) as opened:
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


def trigger_form(tab, airflow, dag_id):
    tab.goto(f"{airflow.url}/dags/{dag_id}")
    tab.get_by_role("button", name="Trigger Dag").click()
    return tab.get_by_role("dialog").first


def send(tab, form, button, path):
    with tab.expect_response(lambda r: r.request.method == "POST" and r.url.endswith(path)) as sent:
        form.get_by_role("button", name=button).click()
    assert sent.value.ok, sent.value.text()
    return sent.value.json()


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
        plugins, errors = plugins_manager._get_plugins()
        (source,) = (type(p.source).__name__ for p in plugins if p.name == "crawlsift")
        heavy = {{"duckdb", "numba", "pyarrow", "pygal", "crawlsift.web"}} & set(sys.modules)
        print(source, errors, sorted(heavy))"""
    out = subprocess.check_output([sys.executable, "-c", script], env=airflow.env, text=True)
    source = "EntryPointSource" if entry_point else "PluginsDirectorySource"
    assert out.splitlines()[-1] == f"{source} {{}} []"


def test_every_route_needs_a_login_and_the_right_to_read_the_dag(airflow):
    password = password_of(airflow, "guest")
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


def test_a_guest_sees_only_the_lake_whose_dag_they_may_read(airflow, browser):
    with plain_tab(browser) as tab:
        tab.goto(f"{airflow.url}/auth/login")
        log_in(tab, airflow, "guest")
        tab.get_by_label("crawlsift").click()
        frame = frame_of(tab)
        assert frame.url.endswith("/crawlsift/usual/") and "All lakes" not in frame.content()
        assert tab.goto(f"{airflow.url}/crawlsift/markup/").status == 403
        assert "No access" in tab.inner_text("main") and not tab.query_selector("#login")


def test_every_page_from_the_navigation(airflow, lakes, tab):
    lake = lakes["usual"]
    tab.goto(airflow.url)
    tab.get_by_label("crawlsift").click()
    frame = frame_of(tab)
    pages.check_overview(follow(frame, "a:text-is('usual')"), lake)
    assert fits_its_width(frame)
    crawl = follow(frame, "#crawls a:has-text('2026-02')")
    assert (
        pages.figures(crawl.css_first("#decisions")).items()
        < pages.outcomes_of(lake)["2026-02"].items()
    )
    assert "2026-03" in frame.locator("#largest td:nth-child(3)").all_inner_texts(), "last seen"
    pages.check_similarity(follow(frame, "nav >> text=Similarity"), lake)
    clusters = follow(frame, "nav >> text=Clusters")
    pages.check_clusters(clusters, lake)
    copies = pages.figures(clusters.css_first("#largest tbody tr"))["copies"]
    assert len(follow(frame, "#largest a").css(".documents tbody tr")) == copies

    pages.check_overlap(follow(frame, "nav >> text=Overlap"), lake, "text")
    pages.check_overlap(follow(frame, ".tabs >> text=By cluster"), lake, "cluster")
    frame.fill("#expression", "2026-03 | 2026-01 & 2026-02")
    size = crawlsift.overlap(lake, grouped := "2026-03 | (2026-01 & 2026-02)", by="cluster")
    answer = pages.figures(follow(frame, "button").css_first("form"))
    assert (answer["estimate"], answer["grouped"]) == (size["estimate"], grouped)

    follow(frame, "nav >> text=Search")
    frame.fill("textarea", words(100, 10) + " ," * 40_000)  # longer than an address can be
    follow(frame, "button:text-is('Search')")
    (best,) = crawlsift.search(lake, words(100, 10), limit=1)
    assert pages.text_of(follow(frame, "#hits a").css_first("h1")) == f"Document {best['id']}"
    assert not frame.query_selector("a[href^=http]"), "it would open in our place"
    back_to(tab, "#hits")

    follow(frame, "nav >> text=Playground")
    assert pages.figures(follow(frame, "button").css_first(".tiles"))["status"] == "dropped"
    frame.fill("textarea[name=b]", "Tides for Monday")
    assert "too short for a run of 5" in follow(frame, "button").css_first(".short-text").text()
    frame.fill("textarea[name=b]", "")
    assert pages.figures(follow(frame, "button").css_first(".tiles"))["status"] == "empty"
    assert follow(frame, "nav >> text=Settings").css("[data-setting=threshold]")
    back_to(tab, "[data-figure=status]:text-is('empty')")
    with tab.expect_download() as download:
        frame.click("text=Download the report")
    pages.check_overview(pages.parse(download.value.path().read_bytes()), lake)


def test_the_review_page_hears_the_keyboard_in_its_frame(airflow, tab):
    tab.goto(f"{airflow.url}/plugin/crawlsift/crawlsift/usual/")
    follow(frame := frame_of(tab), "nav >> text=Review")
    tab.keyboard.press("j")
    expect(frame.locator(".pair").first).to_be_focused()


def test_back_shows_no_hits_after_logging_out(airflow, browser):
    with plain_tab(browser) as tab:
        tab.goto(f"{airflow.url}/auth/login")
        log_in(tab, airflow)
        tab.get_by_label("crawlsift").wait_for()
        tab.goto(f"{airflow.url}/crawlsift")
        tab.click("a:text-is('usual')")
        tab.click("nav >> text=Search")
        tab.fill("textarea", words(100, 10))
        assert follow(tab, "button:text-is('Search')").css("#hits")
        tab.goto(f"{airflow.url}/api/v2/auth/logout")
        tab.wait_for_selector("[name=password]")
        with pytest.raises(PlaywrightError, match="ERR_CACHE_MISS"):
            tab.go_back()


def test_long_names_and_passages_in_a_narrow_window(airflow, tab):
    added, folder = words(100, 500_000), airflow.home / "long"
    for day, text in enumerate([words(2000), f"{words(1000)} {added} {words(1000, 1000)}"], 1):
        url = pa.array([f"https://news.example/{'section/' * 20}{day}/{'slug-' * 30}"])
        name = f"nightly-crawl-of-europe-2026-01-0{day}-with-the-full-text"
        crawlsift.ingest(folder / "lake", write_crawl(folder / name, [text], url=url))
    tab.set_viewport_size({"width": 500, "height": 800})
    tab.goto(f"{airflow.url}/crawlsift/long/overlap")
    frame = tab.main_frame
    names = frame.locator(".heat tr:first-child th").all_inner_texts()
    assert [f"2026-01-0{day}" in name for day, name in enumerate(names, 1)] == [True, True]
    for link in ("nav >> text=Settings", "nav >> text=Clusters", "#largest a"):
        follow(frame, link)
        assert fits_its_width(frame)
    kept, dropped = frame.locator(".documents .address").all_inner_texts()
    assert "/1/" in kept and "/2/" in dropped and "…" in dropped

    follow(frame, "nav >> text=Search")
    frame.fill("[name=find]", dropped)
    assert len(follow(frame, "button:text-is('Find')").css(".documents tbody tr")) == 1
    head = follow(frame, ".documents a").css_first(".diff ins").text().partition(" [… ")[0]
    assert added.startswith(f"{head} ") and fits_its_width(frame)
    assert follow(frame, "text=every difference in full").css_first(".diff ins").text() == added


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


@pytest.mark.parametrize(
    ("ended", "is_framed"), [({"exp": 1}, True), ({"aud": "an earlier server"}, False)]
)
def test_an_ended_session_leads_to_the_login_and_back(airflow, browser, login, ended, is_framed):
    (cookie,) = (cookie for cookie in login["cookies"] if cookie["name"] == "_token")
    claims = jwt.decode(cookie["value"], options={"verify_signature": False}) | ended
    token = jwt.encode(claims, airflow.env["AIRFLOW__API_AUTH__JWT_SECRET"], "HS512")
    with plain_tab(browser, storage_state=login) as tab:
        tab.goto(f"{airflow.url}/{'plugin/crawlsift/' * is_framed}crawlsift/usual/")
        frame = frame_of(tab) if is_framed else tab.main_frame
        tab.context.add_cookies([cookie | {"value": token}])
        frame.click("#crawls a:has-text('2026-02')")
        frame.wait_for_selector("text=session has ended")
        frame.click("#login")
        log_in(frame, airflow)
        frame.wait_for_selector("h1:text-is('2026-02')")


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


def test_an_operator_fixes_a_crawl_and_follows_it_to_its_report(airflow, tab):
    site = Site(airflow, "fixed")
    crawl = write_crawl(site.landing / CRAWL, ["oak", "elm", "oak", "ash"], shards=4)
    whole = {shard: shard.read_bytes() for shard in sorted(crawl.iterdir())[2:]}
    for shard in whole:
        shard.write_bytes(b"PAR1")
    airflow.unpause(site.ingest)
    form = trigger_form(tab, airflow, site.ingest)
    form.locator("[name=element_crawl]").fill(f"{CRAWL}/")
    run = send(tab, form, "Trigger", "/dagRuns")["dag_run_id"]
    assert airflow.wait_for_run(site.ingest, run) == "failed"

    tab.goto(f"{airflow.url}/dags/{site.ingest}/runs/{quote(run)}/tasks/check_crawls")
    for cause in (*(shard.name for shard in whole), "on_bad_file=skip"):
        expect(tab.get_by_text(cause).last).to_be_in_viewport(timeout=120_000)
    traceback, last = (tab.get_by_text(t).last.bounding_box() for t in ("task_runner.py", cause))
    assert traceback["y"] < last["y"]
    assert " --" not in site.log(site.ingest, run, "check_crawls")["error"]
    tab.goto(f"{airflow.url}/dags/{site.ingest}/runs/{quote(run)}/tasks/wake_dedup")
    expect(tab.get_by_text("Skipped. The lake is up to date.")).to_be_in_viewport(timeout=120_000)
    tab.goto(f"{airflow.url}/crawlsift/fixed/")
    assert all(shard.name in tab.inner_text("#refused") for shard in whole)

    for shard, data in whole.items():
        shard.write_bytes(data)
    assert site.clear(site.ingest, run, task_ids=["check_crawls"]) == "success"
    site.wait_for_clean_state()
    assert site.wait_for_rest() == {"success"}
    assert site.labels(site.dedup, "next_stale") == [f"decided {CRAWL}"]

    # Retention deletes a shard, and the run that named the crawl is cleared.
    before = decisions(site.lake)
    (crawl / "part-0000.parquet").unlink()
    (crawl / "_SUCCESS").touch()
    assert site.clear(site.ingest, run, task_ids=["select_crawls"]) == "success"
    assert "kept in the lake" in site.log(site.ingest, run, "select_crawls")["warning"]
    assert decisions(site.lake) == before and not crawlsift.status(site.lake)["pending"]

    tab.goto(f"{airflow.url}/dags/{site.dedup}")
    tab.get_by_role("button", name="Dag Docs").click()
    with tab.expect_popup() as listed:
        tab.get_by_role("link", name="What each run decided").click()
    listed.value.get_by_text(f"decided {CRAWL}").wait_for()
    listed.value.close()
    (dedup,) = airflow.runs(site.dedup)
    tasks = f"dags/{site.dedup}/dagRuns/{quote(dedup['dag_run_id'])}/taskInstances"
    links = [
        airflow.api("GET", f"{tasks}/{task}/links") for task in ("next_stale", "publish_state")
    ]
    assert links[0] == links[1]
    page = f"dags/{site.dedup}/runs/{quote(dedup['dag_run_id'])}/tasks/next_stale/details"
    tab.goto(f"{airflow.url}/{page}")
    tab.click("a:text-is('Crawl report')")
    frame = frame_of(tab)
    assert frame.inner_text("h1") == CRAWL
    assert frame.text_content("#decisions [data-figure=exact_within]").strip() == "1"
    assert follow(frame, "nav >> text=Overview").css(".badge.up")

    (write_crawl(site.landing / "later", ["fir"]) / "part-0000.parquet").write_bytes(b"PAR1")
    assert (
        airflow.wait_for_run(site.ingest, airflow.trigger(site.ingest, crawl="later")) == "failed"
    )
    (refusal,) = crawlsift.status(site.lake)["refused"]
    since = f"since {refusal['since'][:16].replace('T', ' ')} UTC"
    overview = follow(frame, "nav >> text=Overview")
    with tab.expect_download() as download:
        frame.click("text=Download the report")
    shown = overview, pages.parse(download.value.path().read_bytes())
    assert not any(page.css(".badge.up") for page in shown)
    told = [pages.text_of(page.css_first("#refused")) for page in shown]
    for said in (*told, cli("status", site.lake).out):
        assert "later/part-0000.parquet" in said and since in said


def test_a_lake_in_another_zone_says_what_it_takes_and_what_it_leaves(airflow, tab):
    site = Site(airflow, "tokyo")
    for seed, name in enumerate(["2026-01-10", "2026-01-11", "2026-02-01", "2026-02-02"]):
        site.land(name, seed, documents=9, shards=1)
    for name, minutes in {"2026-02-01": 61, "2026-02-02": 0}.items():
        (site.landing / name / "_SUCCESS").unlink()
        os.utime(site.landing / name / "part-0000.parquet", (time.time() - 60 * minutes,) * 2)
    (site.landing / "2026-02-01/cut.jsonl").write_text('{"text": "oak"}\n{"text": "e')
    os.utime(site.landing / "2026-02-01/cut.jsonl", (0, 0))
    (site.landing / "loose.jsonl").touch()
    airflow.unpause(site.ingest)
    assert site.wait_for_rest() == {"success"}
    (tick,) = airflow.runs(site.ingest)
    assert "T15:00:00" in tick["logical_date"]
    said = site.log(site.ingest, tick["dag_run_id"], "select_crawls")
    assert "Passing over 2026-01-10: it is before 2026-01-20" in said["info"]
    assert "Passing over 2026-02-02: it has no _SUCCESS marker" in said["info"]
    assert "loose.jsonl" in said["warning"] and "cut.jsonl, row 1:" in said["warning"]

    # From Los Angeles, the 10th and the 11th are Tokyo's ticks of the 11th and the 12th.
    form = trigger_form(tab, airflow, site.ingest)
    tab.wait_for_selector("a:has-text('dates in Asia/Tokyo')")  # a tag of the DAG's page
    form.get_by_text("Backfill", exact=True).click()
    form.get_by_text("A backfill goes by the dates in Asia/Tokyo").wait_for()
    day = tab.get_by_placeholder("YYYY/MM/DD")
    for at, typed in enumerate(["2026/01/10", "2026/01/11"]):
        (field := form.get_by_test_id("datetime-input").nth(at)).click()
        day.fill(typed)
        field.click()
        day.wait_for(state="hidden")
    form.get_by_text("2 runs will be triggered").wait_for()
    send(tab, form, "Run Backfill", "/backfills")
    assert site.wait_for_rest() == {"success", "failed"}
    assert site.labels(site.ingest, "select_crawls")[1:] == [
        "2026-01-11 (Asia/Tokyo): looks at 2026-01-11; does not reach 2026-01-10",
        "2026-01-12 (Asia/Tokyo): looks at 2026-01-10",
    ]
    failure = site.log(site.ingest, airflow.runs(site.ingest)[-1]["dag_run_id"], "check_crawls")
    assert failure["error"].startswith("Left out 2026-01-10: This backfill misses it by one tick")
    first, second = (
        site.log(site.ingest, run["dag_run_id"], "select_crawls")
        for run in airflow.runs(site.ingest)[1:]
    )
    assert "not in the lake: 2026-01-10. Crawls' dates are in Asia/Tokyo" in first["warning"]
    assert "has no crawl for it" in second["info"]
    assert crawlsift.status(site.lake)["ranking"] == ["2026-01-11", "2026-02-01"]
    tab.goto(f"{airflow.url}/crawlsift/tokyo/")
    assert tab.locator("#landed li").all_inner_texts() == ["2026-01-10", "2026-02-02"]
    assert not tab.query_selector(".badge.up") and "2026-01-10" in cli("status", site.lake).out
