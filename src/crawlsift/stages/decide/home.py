"""Applying the rule to the documents of one home, given what is known so far of its guests.

A guest is a member of their windows who is decided in another home. It counts as kept until word
comes, and then only the documents that the news can affect are decided again.
"""

from contextlib import ExitStack
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np

from crawlsift.engine.exchange import Records, records_of
from crawlsift.engine.sorting import find, stable_order
from crawlsift.lake.rows import Piece, array_of
from crawlsift.measures.measure import Take
from crawlsift.measures.registry import COPY, JACCARD
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.stages.decide.candidates import (
    MOST_VERIFIED,
    WINDOW,
    Buckets,
    buckets_of,
    choose_stretch,
    compiled,
    scratch_for,
)
from crawlsift.stages.decide.deciding import NOBODY, Deciding
from crawlsift.stages.decide.fetched import Fetched
from crawlsift.stages.decide.fetching import TEXTS
from crawlsift.stages.decide.rule import Fates, Trial, decide
from crawlsift.stages.decide.screen import DOCUMENT, SEAT, WATCH, screen_of

NOTICE = np.dtype([("spot", "i8"), ("watcher", "i4"), ("dropped", "?")])
_SCORES = [("score", "f8"), ("jaccard", "f8"), ("measure", "u1")]
DROP = np.dtype([("location", "i8"), ("witness", "i8"), *_SCORES])
_FATE = np.dtype([*_SCORES, ("witness", "i4"), ("dropped", "?"), ("is_crowded", "?")])
_CANDIDATE = np.dtype(np.int32)
# Longer stretches build hardly any set less often, and cost fresh memory.
_STRETCH_WORDS = 6_000_000
# A chain of flips takes a pass for each link, unless all that follow are decided again.
_MOST_NARROW_PASSES = 4


