"""Finding, for each document, the first one with the same bytes: its original.

Where a measure compares columns, a copy need not share its original's fate. Then each document is
its own original, and copies are found by the first of the measures.
"""

import numpy as np

from crawlsift.engine.exchange import Records, records_of
from crawlsift.engine.sorting import distinct
from crawlsift.lake.runs import store_run
from crawlsift.measures.registry import columns_compared, further_measures
from crawlsift.native.arrays import Numbers
from crawlsift.stages.decide.deciding import HASH_SPACE, Deciding
from crawlsift.stages.decide.outcomes import Stored
from crawlsift.stages.decide.ranking import ranked_rows, require_columns
from crawlsift.stages.decide.rows import read_rows, saved_rows

_OFFER = np.dtype([("high", "u8"), ("low", "u8"), ("location", "i8")])
_OFFERED = np.dtype([("spot", "i8"), ("offer", "i8")])
_LOCATION = np.dtype(np.int64)


def _collapses(deciding: Deciding) -> bool:
    return not columns_compared(deciding.job.settings)


def offer(deciding: Deciding, task: int) -> None:
    """From here to `place`, a task owns a range of ranks."""
    settings = deciding.job.settings
    for entry in further_measures(settings) if task == 0 else ():
        if columns := list(entry.columns(settings)):
            require_columns(deciding.run, deciding.job, columns, entry.settings[0])
    if deciding.is_ranked:
        rows, first_rank = ranked_rows(deciding, task)
        deciding.post("own").keep(task, rows)
    else:
        rows, first_rank = read_rows(deciding, task), task * deciding.share
    signed = np.flatnonzero(rows["shingles"])
    high, low = rows["hash_high"][signed], rows["hash_low"][signed]
    firsts, which = distinct(high, low) if _collapses(deciding) else (signed[:0], signed)
    locations = rows["location"][signed[firsts]]
    offers = records_of(_OFFER, len(firsts), high=high[firsts], low=low[firsts], location=locations)
    bounds = deciding.key_bounds(offers["high"], HASH_SPACE)
    deciding.post("offers").send_sorted(task, offers, bounds)
    spots = deciding.first + first_rank + signed
    deciding.post("offered").keep(task, records_of(_OFFERED, len(signed), spot=spots, offer=which))


def collapse(deciding: Deciding, task: int) -> None:
    offers, bounds = deciding.post("offers").by_sender(task, deciding.tasks, _OFFER)
    earlier = _earlier_originals(deciding, np.sort(offers["high"]))
    everyone = np.concatenate([*earlier, offers])  # in rank order
    firsts, which = distinct(everyone["high"], everyone["low"])
    originals = everyone.take(firsts)
    answers = originals["location"][which[len(everyone) - len(offers) :]]
    deciding.post("originals").send_sorted(task, answers, bounds)
    new = originals.compress(originals["location"] >= deciding.first)
    docs = (new["location"] - deciding.first).astype(np.uint32)
    run = store_run(deciding.lake, "hashes", new["high"], new["low"], docs)
    deciding.work.save(f"hashes-{task}", Stored(run=run))


def _earlier_originals(deciding: Deciding, highs: Records) -> list[Records]:
    return [
        records_of(
            _OFFER, len(met["key"]), high=met["key"], low=met["low"], location=met["doc"] + first
        )
        for first, met in deciding.met("hashes", highs)
    ]


def collapsed(deciding: Deciding, task: int) -> tuple[Records, Numbers, Numbers]:
    """The rows of a range of ranks that have text, with the spot and the original of each."""
    rows = saved_rows(deciding, task, "own" if deciding.is_ranked else "rows")
    offered = deciding.post("offered").kept(task, _OFFERED)
    originals = deciding.post("originals").records(task, deciding.tasks, _LOCATION)
    if len(offered) < len(rows):
        rows = rows.compress(rows["shingles"] > 0)
    found = originals[offered["offer"]] if _collapses(deciding) else rows["location"]
    return rows, offered["spot"], found
