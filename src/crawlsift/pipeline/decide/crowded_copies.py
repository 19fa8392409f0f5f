"""Copies that no window shows each other.

Where a measure compares columns, the rows of one text are a bucket of the measure `copy`. Other
measures may drop its first hundreds of members, and then the one that is kept lies outside the
windows of most later ones. So large buckets are also looked at whole, once verifying has settled.
"""

import numpy as np

from crawlsift.measures.registry import COPY
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.decide.candidates import WINDOW
from crawlsift.pipeline.decide.deciding import Deciding
from crawlsift.pipeline.decide.windows import ENTRY
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.runner.sorting import groups, stable_order

UNSEEN_COPY = np.dtype([("rank", "i8"), ("partition", "i4"), ("witness", "i8")])

CROWDED_COPIES = RecordShuffle("crowded_copies", ENTRY)


def _may_have_them(deciding: Deciding) -> bool:
    return COPY in deciding.measures.names and deciding.job.settings.scope != "across"


def note_crowded_copies(deciding: Deciding, task: int, entries: Records, totals: Records) -> None:
    if _may_have_them(deciding):
        own = deciding.measures.own_rows(entries["key"])[deciding.measures.names.index(COPY)]
        CROWDED_COPIES.save(deciding.work, task, entries[own[totals[own] > 2 * WINDOW]])


def crowded_copies(deciding: Deciding) -> Records:
    """The members of those buckets, in order of key and position."""
    tasks = deciding.tasks if _may_have_them(deciding) else ()
    entries = CROWDED_COPIES.read(deciding.work, 0, tasks)
    return entries.take(stable_order(entries["key"], entries["position"]))


def unseen_copies(members: Records, dropped: Numbers) -> Records:
    """Those that follow a kept member out of their sight. `dropped` has doc_ids."""
    found, is_kept = [np.empty(0, UNSEEN_COPY)], ~np.isin(members["doc_id"], dropped)
    for start, size in zip(*groups(members["key"]), strict=True):
        bucket, kept = members[start : start + size], np.flatnonzero(is_kept[start : start + size])
        # One of an earlier crawl, or among the first, is in every window.
        if len(kept) and kept[0] >= WINDOW and bucket["position"][0] == 0:
            later, witness = bucket[kept[0] + 1 :], bucket["doc_id"][kept[0]]
            fields = {"rank": later["rank"], "partition": later["partition"], "witness": witness}
            found.append(records_of(UNSEEN_COPY, len(later), **fields))
    return np.concatenate(found)
