"""Run a local Airflow, with its scheduler and web UI, on the demo's crawls until Ctrl-C."""

import fcntl
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from crawlsift import CrawlsiftError
from crawlsift.airflow.config import LakeConfig
from demo.crawls import from_arguments, shown
from demo.local_airflow import AirflowError, LocalAirflow, PortTakenError


def main() -> None:
    demo = from_arguments(__doc__)
    folder = demo.folder / "ui"  # a lake of its own, so that there is work to watch
    folder.mkdir(parents=True, exist_ok=True)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with (folder / "running").open("a") as lock, suppress(KeyboardInterrupt):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(
                f"Error: Airflow is running in {shown(folder)} already. Its terminal has the "
                "address and the login, and Ctrl-C there stops it."
            )
        config, env = demo.prepare(folder)
        print("Starting Airflow, which takes about half a minute.", flush=True)
        try:
            _serve(folder / "airflow", config, env, 8080)
        except PortTakenError as error:
            print(f"{error} Starting again on another.", flush=True)
            _serve(folder / "airflow", config, env, 0)


def _serve(home: Path, config: LakeConfig, env: dict[str, str], port: int) -> None:
    with LocalAirflow(home, env, port=port) as airflow:
        airflow.start()
        airflow.unpause(config.dedup_dag_id, config.ingest_dag_id)
        print(
            f"\n  Address   {airflow.url}\n"
            f"  Username  {airflow.username}\n"
            f"  Password  {airflow.password}\n\n"
            f"The DAGs are running on {shown(config.landing)}, with dates in "
            f"{config.timezone.key}. Add a crawl there and trigger {config.ingest_dag_id}.\n"
            f"The lake is {shown(config.lake)}, and the logs are in {shown(home)}. "
            "Ctrl-C stops it.",
            flush=True,
        )
        while True:
            airflow.require_alive()
            time.sleep(1)


if __name__ == "__main__":
    try:
        main()
    except (AirflowError, CrawlsiftError, OSError) as error:
        sys.exit(f"Error: {error}")
