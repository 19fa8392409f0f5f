"""How the tasks of both DAGs open the lake and skip each other."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException

from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.connections import use_connections
from crawlsift.errors import CrawlError, UsageError
from crawlsift.lake.lake import Lake
from crawlsift.operations.init import init
from crawlsift.runner.context import Context
from crawlsift.storage.opening import open_folder

Step: TypeAlias = Callable[..., Any]
"""Makes a task of a function, which is given its lake's configuration first."""


def most_mapped() -> int:
    from airflow.sdk.configuration import conf

    return int(conf.getint("core", "max_map_length", fallback=1024))


@contextmanager
def running(config: LakeConfig, *, create: bool = False) -> Iterator[Context]:
    """Opens the lake for a task, and sorts its errors: what a retry cannot fix gets none."""
    # No stage does linear algebra, and the threads that NumPy starts for it spin on our cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    use_connections()
    try:
        if create and not Lake(open_folder(config.lake)).exists():
            init(config.lake)
        yield Context(
            Lake.open(config.lake),
            threads=config.threads,
            memory=config.memory,
            partition_documents=config.partition_documents,
            most_tasks=most_mapped(),
        )
    except (UsageError, CrawlError) as error:
        raise AirflowFailException(str(error)) from None


def small_work_bytes(config: LakeConfig) -> int:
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
