import os
import shutil
import time
from datetime import UTC, date, datetime, timedelta

import buckets
import pytest
from croniter import croniter
from lakes import words, write_crawl

import crawlsift
from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.landing import belongs_to_tick, crawl_named, date_of, select
from crawlsift.lake.lake import Lake


@pytest.fixture
def landing(tmp_path):
    (tmp_path / "landing").mkdir()
    return tmp_path / "landing"


def land(landing, *names, marker=True):
    for name in names:
        write_crawl(landing / name, [words(20)])
        if marker:
            (landing / name / "_SUCCESS").touch()


def selected(landing, config=None, **options):
    places = {"lake": str(landing.parent / "lake"), "landing": str(landing)}
    config = LakeConfig(**places | (config or {}))
    return select(config, Lake.create(config.lake).state(), **options)


def names(selection):
    return [request.name for request in selection.requests]


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("2026-01-01", date(2026, 1, 1)),
        ("dt=2026-01-01", date(2026, 1, 1)),
        ("news_20260102", date(2026, 1, 2)),
        ("2026-01-03T12-00", date(2026, 1, 3)),
        ("CC-MAIN-2025-05", date(2025, 1, 27)),
        ("crawl=CC-MAIN-2025-01", date(2024, 12, 30)),
        ("CC-MAIN-2025-53", None),
        ("CC-MAIN-2009-2010", None),
        ("2026-02-30", None),
        ("1767225600", None),
        ("seeds", None),
    ],
)
def test_dates_in_names(name, day):
    assert date_of(name) == day


@pytest.mark.parametrize("timezone", ["UTC", "America/Santiago", "Asia/Tokyo"])
@pytest.mark.parametrize("schedule", ["@daily", "@monthly", "30 6 * * 1,4", "0 */12 * * *"])
def test_each_day_belongs_to_the_first_tick_from_its_start(schedule, timezone):
    """Santiago's clocks skip midnight on 6 September 2026."""
    config = LakeConfig(lake="/a", landing="/b", schedule=schedule, timezone=timezone)
    clock = croniter(schedule, datetime(2026, 8, 30))
    walls = [clock.get_next(datetime) for _ in range(24)]
    ticks = [wall.replace(tzinfo=config.timezone).astimezone(UTC) for wall in walls]
    for day in (date(2026, 9, 1) + timedelta(n) for n in range(9)):
        owners = [tick for tick in ticks if belongs_to_tick(config, str(day), tick)]
        start = datetime(day.year, day.month, day.day, tzinfo=config.timezone).astimezone(UTC)
        assert owners == [min(tick for tick in ticks if tick >= start)]


def test_a_crawl_is_finished_at_its_marker_or_after_quiet_minutes(landing):
    land(landing, "marked")
    land(landing, "busy", "quiet", marker=False)
    (landing / "empty").mkdir()
    os.utime(landing / "quiet" / "part-0000.parquet", (time.time() - 601,) * 2)
    selection = selected(landing)
    assert names(selection) == ["marked", "quiet"]
    assert list(selection.passed_over) == ["busy", "empty"]
    assert names(selected(landing, {"quiet_minutes": 11})) == ["marked"]
    assert names(selected(landing, crawl="busy")) == ["busy"]


def test_since_leaves_the_past_to_backfills(landing):
    land(landing, "2026-01-15", "dt=2026-02-01", "2026-02-02", "seeds")
    config = {"since": date(2026, 2, 2), "schedule": "@monthly"}
    assert names(selected(landing, config)) == ["2026-02-02", "seeds"]
    backfill = selected(landing, config, backfill_tick=datetime(2026, 2, 1, tzinfo=UTC))
    assert names(backfill) == ["2026-01-15", "dt=2026-02-01"]
    assert backfill.warnings == ["No backfill takes undated crawls: seeds"]
    assert backfill.notes[0].startswith("This run covers 2026-01-02 to 2026-02-01 (UTC).")


def test_a_backfill_names_an_unfinished_crawl(landing):
    land(landing, "2026-01-01", marker=False)
    selection = selected(landing, backfill_tick=datetime(2026, 1, 1, tzinfo=UTC))
    assert names(selection) == []
    assert "no _SUCCESS marker" in selection.errors["2026-01-01"]


