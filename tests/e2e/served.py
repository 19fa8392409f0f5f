"""One real Airflow for the tests of the scheduler and of the browser, with a lake for each."""

import json
import os
import shutil
import sys
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import buckets
import tomlkit
from lakes import cli, decisions, similar_texts, write_crawl
from preloading import MODULES

from demo.local_airflow import PARTS, ROOT, AirflowError, LocalAirflow

WITH_DAGS = {
    "ticking": {"schedule": "* * * * * */20"},
    "default": {"schedule": "@monthly", "since": "2100-01-01"},
    "tokyo": {"timezone": "Asia/Tokyo", "since": "2026-01-20", "quiet_minutes": 60},
    "mistyped": {"since": "2100-01-01"},
    "wide": {"schedule": "none", "small_work_bytes": 1},
    "cleared": {"schedule": "none", "small_work_bytes": 0, "partition_documents": 30},
    "partly": {"schedule": "none"},
    "fixed": {"schedule": "none"},
}
PAGES_ONLY = ["usual", "markup", "long", "bucket"]
DAG_FILE = """
import os, re
from airflow.sdk import DAG, Asset, get_parsing_context, task
from crawlsift.airflow import make_dags

# A task need not make the DAGs of the other tests.
own = re.fullmatch("crawlsift_[a-z]+_?(.*)", get_parsing_context().dag_id or "")
name = (own[1] or "default") if own else "dags"
os.environ["CRAWLSIFT_CONFIG"] = f"{os.environ['AIRFLOW_HOME']}/{name}.toml"
make_dags(default_args={"retry_delay": 1})

with DAG("downstream", schedule=[Asset("crawlsift_published")], is_paused_upon_creation=False):
    @task
    def count(triggering_asset_events=None):
        return triggering_asset_events[Asset("crawlsift_published")][-1].extra["kept"]

    count()
"""
PRELOADED = ["airflow.providers.standard.decorators.short_circuit", "crawlsift.airflow.factory"]


@contextmanager
def serving(home, s3_endpoint):
    lakes = {}
    for name in [*WITH_DAGS, *PAGES_ONLY]:
        (home / name / "landing").mkdir(parents=True)
        lakes[name] = {key: str(home / name / key) for key in ("lake", "landing")}
        lakes[name] |= WITH_DAGS.get(name, {})
    lakes["bucket"]["lake"] = f"{buckets.new_bucket(s3_endpoint)}/lake"
    for file, names in {"all": lakes, "dags": WITH_DAGS, **{n: [n] for n in WITH_DAGS}}.items():
        (home / f"{file}.toml").write_text(tomlkit.dumps({"lakes": {n: lakes[n] for n in names}}))
    (home / "dags").mkdir()
    (home / "dags" / "team.py").write_text(DAG_FILE)
    env = buckets.environment(s3_endpoint) | {
        "CRAWLSIFT_CONFIG": home / "all.toml",
        "AIRFLOW__CORE__PLUGINS_FOLDER": ROOT / "plugins",
        "AIRFLOW__CORE__AUTH_MANAGER": "guest_auth.GuestAuthManager",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,guest:viewer",
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 3600,
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path]),
    }
    with LocalAirflow(home, env, dags=home / "dags", parallelism=3) as airflow:
        airflow.env = {k: v for k, v in airflow.env.items() if k in env or not k.startswith("AWS_")}
        airflow.lakes = lakes
        airflow.start(["api-server", "dag-processor"])
        main = f"import airflow.__main__, {', '.join(MODULES + PRELOADED)}; airflow.__main__.main()"
        airflow.spawn("scheduler", [sys.executable, "-c", main, *PARTS["scheduler"]])
        airflow.wait_for_dag("downstream")
        yield airflow


def asset_events(airflow, **query):
    """Airflow answers with status 500 while a run that one of them has caused is still queued."""

    def answer():
        with suppress(AirflowError):
            return [airflow.listed("assets/events", "asset_events", **query)]

    return airflow.wait_until(answer, "a list of Asset events")[0]


class Site:
    def __init__(self, airflow, name):
        self.airflow, self.folder = airflow, airflow.home / name
        self.lake, self.landing = self.folder / "lake", self.folder / "landing"
        suffix = "" if name == "default" else f"_{name}"
        self.ingest, self.dedup, self.asset = (
            f"crawlsift_{stem}{suffix}" for stem in ("ingest", "dedup", "published")
        )

    def land(self, name, seed, documents=60, shards=2):
        crawl = write_crawl(self.landing / name, similar_texts(seed, documents), shards)
        (crawl / "_SUCCESS").touch()

    def announced(self):
        query = {"source_dag_id": self.dedup, "source_task_id": "announce", "order_by": "timestamp"}
        return [event["extra"] for event in asset_events(self.airflow, **query)]

    def wait_for_clean_state(self, *options):
        """Until the Asset announces what one CLI run makes of the landing folder."""
        clean = self.folder / "clean"
        shutil.rmtree(clean, ignore_errors=True)
        assert cli("ingest", clean, "--each", self.landing, *options).code == 0
        expected = decisions(clean)
        kept = sum(row["status"] == "kept" for row in expected)
        counts = {"documents": len(expected), "kept": kept}.items()
        self.airflow.wait_until(
            lambda: any(counts <= extra.items() for extra in self.announced()[-1:]),
            f"{self.asset} with {dict(counts)}",
        )
        assert decisions(self.lake) == expected
        return kept

    def wait_for_rest(self):
        """Returns the states of all runs."""

        def states():
            runs = self.airflow.runs(self.ingest) + self.airflow.runs(self.dedup)
            found = {run["state"] for run in runs}
            return found if found <= {"success", "failed"} else None

        return self.airflow.wait_until(states, "all runs to end")

    def clear(self, dag_id, run_id, **options):
        body = {"dry_run": False, "only_failed": False, "dag_run_id": run_id, **options}
        cleared = self.airflow.api("POST", f"dags/{dag_id}/clearTaskInstances", body)
        assert cleared["task_instances"]
        return self.airflow.wait_for_run(dag_id, run_id)

    def backfill(self, first, last, **options):
        body = {"dag_id": self.ingest, "from_date": first, "to_date": last, **options}
        self.airflow.api("POST", "backfills", body)

    def labels(self, dag_id, task_id):
        tasks = self.airflow.tasks(dag_id)
        return [task["rendered_map_index"] for task in tasks if task["task_id"] == task_id]

    def log(self, dag_id, run_id, task_id, map_index=None):
        """What we wrote in the task's last try, by level."""
        folder = self.airflow.home / f"logs/dag_id={dag_id}/run_id={run_id}/task_id={task_id}"
        folder /= "" if map_index is None else f"map_index={map_index}"
        said = defaultdict(str)
        for line in map(json.loads, max(folder.glob("attempt=*.log")).read_text().splitlines()):
            if line.get("logger") == "airflow.task.crawlsift":
                said[line["level"]] += f"{line['event']} "
        return said
