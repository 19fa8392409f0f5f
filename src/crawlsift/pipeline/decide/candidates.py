"""Which earlier documents a document is verified against, whatever the measure.

Its neighbours are the kept ones among the first WINDOW and the previous WINDOW members of each of
its buckets. Of those that the measure's screen lets through, the MOST_VERIFIED most alike are its
candidates. Changing either bound changes decisions, and so their version in `lake/results.py`.
"""

from collections.abc import Iterable
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from crawlsift.measures.measure import NO_MATCH, distance, may_match
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.compiling import F, allocating_kernel, helper, kernel
from crawlsift.native.sources import sources_digest

WINDOW = 128
MOST_VERIFIED = 32


class Buckets(NamedTuple):
    """Documents are numbered from 0 in rank order. An entry is one document in one bucket."""

    member: NDArray[np.int32]
    """The document of each entry; entries are in order of bucket, then position."""
    position: Numbers
    bucket_start: NDArray[np.int32]
    entries: NDArray[np.int32]
    """Document d asks under entries[entries_start[d] : entries_start[d + 1]]."""
    entries_start: Numbers


class Scratch(NamedTuple):
    seen: Numbers
    """For each document, the last one whose neighbour it was."""
    neighbours: Numbers
    likeliest: Numbers
    candidates: Numbers
    scores: NDArray[np.float64]


def compiled(function: F, screens: Iterable[Any]) -> F:
    """The function as a kernel for the measures of these screens.

    Each choice of measures has a cache of its own, which an edit to one of their hooks outdates,
    and which names no class of a measure that is off.
    """
    return cast(F, _compiled(function, tuple(type(screen).__module__ for screen in screens)))


@cache
def _compiled(function: Any, modules: tuple[str, ...]) -> Any:
    copy = FunctionType(function.__code__, function.__globals__, function.__name__)
    digests = " ".join(module + sources_digest(module) for module in modules)
    copy.__qualname__ += f"_{xxh3_64_hexdigest(digests.encode())}"
    return kernel(copy)


def scratch_for(documents: int) -> Scratch:
    neighbours = np.empty(documents + 1, np.int64)
    likeliest, chosen = np.empty((2, MOST_VERIFIED), np.int64)
    return Scratch(np.full(documents, -1), neighbours, likeliest, chosen, np.empty(MOST_VERIFIED))


@allocating_kernel
def _index_entries(
    member: NDArray[np.int32], position: Numbers, asks: Flags, documents: int
) -> tuple[NDArray[np.int32], NDArray[np.int32], Numbers]:
    """The fields bucket_start, entries and entries_start of `Buckets`."""
    bucket_start = np.empty(len(member), np.int32)
    entries_start = np.zeros(documents + 2, np.int64)
    for entry in range(len(member)):
        bucket_start[entry] = bucket_start[entry - 1] if position[entry] else entry
        entries_start[member[entry] + 2] += asks[entry]
    for doc in range(documents):
        entries_start[doc + 2] += entries_start[doc + 1]
    entries = np.empty(len(member), np.int32)
    for entry in range(len(member)):
        if asks[entry]:
            entries[entries_start[member[entry] + 1]] = entry
            entries_start[member[entry] + 1] += 1
    return bucket_start, entries, entries_start


def buckets_of(memberships: NDArray[Any], documents: int) -> Buckets:
    members, positions = (
        memberships["member"].astype(np.int32),
        memberships["position"].astype(np.int64),
    )
    indexed = _index_entries(members, positions, memberships["asks"].copy(), documents)
    return Buckets(members, positions, *indexed)


@helper
def list_neighbours(
    buckets: Buckets, doc: int, dropped: Flags, scratch: Scratch
) -> tuple[int, int]:
    """List the window members not known to be dropped, those from uncrowded buckets first."""
    member, seen, found = buckets.member, scratch.seen, scratch.neighbours
    count = uncrowded = 0
    for crowded in range(2):
        uncrowded = count
        for at in range(buckets.entries_start[doc], buckets.entries_start[doc + 1]):
            entry = buckets.entries[at]
            position, start = buckets.position[entry], buckets.bucket_start[entry]
            if (position > MOST_VERIFIED) != crowded:
                continue
            for window in range(2):
                first = entry - min(WINDOW, position - WINDOW) if window else start
                last = entry if window else start + min(WINDOW, position)
                for place in range(first, last):
                    other = np.uint32(member[np.uint64(place)])
                    found[np.uint64(count)] = other
                    count += (seen[other] != doc) & (not dropped[other])
                    seen[other] = doc
    return count, uncrowded


@helper
def has_in_a_window(buckets: Buckets, doc: int, wanted: Flags) -> bool:
    for at in range(buckets.entries_start[doc], buckets.entries_start[doc + 1]):
        entry = buckets.entries[at]
        position, start = buckets.position[entry], buckets.bucket_start[entry]
        for window in range(2):
            first = entry - min(WINDOW, position - WINDOW) if window else start
            for place in range(first, entry if window else start + min(WINDOW, position)):
                if wanted[np.uint32(buckets.member[np.uint64(place)])]:
                    return True
    return False


@helper
def _insert(ordered: Numbers, count: int, value: int) -> int:
    """Keep the smallest values in `ordered`, and return how many it holds."""
    at = min(count, len(ordered) - 1)
    if count > at and value >= ordered[at]:
        return count
    while at and ordered[at - 1] > value:
        ordered[at] = ordered[at - 1]
        at -= 1
    ordered[at] = value
    return min(count + 1, len(ordered))


@helper
def list_candidates(
    buckets: Buckets, doc: int, dropped: Flags, screen: Any, loaded: Any, scratch: Scratch
) -> int:
    """Put them in `scratch.candidates` in rank order, and return how many they are."""
    count, uncrowded = list_neighbours(buckets, doc, dropped, scratch)
    documents, held = len(dropped), np.int64(0)
    for at in range(count):
        other = scratch.neighbours[at]
        unlike = distance(screen, doc, other, at >= uncrowded)
        if unlike != NO_MATCH and may_match(loaded, doc, other):
            # One number that sorts by distance, and then by rank.
            held = _insert(scratch.likeliest, held, unlike * documents + other)  # type: ignore
    for at in range(held):
        _insert(scratch.candidates, at, scratch.likeliest[at] % documents)
    return held  # type: ignore[return-value]


def choose_batch(
    buckets: Buckets,
    due: Numbers,
    dropped: Flags,
    screen: Any,
    costs: Numbers,
    budget: int,
    needed: Flags,
    scratch: Scratch,
) -> int:
    """How many of `due` a budget for loading covers. Marks in `needed` whom they may take."""
    done = 0
    while done < len(due) and budget > 0:
        doc = due[done]
        count, uncrowded = list_neighbours(buckets, doc, dropped, scratch)
        for at in range(count):
            other = scratch.neighbours[at]
            if needed[doc] and needed[other]:
                continue
            if distance(screen, doc, other, at >= uncrowded) != NO_MATCH:
                budget -= costs[doc] * (not needed[doc]) + costs[other] * (not needed[other])
                needed[doc] = needed[other] = True
        done += 1
    return done
