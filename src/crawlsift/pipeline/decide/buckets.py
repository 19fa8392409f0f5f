"""Finding each original's place in its buckets.

A bucket holds the kept documents of earlier crawls and the crawl's originals, in rank order. No
task sees a whole one: each range of ranks says how many members it has, and is told how many come
before them. So a template that a billion pages share costs its key's task one row a range.

This stays in NumPy: for 250,000 documents with 21 keys each, DuckDB's window over the keys took
three times as long as the sort here, and a GROUP BY no less.
"""

from itertools import pairwise

import numpy as np

from crawlsift.lake.workspace import Workspace
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.decide.copies import collapsed
from crawlsift.pipeline.decide.deciding import KEY_SPACE, NOBODY, Deciding
from crawlsift.pipeline.decide.ranking import ranked_further_keys
from crawlsift.pipeline.decide.rows import members_by_key, saved_further_keys
from crawlsift.pipeline.decide.windows import EARLIER_ENTRIES, ENTRY, ends_of_buckets, send_entries
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.runner.sorting import (
    begins_group,
    find,
    groups,
    spans,
    stable_order,
    without_repeats,
)

RANKED = np.dtype([("doc_id", "i8"), ("rank", "i8"), ("original", "i8")])
REQUEST = np.dtype([("doc_id", "i8"), ("asker", "i4")])
ORIGINAL = np.dtype([("doc_id", "i8"), ("rank", "i8"), ("shingles", "i8")])
MEMBER = np.dtype(np.uint32)
# The members that one range of ranks has in one bucket. They lie from `start` in its own list.
_KEY_COUNT = np.dtype(
    [("key", "u8"), ("start", "u4"), ("count", "u4"), ("first_rank", "u4"), ("asks", "?")]
)
_BUCKET_POSITION = np.dtype(
    [
        *[("key", "u8"), ("start", "u4"), ("count", "u4")],
        *[("before", "u4"), ("earlier", "u4"), ("total", "u4"), ("leader", "i8")],
    ]
)

RANKED_ROWS = RecordShuffle("ranked_rows", RANKED)
"""Each row's rank and original, to the task that will write its decision."""
COPY_REQUESTS = RecordShuffle("copy_requests", REQUEST)
"""Which tasks have copies of each original, and so need its decision."""
ORIGINALS = RecordShuffle("originals", ORIGINAL)
"""Those of a range of ranks that are to be decided."""
MEMBERS: RecordShuffle = RecordShuffle("members", MEMBER)
"""Which of the `ORIGINALS` has each band key, in order of key."""
MEMBER_KEYS: RecordShuffle = RecordShuffle("member_keys", np.dtype(np.uint64))
MEMBER_ASKS: RecordShuffle = RecordShuffle("member_asks", np.dtype(np.bool_))
"""Whether each member looks for candidates under its key."""
KEY_COUNTS: RecordShuffle = RecordShuffle("key_counts", _KEY_COUNT)
"""To the task for each key."""
BUCKET_POSITIONS: RecordShuffle = RecordShuffle("bucket_positions", _BUCKET_POSITION)
"""The answers, for the keys that more than one document has."""


def sorts_keys_once(deciding: Deciding) -> bool:
    """Whether a task sorts the keys of just the originals whose kept keys it stores later."""
    return not (deciding.is_ranked or deciding.job.narrowing or deciding.job.is_final)


