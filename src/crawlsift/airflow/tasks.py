"""What the tasks of both DAGs have in common."""

import logging
import os
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypedDict

from airflow.sdk import Asset, get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.connections import use_connections
from crawlsift.engine.run import Run
from crawlsift.errors import CrawlError, CrawlsiftError, UsageError
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published, State
from crawlsift.lake.workspace import JobGoneError
from crawlsift.operations.init import init
from crawlsift.stages.ingest.refusing import without_flags
from crawlsift.stages.standing import Standing
from crawlsift.storage.opening import open_folder

log = logging.getLogger("airflow.task.crawlsift")

LABEL = "{{ label }}"
"""The `map_index_template` that `label` fills."""
_LOG_WIDTH = 80


class Share(TypedDict):
    """What one instance of a task that sketches is told."""

    job: str
    crawl: str
    number: int
    of: int


def most_mapped() -> int:
    from airflow.sdk.configuration import conf

    return int(conf.getint("core", "max_map_length", fallback=1024))


def label(text: str) -> None:
    """Name this instance of a task in the UI, where lists show it as the map index."""
    context: Any = get_current_context()
    context["label"] = as_text(text)[:250]  # the width of Airflow's column


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) < 3 else f"{len(names):,}: {names[0]} to {names[-1]}"


def tell(message: str, level: int = logging.INFO) -> None:
    """In short lines, since the UI does not wrap a log unless it is asked to."""
    for line in as_text(without_flags(message)).splitlines():
        for part in textwrap.wrap(line, _LOG_WIDTH, break_long_words=False, break_on_hyphens=False):
            log.log(level, "%s", part)


def warn(message: str) -> None:
    tell(message, logging.WARNING)


@contextmanager
def telling_why() -> Iterator[None]:
    """Around every task. Airflow folds away why one skipped, and an operator has no flags."""
    try:
        yield
    except AirflowSkipException as skip:
        tell(f"Skipped. {skip}")
        raise
    except AirflowFailException as error:
        raise AirflowFailException(as_text(without_flags(str(error)))) from None


def tell_cause(context: Any) -> None:
    """A callback. The UI opens a log at its end, so the cause has to follow the traceback."""
    error = context.get("exception")
    if isinstance(error, AirflowFailException | CrawlsiftError):
        log.info("::endgroup::")  # of the folded lines that callbacks run in
        tell(str(error), logging.ERROR)
        log.info("::group::Post Execute")


@contextmanager
def running(config: LakeConfig, *, create: bool = False) -> Iterator[Run]:
    """Opens the lake for a task, and sorts its faults: what a retry cannot mend gets none."""
    # No stage does linear algebra, and the threads that NumPy starts for it spin on our cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    use_connections()
    try:
        if create and not Lake(open_folder(config.lake)).exists():
            init(config.lake)
        yield Run(
            Lake.open(config.lake),
            threads=config.threads,
            memory=config.memory,
            partition_documents=config.partition_documents,
        )
    except (UsageError, CrawlError) as error:
        raise AirflowFailException(str(error)) from None


@contextmanager
def unless_ended(config: LakeConfig) -> Iterator[Run]:
    """`running`, for a task of a job: if it is cleared after the job has ended, it succeeds."""
    with running(config) as run:
        try:
            yield run
        except JobGoneError:
            log.info("This job has ended, so there is nothing to do again.")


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


def emit(asset: str, extra: dict[str, Any]) -> None:
    get_current_context()["outlet_events"][Asset(asset)].extra = extra


def emit_pending(config: LakeConfig, now: Standing) -> None:
    waiting = [now.state.crawls[name] for name in now.undecided | now.untrimmed]
    counts = {"crawls": len(waiting), "documents": sum(crawl.documents for crawl in waiting)}
    log.info("To decide: %s", in_words(counts))
    emit(config.pending_asset, counts)


def is_announced(config: LakeConfig, state: State) -> bool:
    """Whether the newest event of the published Asset, an inlet of this task, is of this state.

    Asking Airflow, and not whether this run made the swap, makes up for a task that died between
    the swap and the event, for a failed export, and for states that the CLI published.
    """
    published = state.published
    if not (published.crawls or state.removed):
        return True  # A new lake has no news, even if the Asset has events of one that it replaces.
    events = get_current_context()["inlet_events"][Asset(config.published_asset)]
    newest = list(events.ascending(False).limit(1))
    if not newest:
        return not published.crawls
    return bool(identity(config, published).items() <= (newest[0].extra or {}).items())


def identity(config: LakeConfig, published: Published) -> dict[str, Any]:
    exported: dict[str, Any] = {
        "export_to": config.export_to,
        "export_format": config.export_format,
        "export_options": config.export_choices,
    }
    return {"lake": config.lake, "fingerprint": published.fingerprint} | (
        exported if config.export_to else {}
    )


def as_text(message: str) -> str:
    """Airflow's logs and XCom take only UTF-8, which the name of a folder need not be."""
    return message.encode(errors="backslashreplace").decode()


def in_words(counts: dict[str, Any]) -> str:
    return "; ".join(f"{name} {count:,}" for name, count in counts.items())
