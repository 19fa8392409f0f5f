"""Screen: find which documents of a partition may match another at all, and ask for their texts."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from crawlsift.lake.workspace import Workspace
from crawlsift.measures.measure import Take
from crawlsift.measures.registry import JACCARD
from crawlsift.native.arrays import Flags, Numbers, end_to_end
from crawlsift.pipeline.decide.candidates import (
    WINDOW,
    Buckets,
    buckets_of,
    choose_batch,
    compiled,
    scratch_for,
)
from crawlsift.pipeline.decide.deciding import NOBODY, Deciding
from crawlsift.pipeline.decide.fetched import Fetched
from crawlsift.pipeline.decide.fetching import SCREENS, TEXTS, ask
from crawlsift.pipeline.decide.windows import WINDOWS, unasking
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.runner.sorting import distinct, groups, spans, without_repeats

DOCUMENT = np.dtype([("rank", "i8"), ("doc_id", "i8"), ("partition", "i4")])
MEMBERSHIP = np.dtype([("member", "i4"), ("position", "u4"), ("asks", "?")])
WATCH = np.dtype([("rank", "i8"), ("watcher", "i4")])
_NO_LIMIT = 2**62

ALL_MEMBERSHIPS = RecordShuffle("all_memberships", MEMBERSHIP)
"""For each measure."""
ALL_DOCUMENTS = RecordShuffle("all_documents", DOCUMENT)
MEMBERSHIPS = RecordShuffle("memberships", MEMBERSHIP)
"""Those that the screen leaves."""
DOCUMENTS = RecordShuffle("documents", DOCUMENT)
WATCHES = RecordShuffle("watches", WATCH)
"""To each partition, which others have one of its documents as a candidate."""


def collect_windows(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    for partition in ctx.until_stopped(deciding.partitions_of(task)):
        entries = WINDOWS.read(work, partition, deciding.tasks)
        entries = without_repeats(entries, "key", "position")
        firsts, member = distinct(entries["rank"])
        asks = entries["partition"] >= NOBODY
        memberships = records_of(
            MEMBERSHIP, len(entries), member=member, position=entries["position"], asks=asks
        )
        if deciding.job.settings.scope == "across":
            memberships["position"] = _positions_across(deciding, entries)
        for number, own in enumerate(deciding.measures.own_rows(entries["key"])):
            ALL_MEMBERSHIPS.of(number).save(work, partition, memberships[own])
        fields = {name: entries[name][firsts] for name in DOCUMENT.names or ()}
        fields["partition"] = np.maximum(fields["partition"], unasking(fields["partition"]))
        ALL_DOCUMENTS.save(work, partition, records_of(DOCUMENT, len(firsts), **fields))
        for what in (SCREENS, *deciding.measures.further):
            ask(deciding, what, partition, fields["doc_id"])


def _positions_across(deciding: Deciding, entries: Records) -> Numbers:
    """The crawl's own members of a bucket each come right after the earlier crawls', and so do not
    see each other."""
    starts, sizes = groups(entries["key"])
    is_earlier = entries["rank"] < deciding.first
    earlier = np.add.reduceat(is_earlier, starts, dtype=np.int64) if len(entries) else sizes
    return np.where(is_earlier, entries["position"], np.repeat(np.minimum(earlier, WINDOW), sizes))


def screen(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    for partition in ctx.until_stopped(deciding.partitions_of(task)):
        _screen(deciding, partition)


def screen_of(
    deciding: Deciding,
    number: int,
    partition: int,
    documents: Records,
    buckets: Buckets | None = None,
) -> tuple[Any, Numbers | None]:
    """Under the measure of this number. Its `buckets` are given when the partition is screened."""
    name, further = deciding.measures.names[number], deciding.measures.further
    if not (name in further and further[name].scores_ahead):
        return _from_features(deciding, number, partition, documents)
    from crawlsift.pipeline.decide.matches import matches_of, score_ahead

    if buckets:
        scorer, _ = _from_features(deciding, number, partition, documents)
        score_ahead(deciding, name, partition, documents, buckets, scorer)
    return matches_of(deciding, name, partition, documents), None


def _from_features(
    deciding: Deciding, number: int, partition: int, documents: Records
) -> tuple[Any, Numbers | None]:
    name, everyone = deciding.measures.names[number], np.arange(len(documents))

    def give(take: Take, values: pa.Array, docs: Numbers) -> None:
        take(end_to_end(values) if name == JACCARD else values, docs)

    what = SCREENS if name == JACCARD else name
    with Fetched(deciding, what, partition, documents["doc_id"]) as fetched:
        return deciding.measures.all[number].screen(
            len(documents), lambda take: fetched.read(everyone, partial(give, take))
        )


def _memberships_in_use(
    deciding: Deciding, number: int, partition: int, documents: Records
) -> tuple[Records, Flags, bool]:
    """With the documents that may be in a match, and whether the measure loads their texts."""
    memberships = ALL_MEMBERSHIPS.of(number).load(deciding.work, partition)
    bucket_starts = np.flatnonzero(memberships["position"] == 0)
    bucket_sizes = np.diff(bucket_starts, append=len(memberships))

    # As if all were kept, which covers whatever may turn out.
    count, is_own = len(documents), documents["partition"] == partition
    needed, nobody = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    buckets = buckets_of(memberships, count)
    measured, costs = screen_of(deciding, number, partition, documents, buckets)
    free, own = np.zeros(count, np.int64), np.flatnonzero(is_own)
    choose = compiled(choose_batch, [measured])
    choose(buckets, own, nobody, measured, free, _NO_LIMIT, needed, scratch_for(count))
    del buckets, measured

    is_due = (
        (needed & is_own)[memberships["member"]]
        & (memberships["position"] > 0)
        & memberships["asks"]
    )
    in_use = np.logical_or.reduceat(is_due, bucket_starts) if len(memberships) else is_due
    return (
        memberships.take(spans(bucket_starts[in_use], bucket_sizes[in_use])),
        needed,
        costs is not None,
    )


def _screen(deciding: Deciding, partition: int) -> None:
    documents, measures = ALL_DOCUMENTS.load(deciding.work, partition), deciding.measures
    found = [
        _memberships_in_use(deciding, n, partition, documents) for n in range(len(measures.all))
    ]
    needed = np.logical_or.reduce([needed for _, needed, _ in found])
    for number, (memberships, _, _) in enumerate(found):
        MEMBERSHIPS.of(number).save(deciding.work, partition, _renumbered(memberships, needed))
    documents = documents.compress(needed)
    DOCUMENTS.save(deciding.work, partition, documents)
    # A drop by a further measure is given its exact Jaccard too.
    reads_texts = measures.further or any(loads for _, _, loads in found)
    ask(deciding, TEXTS, partition, documents["doc_id"][: None if reads_texts else 0])
    guests = documents.compress(
        (documents["partition"] != partition) & (documents["partition"] != NOBODY)
    )
    watches = records_of(WATCH, len(guests), rank=guests["rank"], watcher=partition)
    WATCHES.write(deciding.work, partition, watches, guests["partition"], len(deciding.partitions))


def _renumbered(memberships: Records, needed: Flags) -> Records:
    """Those that can match none stay in their buckets as one last document, counted as dropped."""
    numbers = np.where(needed, np.cumsum(needed) - 1, np.count_nonzero(needed))
    memberships["member"] = numbers[memberships["member"]]
    return memberships
