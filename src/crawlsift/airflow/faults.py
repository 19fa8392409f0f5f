"""How a crawl's fault shows in the states of its tasks."""

from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk.exceptions import AirflowSkipException

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import fingerprint
from crawlsift.lake.workspace import JobGoneError, Workspace
from crawlsift.stages.decide.stages import LeftOutError
from crawlsift.stages.ingest.faults import Fault, FaultyJobError, task_of
from crawlsift.stages.ingest.job import UnfinishedError


def fault_of(lake: Lake, job_id: str) -> Fault | None:
    return lake.recall(fingerprint("fault", job_id), Fault)


@contextmanager
def reporting_faults(lake: Lake, job_id: str) -> Iterator[Workspace]:
    """Fails the task in which a crawl fails, and skips its others, even once the job has ended."""
    try:
        yield Workspace(lake, job_id)
    except FaultyJobError as error:
        lake.remember(fingerprint("fault", job_id), error.fault)
        if error.is_new:
            raise
        raise AirflowSkipException(f"This crawl is left out. {error}") from None
    except JobGoneError:
        if fault_of(lake, job_id):
            raise AirflowSkipException(
                "This crawl was left out, and its job has ended. `check_crawls` reads it again, "
                "if that task is cleared too."
            ) from None
        raise
    except UnfinishedError as error:
        raise AirflowSkipException(str(error)) from None


@contextmanager
def unless_faulty(lake: Lake, job_id: str, *, reads: bool = False) -> Iterator[Workspace]:
    with reporting_faults(lake, job_id) as work, task_of(work, reads=reads):
        yield work


@contextmanager
def unless_left_out(lake: Lake, job_id: str, crawl: str) -> Iterator[Workspace]:
    """For deciding and trimming. A failed task would keep the other crawls unpublished, so the
    tasks of a crawl at fault are skipped, and `check_crawl` reports it."""
    work = Workspace(lake, job_id)
    if work.has_ended() and crawl in lake.state().failures:
        raise AirflowSkipException(f"{crawl} is left out.")
    try:
        yield work
    except LeftOutError as error:
        raise AirflowSkipException(f"{crawl} is left out. {error}") from None
