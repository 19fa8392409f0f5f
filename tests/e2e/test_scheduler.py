"""One real Airflow, with a lake for each test. Each ends in the decisions of a clean CLI run."""

import shutil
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
    assert ran == {
        "select_crawls",
        "wake_dedup",
        "next_stale",
        "publish_state",
        "next_round",
        "announce",
    }
    taking = [label for label in site.labels(site.ingest, "select_crawls") if "looks at" in label]
    assert len(taking) == 1 and "looks at 3:" in taking[0], "one process has taken them all"

    def counted_downstream():
        for run in airflow.runs("downstream")[-1:]:
            if run["state"] == "success":
                path = f"dags/downstream/dagRuns/{quote(run['dag_run_id'])}/taskInstances/count"
                return airflow.api("GET", f"{path}/xcomEntries/return_value")["value"] == kept
        return False

    airflow.wait_until(counted_downstream, "a downstream DAG to hear of it", 120)


def test_a_backfill_of_a_mistyped_crawl_fails_and_lists_those_that_are_there(airflow):
    site = Site(airflow, "mistyped")
    site.land("2026-01-10", 1)
    site.backfill("2026-01-10T00:00Z", "2026-01-10T23:59Z", dag_run_conf={"crawl": "2026-1-10"})
    (run_id,) = (run["dag_run_id"] for run in airflow.runs(site.ingest))
    airflow.unpause(site.ingest)
    assert airflow.wait_for_run(site.ingest, run_id) == "failed"
    said = site.log(site.ingest, run_id, "check_crawls")["error"]
    assert said.startswith("Left out 2026-1-10: No crawl has this name: start a new run")
    assert "It has 2026-01-10." in said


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
    assert site.labels(site.ingest, "normalize") == ["a/part-0001.parquet"], "not the good shard"

    # Clearing a part of the run must not turn it green while the crawl is missing.
    shard.rename(renamed := shard.with_name("other.parquet"))
    failed_task = {"task_ids": ["normalize"], "include_downstream": True}
    assert site.clear(site.ingest, run_id, **failed_task) == "failed"
    assert "other.parquet" in site.log(site.ingest, run_id, "check_crawls")["error"], "read again"
    said = site.log(site.ingest, run_id, "normalize", 0)
    assert "`check_crawls` reads it again" in said["info"] and not said["error"]
    renamed.unlink()
    shard.write_bytes(whole)
    assert site.clear(site.ingest, run_id) == "success"
    site.wait_for_clean_state()
    site.wait_for_rest()
    assert site.labels(site.dedup, "verify_1") == ["a pairs 1/2", "a pairs 2/2"]

    # Every task but the first of each DAG now belongs to a job that has ended.
    (dedup,) = airflow.runs(site.dedup)
    for dag_id, run, first in (
        (site.ingest, run_id, "normalize"),
        (site.dedup, dedup["dag_run_id"], "find_exact_copies"),
    ):
        assert site.clear(dag_id, run, task_ids=[first], include_downstream=True) == "success"
    site.wait_for_clean_state()
    assert len(site.announced()) == 1


def test_of_two_refused_crawls_the_one_that_is_fixed_is_published_by_a_clear(airflow):
    site = Site(airflow, "partly")
    for seed, name in enumerate("ab"):
        site.land(name, seed)
        (site.landing / name / "cut.parquet").write_bytes(b"PAR1")
    airflow.unpause(site.ingest)
    run_id = airflow.trigger(site.ingest)
    assert airflow.wait_for_run(site.ingest, run_id) == "failed"
    (site.landing / "a/cut.parquet").unlink()
    assert site.clear(site.ingest, run_id, task_ids=["check_crawls"]) == "failed"
    airflow.wait_until(site.announced, "a to be published")
    assert [crawl["crawl"] for crawl in crawlsift.status(site.lake)["crawls"]] == ["a"]
    site.wait_for_rest()
    assert site.labels(site.ingest, "select_crawls") == ["looks at a, b"]
    assert site.labels(site.ingest, "check_crawls") == ["took a; left out b"]

    (dedup,) = airflow.runs(site.dedup)
    assert site.clear(site.dedup, dedup["dag_run_id"], task_ids=["next_stale"]) == "success"
    assert site.labels(site.dedup, "next_stale") == ["decided a"]
