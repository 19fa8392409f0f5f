"""How a fault in one crawl's ingest job stops that job's tasks, and no other's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from crawlsift.engine.run import Run
from crawlsift.errors import BadFileError, CrawlError, DamageError
from crawlsift.lake.records import Crawl, Record
from crawlsift.lake.workspace import Workspace
from crawlsift.stages.ingest.job import IngestJob

_MOST_NAMED = 10


class Fault(Record):
    message: str
    is_damage: bool
    """The lake is at fault, not the crawl, and the next plan rebuilds what is damaged."""
    is_bad_file: bool = False


class _BadFiles(Record):
    causes: dict[str, str]


class FaultyJobError(CrawlError):
    """The job's crawl has failed, in this task or in an earlier one."""

    def __init__(self, fault: Fault, *, is_new: bool) -> None:
        super().__init__(fault.message)
        self.fault, self.is_new = fault, is_new


@contextmanager
def task_of(work: Workspace, *, reads: bool = False) -> Iterator[None]:
    """Around every task: it does not run after a fault, and its own is noted for the others.

    One that `reads` sources goes on after another's bad file, so that one run names them all.
    """
    if (known := work.load("fault", Fault)) and not (reads and known.is_bad_file):
        raise FaultyJobError(known, is_new=False)
    try:
        yield
    except CrawlError as error:
        fault = Fault(
            message=str(error),
            is_damage=isinstance(error, DamageError),
            is_bad_file=isinstance(error, BadFileError),
        )
        work.save("fault", fault)
        raise FaultyJobError(fault, is_new=True) from error


def bad_files(run: Run, work: Workspace, batch: int) -> dict[str, str]:
    """The causes by path, for a batch that has met one. What it copies is kept for the next try."""
    from crawlsift.stages.ingest.normalize import normalize_shard

    job, causes = work.job(IngestJob), {}
    for number in job.batches[batch]:
        try:
            normalize_shard(run, job, job.shards[number])
        except BadFileError as error:
            causes[job.shards[number].path] = str(error)
            if len(causes) > _MOST_NAMED:
                break
    work.save(f"bad-{batch}", _BadFiles(causes=causes))
    return causes


def joined(causes: list[str]) -> str:
    """Of bad files, with the advice that they share given once."""
    named = [cause.partition(" Mend the file") for cause in causes[:_MOST_NAMED]]
    if len(named) == 1:
        return causes[0]
    more = ["More files cannot be read."] * (len(causes) > _MOST_NAMED)
    advice = [f"Mend each file{rest}" for _, found, rest in named if found][:1]
    return "\n".join([*(cause for cause, _, _ in named), *more, *advice])


def _of_all_batches(work: Workspace, fault: Fault) -> Fault:
    batches = range(len(work.job(IngestJob).batches)) if fault.is_bad_file else ()
    found = filter(None, (work.load(f"bad-{batch}", _BadFiles) for batch in batches))
    causes = [cause for each in found for cause in each.causes.values()]
    return fault.model_copy(update={"message": joined(causes)}) if causes else fault


def conclude(run: Run, work: Workspace, guard: Callable[[Crawl], None] | None = None) -> Crawl:
    """End the job. Its crawl is admitted, unless a task has failed or `guard` refuses it."""
    from crawlsift.stages.ingest.admit import abandon, admit, assemble  # which loads Arrow

    try:
        with task_of(work):
            crawl = assemble(run, work)
            if guard:
                guard(crawl)
            admit(run, work, crawl)
    except FaultyJobError as error:
        fault = _of_all_batches(work, error.fault)
        if fault.is_damage:
            work.discard()
        else:
            abandon(run, work, fault.message)
        raise FaultyJobError(fault, is_new=error.is_new) from error
    return crawl
