"""Verify: apply the rule in all partitions in parallel, in rounds, until no document flips.

The first document is right after one round, and so by induction on rank the state in which
nothing flips is the one that a single walk through the crawl would reach.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.decide.crowded_copies import UNSEEN_COPY, crowded_copies, unseen_copies
from crawlsift.pipeline.decide.deciding import Deciding
from crawlsift.pipeline.decide.outcomes import Visits
from crawlsift.pipeline.decide.partition import DROPS, NOTICE, NOTICES, Partition
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records
from crawlsift.runner.sorting import groups, stable_order


def verify(ctx: Context, work: Workspace, task: int, round_: int) -> dict[str, int]:
    deciding = Deciding.of(ctx, work)
    walk = _Walk(deciding, [task], round_ - 1)
    before = walk.comparisons
    walk.visit(deciding.partitions_of(task), round_)
    left = np.concatenate([np.empty(0, NOTICE), *(n for ns in walk.news.values() for n in ns)])
    to = deciding.task_of(left["watcher"])
    NOTICES.of(round_).write(work, task, left, to, len(deciding.tasks))
    work.save(f"visits_{round_}-{task}", walk.visits())
    return {"comparisons": walk.comparisons - before, "notices": len(left)}


def finish_verifying(ctx: Context, work: Workspace, task: int) -> dict[str, int]:
    """A chain needs as many rounds as it has links, so one task takes the few that are left."""
    deciding = Deciding.of(ctx, work)
    round_ = deciding.job.rounds
    walk = _Walk(deciding, deciding.tasks, round_)
    crowded = crowded_copies(deciding)
    while walk.news or walk.finds_other_copies(crowded):
        round_ += 1
        walk.visit(deciding.partitions, round_)
    work.save("visits", walk.visits())
    return {"comparisons": walk.comparisons, "rounds": round_}


class _Walk:
    """Takes up some tasks' partitions where a round has left them."""

    def __init__(self, deciding: Deciding, tasks: Iterable[int], round_: int) -> None:
        self._deciding = deciding
        self.comparisons = 0
        self.last: dict[int, int] = {}
        self.news: dict[int, list[Records]] = defaultdict(list)
        self._copies = np.empty(0, UNSEEN_COPY)
        self._changed_copies = self._copies
        for task in tasks if round_ else ():
            visits = deciding.work.require(f"visits_{round_}-{task}", Visits)
            self.last |= visits.last
            self.comparisons += visits.comparisons
            self._hear(NOTICES.of(round_).read(deciding.work, task, deciding.tasks))

    def _hear(self, notices: Records) -> None:
        notices = notices.take(stable_order(notices["watcher"]))
        starts, _ = groups(notices["watcher"])
        for some in np.split(notices, starts)[1:]:
            self.news[int(some["watcher"][0])].append(some)

    def visit(self, partitions: range, round_: int) -> None:
        for number in partitions:
            if number in self.news or number not in self.last:
                partition = Partition(self._deciding, number, self.last.get(number, 0))
                copies, changed = (
                    each[each["partition"] == number]
                    for each in (self._copies, self._changed_copies)
                )
                self._hear(
                    partition.visit(round_, self.news.pop(number, []), copies, changed["rank"])
                )
                self.last[number] = round_
                self.comparisons += partition.comparisons

    def finds_other_copies(self, crowded: Records) -> bool:
        """Than it has told the partitions of. Those that this concerns get a visit."""
        if not len(crowded):
            return False
        deciding, visits = (
            self._deciding,
            [f"{partition}-{last}" for partition, last in self.last.items()],
        )
        drops = (DROPS.read(deciding.work, task, visits) for task in deciding.tasks)
        dropped = [np.intersect1d(some["doc_id"], crowded["doc_id"]) for some in drops]
        copies = unseen_copies(crowded, np.concatenate(dropped))
        self._changed_copies, self._copies = np.setxor1d(copies, self._copies), copies
        self.news |= {
            partition: [] for partition in np.unique(self._changed_copies["partition"]).tolist()
        }
        return bool(self.news)

    def visits(self) -> Visits:
        return Visits(last=self.last, comparisons=self.comparisons)
