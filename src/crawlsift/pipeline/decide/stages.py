"""The stages that decide a crawl, in order."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from crawlsift.errors import DataError
from crawlsift.lake.results import Recipes
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline import decide
from crawlsift.pipeline.decide.job import MOST_ROUNDS, DedupJob
from crawlsift.pipeline.failures import handling_errors
from crawlsift.pipeline.libraries import import_libraries
from crawlsift.runner.context import Context
from crawlsift.runner.stage import JobKind, Stage, Task, numbered

_MOST_DOCUMENTS = 4_000_000_000  # so that 32 bits hold a rank


def _by(
    unit: str, is_needed: Callable[[DedupJob], bool] = lambda job: True, weight: int = 1
) -> Callable[[Workspace], list[Task]]:
    def tasks(work: Workspace) -> list[Task]:
        job = work.job(DedupJob)
        return numbered(f"{job.crawl.name} {unit}", job.tasks if is_needed(job) else 0, weight)

    return tasks


def _verify_round(number: int) -> Stage:
    return Stage(
        f"verify_{number}",
        lambda: partial(decide.verify.verify, round_=number),
        "Compares the texts of candidates exactly, and drops each near-duplicate for its witness."
        if number == 1
        else "Verifies again the documents whose candidates the last round dropped.",
        "verify",
        _by("pairs", lambda job: number <= job.rounds, weight=20 if number == 1 else 2),
        timed_as="verify",
        is_optional=number > 1,
    )


@contextmanager
def _around_task(ctx: Context, work: Workspace, stage: Stage, number: int) -> Iterator[None]:
    job = work.job(DedupJob)
    import_libraries(job.settings)
    with handling_errors(ctx, work, job, stage):
        Recipes(job.settings).require_as_planned(job.crawl.made)
        if job.crawl.documents > _MOST_DOCUMENTS:
            raise DataError(f"It has over {_MOST_DOCUMENTS:,} rows. Make two crawls of it.")
        yield


_STAGES = (
    Stage(
        "make_sort_keys",
        lambda: decide.ranking.make_sort_keys,
        "Gives each row its sort key, unless the setting `keep` is `first`.",
        "exact_copies",
        _by("rows", lambda job: job.settings.sorts_rows),
        timed_as="collapse",
        is_optional=True,
    ),
    Stage(
        "rank_rows",
        lambda: decide.ranking.rank_rows,
        "Sorts the rows by those keys, which gives each its rank.",
        "exact_copies",
        _by("rows", lambda job: job.settings.sorts_rows),
        timed_as="collapse",
        is_optional=True,
    ),
    Stage(
        "send_hashes",
        lambda: decide.copies.send_hashes,
        "Sends the hash of each distinct text to the task for its range of hashes.",
        "exact_copies",
        _by("ranks"),
        timed_as="collapse",
        last_reader_of=lambda: [decide.rows.ROWS_BY_RANK],
    ),
    Stage(
        "find_exact_copies",
        lambda: decide.copies.find_exact_copies,
        "Finds the lake's first document with each hash. All later ones are its exact copies.",
        "exact_copies",
        _by("hashes"),
        timed_as="collapse",
    ),
    Stage(
        "count_band_keys",
        lambda: decide.buckets.count_band_keys,
        "Sets the exact copies aside, and counts the other documents by LSH band key.",
        "buckets",
        _by("ranks"),
        timed_as="bucket",
        last_reader_of=lambda: [decide.rows.SORTED_ROWS, decide.ranking.FURTHER_KEYS_BY_RANK],
    ),
    Stage(
        "bucket",
        lambda: decide.buckets.bucket,
        "Finds the band keys that several documents share, in this crawl or an earlier one.",
        "buckets",
        _by("keys"),
        timed_as="bucket",
        last_reader_of=lambda: [decide.buckets.KEY_COUNTS],
    ),
    Stage(
        "weigh_documents",
        lambda: decide.partitioning.weigh_documents,
        "Groups the documents that share buckets, and estimates the work of verifying them.",
        "buckets",
        _by("ranks"),
        timed_as="bucket",
    ),
    Stage(
        "plan_partitions",
        lambda: decide.partitioning.plan_partitions,
        "Cuts those groups into partitions of equal work, each of which fits in memory.",
        "buckets",
        timed_as="bucket",
    ),
    Stage(
        "assign_partitions",
        lambda: decide.partitioning.assign_partitions,
        "Labels the members of each bucket with their partitions.",
        "buckets",
        _by("ranks"),
        timed_as="bucket",
        last_reader_of=lambda: [
            decide.buckets.BUCKET_POSITIONS,
            decide.buckets.MEMBER_ASKS,
            decide.partitioning.SHARED_KEYS,
        ],
    ),
    Stage(
        "select_windows",
        lambda: decide.windows.select_windows,
        "Sends each partition the members of its documents' buckets that may be candidates.",
        "buckets",
        _by("buckets"),
        timed_as="bucket",
    ),
    Stage(
        "collect_windows",
        lambda: decide.screen.collect_windows,
        "Collects those members for each partition, and asks for their signatures.",
        "buckets",
        _by("pairs"),
        timed_as="bucket",
        last_reader_of=lambda: [
            decide.windows.ENTRIES,
            decide.windows.EARLIER_ENTRIES,
            decide.windows.WINDOWS,
        ],
    ),
    Stage(
        "fetch_signatures",
        lambda: decide.fetching.fetch_signatures,
        "Reads the signatures that the partitions ask for.",
        "verify",
        _by("rows"),
        timed_as="verify",
    ),
    Stage(
        "screen",
        lambda: decide.screen.screen,
        "Compares signatures, and asks for the texts of the pairs that may match.",
        "verify",
        _by("pairs"),
        timed_as="verify",
    ),
    Stage(
        "fetch_texts",
        lambda: decide.fetching.fetch_texts,
        "Reads the texts that the partitions ask for.",
        "verify",
        _by("rows", weight=8),
        timed_as="verify",
    ),
    *map(_verify_round, range(1, MOST_ROUNDS + 1)),
    Stage(
        "finish_verifying",
        lambda: decide.verify.finish_verifying,
        "Verifies the few documents that the rounds have left, until nothing changes.",
        "verify",
        timed_as="verify",
        last_reader_of=lambda: decide.fetching.heaps(),
    ),
    Stage(
        "find_witnesses",
        lambda: decide.witnesses.find_witnesses,
        "Gives each exact copy the witness of its original, or else that original.",
        "verify",
        _by("rows"),
        timed_as="resolve",
    ),
    Stage(
        "index_kept_keys",
        lambda: decide.kept_keys.index_kept_keys,
        "Stores the kept documents' band keys, for later crawls to look up.",
        "verify",
        _by("keys"),
        timed_as="resolve",
        last_reader_of=lambda: [
            decide.rows.ROWS,
            decide.rows.FURTHER_KEYS,
            decide.buckets.MEMBERS,
            decide.buckets.MEMBER_KEYS,
            decide.kept_keys.KEPT_KEYS,
        ],
    ),
    Stage(
        "name_witnesses",
        lambda: decide.witnesses.name_witnesses,
        "Looks up the id and the URL of each witness.",
        "verify",
        _by("rows"),
        timed_as="resolve",
    ),
    Stage(
        "write_decisions",
        lambda: decide.resolve.write_decisions,
        "Writes one decision for each row.",
        "verify",
        _by("rows"),
        timed_as="resolve",
    ),
    Stage(
        "record_decisions",
        lambda: decide.resolve.record_decisions,
        "Ends the job. Readers see the decisions once they are published.",
        "verify",
        timed_as="resolve",
    ),
)
DECIDE = JobKind(__name__, "decide", _STAGES, _around_task)
