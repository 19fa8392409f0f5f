"""How an error in one crawl's ingest job stops that job's tasks, and no other's."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from crawlsift.errors import BadFileError, CrawlError, DamageError
from crawlsift.lake.records import Record
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.runner.stage import JobFailedError


class IngestFailure(Record):
    message: str
    is_damage: bool = False
    """The lake is to blame, not the crawl, and the next plan rebuilds what is damaged."""
    bad_files: dict[str, str] = {}
    """The `causes`, if it is a `BadFileError`."""
    can_skip: bool = True

    @classmethod
    def of(cls, error: CrawlError) -> "IngestFailure":
        if isinstance(error, BadFileError):
            return cls(message=str(error), bad_files=error.causes, can_skip=error.can_skip)
        return cls(message=str(error), is_damage=isinstance(error, DamageError))


class IngestFailedError(JobFailedError):
    """The job's crawl has failed, in this task or in an earlier one."""

    def __init__(self, failure: IngestFailure, *, is_new: bool) -> None:
        super().__init__(failure.message)
        self.failure, self.is_new = failure, is_new

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(IngestFailedError, is_new=self.is_new), (self.failure,)


@contextmanager
def unless_failed(work: Workspace, reads_batch: int | None = None) -> Iterator[None]:
    """A task does not run after its job has failed, and its own error is noted for the others.

    But an operator's next try may be a day away. So in a DAG, a task that reads sources goes on
    after another's bad file, and one run names them all.
    """
    known = work.load("failure", IngestFailure)
    if known and not (known.bad_files and reads_batch is not None and not work.is_held):
        raise IngestFailedError(known, is_new=False)
    try:
        yield
    except CrawlError as error:
        work.save("failure", failure := IngestFailure.of(error))
        if reads_batch is not None:
            work.save(f"failure-{reads_batch}", failure)
        raise IngestFailedError(failure, is_new=True) from error


def of_all_batches(work: Workspace, failure: IngestFailure) -> IngestFailure:
    causes, can_skip = dict[str, str](), True
    for batch in range(len(work.job(IngestJob).batches)) if failure.bad_files else ():
        if own := work.load(f"failure-{batch}", IngestFailure):
            causes, can_skip = causes | own.bad_files, can_skip and own.can_skip
    return IngestFailure.of(BadFileError(causes, can_skip)) if causes else failure
