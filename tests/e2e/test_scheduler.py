"""One real Airflow, with a lake for each test. Each ends in the decisions of a clean CLI run."""

import os
import shutil
import time
from urllib.parse import quote

from served import Site, asset_events

import crawlsift


def test_the_schedule_keeps_the_lake_up_to_date(airflow):
    site = Site(airflow, "ticking")
    airflow.unpause(site.ingest)
    try:
        site.land("2026-02-01", 2)
        site.wait_for_clean_state()

        # An older crawl arrives late, and its event is lost, since the dedup DAG is paused.
        airflow.unpause(site.dedup, paused=True)
        site.land("2026-01-01", 1)
        query = {"source_dag_id": site.ingest, "source_task_id": "wake_dedup"}
        airflow.wait_until(
            lambda: any(
                event["extra"]["crawls"] == 2 and not event["created_dagruns"]
                for event in asset_events(airflow, **query)
            ),
            "an event for the late crawl",
        )
        assert [crawl["crawl"] for crawl in crawlsift.status(site.lake)["crawls"]] == ["2026-02-01"]
        airflow.unpause(site.dedup)
        before = site.wait_for_clean_state()

        settings = site.lake / "crawlsift.toml"
        settings.write_text(settings.read_text().replace("shingle_size = 5", "shingle_size = 60"))
        assert site.wait_for_clean_state("--set", "shingle_size=60") != before
    finally:
        airflow.unpause(site.ingest, paused=True)
    assert {run["run_type"] for run in airflow.runs(site.ingest)} == {"scheduled"}
    assert "failed" not in {task["state"] for task in airflow.tasks(site.ingest)}


def test_a_backfill_newest_first_and_all_at_once(airflow):
    site = Site(airflow, "default")
    ticks = {"2025-01-01": "2025-01-01", "2025-02-01": "CC-MAIN-2025-05"}
    ticks["2025-03-01"] = "dt=2025-02-15"
    for seed, name in enumerate(ticks.values()):
        site.land(name, seed)
    site.land("2024-12-01", 7)
    airflow.unpause(site.ingest)
    site.backfill("2025-01-01T00:00Z", "2025-03-01T00:00Z", run_backwards=True, max_active_runs=3)
    assert site.wait_for_rest() == {"success"}
    shutil.rmtree(site.landing / "2024-12-01")  # out of range, so no run may have taken it
    kept = site.wait_for_clean_state()
    assert site.wait_for_rest() == {"success"}

    runs = [run for run in airflow.runs(site.ingest) if run["run_type"] == "backfill"]
    assert [run["logical_date"][:10] for run in runs] == sorted(ticks, reverse=True)
    assert max(run["start_date"] for run in runs) < min(run["end_date"] for run in runs)
    tasks = airflow.tasks(site.ingest) + airflow.tasks(site.dedup)
    ran = {task["task_id"] for task in tasks if task["try_number"]}
    assert ran == {"select_crawls", "wake_dedup", "next_stale", "publish", "next_round", "announce"}
    taking = [label for label in site.labels(site.ingest, "select_crawls") if "takes" in label]
    assert len(taking) == 1 and "takes 3:" in taking[0], "one process has taken them all"

    def counted_downstream():
        for run in airflow.runs("downstream")[-1:]:
            if run["state"] == "success":
                path = f"dags/downstream/dagRuns/{quote(run['dag_run_id'])}/taskInstances/count"
                return airflow.api("GET", f"{path}/xcomEntries/return_value")["value"] == kept
        return False

    airflow.wait_until(counted_downstream, "a downstream DAG to hear of it", 120)


def test_a_lake_in_another_zone_says_what_it_takes_and_what_it_leaves(airflow):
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

    # The 10th and the 11th as a browser in London sends them: Tokyo's 11th and 12th.
    site.backfill("2026-01-10T00:00:00Z", "2026-01-11T23:59:00Z")
    assert site.wait_for_rest() == {"success"}
    assert site.labels(site.ingest, "select_crawls")[1:] == [
        "2026-01-11 (Asia/Tokyo): takes 2026-01-11; does not reach 2026-01-10",
        "2026-01-12 (Asia/Tokyo): nothing new",
    ]
    first, second = (
        site.log(site.ingest, run["dag_run_id"], "select_crawls")
        for run in airflow.runs(site.ingest)[1:]
    )
    assert "not in the lake: 2026-01-10. Crawls' dates are in Asia/Tokyo" in first["warning"]
    assert "has no crawl for it" in second["info"]
    assert "Asia/Tokyo" in airflow.api("GET", f"dags/{site.ingest}/details")["doc_md"]
    assert crawlsift.status(site.lake)["ranking"] == ["2026-01-11", "2026-02-01"]


def test_a_crawl_of_2000_shards(airflow):
    site = Site(airflow, "wide")
    site.land("wide", 1, documents=6000, shards=2000)
    airflow.unpause(site.ingest)
    airflow.trigger(site.ingest)
    site.wait_for_clean_state()
    assert site.wait_for_rest() == {"success"}
    signed = [t["rendered_map_index"] for t in airflow.tasks(site.ingest) if t["task_id"] == "sign"]
    assert sorted(signed) == [f"wide/part-{n:04d}.parquet +499" for n in range(0, 2000, 500)]


def test_bad_input_is_not_retried_and_any_task_may_be_cleared(airflow):
    site = Site(airflow, "cleared")
    site.land("a", 1)
    shard = site.landing / "a" / "part-0001.parquet"
    whole = shard.read_bytes()
    shard.write_bytes(whole[:100])
    airflow.unpause(site.ingest)
    run_id = airflow.trigger(site.ingest, crawl="a")
    assert airflow.wait_for_run(site.ingest, run_id) == "failed"
    tasks = airflow.tasks(site.ingest)
    failed = {task["task_id"]: task["try_number"] for task in tasks if task["state"] == "failed"}
    assert failed == {"normalize": 1, "check_crawls": 1}

    # Clearing a part of the run must not turn it green while the crawl is missing.
    shard.rename(renamed := shard.with_name("other.parquet"))
    assert site.clear(site.ingest, run_id, task_ids=["admit"], include_downstream=True) == "failed"
    assert "other.parquet" in site.log(site.ingest, run_id, "check_crawls")["error"], "read again"
    assert "Skipped. This crawl was left out" in site.log(site.ingest, run_id, "admit", 0)["info"]
    renamed.unlink()
    shard.write_bytes(whole)
    assert site.clear(site.ingest, run_id) == "success"
    site.wait_for_clean_state()
    site.wait_for_rest()

    # Every task but the first of each DAG now belongs to a job that has ended.
    (dedup,) = airflow.runs(site.dedup)
    for dag_id, run, first in (
        (site.ingest, run_id, "normalize"),
        (site.dedup, dedup["dag_run_id"], "collapse"),
    ):
        assert site.clear(dag_id, run, task_ids=[first], include_downstream=True) == "success"
    site.wait_for_clean_state()
    assert len(site.announced()) == 1