class Home:
    """One visit. `last` is the round of the one before, or 0."""

    def __init__(self, deciding: Deciding, number: int, last: int) -> None:
        self.comparisons = 0
        self._deciding, self._number, self._last = deciding, number, last
        self._documents = deciding.post("documents").kept(number, DOCUMENT)
        self._is_own = np.append(self._documents["home"] == number, False)
        self._measures = deciding.measures
        self._fates = self._fates_so_far()
        self._arenas: dict[int, list[Any]] = {}
        self._held = ExitStack()

    def visit(self, round_: int, notices: list[Records]) -> Records:
        """Takes the news in, and returns what other homes have to hear in turn."""
        dropped = self._fates.dropped
        before = dropped.copy()
        for some in notices:
            dropped[np.searchsorted(self._documents["spot"], some["spot"])] = some["dropped"]
        due = self._affected(before) if self._last else self._is_own
        with self._held:
            for passes in count(1):
                if not due.any():
                    break
                if passes > _MOST_NARROW_PASSES:
                    due = self._is_own & np.logical_or.accumulate(due)
                assumed = dropped.copy()
                self._decide(np.flatnonzero(due))
                # Those just decided came after every flip that matters to them.
                others = self._is_own & ~due
                due = others & self._affected(assumed) if others.any() else others
            self._add_jaccards()
        self._save(round_)
        return self._notices(np.flatnonzero((dropped != before) & self._is_own))

    def _affected(self, assumed: Flags) -> Flags:
        fates = self._fates
        gone, back = fates.dropped & ~assumed, assumed & ~fates.dropped
        affected: Flags = gone[fates.witness]  # NOBODY is the last, who never changes
        crowded = np.flatnonzero(fates.is_crowded)
        affected[crowded] |= gone[fates.candidates[crowded]].any(axis=1)
        if back.any():
            for buckets in self._buckets:
                affected[_followers(buckets, back)] = True
        affected &= self._is_own
        return affected

    def _decide(self, due: Numbers) -> None:
        """What the measures load is held for a stretch of the documents at a time."""
        fates, size = self._fates, len(self._is_own)
        fates.dropped[due], fates.witness[due], fates.is_crowded[due] = False, NOBODY, False
        fates.jaccard[due] = np.nan
        walk = compiled(decide, [screen for screen, _ in self._screens])
        while len(due):
            self._deciding.run.checkpoint()
            stop, needs = self._stretch_of(due)
            now, due = due[:stop][np.logical_or.reduce(needs)[due[:stop]]], due[stop:]
            if len(now):
                trials = []
                for n, (screen, _) in enumerate(self._screens):
                    room = partial(self._room, n)
                    loaded = self._measures.all[n].load(screen, needs[n], self._read_texts, room)
                    trials.append(Trial(self._buckets[n], screen, loaded, scratch_for(size)))
                self.comparisons += walk(tuple(trials), now, fates)

    def _stretch_of(self, due: Numbers) -> tuple[int, list[Flags]]:
        """How many of `due` all measures can load for, and whom each needs for that."""
        size = len(self._is_own)

        def reach(number: int, docs: Numbers) -> tuple[int, Flags]:
            screen, costs = self._screens[number]
            if costs is None:
                return len(docs), np.ones(size, np.bool_)
            needed, choose = np.zeros(size, np.bool_), compiled(choose_stretch, [screen])
            arguments = screen, costs, self._stretch, needed, scratch_for(size)
            return choose(self._buckets[number], docs, self._fates.dropped, *arguments), needed

        reached: list[tuple[int, Flags]] = []
        for number in range(len(self._screens)):
            reached.append(reach(number, due))
            due = due[: reached[-1][0]]
        return len(due), [
            needed if stop == len(due) else reach(number, due)[1]
            for number, (stop, needed) in enumerate(reached)
        ]

    def _add_jaccards(self) -> None:
        fates, names = self._fates, self._measures.names
        new = np.flatnonzero(fates.dropped & self._is_own & np.isnan(fates.jaccard))
        is_known = fates.measure[new] == names.index(JACCARD)
        if COPY in names and len(new):
            # In a crowd, a later measure may meet a copy that the first has missed.
            hashes = self._screens[names.index(COPY)][0].halves
            is_copy = (hashes[new] == hashes[fates.witness[new]]).all(axis=1)
            fates.measure[new[is_copy]], fates.score[new[is_copy]] = names.index(COPY), 1
            is_known |= is_copy
        fates.jaccard[new[is_known]] = fates.score[new[is_known]]
        if len(new := new[~is_known]):
            from crawlsift.measures.pairs import jaccards

            features = self._deciding.job.settings.features
            witnesses = fates.witness[new].astype(np.int64)
            fates.jaccard[new] = jaccards(new, witnesses, self._read_texts, features)

    @cached_property
    def _stretch(self) -> int:
        """The words that each measure may load at once."""
        loading = sum(costs is not None for _, costs in self._screens)
        return min(_STRETCH_WORDS, self._deciding.job.array_bytes // 8 // max(loading, 1))

    @cached_property
    def _buckets(self) -> list[Buckets]:
        posts = (self._deciding.post(f"seats_{n}") for n in range(len(self._measures.all)))
        return [buckets_of(post.kept(self._number, SEAT), len(self._is_own)) for post in posts]

    @cached_property
    def _screens(self) -> list[tuple[Any, Numbers | None]]:
        numbers = range(len(self._measures.all))
        return [screen_of(self._deciding, n, self._number, self._documents) for n in numbers]

    @cached_property
    def _is_at_hand(self) -> Flags:
        return self._deciding.corpus.is_at_hand(self._documents["location"])

    @cached_property
    def _fetched(self) -> Fetched:
        locations = self._documents["location"][~self._is_at_hand]
        return self._held.enter_context(Fetched(self._deciding, TEXTS, self._number, locations))

    def _read_texts(self, wanted: Numbers, take: Take) -> None:
        locations, is_at_hand = self._documents["location"], self._is_at_hand[wanted]
        if not is_at_hand.all():
            away = np.flatnonzero(~self._is_at_hand)
            among = away.searchsorted(wanted[~is_at_hand])
            self._fetched.read(among, lambda texts, some: take(texts, away[some]))
        docs = wanted[is_at_hand]
        docs = docs[stable_order(locations[docs])]

        def give(piece: Piece) -> None:
            take(array_of(piece.read(), "text"), docs[piece.start : piece.stop])

        self._deciding.run.side_by_side(give, self._deciding.corpus.at_hand(locations[docs]))

    def _room(self, measure: int, words: int) -> Any:
        """Borrowed from the run for the visit, since fresh pages are dear."""
        if measure not in self._arenas:
            idle = self._deciding.run.idle_arenas
            try:
                self._arenas[measure] = idle.pop()
            except IndexError:
                self._arenas[measure] = [np.empty(2 * self._stretch, np.uint64)]
            self._held.callback(idle.append, self._arenas[measure])
        arena = self._arenas[measure]
        if len(arena[0]) < words:
            arena[0] = np.empty(words, np.uint64)
        return arena[0]

    def _fates_so_far(self) -> Fates:
        size, name = len(self._is_own), f"{self._number}-{self._last}"
        candidates = np.empty((size, MOST_VERIFIED * len(self._measures.all)), _CANDIDATE)
        if self._last:
            saved = self._deciding.post("fates").kept(name, _FATE)
            rows = self._deciding.post("candidates").kept(name, _CANDIDATE)
            candidates[saved["is_crowded"]] = rows.reshape(-1, candidates.shape[1])
        else:
            saved = np.zeros(size, _FATE)
            saved["witness"], saved["dropped"][-1] = NOBODY, True
        columns = {field: saved[field].copy() for field in _FATE.names or ()}
        return Fates(**columns, candidates=candidates)

    def _save(self, round_: int) -> None:
        """Under the round's name, so that a task that runs again disturbs no later round."""
        deciding, fates, name = self._deciding, self._fates, f"{self._number}-{round_}"
        if len(deciding.homes) > 1:
            saved = records_of(_FATE, len(fates.dropped), **fates._asdict())
            deciding.post("fates").keep(name, saved)
            deciding.post("candidates").keep(name, fates.candidates[fates.is_crowded].ravel())
        own, locations = np.flatnonzero(fates.dropped & self._is_own), self._documents["location"]
        fields = {"location": locations[own], "witness": locations[fates.witness[own]]}
        fields |= {name: getattr(fates, name)[own] for name, _ in _SCORES}
        drops = records_of(DROP, len(own), **fields)
        holders = deciding.holder(drops["location"])
        deciding.post("drops").deal(name, drops, holders, len(deciding.tasks))

    def _notices(self, flipped: Numbers) -> Records:
        deciding = self._deciding
        watchers = deciding.homes if len(flipped) else ()
        watches = deciding.post("watches").records(self._number, watchers, WATCH)
        told, which = find(self._documents["spot"][flipped], watches["spot"])
        fields = {name: watches[name][told] for name in ("spot", "watcher")}
        return records_of(NOTICE, len(told), **fields, dropped=self._fates.dropped[flipped[which]])


def _followers(buckets: Buckets, docs: Flags) -> Numbers:
    """At least all that have one of these in a window."""
    member, position = buckets.member, buckets.position
    entries = np.arange(len(member))
    is_one = docs[member]
    latest = np.maximum.accumulate(np.where(is_one, entries, NOBODY))
    in_head = np.maximum.accumulate(np.where(is_one & (position < WINDOW), entries, NOBODY))
    starts, entries = buckets.bucket_start[1:], entries[1:]
    reached = (in_head[:-1] >= starts) | (latest[:-1] >= np.maximum(starts, entries - WINDOW))
    return np.asarray(member[1:][reached], np.int64)
