"""Containment: the share of a document's shingles that lie in another, which may be far larger.

Bands find only sets of like size. So each document offers a sample of its shingles as keys, at a
resolution that falls as it grows, and looks for a container under its few smallest.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures import measure
from crawlsift.measures.measure import NO_MATCH, Flags, FurtherMeasure, Keys, Numbers, Take
from crawlsift.measures.pairs import HeldSets, overlaps, sets_in
from crawlsift.measures.samples import Samples, keys_of, may_hold, sampled, samples_of
from crawlsift.minhash.banding import least_equal_minima
from crawlsift.minhash.sets import count_shared, fill_table, shingle_sets, table_size
from crawlsift.native.compiling import inlined
from crawlsift.native.hooks import implements, keeps_default
from crawlsift.settings import Settings

# Of a hundredth of the largest sample, 0.9 is 5.8 hashes; and that is none 0.3% of the time.
_ONE_IN, _FEWEST, _MOST = 8, 32, 640
_ASKING = 12
_LOOKED_AT = 128
_LOSS_AT_EACH_LOOK = 0.0002
_STEPS = 1024
_FAR_LARGER, _TABLE_WORDS = 4, 2_000_000


class Screen(NamedTuple):
    samples: Samples
    most_absent: Numbers
    """For each count of hashes looked at."""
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


class Containment(FurtherMeasure):
    screen_bytes = 1500

    def __init__(self, settings: Settings) -> None:
        self._features, self._threshold = settings.features, float(settings.containment)

    def traits(self, values: pa.Array) -> pa.Array:
        sets = shingle_sets(values, self._features)
        sizes = np.diff(sets.offsets)
        return sampled(sets, np.clip(sizes // _ONE_IN, _FEWEST, _MOST), sizes)

    def keys(self, traits: pa.Array) -> Keys:
        keys, counts, places = keys_of(traits)
        return Keys(keys, counts, asks=places < _ASKING)

    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        samples = samples_of(count, read)
        return Screen(samples, _most_absent(self._threshold), self._threshold), samples.length

    def load(
        self,
        screen: Any,
        needed: Flags,
        read: Callable[[Numbers, Take], None],
        room: Callable[[int], Any],
    ) -> Any:
        wanted = np.flatnonzero(needed)
        sizes = screen.samples.length[wanted]
        largest = table_size(int(sizes.max(initial=0)))
        bounds = np.cumsum([largest, max(_TABLE_WORDS, largest), sizes.sum()])
        own_table, tables, values = np.split(room(int(bounds[-1])), bounds[:-1])
        sets = sets_in(values, screen.samples.length, wanted, read, self._features)
        table_at, written = np.full(len(needed), -1), np.zeros(1, np.int64)
        return Containers(sets, own_table, tables, table_at, written, self._threshold)

    def scores(self, these: pa.Array, those: pa.Array) -> NDArray[np.float64]:
        shared, ours, _ = overlaps(these, those, self._features)
        return np.asarray(shared / np.maximum(ours, 1))


@cache
def _most_absent(threshold: float) -> Numbers:
    looks = range(_LOOKED_AT + 1)
    return np.array([n - least_equal_minima(threshold, n, _LOSS_AT_EACH_LOOK) for n in looks])


@implements(measure.unlikeness, Screen)
def _unlikeness(screen: Screen, doc: int, other: int, is_crowded: bool) -> int:
    samples = screen.samples
    if samples.length[other] / samples.length[doc] < screen.threshold:
        return NO_MATCH
    looked = absent = 0
    for value in samples.values[samples.start[doc] :][: min(samples.size[doc], _LOOKED_AT)]:
        if value > samples.limit[other]:
            break
        looked += 1
        absent += not may_hold(samples, other, value)
        if absent > screen.most_absent[looked]:
            return NO_MATCH
    unlike = absent * _STEPS // max(looked, 1) + (_STEPS + 1) * is_crowded
    # Of pages that the sample cannot tell apart, a larger one holds more of the rest.
    ours, theirs = samples.length[doc], samples.length[other]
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
