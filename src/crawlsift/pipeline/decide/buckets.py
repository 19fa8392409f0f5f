"""Finding each original's place in its buckets.

A bucket holds the kept documents of earlier crawls and the crawl's originals, in rank order. No
task sees a whole one: each range of ranks says how many members it has, and is told how many come
before them. So a template that a billion pages share costs its key's task one row a range.

This stays in NumPy: for 250,000 documents with 21 keys each, DuckDB's window over the keys took
three times as long as the sort here, and a GROUP BY no less.
"""

import numpy as np

from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.decide.copies import collapsed
from crawlsift.pipeline.decide.deciding import KEY_SPACE, NOBODY, Deciding
from crawlsift.pipeline.decide.ranking import ranked_further_keys
from crawlsift.pipeline.decide.rows import members_by_key, saved_further_keys
from crawlsift.pipeline.decide.windows import EARLIER_ENTRIES, ENTRY, ends_of_buckets, send_entries
from crawlsift.runner.run import Run
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.runner.sorting import groups, spans, stable_order, without_repeats

RANKED = np.dtype([("location", "i8"), ("spot", "i8"), ("original", "i8")])
WISH = np.dtype([("location", "i8"), ("asker", "i4")])
ORIGINAL = np.dtype([("location", "i8"), ("spot", "i8"), ("shingles", "i8")])
MEMBER = np.dtype(np.uint32)
# The members that one range of ranks has in one bucket. They lie from `start` in its own list.
_CLAIM = np.dtype(
    [("key", "u8"), ("start", "u4"), ("count", "u4"), ("first_rank", "u4"), ("asks", "?")]
)
STANDING = np.dtype(
    [
        *[("key", "u8"), ("start", "u4"), ("count", "u4")],
        *[("before", "u4"), ("earlier", "u4"), ("total", "u4"), ("leader", "i8")],
    ]
)

RANKED_ROWS = RecordShuffle("ranked_rows", RANKED)
"""Each row's rank and original, to the task that will write its decision."""
COPY_REQUESTS = RecordShuffle("copy_requests", WISH)
"""Which tasks have copies of each original, and so need its decision."""
ORIGINALS = RecordShuffle("originals", ORIGINAL)
"""Those of a range of ranks that are to be decided."""
MEMBERS: RecordShuffle = RecordShuffle("members", MEMBER)
"""Which of the `ORIGINALS` has each band key, in order of key."""
MEMBER_KEYS: RecordShuffle = RecordShuffle("member_keys", np.dtype(np.uint64))
MEMBER_ASKS: RecordShuffle = RecordShuffle("member_asks", np.dtype(np.bool_))
"""Whether each member looks for candidates under its key."""
KEY_COUNTS: RecordShuffle = RecordShuffle("key_counts", _CLAIM)
"""To the task for each key."""
BUCKET_POSITIONS: RecordShuffle = RecordShuffle("bucket_positions", STANDING)
"""The answers, for the keys that more than one document has."""


def sorts_keys_once(deciding: Deciding) -> bool:
    """Whether keys are many, and a task spreads those of just the originals that it sifts later."""
    return bool(deciding.measures.further) and not (deciding.is_ranked or deciding.job.narrowing)


def count_band_keys(run: Run, work: Workspace, task: int) -> None:
    deciding = Deciding.of(run, work)
    rows, spots, originals = collapsed(deciding, task)
    _tell_of_originals(deciding, task, rows["location"], spots, originals)
    own = np.flatnonzero((rows["location"] == originals) & deciding.is_due(originals))
    fields = {name: rows[name][own] for name in ("location", "shingles")}
    ORIGINALS.save(work, task, records_of(ORIGINAL, len(own), spot=spots[own], **fields))
    bands = rows["keys"][own]
    del rows
    further = (ranked_further_keys if deciding.is_ranked else saved_further_keys)(deciding, task)
    keys, members, asks = members_by_key(bands, further, fields["location"] - deciding.first)
    members = members.astype(MEMBER, copy=False)
    del bands, further
    MEMBERS.save(work, task, members)
    if sorts_keys_once(deciding):
        MEMBER_KEYS.save(work, task, keys)
    MEMBER_ASKS.save(work, task, asks)
    starts, counts = groups(keys)
    keys, ranks = keys[starts], (spots[own] - deciding.first).astype(np.uint32)
    claims = records_of(
        _CLAIM,
        len(keys),
        key=keys,
        start=starts,
        count=counts,
        first_rank=ranks[members[starts]],
        asks=asks.all() or np.logical_or.reduceat(asks, starts),
    )
    KEY_COUNTS.write_sorted(work, task, claims, deciding.key_bounds(keys, KEY_SPACE))


