"""An error in deciding holds up as little as it can, and the machine decides nothing."""

import errno
import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pyarrow as pa
import pytest
from guarded import SURE, expected, stock_outcomes, write_crawls
from lakes import cli, outcomes, words, write_crawl

import crawlsift
from crawlsift.pipeline.decide import buckets
from crawlsift.pipeline.ingest import sign


def copies_dated(folder, **dates):
    for name, column in dates.items():
        write_crawl(folder / name, [words(100)], date=column)
    return folder


@pytest.mark.parametrize(("keep", "winner"), [("date desc", "far"), ("date", "day")])
def test_times_of_any_unit_rank_together(tmp_path, keep, winner):
    crawl = copies_dated(
        tmp_path / "crawl",
        day=pa.array([date(1500, 1, 1)]),
        far=pa.array([datetime(9999, 12, 31)], pa.timestamp("us")),
        fine=pa.array([datetime(2026, 1, 1)], pa.timestamp("ns")),
        none=pa.nulls(1),
    )
    crawlsift.ingest(tmp_path / "lake", crawl, settings={"keep": keep})
    assert {witness for _, witness in outcomes(tmp_path / "lake").values()} == {None, f"{winner}-0"}


def test_nanoseconds_beside_the_year_9999_rank_and_show(tmp_path):
    crawl = copies_dated(
        tmp_path / "crawl",
        a=pa.array([2], pa.timestamp("ns")),
        b=pa.array([1], pa.timestamp("ns")),
        far=pa.array([datetime(9999, 12, 31)], pa.timestamp("us")),
    )
    crawlsift.ingest(tmp_path / "lake", crawl, settings={"keep": "date"})
    assert outcomes(tmp_path / "lake")["a-0"] == ("exact", "b-0")
    years = crawlsift.sql(tmp_path / "lake", "SELECT year(date) AS y FROM documents ORDER BY 1")
    assert [row["y"] for row in years] == [1970, 1970, 9999]


def test_the_time_zone_does_not_pick_the_survivor(tmp_path):
    noon = pa.array([datetime(2026, 1, 1, 12)])
    morning = pa.array([datetime(2026, 1, 1, 8, tzinfo=UTC)])
    copies_dated(tmp_path / "in/a", naive=noon, utc=morning)
    copies_dated(tmp_path / "in/b", text=pa.array(["2026-01-01 12:00"]), utc=morning)
    command = [sys.executable, "-m", "crawlsift", "ingest", tmp_path / "lake", "--each"]
    options = [tmp_path / "in", "--set=keep=date desc", "--set=scope=crawl"]
    subprocess.run([*command, *options], env=os.environ | {"TZ": "Asia/Tokyo"}, check=True)
    kept = crawlsift.sql(tmp_path / "lake", "SELECT id FROM kept ORDER BY crawl")
    assert kept == [{"id": "naive-0"}, {"id": "text-0"}]


def test_a_crawl_whose_data_cannot_be_decided_is_left_out(tmp_path):
    lake, (a, c) = tmp_path / "lake", write_crawls(tmp_path, "ac")
    b = copies_dated(
        tmp_path / "b",
        far=pa.array([[datetime(9999, 12, 31)]], pa.list_(pa.timestamp("us"))),
        fine=pa.array([[datetime(2026, 1, 1)]], pa.list_(pa.timestamp("ns"))),
    )
    crawlsift.init(lake, settings=SURE | {"keep": "date"})
    for crawls in ([a, b, c], []):
        ran = cli("ingest", lake, *crawls)
        assert ran.code == 1 and "b failed: It cannot be decided" in ran.err
        assert outcomes(lake) == stock_outcomes(lake) == expected("ac")
        status = crawlsift.status(lake)
        assert (list(status["failed"]), status["pending"]) == (["b"], {})
    assert crawlsift.ingest(lake, settings={"keep": "first"})["decided"] == ["a", "b", "c"]
    assert crawlsift.status(lake)["failed"] == {}


def test_status_says_which_crawl_waits_for_the_machine(lake, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left in TMPDIR")

    with monkeypatch.context() as patch:
        patch.setattr(buckets, "bucket", full)
        assert cli("ingest", lake, *write_crawls(tmp_path, "c")).code == 1
    said = cli("status", lake).err
    assert "c waits" in said and "No space left in TMPDIR" in said
    assert list(json.loads(cli("status", lake, "--json").out)["waiting"]) == ["c"]
    crawlsift.ingest(lake)
    assert outcomes(lake) == expected("abc") and crawlsift.status(lake)["waiting"] == {}


@pytest.mark.parametrize("stage", ["sign", "verify"])
def test_a_worker_with_another_version_of_the_analyzer_refuses(tmp_path, monkeypatch, stage):
    package = SimpleNamespace(name="cutter", version="1")
    point = SimpleNamespace(dist=package, load=lambda: str.split)
    monkeypatch.setattr("crawlsift.text.options._entry_point", lambda name: point)
    module, step = {"sign": (sign, "sign"), "verify": (buckets, "bucket")}[stage]
    real = getattr(module, step)

    def on_another_machine(*arguments):
        if stage == "sign":
            package.version = "2"
        real(*arguments)
        package.version = "2"

    monkeypatch.setattr(module, step, on_another_machine)
    crawl = write_crawl(tmp_path / "a", [words(100), words(101)])
    with pytest.raises(crawlsift.CrawlsiftError, match="analyzer of cutter 2"):
        crawlsift.ingest(tmp_path / "lake", crawl, settings={"analyzer": "cutter"})
    assert crawlsift.status(tmp_path / "lake")["crawls"] == []
