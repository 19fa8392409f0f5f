"""Follow each cut of a passage to where its text stays.

A passage's first place may overlap a cut, since other passages that it overlaps are repeats. That
part then takes the other cut's target, which is earlier still, and so on until it is in no cut.

Cuts are the rows of a matrix, in order of their starts. So are *intervals* of text, which have
only a start and an end.
"""

import numpy as np

from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.machine import Array
from crawlsift.runner.sorting import spans

START, END, TARGET = range(3)
"""All are places."""
NO_CUTS: Array = np.empty((0, 3), np.int64)
_LEAST_ROOM = 1 << 10


def in_order(cuts: Array) -> Array:
    ordered: Array = cuts.take(cuts[:, START].argsort(kind="stable"), axis=0)
    return ordered


def followed(cuts: Array, earlier: Array = NO_CUTS) -> Array:
    """The pieces that `cuts` become: past one of the `earlier` cuts, and past any of their own."""
    settled, count = earlier, len(earlier)
    while len(cuts):
        room = np.empty((len(cuts) + max(len(settled) // 2, _LEAST_ROOM), 3), np.int64)
        settled = np.concatenate([settled, room])
        done, count = _follow(cuts, settled, count)
        cuts = cuts[done:]
    return settled[len(earlier) : count]


def targets_of(cuts: Array) -> Array:
    """The intervals that cuts point at."""
    return merged(cuts[:, :TARGET] + (cuts[:, TARGET] - cuts[:, START])[:, None])


def merged(intervals: Array) -> Array:
    """The same text in intervals that do not overlap, so a much-quoted passage counts once."""
    starts, ends = np.sort(intervals[:, START]), np.sort(intervals[:, END])
    gaps = starts[1:] > ends[:-1]
    return np.column_stack([np.r_[starts[:1], starts[1:][gaps]], np.r_[ends[:-1][gaps], ends[-1:]]])


def over(cuts: Array, intervals: Array) -> tuple[Array, Array]:
    """The cuts that overlap the intervals; and those overlaps alone, as cuts."""
    firsts = cuts[:, END].searchsorted(intervals[:, START], "right")
    counts = cuts[:, START].searchsorted(intervals[:, END]) - firsts
    which = spans(firsts, counts)
    whole, within = cuts[which], np.repeat(intervals, counts, axis=0)
    starts = np.maximum(whole[:, START], within[:, START])
    ends = np.minimum(whole[:, END], within[:, END])
    overlaps = np.column_stack([starts, ends, whole[:, TARGET] + starts - whole[:, START]])
    return whole[np.diff(which, prepend=-1) > 0], overlaps


@inlined
def _first_past(cuts: Array, count: int, place: int) -> int:
    """The first cut that ends after `place`."""
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if cuts[middle, END] > place else (middle + 1, high)
    return low


@kernel
def _follow(cuts: Array, settled: Array, count: int) -> tuple[int, int]:
    """Gives how many of `cuts` there was room for, and the new `count` of `settled`."""
    for cut in range(len(cuts)):
        at, end, shift = cuts[cut, START], cuts[cut, END], cuts[cut, TARGET] - cuts[cut, START]
        before, other = count, _first_past(settled, count, cuts[cut, TARGET])
        while at < end:
            stop, target = end, at + shift
            if other < before and settled[other, START] <= target:
                stop = min(end, settled[other, END] - shift)
                target += settled[other, TARGET] - settled[other, START]
                other += 1
            elif other < before:
                stop = min(end, settled[other, START] - shift)
            if count == len(settled):
                return cut, before
            settled[count, START], settled[count, END], settled[count, TARGET] = at, stop, target
            at, count = stop, count + 1
    return len(cuts), count
