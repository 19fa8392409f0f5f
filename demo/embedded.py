"""The real DAGs with no server: Airflow's `dag.test()` on SQLite, in a process of its own."""

import multiprocessing
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from runpy import run_path
from typing import Any, NamedTuple, Self

from demo.local_airflow import ROOT, environment


class Task(NamedTuple):
    name: str
    label: str | None
    state: str


class Ran(NamedTuple):
    state: str
    tasks: list[Task]
    errors: dict[str, str]
    """The last error of each task that failed."""
    events: dict[str, dict[str, Any]]
    """The extra of each Asset event, by the Asset's name."""


class EmbeddedAirflow:
    """Airflow reads its configuration once and takes over the logging, so it is kept apart."""

    def __init__(self, home: Path, dags: Path = ROOT / "dags") -> None:
        """In another folder of `dags`, a DAG is `make(default_args)` in the file of its id."""
        home.mkdir(parents=True, exist_ok=True)
        self.log = home / "airflow.log"
        self._env = environment(home, dags)
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._started = self._process.submit(_start, self._env, self.log)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.shutdown(cancel_futures=True)

    def wait(self) -> None:
        self._started.result()

    def run(self, dag_id: str, env: Mapping[str, object], **conf: Any) -> Ran:
        """One manual run, with no retries, under the CRAWLSIFT_* variables in `env`."""
        self.wait()
        own = {name: str(value) for name, value in env.items()}
        return self._process.submit(_run, dag_id, self._env | own, conf).result()


def _use(env: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(env)


def _start(env: dict[str, str], log: Path) -> None:
    _use(env)
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    from airflow.utils.db import upgradedb

    upgradedb()


def _run(dag_id: str, env: dict[str, str], conf: dict[str, Any]) -> Ran:
    from airflow.models.asset import AssetEvent
    from airflow.models.taskinstance import TaskInstance
    from airflow.utils.session import create_session

    from crawlsift.airflow import make_dags

    _use(env)
    errors = {}

    def note(context: Any) -> None:
        errors[context["ti"].task_id] = str(context["exception"])

    own = Path(env["AIRFLOW__CORE__DAGS_FOLDER"], f"{dag_id}.py")
    args = {"retries": 0, "on_failure_callback": note}
    dags = [run_path(str(own))["make"](args)] if own.exists() else make_dags(default_args=args)
    dag: Any = next(dag for dag in dags if dag.dag_id == dag_id)
    run = dag.test(logical_date=None, run_conf=conf)
    with create_session() as session:
        order = [task.task_id for task in dag.topological_sort()]
        instances = run.get_task_instances(session=session)
        instances.sort(key=lambda each: (order.index(each.task_id), each.map_index))
        events = session.query(AssetEvent).filter_by(source_dag_id=dag_id, source_run_id=run.run_id)
        ran = Ran(
            str(run.state),
            [Task(each.task_id, each.rendered_map_index, str(each.state)) for each in instances],
            errors,
            {event.asset.name: event.extra for event in events},
        )
        # Or `dag.test()` would clear them before each later run, at a cost that grows with each.
        session.query(TaskInstance).delete(synchronize_session=False)
        return ran