def test_only_a_run_that_names_a_crawl_revives_it_or_takes_files_out(landing):
    land(landing, "deleted", "emptied", "removed", "whole")
    crawlsift.ingest(landing.parent / "lake", landing, each=True)
    crawlsift.remove(landing.parent / "lake", "removed")
    shutil.rmtree(landing / "deleted")
    (landing / "emptied" / "part-0000.parquet").unlink()

    selection = selected(landing)
    assert [(r.name, r.keep_missing, r.revive) for r in selection.requests] == [
        ("whole", True, False)
    ]
    assert selection.warnings == [f"Gone from {landing}, but kept in the lake: deleted, emptied"]
    assert selection.errors == {}
    (request,) = selected(landing, crawl="removed", redo=True).requests
    assert (request.keep_missing, request.revive, request.redo) == (False, True, True)


def test_a_cleared_run_takes_nothing_out_and_revives_only_what_it_failed_to(landing):
    land(landing, "gone", "removed", "whole")
    crawlsift.ingest(landing.parent / "lake", landing, each=True)
    crawlsift.remove(landing.parent / "lake", "removed")
    shutil.rmtree(landing / "gone")
    land(landing, "new", marker=False)

    def taken(crawl, **options):
        selection = selected(landing, crawl=crawl, is_cleared=True, **options)
        assert not selection.errors
        return [(request.name, request.keep_missing) for request in selection.requests]

    assert taken("gone") == taken("removed") == []
    assert taken("whole") + taken("new") == [("whole", True), ("new", True)]
    assert taken("removed", fixed=["removed"]) == [("removed", True)]
    assert taken(None) == [("whole", True)]
    assert taken(None, fixed=["new"]) == [("new", True), ("whole", True)], "with no quiet period"


@pytest.mark.parametrize("typed", ["a b", " a b/ ", "/landing/a b", "/landing/a b/\n"])
def test_a_name_may_be_pasted_as_a_path(typed):
    assert crawl_named(LakeConfig(lake="/lake", landing="/landing/"), typed) == "a b"


def test_our_own_and_hidden_folders_are_no_crawls(landing):
    land(landing, "a", "_staging", ".trash", "clean")
    config = {"lake": str(landing / "lake"), "export_to": str(landing / "clean")}
    assert names(selected(landing, config | {"quiet_minutes": 0})) == ["a"]


def test_mistakes_are_explained(landing):
    write_crawl(landing, [words(20)])
    assert "Put each crawl in a folder" in selected(landing).warnings[0]
    land(landing, "a")
    assert "directly in" in selected(landing).warnings[0]
    assert "part-0000.parquet" in selected(landing).warnings[0]
    backfill = {"backfill_tick": datetime(2026, 1, 1, tzinfo=UTC)}
    assert selected(landing, **backfill).notes[0].endswith("has no crawl for it.")
    assert list(selected(landing, crawl="b", **backfill).errors) == ["b"]
    assert list(selected(landing, crawl="a", **backfill).passed_over) == ["a"]
    assert "It has a." in selected(landing, crawl="..").errors[".."]
    assert "does not exist" in selected(landing.with_name("typo")).errors.popitem()[1]


def test_a_shard_beside_the_crawls_is_named_on_s3(s3, landing):
    land(landing, "a")
    write_crawl(landing, [words(20)])
    selection = selected(landing, {"landing": buckets.upload(landing, f"{s3}/landing")})
    assert names(selection) == ["a"]
    assert "landing: part-0000.parquet. Put each" in selection.warnings[0]


def test_an_empty_prefix_is_no_error_but_a_missing_bucket_is(s3, landing):
    assert selected(landing, {"landing": f"{s3}/landing"}).errors == {}
    assert list(selected(landing, {"landing": f"{s3}x/landing"}).errors) == [f"{s3}x/landing"]


def test_files_whose_format_is_a_setting_are_not_taken_for_gone(landing):
    for name in ("own", "lakes"):
        (landing / name).mkdir()
        (landing / name / "_SUCCESS").touch()
        (landing / name / "000000_0").write_text('{"text": "one"}\n')
    crawlsift.ingest(landing.parent / "lake", landing / "own", format="text")
    crawlsift.ingest(landing.parent / "lake", landing / "lakes", settings={"format": "jsonl"})
    assert names(selected(landing, format="jsonl")) == ["lakes", "own"]
    (landing / "own/000000_0").unlink()
    selection = selected(landing, format="jsonl")
    assert names(selection) == ["lakes"] and selection.warnings[0].endswith("in the lake: own")
