"""Celery workers on PostgreSQL and Redis that share only a bucket, two of which are lost."""

import re
import threading
from collections import Counter
from contextlib import ExitStack

import buckets
from cluster import Cluster
from lakes import cli, decisions, similar_texts, words, write_crawl

import crawlsift
from crawlsift.storage.opening import open_folder

INGEST, DEDUP = "crawlsift_ingest", "crawlsift_dedup"


# A `sign` task between a shard's signatures and its keys, and `verify` between its two last writes.
WRITES = {"sign": "/data/keys/", "verify_1": "/visits_1-"}
TASKS = 2
MOST_REQUESTS = 2500


class Door:
    """One worker's way to the bucket. It holds the worker at each of WRITES until it is opened."""

    def __init__(self, requests):
        self.is_holding = {stage: threading.Event() for stage in WRITES}
        self.is_open = {stage: threading.Event() for stage in WRITES}
        self.keys_used, self.requests = set(), requests

    def __call__(self, app):
        def guarded(environ, start_response):
            method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
            self.requests.append((method, path))
            if "/lake/" in path:
                credential = environ["HTTP_AUTHORIZATION"].partition("Credential=")[2]
                self.keys_used.add(credential.partition("/")[0])
            for stage, part in WRITES.items():
                if method == "PUT" and part in path:
                    self.is_holding[stage].set()
                    self.is_open[stage].wait(600)
            return app(environ, start_response)

        return guarded


def lose(cluster, doors, worker, stage):
    """Its door stays shut, so the write that it began never lands."""
    both = [doors[name].is_holding[stage] for name in (worker, "spared")]
    cluster.wait_until(lambda: all(event.is_set() for event in both), f"both to {stage}")
    cluster.kill(worker)
    doors["spared"].is_open[stage].set()


def mapped_tasks_of(cluster, worker):
    """By the logs in the worker's own folder."""
    logs = (cluster.home / worker).glob("logs/*/*/task_id=*/map_index=*/attempt=*.log")
    return {log.parent.parent.name.removeprefix("task_id=") for log in logs}


def test_a_lost_worker_changes_no_decision(s3, tmp_path):
    chain = [words(104, 4 * n) for n in range(120)]  # in which one flip turns all that follow
    write_crawl(tmp_path / "crawls/2026-01-01", similar_texts(0, 300, families=60))
    write_crawl(tmp_path / "crawls/2026-01-02", similar_texts(1, 80, families=60) + chain, 2)
    (tmp_path / "crawls/2026-01-02/_SUCCESS").touch()
    assert cli("ingest", tmp_path / "clean", "--each", tmp_path / "crawls").code == 0
    settings = {
        "CRAWLSIFT_LANDING": buckets.upload(tmp_path / "crawls", f"{s3}/crawls"),
        "CRAWLSIFT_LAKE": f"{s3}/lake".replace("//", "//team@"),
        "CRAWLSIFT_EXPORT_TO": f"{s3}/export",
        "CRAWLSIFT_SCHEDULE": "none",
        "CRAWLSIFT_BATCH_SHARDS": "1",
        "CRAWLSIFT_SMALL_WORK_BYTES": "0",
        "CRAWLSIFT_PARTITION_DOCUMENTS": str(200 // TASKS),
        "TASKS_PER_WORKER": "1",
    }
    impatient = {"AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "300"}
    impatient |= {"AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30"}
    crawlsift.ingest(f"{s3}/lake", f"{s3}/crawls/2026-01-01")
    requests = []
    doors = {name: Door(requests) for name in ("lost", "spared", "new")}
    doors["new"].is_open["sign"].set()

    with ExitStack() as stack:
        endpoints = {name: stack.enter_context(buckets.server(doors[name])) for name in doors}
        cluster = stack.enter_context(Cluster(tmp_path / "cluster", settings, impatient))
        cluster.start()
        for name in ("lost", "spared"):
            cluster.add_worker(name, {"AWS_ENDPOINT_URL": endpoints[name]})
        connection = {"connection_id": "team", "conn_type": "aws", "login": "TEAM", "password": "x"}
        cluster.api("POST", "connections", connection)
        cluster.unpause(INGEST, DEDUP)
        run = cluster.trigger(INGEST)

        lose(cluster, doors, "lost", "sign")
        cluster.add_worker("new", {"AWS_ENDPOINT_URL": endpoints["new"]})

        for service in ("api-server", "scheduler", "dag-processor"):
            cluster.wait_until(lambda s=service: cluster.is_healthy(s), f"a healthy {service}", 120)
        cluster.wait_until(lambda: cluster.is_healthy("worker", "spared"), "a healthy worker", 120)

        assert cluster.wait_for_run(INGEST, run) == "success"
        lose(cluster, doors, "new", "verify_1")
        cluster.wait_until(
            lambda: (
                open_folder(s3).info("export/_manifest.json")
                or any(run["state"] == "failed" for run in cluster.runs(DEDUP))
            ),
            "the export",
        )
        assert "failed" not in {run["state"] for run in cluster.runs(DEDUP)}
        retried = [task["task_id"] for task in cluster.tasks("~") if task["try_number"] > 1]

    assert set(WRITES) <= set(retried)
    for stage, lost in {"sign": "lost", "verify_1": "new"}.items():
        assert all(stage in mapped_tasks_of(cluster, name) for name in (lost, "spared"))
    assert any(re.search(r"/saved_decisions-\d+-2", path) for _, path in requests), "a second round"
    counts = Counter(method for method, _ in requests)
    print(f"S3 requests: {dict(counts)}")
    assert counts.total() < MOST_REQUESTS
    assert all(door.keys_used == {"TEAM"} for door in doors.values())
    assert decisions(f"{s3}/lake") == decisions(tmp_path / "clean")
    assert {"kept", "exact", "near"} <= {row["status"] for row in decisions(f"{s3}/lake")}