def _tell_of_originals(
    deciding: Deciding, task: int, locations: Records, spots: Records, originals: Records
) -> None:
    """Tell the task that will resolve each row, and have it told what becomes of the original."""
    tasks, resolvers = len(deciding.tasks), deciding.holder(locations)
    ranked = records_of(RANKED, len(spots), location=locations, spot=spots, original=originals)
    RANKED_ROWS.write(deciding.work, task, ranked, resolvers, tasks)
    copies = np.flatnonzero(locations != originals)
    wishes = records_of(WISH, len(copies), location=originals[copies], asker=resolvers[copies])
    wishes = without_repeats(wishes, "location", "asker")
    COPY_REQUESTS.write(deciding.work, task, wishes, deciding.holder(wishes["location"]), tasks)


def bucket(run: Run, work: Workspace, task: int) -> None:
    deciding = Deciding.of(run, work)
    claims, bounds = KEY_COUNTS.read_by_sender(work, task, deciding.tasks)
    order = stable_order(claims["key"])
    keys = claims["key"][order]
    starts, sizes = groups(keys)
    if not claims["asks"].all():
        asked = np.logical_or.reduceat(claims["asks"][order], starts)
        starts, sizes = starts[asked], sizes[asked]
    keys = keys[starts]
    old = _kept_members(deciding, keys)
    old_starts, old_sizes = groups(old["key"])
    met = np.searchsorted(keys, old["key"][old_starts])

    # Most keys are one document's alone.
    is_shared = (sizes > 1) | (claims["count"][order[starts]] > 1)
    is_shared[met] = True
    shared = np.flatnonzero(is_shared)
    met, sizes = np.searchsorted(shared, met), sizes[shared]
    order = order[spans(starts[shared], sizes)]
    claims, starts = claims.take(order), np.cumsum(sizes) - sizes

    earlier = np.zeros(len(shared), np.int64)
    earlier[met] = old_sizes
    leaders = claims["first_rank"][starts] + np.int64(deciding.first)
    leaders[met] = old["spot"][old_starts]
    counted = np.concatenate([[0], np.cumsum(claims["count"], dtype=np.int64)])
    totals = earlier + counted[starts + sizes] - counted[starts]
    standings = records_of(
        STANDING,
        len(claims),
        **{name: claims[name] for name in ("key", "start", "count")},
        before=counted[:-1] + np.repeat(earlier - counted[starts], sizes),
        earlier=np.repeat(earlier, sizes),
        total=np.repeat(totals, sizes),
        leader=np.repeat(leaders, sizes),
    )
    senders = np.searchsorted(bounds, order, side="right") - 1
    BUCKET_POSITIONS.write(work, task, standings, senders, len(deciding.tasks))
    old["position"] = spans(np.zeros_like(old_sizes), old_sizes)
    send_entries(deciding, EARLIER_ENTRIES, task, old, np.repeat(totals[met], old_sizes))


def _kept_members(deciding: Deciding, keys: Records) -> Records:
    """Those of earlier crawls that a window can reach, in order of key and rank."""
    found = [np.empty(0, ENTRY)]
    for first, met in deciding.met("kept", keys):
        spots = met["rank"] + first
        fields = {"key": met["key"], "spot": spots, "location": spots + met["shift"]}
        found.append(records_of(ENTRY, len(spots), **fields, position=0, home=NOBODY))
    members = np.concatenate(found)
    members = members.take(stable_order(members["key"]))
    return members.compress(ends_of_buckets(members["key"]))
