"""Finding, for each document, the first one with the same bytes: its original.

Where a measure compares columns, a copy need not share its original's fate. Then each document is
its own original, and copies are found by the first of the measures.
"""

import numpy as np

from crawlsift.lake.runs import store_run
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.registry import columns_compared, further_measures
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.decide.deciding import HASH_SPACE, Deciding
from crawlsift.pipeline.decide.outcomes import Stored
from crawlsift.pipeline.decide.ranking import ranked_rows, require_columns
from crawlsift.pipeline.decide.rows import ROWS, SORTED_ROWS, read_rows, row_shuffle, saved_rows
from crawlsift.runner.run import Run
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.runner.sorting import distinct
from crawlsift.runner.steps import steps

_OFFER = np.dtype([("high", "u8"), ("low", "u8"), ("location", "i8")])
_OFFERED = np.dtype([("spot", "i8"), ("offer", "i8")])
_LOCATION = np.dtype(np.int64)

HASHES = RecordShuffle("hashes", _OFFER)
"""Each distinct text of a range of ranks, to the task for its hash."""
HASH_OF_ROW = RecordShuffle("hash_of_row", _OFFERED)
"""For each row with text, which of the sender's `HASHES` it has."""
FIRST_COPIES = RecordShuffle("first_copies", _LOCATION)
"""The answers: for each of `HASHES`, the lake's first document that has it."""


def _collapses(deciding: Deciding) -> bool:
    return not columns_compared(deciding.job.settings)


def send_hashes(run: Run, work: Workspace, task: int) -> None:
    """From here to `assign_partitions`, a task owns a range of ranks."""
    deciding = Deciding.of(run, work)
    settings = deciding.job.settings
    for entry in further_measures(settings) if task == 0 else ():
        if columns := list(entry.columns(settings)):
            require_columns(run, deciding.job, columns, entry.settings[0])
    if deciding.is_ranked:
        rows, first_rank = ranked_rows(deciding, task)
        row_shuffle(deciding, SORTED_ROWS).save(work, task, rows)
    else:
        rows, first_rank = read_rows(deciding, task), task * deciding.share
    signed = np.flatnonzero(rows["shingles"])
    high, low = rows["hash_high"][signed], rows["hash_low"][signed]
    firsts, which = distinct(high, low) if _collapses(deciding) else (signed[:0], signed)
    locations = rows["location"][signed[firsts]]
    offers = records_of(_OFFER, len(firsts), high=high[firsts], low=low[firsts], location=locations)
    bounds = deciding.key_bounds(offers["high"], HASH_SPACE)
    HASHES.write_sorted(work, task, offers, bounds)
    spots = deciding.first + first_rank + signed
    HASH_OF_ROW.save(work, task, records_of(_OFFERED, len(signed), spot=spots, offer=which))


def find_exact_copies(run: Run, work: Workspace, task: int) -> None:
    deciding = Deciding.of(run, work)
    offers, bounds = HASHES.read_by_sender(work, task, deciding.tasks)
    everyone = np.concatenate([*_earlier_originals(deciding, np.sort(offers["high"])), offers])
    with steps(run, threads=1) as sql:
        sql.register("hashes", everyone, numbered_as="position")  # in rank order
        sql.table(
            "firsts",
            """SELECT high, low, arg_min(location, position) AS location
               FROM hashes GROUP BY high, low""",
        )
        answers = sql.records(
            f"""SELECT firsts.location FROM hashes JOIN firsts USING (high, low)
                WHERE position >= {len(everyone) - len(offers)} ORDER BY position""",
            np.dtype([("location", _LOCATION)]),
        )
        new = sql.records(
            f"FROM firsts WHERE location >= {deciding.first} ORDER BY high, low", _OFFER
        )
    FIRST_COPIES.write_sorted(work, task, answers["location"], bounds)
    docs = (new["location"] - deciding.first).astype(np.uint32)
    index = store_run(deciding.lake, "hashes", new["high"], new["low"], docs)
    work.save(f"hashes-{task}", Stored(index=index))


def _earlier_originals(deciding: Deciding, highs: Records) -> list[Records]:
    return [
        records_of(
            _OFFER, len(met["key"]), high=met["key"], low=met["low"], location=met["doc"] + first
        )
        for first, met in deciding.met("hashes", highs)
    ]


def collapsed(deciding: Deciding, task: int) -> tuple[Records, Numbers, Numbers]:
    """The rows of a range of ranks that have text, with the spot and the original of each."""
    rows = saved_rows(deciding, task, SORTED_ROWS if deciding.is_ranked else ROWS)
    offered = HASH_OF_ROW.load(deciding.work, task)
    originals = FIRST_COPIES.read(deciding.work, task, deciding.tasks)
    if len(offered) < len(rows):
        rows = rows.compress(rows["shingles"] > 0)
    found = originals[offered["offer"]] if _collapses(deciding) else rows["location"]
    return rows, offered["spot"], found
