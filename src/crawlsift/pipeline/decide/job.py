"""What the tasks that decide one crawl are told, and which crawl is next."""

import math
from itertools import takewhile

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Crawl, Decided, Part, Record, StoredSettings, fingerprint
from crawlsift.measures.registry import usual_keys
from crawlsift.pipeline.backlog import backlog_of
from crawlsift.runner.context import Context

MOST_ROUNDS = 4
_USUAL_BANDS = 21
# Of `Context.array_bytes`. The stages that sort keys take about three times as much in all.
_BYTES_PER_KEY = 36
_WORTH_A_THREAD = 10_000
# Passing over so many earlier documents takes about as long as deciding one.
_HISTORY_PER_DOCUMENT = 100


class Narrowing(Record):
    """Of a crawl that was decided before an earlier one changed. Most of its decisions stand."""

    before: list[Part]
    due: Blob
    """The `doc` of the others, ascending. None shares a key with one whose decision stands."""


def narrow_down(lake: Lake, decision: str, narrowing: Narrowing) -> None:
    lake.remember(fingerprint("narrowing", decision), narrowing)


def narrowing_of(lake: Lake, decision: str) -> Narrowing | None:
    return lake.recall(fingerprint("narrowing", decision), Narrowing)


class DedupJob(Record):
    """Decide one crawl."""

    settings: StoredSettings
    fingerprint: str
    crawl: Crawl
    earlier: list[Decided]
    """The crawls that it is compared with, in rank order."""
    tasks: int
    """How many tasks each mapped stage has."""
    array_bytes: int
    """What a task may spend on each of the large things that it holds."""
    narrowing: Narrowing | None = None
    reference_lakes: list[str] = []
    """In which the files of the first of `earlier` lie."""
    keeps_all: bool = False
    """Whether the crawl is a reference, of which only exact copies are found."""
    is_final: bool = False
    """Whether no crawl will ever be compared with this one, so that it need store no keys."""
    needs_contexts: bool = False
    """For the second check, if it is on and any row of the crawl has one."""

    @property
    def rounds(self) -> int:
        """Of verifying in parallel. Each leaves a small part of the one before to be redone."""
        return min(max(self.tasks.bit_length() - 2, 2), self.tasks, MOST_ROUNDS)


def next_stale(ctx: Context, at_once: int = 1, expects_more: bool = True) -> DedupJob | None:
    """None when all are decided, or when an ingest has to sign some first.

    `at_once` is how many of the job's tasks will share the run's memory.
    """
    now = backlog_of(ctx.lake)
    if now.unsigned or not now.undecided:
        return None
    name, wanted = next(iter(now.undecided.items()))
    crawl = now.state.crawls[name]
    before = set(takewhile(name.__ne__, now.settings.ranking(now.state.crawls)))
    compared = now.decided if now.settings.compares_crawls else []
    earlier = [entry for entry in compared if entry.crawl.name in before]
    references = ctx.lake.references
    if references and now.settings.scope == "crawl":
        earlier = [entry for entry in now.decided if entry.crawl.name in references.sources]
    earlier = [] if name in references.sources else [*references.decided, *earlier]
    history = sum(entry.decision.counts["kept"] for entry in earlier)
    tasks = _task_count(ctx, crawl.documents, history, usual_keys(now.settings), at_once)
    return DedupJob(
        settings=now.settings,
        fingerprint=wanted,
        crawl=crawl,
        earlier=earlier,
        tasks=tasks,
        array_bytes=ctx.array_bytes // min(at_once, tasks),
        narrowing=narrowing_of(ctx.lake, wanted),
        reference_lakes=references.lakes,
        keeps_all=name in references.sources,
        is_final=ctx.lake.is_scratch and not expects_more and len(now.undecided) == 1,
        needs_contexts=now.settings.keep_distinct and ctx.lake.shard_index(crawl).has_contexts,
    )


def _task_count(ctx: Context, documents: int, history: int, keys: int, at_once: int) -> int:
    to_fit = documents * max(keys, _USUAL_BANDS // 2) * _BYTES_PER_KEY / ctx.array_bytes
    idle = max(min(at_once, ctx.free_threads()), ctx.parallel_tasks)
    wanted = max(
        documents / ctx.partition_documents,
        history / _HISTORY_PER_DOCUMENT / ctx.partition_documents,
        to_fit * at_once if to_fit > 1 else 1,
        min(idle, documents // _WORTH_A_THREAD),
    )
    return min(math.ceil(wanted), max(documents, 1), ctx.most_tasks)
