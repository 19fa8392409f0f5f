"""Which crawls a backfill's run takes beside its own. A set of days stands for Airflow's runs."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from lakes import words, write_crawl

import crawlsift
from crawlsift.airflow.backfills import left_beside, requests_ahead
from crawlsift.airflow.config import LakeConfig
from crawlsift.lake.lake import Lake

ZONE = "Asia/Tokyo"


def tick(day):
    return datetime(2026, 1, day, 6, tzinfo=ZoneInfo(ZONE))


@pytest.mark.parametrize(
    ("own", "unfinished", "room", "expected"),
    [
        (2, range(2, 8), 9, [3, 6, 7]),
        (7, range(2, 8), 9, [6, 3, 2]),
        (3, range(2, 8), 9, [6, 7, 2]),
        (2, range(2, 8), 2, [3, 6]),
        (2, [2, 3, 7], 9, [3]),
        (2, [2], 9, []),
    ],
)
def test_a_run_takes_new_finished_crawls_of_its_range(tmp_path, own, unfinished, room, expected):
    for day in range(1, 9):
        crawl = write_crawl(tmp_path / "landing" / f"2026-01-0{day}", [words(20)], id=["x"])
        if day != 4:
            (crawl / "_SUCCESS").touch()
    crawlsift.ingest(tmp_path / "lake", tmp_path / "landing" / "2026-01-05")
    places = {key: str(tmp_path / key) for key in ("lake", "landing")}
    config = LakeConfig(**places, schedule="0 6 * * *", timezone=ZONE)
    size, runs = (crawl / "part-0000.parquet").stat().st_size, set(map(tick, unfinished))
    ahead = requests_ahead(
        config, Lake.open(config.lake), tick(own), room * size, lambda t: len(runs.intersection(t))
    )
    assert [int(request.name[-2:]) for request in ahead] == expected


@pytest.mark.parametrize(
    ("own", "unfinished", "expected"),
    [(3, [3], [2, 4]), (3, [3, 4], [2]), (4, [3, 4], []), (6, [6], []), (9, [9], [8])],
)
def test_crawls_just_outside_the_range_are_named(tmp_path, own, unfinished, expected):
    for day in (1, 2, 3, 4, 7, 8):
        (tmp_path / "landing" / f"2026-01-0{day}").mkdir(parents=True)
    lake = Lake.create(tmp_path / "lake")
    lake.commit(lambda state: state.without("2026-01-07"))
    places = {key: str(tmp_path / key) for key in ("lake", "landing")}
    config = LakeConfig(**places, schedule="0 6 * * *", timezone=ZONE)
    runs = set(map(tick, unfinished))
    names = left_beside(config, lake, tick(own), lambda ticks: len(runs.intersection(ticks)))
    assert [int(name[-2:]) for name in names] == expected
