"""Airflow reads its configuration on import, so each look at the DAGs is a process."""

import json
import subprocess
import sys

import pytest

from demo.local_airflow import ROOT, environment

LAKES = """
[lakes.default]
lake = "s3://unknown_connection@bucket/lake"
landing = "/nowhere/landing"

[lakes.news]
lake = "/nowhere/news"
landing = "/nowhere/landing"
schedule = "none"
export_to = "/nowhere/clean"
"""
LOOK = """
import json, os, runpy, sys
from crawlsift import UsageError
from crawlsift.airflow import make_dags
from crawlsift.airflow.connections import use_connections
from crawlsift.storage.credentials import named

def refusal(call, *args, **options):
    try:
        call(*args, **options)
    except UsageError as error:
        return str(error)

def describe(dag):
    keys = ("pool", "queue", "retries", "doc_md")
    return {
        "tags": sorted(dag.tags),
        "boxes": list(dag.task_group.children),
        "params": {name: dag.params.get_param(name).description for name in dag.params},
        "tasks": {
            task.task_id: {key: getattr(task, key) for key in keys}
            | {"timeout": bool(task.execution_timeout), "outlets": [a.name for a in task.outlets]}
            for task in dag.tasks
        },
    }

seen = {"plain": {d.dag_id: describe(d) for d in runpy.run_path(sys.argv[1])["dags"]}}
seen["heavy"] = sorted({"duckdb", "numba", "pyarrow", "numpy", "boto3"} & sys.modules.keys())
own = make_dags(default_args={"retries": 7}, pool="p", queue="q", tags=["team"])
seen["own"] = [describe(dag) for dag in own]
seen["schedule"] = refusal(make_dags, schedule="@hourly")
del os.environ["CRAWLSIFT_CONFIG"]
seen["unconfigured"] = refusal(make_dags)
use_connections()
seen["credentials"] = {name: vars(named(name)) for name in ("keys", "public")}
seen["role"] = refusal(named, "role")
open(sys.argv[2], "w").write(json.dumps(seen))
"""
CONNECTIONS = {
    "KEYS": {"login": "k", "password": "s", "extra": {"endpoint_url": "e", "region_name": "r"}},
    "PUBLIC": {"extra": {"config_kwargs": {"signature_version": "unsigned"}}},
    "ROLE": {"extra": {"role_arn": "arn"}},
}


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    (home / "lakes.toml").write_text(LAKES)
    env = environment(home, ROOT / "dags") | {"CRAWLSIFT_CONFIG": str(home / "lakes.toml")}
    for name, fields in CONNECTIONS.items():
        env[f"AIRFLOW_CONN_{name}"] = json.dumps({"conn_type": "aws", **fields})
    arguments = [ROOT / "dags" / "crawlsift_dags.py", home / "seen.json"]
    subprocess.run([sys.executable, "-c", LOOK, *arguments], env=env, check=True)
    return json.loads((home / "seen.json").read_text())


def test_parsing_is_light_and_opens_no_lake(seen):
    assert seen["heavy"] == []


def test_public_names(seen):
    dedup = ["plan", "exact_copies", "buckets", "verify", "trim", "sketch", "publish", "announce"]
    ingest = ["plan", "normalize", "boilerplate", "sign", "sketch", "admit"]
    ingest += ["wake_dedup", "check_crawls"]
    assert {dag_id: set(dag["boxes"]) for dag_id, dag in seen["plain"].items()} == {
        "crawlsift_ingest": set(ingest),
        "crawlsift_dedup": set(dedup),
        "crawlsift_ingest_news": set(ingest),
        "crawlsift_dedup_news": {*dedup, "export"},
    }
    news = seen["plain"]["crawlsift_dedup_news"]["tasks"]
    assert news["announce"]["outlets"] == ["crawlsift_published_news"]
    assert news["next_round"]["outlets"] == ["crawlsift_pending_news"]


def test_every_task_is_described_retried_and_timed_out(seen):
    for dag in seen["plain"].values():
        assert all(t["doc_md"] and t["retries"] and t["timeout"] for t in dag["tasks"].values())
    form = seen["plain"]["crawlsift_ingest"]["params"]
    assert list(form) == ["crawl", "redo"]
    assert all(form.values())


def test_a_teams_options_reach_every_task(seen):
    tasks = [task for dag in seen["own"] for task in dag["tasks"].values()]
    assert {(task["pool"], task["queue"], task["retries"]) for task in tasks} == {("p", "q", 7)}
    assert [dag["tags"] for dag in seen["own"]] == [["team"]] * 4


def test_misuse_is_explained(seen):
    assert "CRAWLSIFT_SCHEDULE" in seen["schedule"]
    assert "Set CRAWLSIFT_LAKE and CRAWLSIFT_LANDING" in seen["unconfigured"]


def test_connections_become_credentials(seen):
    given = {
        name: {key: value for key, value in fields.items() if value}
        for name, fields in seen["credentials"].items()
    }
    assert given == {
        "keys": {"key": "k", "secret": "s", "endpoint": "e", "region": "r"},
        "public": {"anonymous": True},
    }
    assert "profile_name" in seen["role"]
