"""Screen: find which documents of a home may match another at all, and ask for their texts."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from crawlsift.engine.exchange import Records, records_of
from crawlsift.engine.sorting import distinct, spans, without_repeats
from crawlsift.measures.measure import Take
from crawlsift.measures.registry import JACCARD
from crawlsift.native.arrays import Flags, Numbers, end_to_end
from crawlsift.stages.decide.candidates import (
    Buckets,
    buckets_of,
    choose_stretch,
    compiled,
    scratch_for,
)
from crawlsift.stages.decide.deciding import NOBODY, Deciding
from crawlsift.stages.decide.fetched import Fetched
from crawlsift.stages.decide.fetching import SCREENS, TEXTS, ask
from crawlsift.stages.decide.windows import ENTRY, unasking

DOCUMENT = np.dtype([("spot", "i8"), ("location", "i8"), ("home", "i4")])
SEAT = np.dtype([("member", "i4"), ("position", "u4"), ("asks", "?")])
WATCH = np.dtype([("spot", "i8"), ("watcher", "i4")])
_NO_LIMIT = 2**62


def gather(deciding: Deciding, task: int) -> None:
    for home in deciding.run.until_stopped(deciding.homes_of(task)):
        entries = deciding.post("windows").records(home, deciding.tasks, ENTRY)
        entries = without_repeats(entries, "key", "position")
        firsts, member = distinct(entries["spot"])
        asks = entries["home"] >= NOBODY
        seats = records_of(
            SEAT, len(entries), member=member, position=entries["position"], asks=asks
        )
        for number, own in enumerate(deciding.measures.own_rows(entries["key"])):
            deciding.post(f"all_seats_{number}").keep(home, seats[own])
        fields = {name: entries[name][firsts] for name in DOCUMENT.names or ()}
        fields["home"] = np.maximum(fields["home"], unasking(fields["home"]))
        deciding.post("all_documents").keep(home, records_of(DOCUMENT, len(firsts), **fields))
        for what in (SCREENS, *deciding.measures.further):
            ask(deciding, what, home, fields["location"])


def screen(deciding: Deciding, task: int) -> None:
    for home in deciding.run.until_stopped(deciding.homes_of(task)):
        _screen(deciding, home)


def screen_of(
    deciding: Deciding, number: int, home: int, documents: Records, buckets: Buckets | None = None
) -> tuple[Any, Numbers | None]:
    """Under the measure of this number. Its `buckets` are given when the home is screened."""
    name, further = deciding.measures.names[number], deciding.measures.further
    if not (name in further and further[name].scores_ahead):
        return _from_traits(deciding, number, home, documents)
    from crawlsift.stages.decide.matches import matches_of, score_ahead

    if buckets:
        scorer, _ = _from_traits(deciding, number, home, documents)
        score_ahead(deciding, name, home, documents, buckets, scorer)
    return matches_of(deciding, name, home, documents), None


def _from_traits(
    deciding: Deciding, number: int, home: int, documents: Records
) -> tuple[Any, Numbers | None]:
    name, everyone = deciding.measures.names[number], np.arange(len(documents))

    def give(take: Take, values: pa.Array, docs: Numbers) -> None:
        take(end_to_end(values) if name == JACCARD else values, docs)

    what = SCREENS if name == JACCARD else name
    with Fetched(deciding, what, home, documents["location"]) as fetched:
        return deciding.measures.all[number].screen(
            len(documents), lambda take: fetched.read(everyone, partial(give, take))
        )


def _seats_in_use(
    deciding: Deciding, number: int, home: int, documents: Records
) -> tuple[Records, Flags, bool]:
    """With the documents that may be in a match, and whether the measure loads their texts."""
    seats = deciding.post(f"all_seats_{number}").kept(home, SEAT)
    bucket_starts = np.flatnonzero(seats["position"] == 0)
    bucket_sizes = np.diff(bucket_starts, append=len(seats))

    # As if all were kept, which covers whatever may turn out.
    count, is_own = len(documents), documents["home"] == home
    needed, nobody = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    buckets = buckets_of(seats, count)
    measured, costs = screen_of(deciding, number, home, documents, buckets)
    free, own = np.zeros(count, np.int64), np.flatnonzero(is_own)
    choose = compiled(choose_stretch, [measured])
    choose(buckets, own, nobody, measured, free, _NO_LIMIT, needed, scratch_for(count))
    del buckets, measured

    is_due = (needed & is_own)[seats["member"]] & (seats["position"] > 0) & seats["asks"]
    in_use = np.logical_or.reduceat(is_due, bucket_starts) if len(seats) else is_due
    return seats.take(spans(bucket_starts[in_use], bucket_sizes[in_use])), needed, costs is not None


def _screen(deciding: Deciding, home: int) -> None:
    documents, measures = deciding.post("all_documents").kept(home, DOCUMENT), deciding.measures
    found = [_seats_in_use(deciding, n, home, documents) for n in range(len(measures.all))]
    needed = np.logical_or.reduce([needed for _, needed, _ in found])
    for number, (seats, _, _) in enumerate(found):
        deciding.post(f"seats_{number}").keep(home, _renumbered(seats, needed))
    documents = documents.compress(needed)
    deciding.post("documents").keep(home, documents)
    # A drop by a further measure is given its exact Jaccard too.
    reads_texts = measures.further or any(loads for _, _, loads in found)
    ask(deciding, TEXTS, home, documents["location"][: None if reads_texts else 0])
    guests = documents.compress((documents["home"] != home) & (documents["home"] != NOBODY))
    watches = records_of(WATCH, len(guests), spot=guests["spot"], watcher=home)
    deciding.post("watches").deal(home, watches, guests["home"], len(deciding.homes))


def _renumbered(seats: Records, needed: Flags) -> Records:
    """Those that can match none keep their seats as one last document, which counts as dropped."""
    numbers = np.where(needed, np.cumsum(needed) - 1, np.count_nonzero(needed))
    seats["member"] = numbers[seats["member"]]
    return seats
