"""The stages that decide a crawl, and what a fault in one comes to. For the CLI and the DAG."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from crawlsift.engine.run import Run
from crawlsift.errors import CrawlsiftError, DamageError, DataError
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Crawl, Record, fingerprint
from crawlsift.lake.results import Recipes
from crawlsift.lake.workspace import JobGoneError, Workspace
from crawlsift.measures.registry import MEASURES
from crawlsift.settings import Settings
from crawlsift.stages.decide.job import MOST_ROUNDS, DedupJob
from crawlsift.stages.libraries import import_libraries
from crawlsift.stages.standing import leave_out


class Stage(NamedTuple):
    name: str
    """Of its task and its function."""
    purpose: str
    share: str = ""
    """If it is mapped, what each task has a share of."""
    module: str = ""
    """Where its function is, in this folder."""
    phase: str = ""
    """The name under which its time is reported."""
    round: int = 0

    @property
    def may_idle(self) -> bool:
        return self.module == "ranking" or self.round > 1

    def partitions(self, job: DedupJob) -> int:
        """How many tasks it has. With none, the job does without it."""
        is_needed = self.round <= job.rounds if self.round else job.settings.sorts_rows
        if self.may_idle and not is_needed:
            return 0
        return job.partitions if self.share else 1


def _phase(phase: str, *stages: tuple[str, str, str]) -> list[Stage]:
    return [
        Stage(name, purpose, share, module, phase)
        for function, share, purpose in stages
        for module, name in [function.split(".")]
    ]


_VERIFY = "Verifies candidates and finds witnesses. Documents of other tasks count as kept."
_AGAIN = "Verifies again the documents that the last round's drops affect."
STAGES = (
    *_phase(
        "collapse",
        ("ranking.weigh", "rows", "Gives each row its sort key under the setting `keep`."),
        ("ranking.rank", "rows", "Hands each row to the task that owns its range of ranks."),
        ("copies.offer", "ranks", "Sends each distinct text's hash to the task of its range."),
        ("copies.collapse", "hashes", "Finds the first document of the lake with each hash."),
    ),
    *_phase(
        "bucket",
        ("buckets.spread", "ranks", "Sets copies aside, and counts the others' band keys."),
        ("buckets.bucket", "keys", "Says where in its bucket each range's members stand."),
        (
            "homes.label",
            "ranks",
            "Marks the documents that share buckets, to be verified together.",
        ),
        ("homes.group", "", "Shares the documents out among the verify tasks, by weight."),
        ("homes.place", "ranks", "Sends on each document's places in its buckets."),
        ("windows.reach", "buckets", "Gives each verify task the members that its windows reach."),
        ("screen.gather", "pairs", "Joins those members up, and asks for their signatures."),
    ),
    *_phase(
        "verify",
        ("fetching.fetch_signatures", "rows", "Reads the signatures that verify tasks need."),
        ("screen.screen", "pairs", "Compares signatures, to find the documents that may match."),
        ("fetching.fetch_texts", "rows", "Reads the texts that verify tasks need."),
    ),
    Stage("verify", _VERIFY, "pairs", "verify", "verify", 1),
    *(
        Stage(f"verify_{number}", _AGAIN, "pairs", "verify", "verify", number)
        for number in range(2, MOST_ROUNDS + 1)
    ),
    *_phase("verify", ("verify.finish", "", "Verifies whatever is still affected, to the end.")),
    *_phase(
        "resolve",
        (
            "witnesses.inherit",
            "rows",
            "Gives copies their original's fate, and sends kept keys on.",
        ),
        ("kept_keys.index", "keys", "Stores the kept documents' keys, for later crawls to meet."),
        ("witnesses.name", "rows", "Looks up the id and the URL of each witness."),
        ("resolve.resolve", "rows", "Writes one decision for each row."),
        ("resolve.record", "", "Ends the job. Readers see the decisions once they are published."),
    ),
)
LAST_READ_BY = {
    "offer": ("to_rank",),
    "spread": ("own", "keys_to_rank"),
    "bucket": ("claims",),
    "place": ("standings", "asking", "placed"),
    "gather": ("entries", "old_entries", "windows"),
    "finish": tuple(
        f"{n}_heap" for n in ("screens", "texts", "templates", *(e.name for e in MEASURES))
    ),
    "index": ("rows", "further_keys", "members", "member_keys", "kept"),
}
"""The large exchanges. Where no task can be cleared, they need not fill the disk to the end."""
_MOST_DOCUMENTS = 4_000_000_000  # so that 32 bits hold a rank


class LeftOutError(CrawlsiftError):
    """The crawl cannot be decided under these settings. Its job has ended, and the others go on."""


class _Job(Protocol):
    @property
    def settings(self) -> Settings: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def crawl(self) -> Crawl: ...


class _Hindrance(Record):
    message: str


def performer(run: Run, work: Workspace) -> Callable[[Stage, int], Any]:
    """What performs the job's tasks, any number of them, side by side too."""
    from crawlsift.stages.decide.deciding import Deciding

    job = work.job(DedupJob)
    import_libraries(job.settings)
    deciding = Deciding(run, work, job)

    def perform(stage: Stage, partition: int) -> Any:
        if not stage.partitions(job):  # it was skipped, and has been cleared
            return None
        module = import_module(f"{__package__}.{stage.module}")
        function = getattr(module, "verify" if stage.round else stage.name)
        arguments = [partition] * bool(stage.share) + [stage.round] * bool(stage.round)
        ends_job = stage is STAGES[-1]
        with (
            sorting_faults(run, work, job, stage),
            run.timed(stage.phase, None if ends_job else work, f"{stage.name}.{partition}"),
        ):
            Recipes(job.settings).require_as_planned(job.crawl.made)
            if job.crawl.documents > _MOST_DOCUMENTS:
                raise DataError(f"It has over {_MOST_DOCUMENTS:,} rows. Make two crawls of it.")
            return function(deciding, *arguments)

    return perform


@contextmanager
def sorting_faults(run: Run, work: Workspace, job: _Job, stage: Stage) -> Iterator[None]:
    try:
        yield
    except (DamageError, JobGoneError):
        raise
    except DataError as error:
        message = f"It cannot be decided, for {stage.name} fails on its data. {error}"
        leave_out(run.lake, Recipes(job.settings).stamps, job.crawl.name, message)
        if not work.is_held:  # whose other tasks may be at work beside this one
            work.discard()
        raise LeftOutError(message) from error
    except Exception as error:
        said = str(error) if isinstance(error, CrawlsiftError | OSError) else repr(error)
        with suppress(OSError, CrawlsiftError):  # the same fault may stop this, too
            hindrance = _Hindrance(message=f"{stage.name} failed: {said}")
            run.lake.remember(fingerprint("hindrance", job.fingerprint), hindrance)
        raise


def hindrance_of(lake: Lake, decision: str) -> str | None:
    """What stopped the last try at the decisions or cuts of this fingerprint, if anything did."""
    noted = lake.recall(fingerprint("hindrance", decision), _Hindrance)
    return noted.message if noted else None
