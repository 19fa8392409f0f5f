"""Applying the rule to the documents of one partition, given what is known so far of its guests.

A guest is a member of their windows who is decided in another partition. It counts as kept until
word comes, and then only the documents that the news can affect are decided again.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np

from crawlsift.measures.judging import Judge, as_compared
from crawlsift.measures.pairs import jaccards
from crawlsift.measures.registry import COPY, JACCARD, KEY, WHOLE
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.pipeline.decide.attempts import JUDGED, Attempts, no_attempts, settle
from crawlsift.pipeline.decide.candidates import (
    MOST_VERIFIED,
    WINDOW,
    Buckets,
    buckets_of,
    choose_batch,
    compiled,
    scratch_for,
)
from crawlsift.pipeline.decide.deciding import NOBODY, Deciding
from crawlsift.pipeline.decide.partition_texts import PartitionTexts
from crawlsift.pipeline.decide.rule import Decisions, Trial, decide
from crawlsift.pipeline.decide.screen import (
    DOCUMENTS,
    MEMBERSHIPS,
    WATCHES,
    screen_of,
)
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.runner.sorting import find, stable_order
from crawlsift.text.pairing import Pages
from crawlsift.text.reasons import Reason

NOTICE = np.dtype([("rank", "i8"), ("watcher", "i4"), ("dropped", "?")])
_SCORES = [("score", "f8"), ("jaccard", "f8"), ("measure", "u1")]
DROP = np.dtype([("doc_id", "i8"), ("witness", "i8"), *_SCORES])
CLOSE = np.dtype(
    [("doc_id", "i8"), ("other", "i8"), ("measure", "u1"), ("score", "f8"), ("reason", "u1")]
)
_DECISION = np.dtype([*_SCORES, ("witness", "i4"), ("dropped", "?"), ("is_crowded", "?")])
_CANDIDATE = np.dtype(np.int32)
# Longer batches build hardly any set less often, and cost fresh memory.
_BATCH_WORDS = 6_000_000
# A chain of flips takes a pass for each link, unless all that follow are decided again.
_MOST_NARROW_PASSES = 4
# Beyond so many texts loaded for each document decided, guessing is worth a thought.
_WASTEFUL_LOADS = 4

SAVED_DECISIONS = RecordShuffle("saved_decisions", _DECISION)
"""These three are what a partition keeps from one round to the next."""
SAVED_CANDIDATES = RecordShuffle("saved_candidates", _CANDIDATE)
SAVED_CLOSE_PAIRS = RecordShuffle("saved_close_pairs", JUDGED)
DROPS = RecordShuffle("drops", DROP)
"""To the task that has the dropped row."""
CLOSE_PAIRS = RecordShuffle("close_pairs", CLOSE)
NOTICES = RecordShuffle("notices", NOTICE)
"""After each round, to the partitions that watch a document whose status changed."""


class Partition:
    """One visit. `last` is the round of the one before, or 0."""

    def __init__(self, deciding: Deciding, number: int, last: int) -> None:
        self.comparisons = 0
        self._deciding, self._number, self._last = deciding, number, last
        self._documents = DOCUMENTS.load(deciding.work, number)
        self._is_own = np.append(self._documents["partition"] == number, False)
        self._measures = deciding.measures
        self._decisions = self._decisions_so_far()
        self._arenas: dict[int, list[Any]] = {}
        self._held = ExitStack()
        self._texts = PartitionTexts(deciding, number, self._documents["doc_id"], self._held)
        self._judge = Judge(deciding.job.settings, self._measures)
        self._close = np.empty(0, JUDGED)
        """The kept documents that the judge has saved."""
        if last:
            self._close = SAVED_CLOSE_PAIRS.load(deciding.work, f"{number}-{last}")
        self._copies: Numbers = np.empty(0, np.int64)

    def visit(
        self, round_: int, notices: list[Records], copies: Records, also_due: Numbers
    ) -> Records:
        """Takes the news in, and returns what other partitions have to hear in turn.

        `copies` are known as such from elsewhere, and `also_due` has ranks.
        """
        self._copies = np.searchsorted(self._documents["rank"], copies["rank"])
        dropped = self._decisions.dropped
        before = dropped.copy()
        for some in notices:
            dropped[np.searchsorted(self._documents["rank"], some["rank"])] = some["dropped"]
        due = self._affected(before) if self._last else self._is_own.copy()
        due[np.searchsorted(self._documents["rank"], also_due)] = True
        due |= self._guessed()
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
        self._save(round_, copies["witness"])
        news = self._notices(np.flatnonzero((dropped != before) & self._is_own))
        # A notice to itself changes nothing, and brings it a visit in the next round.
        guessed = self._documents["rank"][np.flatnonzero(self._guessed())[:1]]
        own = records_of(NOTICE, len(guessed), rank=guessed, watcher=self._number, dropped=True)
        return np.append(news, own)

    def _guessed(self) -> Flags:
        """Those that count as dropped though they have no witness yet."""
        guessed: Flags = (
            self._is_own & self._decisions.dropped & (self._decisions.witness == NOBODY)
        )
        guessed[self._copies] = False
        return guessed

    def _affected(self, assumed: Flags) -> Flags:
        decisions = self._decisions
        gone, back = decisions.dropped & ~assumed, assumed & ~decisions.dropped
        affected: Flags = gone[decisions.witness]  # NOBODY is the last, who never changes
        crowded = np.flatnonzero(decisions.is_crowded)
        affected[crowded] |= gone[decisions.candidates[crowded]].any(axis=1)
        if back.any():
            for buckets in self._buckets:
                affected[_followers(buckets, back)] = True
        affected &= self._is_own
        return affected

    def _decide(self, due: Numbers) -> None:
        """What the measures load is held for a batch of the documents at a time."""
        decisions = self._decisions
        decisions.dropped[due], decisions.witness[due], decisions.is_crowded[due] = (
            False,
            NOBODY,
            False,
        )
        self._close = self._close[~np.isin(self._close["doc"], np.append(due, self._copies))]
        decisions.jaccard[due] = np.nan
        if len(copies := self._copies):
            decisions.dropped[copies], decisions.measure[copies] = (
                True,
                self._measures.names.index(COPY),
            )
            decisions.score[copies] = decisions.jaccard[copies] = 1
            due = due[~decisions.dropped[due]]
        while len(due):
            self._deciding.ctx.checkpoint()
            stop, needs = self._batch_of(due)
            now, due = due[:stop][np.logical_or.reduce(needs)[due[:stop]]], due[stop:]
            if len(now):
                self._decide_batch(now, needs)
                if self._is_better_to_guess(now, needs):
                    decisions.dropped[due], decisions.jaccard[due] = True, 0
                    return

    def _is_better_to_guess(self, decided: Numbers, needs: list[Flags]) -> bool:
        """In a crowd of near-duplicates, most guests that the first round takes for kept are not.
        It would load all their texts many times over, for decisions that the next round redoes."""
        loaded = (
            need for need, (_, costs) in zip(needs, self._screens, strict=True) if costs is not None
        )
        most_loaded = max(map(np.count_nonzero, loaded), default=0)
        if self._last or most_loaded <= _WASTEFUL_LOADS * len(decided):
            return False
        partitions, task_of = self._documents["partition"], self._deciding.task_of
        awaits_news = (
            task_of(partitions[partitions != NOBODY]) != task_of(np.array(self._number))
        ).any()
        return bool(awaits_news and self._decisions.dropped[decided].mean() > 0.5)

    def _decide_batch(self, docs: Numbers, needs: list[Flags]) -> None:
        decisions, size, names = self._decisions, len(self._is_own), self._measures.names
        trials = []
        for n, (screen, _) in enumerate(self._screens):
            room = partial(self._room, n)
            loaded = self._measures.all[n].load(screen, needs[n], self._texts.read, room)
            supersedes = names[n] == KEY and self._deciding.job.settings.supersedes
            absent = np.arange(size) == size - 1 if supersedes else decisions.dropped
            fields = (
                scratch_for(size),
                absent,
                self._judge.has_a_say(names[n]),
                self._judge.likely(names[n]),
            )
            trials.append(Trial(self._buckets[n], screen, loaded, *fields))
        kernel = compiled(decide, [trial.screen for trial in trials])

        def walk(attempts: Attempts) -> None:
            for trial in trials:
                trial.scratch.seen[:] = NOBODY
            self.comparisons += kernel(tuple(trials), docs, decisions, attempts)

        attempts = no_attempts(len(docs), size, sum(trial.is_judged for trial in trials))
        judged = settle(docs, attempts, walk, self._pass_judgement)
        matches = judged[judged["reason"] == Reason.NONE]
        decisions.score[matches["doc"]] = matches["score"]
        self._close = np.append(self._close, judged[~decisions.dropped[judged["doc"]]])

    def _pass_judgement(self, pairs: Records) -> None:
        for number in np.unique(pairs["measure"]).tolist():
            own, name = np.flatnonzero(pairs["measure"] == number), self._measures.names[number]
            for some, ours, theirs in self._pairs(pairs["doc"][own], pairs["other"][own]):
                verdicts = self._judge.verdicts(name, ours, theirs, pairs["score"][own[some]])
                pairs["score"][own[some]], pairs["reason"][own[some]] = verdicts

    def _pairs(self, these: Numbers, those: Records) -> Iterator[tuple[slice, Pages, Pages]]:
        return self._texts.pairs(
            these, those, self._screens[self._measures.names.index(JACCARD)][1]
        )

    def _batch_of(self, due: Numbers) -> tuple[int, list[Flags]]:
        """How many of `due` all measures can load for, and whom each needs for that."""
        size = len(self._is_own)

        def reach(number: int, docs: Numbers) -> tuple[int, Flags]:
            screen, costs = self._screens[number]
            if costs is None:
                return len(docs), np.ones(size, np.bool_)
            needed, choose = np.zeros(size, np.bool_), compiled(choose_batch, [screen])
            arguments = screen, costs, self._batch, needed, scratch_for(size)
            return choose(self._buckets[number], docs, self._decisions.dropped, *arguments), needed

        reached: list[tuple[int, Flags]] = []
        for number in range(len(self._screens)):
            reached.append(reach(number, due))
            due = due[: reached[-1][0]]
        return len(due), [
            needed if stop == len(due) else reach(number, due)[1]
            for number, (stop, needed) in enumerate(reached)
        ]

    def _add_jaccards(self) -> None:
        decisions, names = self._decisions, self._measures.names
        new = np.flatnonzero(decisions.dropped & self._is_own & np.isnan(decisions.jaccard))
        is_known = np.isin(np.array(names)[decisions.measure[new]], [JACCARD, WHOLE])
        if COPY in names and len(new):
            # In a crowd, a later measure may meet a copy that the first has missed.
            hashes, sides = (
                self._screens[names.index(COPY)][0].halves,
                (new, decisions.witness[new]),
            )
            ours, theirs = (
                self._deciding.corpus.contexts(self._documents["doc_id"][side]) for side in sides
            )
            is_copy = (
                (hashes[new] == hashes[sides[1]]).all(axis=1)
                & hashes[new].any(axis=1)
                & (ours == theirs)
            )
            if self._deciding.job.settings.supersedes:  # whose witness may be a dropped copy
                is_copy &= decisions.measure[new] != names.index(KEY)
            decisions.measure[new[is_copy]], decisions.score[new[is_copy]] = names.index(COPY), 1
            is_known |= is_copy
        decisions.jaccard[new[is_known]] = decisions.score[new[is_known]]
        new = new[~is_known]
        new = new[stable_order(decisions.witness[new])]
        for some, *pages in self._pairs(new, decisions.witness[new]) if len(new) else ():
            settings = self._deciding.job.settings
            decisions.jaccard[new[some]] = jaccards(
                *as_compared(settings, *pages), settings.text_options
            )

    @cached_property
    def _batch(self) -> int:
        """The words that each measure may load at once."""
        loading = sum(costs is not None for _, costs in self._screens)
        return min(_BATCH_WORDS, self._deciding.job.array_bytes // 8 // max(loading, 1))

    @cached_property
    def _buckets(self) -> list[Buckets]:
        work, measures = self._deciding.work, range(len(self._measures.all))
        memberships = (MEMBERSHIPS.of(measure).load(work, self._number) for measure in measures)
        return [buckets_of(own, len(self._is_own)) for own in memberships]

    @cached_property
    def _screens(self) -> list[tuple[Any, Numbers | None]]:
        numbers = range(len(self._measures.all))
        return [screen_of(self._deciding, n, self._number, self._documents) for n in numbers]

    def _room(self, measure: int, words: int) -> Any:
        """Borrowed from the run for the visit, since fresh pages are expensive."""
        if measure not in self._arenas:
            idle = self._deciding.ctx.idle_arenas
            try:
                self._arenas[measure] = idle.pop()
            except IndexError:
                self._arenas[measure] = [np.empty(2 * self._batch, np.uint64)]
            self._held.callback(idle.append, self._arenas[measure])
        arena = self._arenas[measure]
        if len(arena[0]) < words:
            arena[0] = np.empty(words, np.uint64)
        return arena[0]

    def _decisions_so_far(self) -> Decisions:
        size, name = len(self._is_own), f"{self._number}-{self._last}"
        candidates = np.empty((size, MOST_VERIFIED * len(self._measures.all)), _CANDIDATE)
        if self._last:
            saved = SAVED_DECISIONS.load(self._deciding.work, name)
            rows = SAVED_CANDIDATES.load(self._deciding.work, name)
            candidates[saved["is_crowded"]] = rows.reshape(-1, candidates.shape[1])
        else:
            saved = np.zeros(size, _DECISION)
            saved["witness"], saved["dropped"][-1] = NOBODY, True
        columns = {field: saved[field].copy() for field in _DECISION.names or ()}
        return Decisions(**columns, candidates=candidates)

    def _save(self, round_: int, witnesses_of_copies: Numbers) -> None:
        """Under the round's name, so that a task that runs again disturbs no later round."""
        deciding, decisions, name = self._deciding, self._decisions, f"{self._number}-{round_}"
        if (
            len(deciding.partitions) > 1 or COPY in self._measures.names
        ):  # or there is no next visit
            saved = records_of(_DECISION, len(decisions.dropped), **decisions._asdict())
            SAVED_DECISIONS.save(deciding.work, name, saved)
            SAVED_CANDIDATES.save(
                deciding.work, name, decisions.candidates[decisions.is_crowded].ravel()
            )
            SAVED_CLOSE_PAIRS.save(deciding.work, name, self._close)
        own, doc_ids = np.flatnonzero(decisions.dropped & self._is_own), self._documents["doc_id"]
        fields = {"doc_id": doc_ids[own], "witness": doc_ids[decisions.witness[own]]}
        fields["witness"][np.searchsorted(own, self._copies)] = witnesses_of_copies
        fields |= {name: getattr(decisions, name)[own] for name, _ in _SCORES}
        drops = records_of(DROP, len(own), **fields)
        holders = deciding.holder(drops["doc_id"])
        DROPS.write(deciding.work, name, drops, holders, len(deciding.tasks))
        if deciding.job.settings.keep_distinct:
            fields = {name: self._close[name] for name in ("measure", "score", "reason")}
            docs, others = (doc_ids[self._close[name]] for name in ("doc", "other"))
            close = records_of(CLOSE, len(docs), doc_id=docs, other=others, **fields)
            CLOSE_PAIRS.write(
                deciding.work, name, close, deciding.holder(docs), len(deciding.tasks)
            )

    def _notices(self, flipped: Numbers) -> Records:
        deciding = self._deciding
        watchers = deciding.partitions if len(flipped) else ()
        watches = WATCHES.read(deciding.work, self._number, watchers)
        told, which = find(self._documents["rank"][flipped], watches["rank"])
        fields = {name: watches[name][told] for name in ("rank", "watcher")}
        return records_of(
            NOTICE, len(told), **fields, dropped=self._decisions.dropped[flipped[which]]
        )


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
