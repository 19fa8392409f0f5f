"""Give published results their new fingerprints, for as long as they provably stand.

A late, changed or removed crawl makes all later results stale. Going through the crawls in rank
order, each that has been made again adds its *change* from what is published, and each stale one
that no change reaches is carried over with its files. The first that one reaches is left to a job,
with a note of which of its documents are affected.
Changes and carried results are noted in the lake, so any process can go on.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from crawlsift.errors import CrawlsiftError
from crawlsift.lake.records import Blob, Crawl, Decided, Record, State, blobs, fingerprint
from crawlsift.lake.results import Recipes
from crawlsift.pipeline.backlog import Backlog, backlog_of, publishable
from crawlsift.runner.context import Context
from crawlsift.settings import Settings

if TYPE_CHECKING:
    from crawlsift.pipeline.carry.changes import Changes


class Carried(NamedTuple):
    decisions: list[str]
    cuts: list[str]


class _Change(Record):
    file: Blob | None = None
    rows: int | None
    """None for too many."""


def carry_over(ctx: Context, before: str | None = None) -> Carried:
    """Call it before looking for the next job. `before` limits it to those that rank before it."""
    carried = Carried([], [])
    state, settings = ctx.lake.state(), ctx.lake.settings()
    if not _has_another_past(state, settings):
        return carried

    from crawlsift.pipeline.carry.cuts import CutChanges
    from crawlsift.pipeline.carry.decisions import DecisionChanges

    now = backlog_of(ctx.lake, state, settings)
    # A superseded file that is damaged cannot be made again, and a job does not need it.
    with ctx.timed("carry"), suppress(CrawlsiftError):
        if now.undecided and not now.unsigned:
            carried.decisions.extend(_Pass(DecisionChanges(ctx, settings), now).carry(before))
        if now.untrimmed and not now.unsigned and len(carried.decisions) == len(now.undecided):
            now = backlog_of(ctx.lake, state, settings) if carried.decisions else now
            carried.cuts.extend(_Pass(CutChanges(ctx, settings), now).carry(before))
    return carried


def _has_another_past(state: State, settings: Settings) -> bool:
    """Whether a published crawl is stale, and for no change of settings or release."""
    published = [entry.crawl for entry in state.published.crawls]
    crawls = publishable(state, settings)[: len(published)]
    if settings.scope != "lake" or crawls == published:
        return False
    names = [crawl.name for crawl in published]
    if settings.ranking(names) != names:
        return False
    made = Recipes(settings).of_decisions(published)
    return made == [entry.decision.fingerprint for entry in state.published.crawls]


class _Pass:
    def __init__(self, changes: "Changes", now: Backlog) -> None:
        self._changes, self._now, self._lake = changes, now, changes.ctx.lake
        self._published = {entry.crawl.name: entry for entry in now.state.published.crawls}
        self._decided = {entry.crawl.name: entry for entry in now.decided}
        self._is_sound: Callable[[Record], bool] = self._lake.inventory()
        self._files: list[Blob] = []
        self._rows = 0

    def carry(self, before: str | None) -> Iterator[str]:
        changes, stale = self._changes, self._changes.stale(self._now)
        waiting: list[str] = []
        settings = changes.settings
        ranked = settings.ranking({*self._published, *self._decided, *stale})
        for name in changes.ctx.until_stopped(ranked):
            if before is not None and not settings.ranks_before(name, before):
                return
            if name not in stale:
                waiting.append(name)
                continue
            old, crawl = self._published.get(name), self._now.state.crawls[name]
            if not (old and self._is_as_was(old, crawl)):
                return
            if not all(map(self._add_change, waiting)):
                return
            if changes.reach(self._files, old, crawl):
                changes.narrow(old, crawl, stale[name])
                return
            waiting.clear()
            result = changes.result(old)
            assert result
            self._lake.remember(stale[name], result.model_copy(update={"fingerprint": stale[name]}))
            yield name

    def _is_as_was(self, old: Decided, crawl: Crawl) -> bool:
        is_same = self._changes.is_same(old, crawl, self._decided.get(crawl.name))
        return is_same and self._is_usable(old)

    def _is_usable(self, entry: Decided) -> bool:
        result = self._changes.result(entry)
        return result is not None and self._is_sound(result)

    def _add_change(self, name: str) -> bool:
        """False if it cannot be told, or is too much."""
        old, new = self._published.get(name), self._decided.get(name)
        if old and not self._is_usable(old):
            return False
        if old and new and self._changes.is_same(old, new.crawl, new):
            was, now = (blobs(self._changes.result(entry)) for entry in (old, new))
            if list(was) == list(now):
                return True
        sides = [entry and self._changes.result(entry) for entry in (old, new)]
        noted_as = fingerprint("change", *(side and side.fingerprint for side in sides))
        if not (change := self._lake.recall(noted_as, _Change)):
            if not all(map(self._is_sound, self._changes.inputs(old, new))):
                return False
            file, rows = self._changes.store(old, new)
            self._lake.remember(noted_as, change := _Change(file=file, rows=rows))
        if change.rows is None:
            return False
        self._files += filter(None, [change.file])
        self._rows += change.rows
        return self._changes.can_hold(self._rows)