def count_band_keys(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    rows, ranks, originals = collapsed(deciding, task)
    _tell_of_originals(deciding, task, rows["doc_id"], ranks, originals)
    own = np.flatnonzero((rows["doc_id"] == originals) & deciding.is_due(originals))
    fields = {name: rows[name][own] for name in ("doc_id", "shingles")}
    ORIGINALS.save(work, task, records_of(ORIGINAL, len(own), rank=ranks[own], **fields))
    bands = rows["keys"][own]
    del rows
    further = (ranked_further_keys if deciding.is_ranked else saved_further_keys)(deciding, task)
    keys, members, asks = members_by_key(bands, further, fields["doc_id"] - deciding.first)
    members = members.astype(MEMBER, copy=False)
    del bands, further
    MEMBERS.save(work, task, members)
    if sorts_keys_once(deciding):
        MEMBER_KEYS.save(work, task, keys)
    MEMBER_ASKS.save(work, task, asks)
    starts, counts = groups(keys)
    keys, in_crawl = keys[starts], (ranks[own] - deciding.first).astype(np.uint32)
    key_counts = records_of(
        _KEY_COUNT,
        len(keys),
        key=keys,
        start=starts,
        count=counts,
        first_rank=in_crawl[members[starts]],
        asks=asks.all() or np.logical_or.reduceat(asks, starts),
    )
    KEY_COUNTS.write_sorted(work, task, key_counts, deciding.key_bounds(keys, KEY_SPACE))


def _tell_of_originals(
    deciding: Deciding, task: int, doc_ids: Records, ranks: Records, originals: Records
) -> None:
    """Tell the task that will resolve each row, and have it told what becomes of the original."""
    tasks, resolvers = len(deciding.tasks), deciding.holder(doc_ids)
    ranked = records_of(RANKED, len(ranks), doc_id=doc_ids, rank=ranks, original=originals)
    RANKED_ROWS.write(deciding.work, task, ranked, resolvers, tasks)
    copies = np.flatnonzero(doc_ids != originals)
    requests = records_of(REQUEST, len(copies), doc_id=originals[copies], asker=resolvers[copies])
    requests = without_repeats(requests, "doc_id", "asker")
    COPY_REQUESTS.write(deciding.work, task, requests, deciding.holder(requests["doc_id"]), tasks)


def bucket(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    key_counts, bounds = KEY_COUNTS.read_by_sender(work, task, deciding.tasks)
    every = key_counts["key"].copy()
    # Most keys are one document's alone. Finding the others takes only a plain sort.
    keys = np.sort(every)
    shared = [keys[1:][keys[1:] == keys[:-1]], every[key_counts["count"] > 1]]
    if not (all_ask := key_counts["asks"].all()):
        keys = np.sort(every[key_counts["asks"]])
    old = _kept_members(deciding, keys)
    old_starts, old_sizes = groups(old["key"])
    keys_shared = np.sort(np.concatenate([*shared, old["key"][old_starts]]))
    keys_shared = keys_shared.compress(begins_group(keys_shared) & (not deciding.job.keeps_all))
    if not all_ask:
        keys_shared = keys_shared[find(keys, keys_shared)[0]]
    met = np.searchsorted(keys_shared, old["key"][old_starts])
    order, which = _places_of(keys_shared, every, bounds)
    order, sizes = order[stable_order(which)], np.bincount(which, minlength=len(keys_shared))
    key_counts, starts = key_counts.take(order), np.cumsum(sizes) - sizes

    earlier = np.zeros(len(keys_shared), np.int64)
    earlier[met] = old_sizes
    leaders = key_counts["first_rank"][starts] + np.int64(deciding.first)
    leaders[met] = old["rank"][old_starts]
    counted = np.concatenate([[0], np.cumsum(key_counts["count"], dtype=np.int64)])
    totals = earlier + counted[starts + sizes] - counted[starts]
    in_buckets = records_of(
        _BUCKET_POSITION,
        len(key_counts),
        **{name: key_counts[name] for name in ("key", "start", "count")},
        before=counted[:-1] + np.repeat(earlier - counted[starts], sizes),
        earlier=np.repeat(earlier, sizes),
        total=np.repeat(totals, sizes),
        leader=np.repeat(leaders, sizes),
    )
    senders = np.searchsorted(bounds, order, side="right") - 1
    BUCKET_POSITIONS.write(work, task, in_buckets, senders, len(deciding.tasks))
    old["position"] = spans(np.zeros_like(old_sizes), old_sizes)
    send_entries(deciding, EARLIER_ENTRIES, task, old, np.repeat(totals[met], old_sizes))


def _places_of(shared: Records, every: Records, bounds: Numbers) -> tuple[Numbers, Numbers]:
    """Where in `every` each of some keys is, and which that is. It ascends between its `bounds`."""
    if len(shared) * (len(bounds) - 1) > len(every):
        return find(shared, every)
    found = [find(every[start:stop], shared) for start, stop in pairwise(bounds)]
    places = [at + start for (_, at), start in zip(found, bounds, strict=False)]
    return np.concatenate(places), np.concatenate([which for which, _ in found])


def _kept_members(deciding: Deciding, keys: Records) -> Records:
    """Those of earlier crawls that a window can reach, in order of key and rank."""
    found = [np.empty(0, ENTRY)]
    for first, met in deciding.met("kept", keys):
        ranks = met["rank"] + first
        fields = {"key": met["key"], "rank": ranks, "doc_id": ranks + met["shift"]}
        found.append(records_of(ENTRY, len(ranks), **fields, position=0, partition=NOBODY))
    members = np.concatenate(found)
    members = members.take(stable_order(members["key"]))
    return members.compress(ends_of_buckets(members["key"]))
