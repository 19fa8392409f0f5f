"""How tasks are made, open the lake, and skip each other."""

import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import wraps
from typing import Any, NoReturn, TypeAlias

from airflow.sdk import get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from crawlsift.airflow.config import RunConfig
from crawlsift.airflow.connections import use_connections
from crawlsift.airflow.task_logs import logging_why, tell_cause
from crawlsift.errors import CrawlError, UsageError
from crawlsift.lake.lake import Lake
from crawlsift.operations.init import init
from crawlsift.runner.context import Context
from crawlsift.storage.opening import open_folder

Step: TypeAlias = Callable[..., Any]
"""Makes a task of a function, which is given its lake's configuration first."""

_USUAL_ARGS = {
    "retries": 3,
    "retry_delay": timedelta(seconds=30),
    "retry_exponential_backoff": 2.0,
    "execution_timeout": timedelta(hours=6),
}


def task_args(given: Mapping[str, Any], pool: str | None, queue: str | None) -> dict[str, Any]:
    """The `default_args` of our tasks."""
    placed = {key: value for key, value in (("pool", pool), ("queue", queue)) if value}
    args: dict[str, Any] = {**_USUAL_ARGS, **given, **placed}
    for key in ("on_failure_callback", "on_retry_callback"):
        theirs = args.get(key) or []
        args[key] = [tell_cause, *(theirs if isinstance(theirs, Collection) else [theirs])]
    return args


def steps(configured: Callable[[], RunConfig]) -> Step:
    """`configured` is called in each task, where templates can be rendered."""

    def step(function: Callable[..., Any], kind: Any = task, **options: Any) -> Any:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with logging_why():
                return function(configured(), *args, **kwargs)

        signature = inspect.signature(function)
        others = list(signature.parameters.values())[1:]
        vars(call)["__signature__"] = signature.replace(parameters=others)
        usual = {"doc_md": inspect.getdoc(function), "show_return_value_in_logs": False}
        return kind(multiple_outputs=False, **usual | options)(call)

    return step


def most_mapped() -> int:
    from airflow.sdk.configuration import conf

    return int(conf.getint("core", "max_map_length", fallback=1024))


@contextmanager
def running(config: RunConfig, *, create: bool = False) -> Iterator[Context]:
    """Opens the lake for a task, and sorts its errors: what a retry cannot fix gets none."""
    # No stage does linear algebra, and the threads that NumPy starts for it spin on our cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    use_connections()
    try:
        if create and not Lake(open_folder(config.lake)).exists():
            init(config.lake)
        ctx = Context(
            Lake.open(config.lake),
            threads=config.threads,
            memory=config.memory,
            device=config.device,
            partition_documents=config.partition_documents,
            most_tasks=most_mapped(),
        )
        dag_run = get_current_context()["dag_run"]
        ctx.airflow_run, ctx.started = (
            dag_run.run_id,
            (dag_run.start_date or dag_run.run_after).timestamp(),
        )
        yield ctx
    except (UsageError, CrawlError) as error:
        raise AirflowFailException(str(error)) from None


def small_work_bytes(config: RunConfig) -> int:
    """For this try. A small crawl may be what ended the last, and must not hold up the others."""
    return config.small_work_bytes if get_current_context()["ti"].try_number <= 1 else 0


def from_on(task_id: str) -> set[str]:
    """This task of the DAG, and all that follow it."""
    context: Any = get_current_context()
    return {task_id, *context["task"].dag.get_task(task_id).get_flat_relative_ids(upstream=False)}


def skip_all_but(*needed: str) -> NoReturn:
    """Ends a short-circuit task, and skips at once all the later ones that are not needed.

    Each task is a new process, even one that finds nothing to do, and the scheduler would take a
    turn for each that it skips by itself.
    """
    context: Any = get_current_context()
    later = context["task"].get_flat_relatives(upstream=False)
    context["task"].skip(context["ti"], [task for task in later if task.task_id not in needed])
    raise AssertionError("Skipping ends the task.")


def skip_in_group(result: list[Any], needed: Collection[str] = ()) -> list[Any]:
    """Ends a short-circuit task. Of those that follow it, it skips only some of its own group."""
    context: Any = get_current_context()
    own = context["task"]
    context["ti"].xcom_push("return_value", result)
    later = own.get_flat_relative_ids(upstream=False)
    group = (each for each in own.task_group.iter_tasks() if each.task_id in later)
    if idle := [each for each in group if each.task_id.rpartition(".")[2] not in needed]:
        own.skip(context["ti"], idle)
    return result
