"""What the tasks of one job share: how documents are numbered, and which task has each.

A document has two numbers, which count through the earlier crawls and hold for this job alone.
Its *doc_id* follows the order in which documents lie in the lake, and its *rank* their rank.
Under `keep = first` the two are the same.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crawlsift.lake.corpus import Corpus
from crawlsift.lake.key_index import look_up
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.measures import Measures
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.decide.job import DedupJob
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import RecordShuffle
from crawlsift.runner.sorting import find

HASH_SPACE, KEY_SPACE = 2**64, 2**63
NOBODY = -1
PARTITION_COUNT = RecordShuffle("partition_count", np.dtype(np.int64))


class Deciding:
    def __init__(self, ctx: Context, work: Workspace) -> None:
        job = work.job(DedupJob)
        self.ctx, self.work, self.job, self.lake = ctx, work, job, ctx.lake
        ctx.lake.read_through(job.reference_lakes)
        self.tasks = range(job.tasks)
        crawls = [*(entry.crawl for entry in job.earlier), job.crawl]
        self.corpus = Corpus(ctx.lake, job.settings, crawls, [e.decision for e in job.earlier])
        self.first = self.corpus.starts[-2]
        """Both numbers of the crawl's first document."""
        self.rows_per_task = max(-(-job.crawl.documents // job.tasks), 1)
        self.is_ranked = job.settings.sorts_rows

    @classmethod
    def of(cls, ctx: Context, work: Workspace) -> "Deciding":
        return work.shared(cls, ctx, work)

    @cached_property
    def measures(self) -> Measures:
        return Measures(self.job.settings)

    def doc_ids(self, task: int) -> Numbers:
        """The task's range of rows."""
        start = self.first + task * self.rows_per_task
        return np.arange(start, min(start + self.rows_per_task, len(self.corpus)))

    def holder(self, doc_ids: Numbers, blocks: int = 1) -> Numbers:
        """The task that reads each. Earlier crawls go round the tasks in ranges of this one's size.

        With more `blocks` to a task, a run of long pages is no one task's burden.
        """
        return (doc_ids - self.first) // -(-self.rows_per_task // blocks) % len(self.tasks)

    def is_due(self, doc_ids: Numbers) -> NDArray[np.bool_]:
        """Whether each has to be decided, or else keeps the decision that it had."""
        if not self.job.narrowing:
            return np.ones(len(doc_ids), np.bool_)
        with self.lake.parquet(self.job.narrowing.due) as stored:
            return np.isin(doc_ids - self.first, stored.read(use_threads=False)["doc"])

    def key_bounds(self, keys: NDArray[np.uint64], space: int) -> Numbers:
        """Where each task's range begins in `keys`, which ascend; and then their count."""
        lows = np.array([space * task // len(self.tasks) for task in self.tasks], np.uint64)
        return np.append(np.searchsorted(keys, lows), len(keys))

    def met(self, kind: str, keys: NDArray[np.uint64]) -> Iterator[tuple[Any, dict[str, Any]]]:
        """The rows of earlier crawls' key indexes that have one of `keys`, which ascend.

        Each batch of them comes with the first number of its crawl.
        """
        for entry, first in zip(self.job.earlier, self.corpus.starts, strict=False):
            for some in look_up(self.lake, kind, getattr(entry.decision, kind), keys):
                self.ctx.checkpoint()
                if len(rows := find(keys, some["key"])[0]):
                    yield np.int64(first), {name: column[rows] for name, column in some.items()}

    @cached_property
    def partitions(self) -> range:
        """A partition is as many documents as are verified together."""
        return range(int(PARTITION_COUNT.load(self.work, 0)[0]))

    def partitions_of(self, task: int) -> range:
        start, stop = (-(-n * len(self.partitions) // len(self.tasks)) for n in (task, task + 1))
        return range(start, stop)

    def task_of(self, partitions: NDArray[Any]) -> Numbers:
        return partitions.astype(np.int64) * len(self.tasks) // len(self.partitions)
