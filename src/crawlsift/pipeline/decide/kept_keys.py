"""Storing the keys of the crawl's kept documents in a key index, for later crawls to meet."""

import numpy as np

from crawlsift.lake.key_index import store_key_index
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.registry import KEY
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.decide.buckets import (
    MEMBER_KEYS,
    MEMBERS,
    RANKED_ROWS,
    sorts_keys_once,
)
from crawlsift.pipeline.decide.deciding import KEY_SPACE, Deciding
from crawlsift.pipeline.decide.outcomes import Stored
from crawlsift.pipeline.decide.rows import members_by_key, saved_further_keys, saved_rows
from crawlsift.pipeline.decide.windows import ends_of_buckets
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.runner.sorting import stable_order

_KEPT = np.dtype([("key", "u8"), ("rank", "u4"), ("doc", "u4")])

KEPT_KEYS: RecordShuffle = RecordShuffle("kept_keys", _KEPT)


def sift(deciding: Deciding, task: int, dropped: Numbers) -> None:
    """`dropped` has the doc_ids of the originals in the task's rows that are."""
    if deciding.job.is_final:
        KEPT_KEYS.write_pieces(deciding.work, task, len(deciding.tasks), [])
        return
    ranked = RANKED_ROWS.read(deciding.work, task, deciding.tasks)  # in rank order
    ranked = ranked.compress(ranked["doc_id"] == ranked["original"])
    is_kept = ~np.isin(ranked["doc_id"], dropped)
    docs, ranks = (ranked[name] - deciding.first for name in ("doc_id", "rank"))
    supersedes = deciding.job.settings.supersedes
    if sorts_keys_once(deciding):
        members = MEMBERS.load(deciding.work, task)
        keys = MEMBER_KEYS.load(deciding.work, task)
    else:
        if not supersedes:
            docs, ranks, is_kept = docs[is_kept], ranks[is_kept], is_kept[is_kept]
        bands = saved_rows(deciding, task)["keys"][docs - task * deciding.rows_per_task]
        keys, members, _ = members_by_key(bands, saved_further_keys(deciding, task), docs)
        del bands
    stays = is_kept[members]
    if supersedes:  # which the first row of a key does even if it is dropped
        stays[deciding.measures.own_rows(keys)[deciding.measures.names.index(KEY)]] = True
    if not stays.all():
        keys, members = keys[stays], members[stays]
    docs, ranks = docs.astype(np.uint32), ranks.astype(np.uint32)
    kept = _ends(records_of(_KEPT, len(keys), key=keys, rank=ranks[members], doc=docs[members]))
    KEPT_KEYS.write_sorted(deciding.work, task, kept, deciding.key_bounds(kept["key"], KEY_SPACE))


def index_kept_keys(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    kept = KEPT_KEYS.read(work, task, deciding.tasks)
    by = ("key", "rank") if deciding.is_ranked else ("key",)
    if len(deciding.tasks) > 1:
        kept = _ends(kept.take(stable_order(*(kept[name] for name in by))))
    # Under keep = first a document's number is its rank, and the difference takes no room.
    shift = kept["doc"].astype(np.int64) - kept["rank"]
    index = store_key_index(deciding.lake, "kept", kept["key"], kept["rank"], shift)
    work.save(f"kept-{task}", Stored(index=index))


def _ends(members: Records) -> Records:
    is_within = ends_of_buckets(members["key"])
    return members if is_within.all() else members.compress(is_within)
