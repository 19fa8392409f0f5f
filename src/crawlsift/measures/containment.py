"""Containment: the share of a document's shingles that lie in another, which may be far larger.

Bands find only sets of like size. So each document offers a sample of its shingles as keys, at a
resolution that falls as it grows, and looks for a container under its few smallest. The screen
then looks for the document's sample in a filter of the candidate's shingles.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures import measure
from crawlsift.measures.jaccard import Jaccard
from crawlsift.measures.measure import NO_MATCH, FurtherMeasure, Keys, Read, Room, Take
from crawlsift.measures.pairs import HeldSets, overlaps, sets_in
from crawlsift.measures.samples import (
    Samples,
    may_hold,
    sampled,
    samples_in,
    samples_of,
    smallest_keys,
)
from crawlsift.minhash.banding import least_equal_minima
from crawlsift.minhash.sets import count_shared, fill_table, shingle_sets, table_size
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.hooks import implements, keeps_default
from crawlsift.settings import Settings

# Of a hundredth of the largest sample, 0.9 is 5.8 hashes; and that is none 0.3% of the time.
_ONE_IN, _FEWEST, _MOST = 8, 32, 640
_FEWEST_ASKING = 8
_LOOKED_AT = 128
# By samples alone, a small page would pass for a part of each large one of its site.
_FILTERED, _BITS_EACH = 16_384, 8
_LOSS_AT_EACH_LOOK = 0.0002
_STEPS = 1024
_FAR_LARGER, _TABLE_WORDS = 4, 2_000_000


class Screen(NamedTuple):
    samples: Samples
    most_absent: Numbers
    """For each count of hashes looked at."""
    held_at: Numbers
    """Where the last stretch left each one's set in the room; or -1."""
    threshold: float


class Containers(NamedTuple):
    sets: HeldSets
    own_table: NDArray[np.uint64]
    """Of the document that is being decided."""
    tables: NDArray[np.uint64]
    """Of far larger candidates met lately, so that such a pair costs as its smaller side does."""
    table_at: Numbers
    """Where each document's was put, counting on through every time that `tables` was full."""
    written: Numbers
    threshold: float


