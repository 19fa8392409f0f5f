"""How a crawl's fault shows in the states of its tasks."""

from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk.exceptions import AirflowSkipException

from crawlsift.airflow.config import LakeConfig
from crawlsift.errors import CrawlError
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Crawl, fingerprint
from crawlsift.lake.workspace import JobGoneError, Workspace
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


def check_shares(config: LakeConfig, crawl: Crawl) -> None:
    for kind, count, limit in (
        ("rejected", crawl.rejected - crawl.forgotten, config.max_rejected_share),
        ("empty", crawl.empty, config.max_empty_share),
    ):
        if limit is not None and count and count / crawl.documents > limit:
            raise CrawlError(
                f"{count:,} of the {crawl.documents:,} rows of {crawl.name} are {kind} "
                f"({count / crawl.documents:.1%}), and max_{kind}_share is {limit:g}. "
                "Mend the crawl, or raise the limit."
            )
