"""Sight: hash the units of one range of the crawl's kept documents, and sort them by key.

Units go in *lots*, as many as fit in memory. A lot's different units are written a slice of keys
at a time, and for each unit which of those it is. Most repeats are near each other, and so go no
further than their lot.
"""

from itertools import pairwise

import numpy as np

from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.trim.grouping import Grouper
from crawlsift.pipeline.trim.hashing import sightings_of
from crawlsift.pipeline.trim.job import Sighted, TrimJob, lot_name
from crawlsift.pipeline.trim.reading import kept_texts
from crawlsift.runner.run import Run
from crawlsift.runner.shuffle import RecordShuffle, Shuffle

HASHED_UNITS = Shuffle("hashed_units")
"""A lot's distinct units, to the task for each slice of keys."""
UNIT_GROUPS = RecordShuffle("unit_groups", np.dtype(np.int32))
"""For each unit of a lot, which of those it is."""


def hash_units(run: Run, work: Workspace, partition: int) -> None:
    job = work.job(TrimJob)
    fences = np.array([job.keys_of(number).start for number in range(job.slices)], np.int64)
    grouper, held, lots = Grouper(job.lot_size), 0, 0

    def send_lot() -> None:
        nonlocal held, lots
        different, groups = grouper.group(held)
        bounds = pairwise([*different.keys.searchsorted(fences).tolist(), len(different.keys)])
        pieces = (
            (number, column)
            for number, (start, stop) in enumerate(bounds)
            for column in different.part(start, stop)
        )
        HASHED_UNITS.write_pieces(work, lot_name(partition, lots), job.slices, pieces)
        UNIT_GROUPS.write_pieces(work, lot_name(partition, lots), 1, [(0, groups)])
        held, lots = 0, lots + 1

    for kept in kept_texts(run, job, partition):
        units, done = sightings_of(kept.texts, kept.ranks, job.tokens, job.offset_bits), 0
        while count := min(len(units.keys) - done, job.lot_size - held):
            grouper.sightings.fill(held, units.part(done, done + count))
            held, done = held + count, done + count
            if held == job.lot_size:
                send_lot()
    if held:
        send_lot()
    work.save(f"sighted-{partition}", Sighted(lots=lots))