class LendingJaccard(Jaccard):
    """A thread loads for it just before containment, which needs nearly all of its sets too."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.lent = threading.local()

    def load(self, screen: Any, needed: Flags, read: Read, room: Room) -> Any:
        self.lent.sets = super().load(screen, needed, read, room)
        return self.lent.sets


class Containment(FurtherMeasure):
    screen_bytes = 8 * _LOOKED_AT
    jaccard: LendingJaccard | None

    def __init__(self, settings: Settings) -> None:
        self._text_options, self._threshold = settings.text_options, float(settings.containment)
        self.jaccard = LendingJaccard(settings) if settings.verify == "exact" else None

    def more_screen_bytes(self, shingles: Numbers) -> Numbers | int:
        return np.asarray(np.minimum(shingles, _FILTERED) * _BITS_EACH // 8)

    def features(self, values: pa.Array) -> pa.Array:
        sets = shingle_sets(values, self._text_options)
        sizes = np.diff(sets.offsets)
        return sampled(sets, sizes, np.maximum(_offered(sizes), _LOOKED_AT), _FILTERED, _BITS_EACH)

    def keys(self, features: pa.Array) -> Keys:
        samples = samples_in(features)
        keys, counts, places = smallest_keys(samples, _offered(samples.length))
        # So many that a container hardly ever lacks them all.
        asking = sum((1 - self._threshold) ** n > _LOSS_AT_EACH_LOOK for n in range(_FEWEST))
        return Keys(keys, counts, asks=places < max(asking, _FEWEST_ASKING))

    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        samples, most_absent = samples_of(count, read), _most_absent(self._threshold)
        return Screen(samples, most_absent, np.full(count, -1), self._threshold), samples.length

    def load(self, screen: Any, needed: Flags, read: Read, room: Room) -> Any:
        sizes, before, rest = screen.samples.length, room(0), np.flatnonzero(needed)
        largest = table_size(int(sizes[rest].max(initial=0)))
        bounds = np.cumsum([sizes[rest].sum(), largest, max(_TABLE_WORDS, largest)])
        values, own_table, tables, _ = np.split(room(int(bounds[-1])), bounds)

        # Only a set that neither the last stretch nor Jaccard has is built from its text.
        built = [HeldSets(before, screen.held_at, sizes * (screen.held_at >= 0))]
        built += [self.jaccard.lent.sets] if self.jaccard else []
        start, used = np.full(len(sizes), -1), 0
        for sets in built:
            docs, rest = rest[sets.size[rest] > 0], rest[sets.size[rest] == 0]
            docs = docs[np.argsort(sets.start[docs])]
            used = _move(HeldSets(*sets[:3]), docs, values, start, used)
        start[rest] = (
            used + sets_in(values[used:], sizes, rest, read, self._text_options).start[rest]
        )
        screen.held_at[:] = start
        table_at, written = np.full(len(needed), -1), np.zeros(1, np.int64)
        sets = HeldSets(values, start, sizes)
        return Containers(sets, own_table, tables, table_at, written, self._threshold)

    def scores(self, these: pa.Array, those: pa.Array) -> NDArray[np.float64]:
        shared, ours, _ = overlaps(these, those, self._text_options)
        return np.asarray(shared / np.maximum(ours, 1))


def _offered(sizes: Numbers) -> Numbers:
    return np.clip(sizes // _ONE_IN, _FEWEST, _MOST)


@kernel
def _move(sets: HeldSets, docs: Numbers, to: NDArray[np.uint64], start: Numbers, used: int) -> int:
    """Put these sets one after another. `to` may be where they lie, if they come in that order."""
    for doc in docs:
        own, start[doc] = sets.values[sets.start[doc] :][: sets.size[doc]], used
        place = to[used:]
        for at in range(len(own)):
            place[at] = own[at]
        used += len(own)
    return used


@cache
def _most_absent(threshold: float) -> Numbers:
    looks = range(_LOOKED_AT + 1)
    return np.array([n - least_equal_minima(threshold, n, _LOSS_AT_EACH_LOOK) for n in looks])


@implements(measure.distance, Screen)
def _distance(screen: Screen, doc: int, other: int, is_crowded: bool) -> int:
    samples = screen.samples
    ours, theirs = samples.length[doc], samples.length[other]
    if theirs / ours < screen.threshold:
        return NO_MATCH
    looked = absent = 0
    most_of_all = ours - int(screen.threshold * ours)
    for value in samples.words[samples.start[doc] :][: min(samples.size[doc], _LOOKED_AT)]:
        if value > samples.limit[other]:
            break
        looked += 1
        absent += not may_hold(samples, other, value)
        if absent > min(screen.most_absent[looked], most_of_all):
            return NO_MATCH
    unlike = absent * _STEPS // max(looked, 1) + (_STEPS + 1) * is_crowded
    # Of pages that the sample cannot tell apart, a larger one holds more of the rest.
    return unlike * _STEPS + _STEPS * ours // (ours + theirs)  # type: ignore[no-any-return]


keeps_default(measure.may_match, Containers)


@implements(measure.begin, Containers)
def _fill_own_table(held: Containers, doc: int) -> None:
    ours = held.sets.values[held.sets.start[doc] :][: held.sets.size[doc]]
    fill_table(held.own_table[: table_size(len(ours))], ours)


@inlined
def _table_start(held: Containers, doc: int, values: NDArray[np.uint64]) -> int:
    room, slots = len(held.tables), table_size(len(values))
    if held.table_at[doc] < max(held.written[0] - room, 0):
        left = room - held.written[0] % room
        held.table_at[doc] = held.written[0] + left * (left < slots)
        held.written[0] = held.table_at[doc] + slots
        fill_table(held.tables[held.table_at[doc] % room :][:slots], values)
    return held.table_at[doc] % room  # type: ignore[no-any-return]


@implements(measure.score, Containers)
def _share_within(held: Containers, doc: int, other: int) -> float:
    sets = held.sets
    ours = sets.values[sets.start[doc] :][: sets.size[doc]]
    theirs = sets.values[sets.start[other] :][: sets.size[other]]
    table, sought = held.own_table[: table_size(len(ours))], theirs
    if len(theirs) > _FAR_LARGER * len(ours):
        start = _table_start(held, other, theirs)
        table, sought = held.tables[start:][: table_size(len(theirs))], ours
    shared = count_shared(table, sought, len(sought) - int(held.threshold * len(ours)) + 1)
    share: float = shared / len(ours)
    return share if share >= held.threshold else NO_MATCH
