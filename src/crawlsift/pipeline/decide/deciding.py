"""What the tasks of one job share: how documents are numbered, and whose share each is.

A document has two numbers, which count through the earlier crawls and hold for this job alone.
Its *location* follows the order in which documents lie in the lake, and its *spot* their rank.
Under `keep = first` the two are the same.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crawlsift.lake.corpus import Corpus
from crawlsift.lake.runs import stretches
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.measures import Measures
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.decide.job import DedupJob
from crawlsift.runner.run import Run
from crawlsift.runner.sorting import find
from crawlsift.runner.shuffle import RecordShuffle

HASH_SPACE, KEY_SPACE = 2**64, 2**63
NOBODY = -1
HOME_COUNT = RecordShuffle("home_count", np.dtype(np.int64))


class Deciding:
    def __init__(self, run: Run, work: Workspace) -> None:
        job = work.job(DedupJob)
        self.run, self.work, self.job, self.lake = run, work, job, run.lake
        self.tasks = range(job.partitions)
        crawls = [*(entry.crawl for entry in job.earlier), job.crawl]
        self.corpus = Corpus(run.lake, job.settings, crawls, [e.decision for e in job.earlier])
        self.first = self.corpus.starts[-2]
        """Both numbers of the crawl's first document."""
        self.share = max(-(-job.crawl.documents // job.partitions), 1)
        self.is_ranked = job.settings.sorts_rows

    @classmethod
    def of(cls, run: Run, work: Workspace) -> "Deciding":
        return work.shared(cls, run, work)

    @cached_property
    def measures(self) -> Measures:
        return Measures(self.job.settings)

    def locations(self, task: int) -> Numbers:
        """The task's share of the crawl's rows."""
        start = self.first + task * self.share
        return np.arange(start, min(start + self.share, len(self.corpus)))

    def holder(self, locations: Numbers, blocks: int = 1) -> Numbers:
        """The task that reads each. Earlier crawls go round the tasks in shares of this one's size.

        With more `blocks` to a share, a stretch of long pages is no one task's burden.
        """
        return (locations - self.first) // -(-self.share // blocks) % len(self.tasks)

    def is_due(self, locations: Numbers) -> NDArray[np.bool_]:
        """Whether each has to be decided, or else keeps the fate that it had."""
        if not self.job.narrowing:
            return np.ones(len(locations), np.bool_)
        with self.lake.parquet(self.job.narrowing.due) as stored:
            return np.isin(locations - self.first, stored.read(use_threads=False)["doc"])

    def key_bounds(self, keys: NDArray[np.uint64], space: int) -> Numbers:
        """Where each task's range begins in `keys`, which ascend; and then their count."""
        lows = np.array([space * task // len(self.tasks) for task in self.tasks], np.uint64)
        return np.append(np.searchsorted(keys, lows), len(keys))

    def met(self, kind: str, keys: NDArray[np.uint64]) -> Iterator[tuple[Any, dict[str, Any]]]:
        """The rows of earlier crawls' runs that have one of `keys`, which ascend.

        Each stretch of them comes with the first number of its crawl.
        """
        for entry, first in zip(self.job.earlier, self.corpus.starts, strict=False):
            for some in stretches(self.lake, kind, getattr(entry.decision, kind), keys):
                self.run.checkpoint()
                if len(rows := find(keys, some["key"])[0]):
                    yield np.int64(first), {name: column[rows] for name, column in some.items()}

    @cached_property
    def homes(self) -> range:
        """A home is as many documents as are verified together."""
        return range(int(HOME_COUNT.load(self.work, 0)[0]))

    def homes_of(self, task: int) -> range:
        start, stop = (-(-n * len(self.homes) // len(self.tasks)) for n in (task, task + 1))
        return range(start, stop)

    def task_of(self, homes: NDArray[Any]) -> Numbers:
        return homes.astype(np.int64) * len(self.tasks) // len(self.homes)
