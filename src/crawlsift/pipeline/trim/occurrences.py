"""Hash the units of one range of the crawl's kept documents, and sort them by key.

Units go in *batches*, as many as fit in memory. A batch's different units are written a slice of
keys at a time, and for each unit which of those it is. Most repeats are near each other, and so go
no further than their batch.
"""

from itertools import pairwise

import numpy as np

from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.trim.grouping import Grouper
from crawlsift.pipeline.trim.hashing import occurrences_of
from crawlsift.pipeline.trim.job import Hashed, TrimJob, batch_name
from crawlsift.pipeline.trim.reading import kept_texts
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import RecordShuffle, Shuffle

HASHED_UNITS = Shuffle("hashed_units")
"""A batch's distinct units, to the task for each slice of keys."""
UNIT_GROUPS = RecordShuffle("unit_groups", np.dtype(np.int32))
"""For each unit of a batch, which of those it is."""


def hash_units(ctx: Context, work: Workspace, partition: int) -> None:
    job = work.job(TrimJob)
    fences = np.array([job.keys_of(number).start for number in range(job.slices)], np.int64)
    grouper, held, batches = Grouper(job.batch_size), 0, 0

    def send_batch() -> None:
        nonlocal held, batches
        different, groups = grouper.group(held)
        bounds = pairwise([*different.keys.searchsorted(fences).tolist(), len(different.keys)])
        pieces = (
            (number, column)
            for number, (start, stop) in enumerate(bounds)
            for column in different.part(start, stop)
        )
        HASHED_UNITS.write_pieces(work, batch_name(partition, batches), job.slices, pieces)
        UNIT_GROUPS.write_pieces(work, batch_name(partition, batches), 1, [(0, groups)])
        held, batches = 0, batches + 1

    for kept in kept_texts(ctx, job, partition):
        units, done = occurrences_of(kept.texts, kept.ranks, job.tokens, job.offset_bits), 0
        if kept.groups.any():  # so that a unit repeats none of another group
            texts = kept.ranks.argsort()
            texts = texts[kept.ranks[texts].searchsorted(units.places >> job.offset_bits)]
            units.keys[:] ^= (kept.groups >> np.uint64(1)).view(np.int64)[texts]
        while count := min(len(units.keys) - done, job.batch_size - held):
            grouper.occurrences.fill(held, units.part(done, done + count))
            held, done = held + count, done + count
            if held == job.batch_size:
                send_batch()
    if held:
        send_batch()
    work.save(f"hashed-{partition}", Hashed(batches=batches))
