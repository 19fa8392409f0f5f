"""Under a real scheduler, the time from creating a backfill of small crawls to their publication.

Airflow runs on loopback with SQLite and the LocalExecutor, with a new lake for each backfill.
"""

import json
import time
from datetime import date, timedelta
from pathlib import Path

import pyarrow.parquet as pq

from bench import product
from bench.measure import pin_cores, print_table
from bench.tiny_shards import pages
from bench.workspace import argument_parser, progress, scratch
from crawlsift.lake.lake import Lake
from demo.local_airflow import LocalAirflow

FIRST_DAY = date(2025, 1, 1)
PATIENCE = 1_800


def land(landing: Path, days: int, size: int) -> None:
    table = pages(days * size)
    for day in range(days):
        crawl = landing / str(FIRST_DAY + timedelta(day))
        crawl.mkdir(parents=True)
        pq.write_table(table.slice(day * size, size), crawl / "part-0.parquet", compression="zstd")
        (crawl / "_SUCCESS").touch()


def configure(home: Path, lakes: dict[str, int], size: int) -> Path:
    lines = []
    for name, days in lakes.items():
        land(home / name / "landing", days, size)
        keys = {key: str(home / name / key) for key in ("lake", "landing")}
        keys["since"] = "2100-01-01"  # so that the schedule leaves every crawl to the backfill
        lines += [f"[lakes.{name}]", *(f"{key} = {json.dumps(v)}" for key, v in keys.items())]
    (home / "lakes.toml").write_text("\n".join(lines))
    return home / "lakes.toml"


def backfill(airflow: LocalAirflow, name: str, days: int) -> tuple[float, int, int]:
    """The seconds until readers see every crawl, the dedup runs, and the tasks that ran."""
    dags = ingest, dedup = f"crawlsift_ingest_{name}", f"crawlsift_dedup_{name}"

    def is_at_rest() -> bool:
        states = {run["state"] for dag in dags for run in airflow.runs(dag)}
        if "failed" in states:
            raise SystemExit(f"A run of the lake {name} failed.")
        return states == {"success"}

    def tasks_run() -> int:
        return sum(task["try_number"] for dag in dags for task in airflow.tasks(dag))

    airflow.unpause(ingest)
    airflow.wait_until(is_at_rest, "the first tick, which makes the lake")
    lake, runs, tasks = (
        Lake.open(airflow.home / name / "lake"),
        len(airflow.runs(dedup)),
        tasks_run(),
    )
    last = FIRST_DAY + timedelta(days - 1)
    dates = {"from_date": f"{FIRST_DAY}T00:00:00Z", "to_date": f"{last}T00:00:00Z"}
    started = time.perf_counter()
    airflow.api("POST", "backfills", {"dag_id": ingest, **dates})
    while len(lake.state().published.crawls) < days:
        if time.perf_counter() - started > PATIENCE:
            raise SystemExit(f"The lake {name} was not published in {PATIENCE} s.")
        airflow.require_alive()
        time.sleep(0.25)
    seconds = time.perf_counter() - started
    airflow.wait_until(is_at_rest, "all runs to end")
    return seconds, len(airflow.runs(dedup)) - runs, tasks_run() - tasks


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--crawls", type=int, default=30)
    parser.add_argument("--pages", type=int, default=1_000, help="in each crawl")
    parser.add_argument("--slots", type=int, default=4, help="Airflow's parallelism")
    options = parser.parse_args()
    pin_cores()
    product.compile_kernels()
    lakes = {"warm": 1, "one": 1, "many": options.crawls}
    with scratch() as home:
        env = {
            "CRAWLSIFT_CONFIG": configure(home, lakes, options.pages),
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": PATIENCE,
        }
        with LocalAirflow(home, env, parallelism=options.slots) as airflow:
            airflow.start()
            results = {}
            for name, days in lakes.items():
                progress(f"A backfill of {days}, into the lake {name}")
                results[name] = backfill(airflow, name, days)
                progress(f"Published after {results[name][0]:.1f} s")
    del results["warm"]  # which pays for Airflow's first requests
    print_table(
        ["Crawls", "Wall s", "Relative", "Dedup runs", "Tasks run"],
        (
            [lakes[name], f"{seconds:.1f}", f"{seconds / results['one'][0]:.1f}", *counts]
            for name, (seconds, *counts) in results.items()
        ),
    )


if __name__ == "__main__":
    main()
