"""Screen: find which documents of a home may match another at all, and ask for their texts."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from crawlsift.lake.workspace import Workspace
from crawlsift.measures.measure import Take
from crawlsift.measures.registry import JACCARD
from crawlsift.native.arrays import Flags, Numbers, end_to_end
from crawlsift.pipeline.decide.candidates import (
    Buckets,
    buckets_of,
    choose_stretch,
    compiled,
    scratch_for,
)
from crawlsift.pipeline.decide.deciding import NOBODY, Deciding
from crawlsift.pipeline.decide.fetched import Fetched
from crawlsift.pipeline.decide.fetching import SCREENS, TEXTS, ask
from crawlsift.pipeline.decide.windows import WINDOWS, unasking
from crawlsift.runner.run import Run
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.runner.sorting import distinct, spans, without_repeats

DOCUMENT = np.dtype([("spot", "i8"), ("location", "i8"), ("home", "i4")])
SEAT = np.dtype([("member", "i4"), ("position", "u4"), ("asks", "?")])
WATCH = np.dtype([("spot", "i8"), ("watcher", "i4")])
_NO_LIMIT = 2**62

ALL_SEATS = RecordShuffle("all_seats", SEAT)
"""For each measure."""
ALL_DOCUMENTS = RecordShuffle("all_documents", DOCUMENT)
SEATS = RecordShuffle("seats", SEAT)
"""Those that the screen leaves."""
DOCUMENTS = RecordShuffle("documents", DOCUMENT)
WATCHES = RecordShuffle("watches", WATCH)
"""To each home, which others have one of its documents as a candidate."""


def collect_windows(run: Run, work: Workspace, task: int) -> None:
    deciding = Deciding.of(run, work)
    for home in run.until_stopped(deciding.homes_of(task)):
        entries = WINDOWS.read(work, home, deciding.tasks)
        entries = without_repeats(entries, "key", "position")
        firsts, member = distinct(entries["spot"])
        asks = entries["home"] >= NOBODY
        seats = records_of(
            SEAT, len(entries), member=member, position=entries["position"], asks=asks
        )
        for number, own in enumerate(deciding.measures.own_rows(entries["key"])):
            ALL_SEATS.of(number).save(work, home, seats[own])
        fields = {name: entries[name][firsts] for name in DOCUMENT.names or ()}
        fields["home"] = np.maximum(fields["home"], unasking(fields["home"]))
        ALL_DOCUMENTS.save(work, home, records_of(DOCUMENT, len(firsts), **fields))
        for what in (SCREENS, *deciding.measures.further):
            ask(deciding, what, home, fields["location"])


def screen(run: Run, work: Workspace, task: int) -> None:
    deciding = Deciding.of(run, work)
    for home in run.until_stopped(deciding.homes_of(task)):
        _screen(deciding, home)


def screen_of(
    deciding: Deciding, number: int, home: int, documents: Records, buckets: Buckets | None = None
) -> tuple[Any, Numbers | None]:
    """Under the measure of this number. Its `buckets` are given when the home is screened."""
    name, further = deciding.measures.names[number], deciding.measures.further
    if not (name in further and further[name].scores_ahead):
        return _from_traits(deciding, number, home, documents)
    from crawlsift.pipeline.decide.matches import matches_of, score_ahead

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
    seats = ALL_SEATS.of(number).load(deciding.work, home)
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
    documents, measures = ALL_DOCUMENTS.load(deciding.work, home), deciding.measures
    found = [_seats_in_use(deciding, n, home, documents) for n in range(len(measures.all))]
    needed = np.logical_or.reduce([needed for _, needed, _ in found])
    for number, (seats, _, _) in enumerate(found):
        SEATS.of(number).save(deciding.work, home, _renumbered(seats, needed))
    documents = documents.compress(needed)
    DOCUMENTS.save(deciding.work, home, documents)
    # A drop by a further measure is given its exact Jaccard too.
    reads_texts = measures.further or any(loads for _, _, loads in found)
    ask(deciding, TEXTS, home, documents["location"][: None if reads_texts else 0])
    guests = documents.compress((documents["home"] != home) & (documents["home"] != NOBODY))
    watches = records_of(WATCH, len(guests), spot=guests["spot"], watcher=home)
    WATCHES.write(deciding.work, home, watches, guests["home"], len(deciding.homes))


def _renumbered(seats: Records, needed: Flags) -> Records:
    """Those that can match none keep their seats as one last document, which counts as dropped."""
    numbers = np.where(needed, np.cumsum(needed) - 1, np.count_nonzero(needed))
    seats["member"] = numbers[seats["member"]]
    return seats
