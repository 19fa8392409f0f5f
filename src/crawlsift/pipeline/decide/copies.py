"""Finding, for each document, the first one with the same bytes: its original.

Where a measure compares columns, or under scope = across, a copy need not share its original's
decision. Then each document is its own original, and copies are found by the first of the measures.
"""

import numpy as np

from crawlsift.lake.key_index import store_key_index
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.registry import COPY, further_measures
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.decide.deciding import HASH_SPACE, Deciding
from crawlsift.pipeline.decide.named_columns import require_columns
from crawlsift.pipeline.decide.outcomes import Stored
from crawlsift.pipeline.decide.ranking import ranked_rows
from crawlsift.pipeline.decide.rows import ROWS, SORTED_ROWS, read_rows, row_shuffle, saved_rows
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.runner.sorting import distinct
from crawlsift.runner.steps import steps

_HASH = np.dtype([("high", "u8"), ("low", "u8"), ("doc_id", "i8")])
_ROW_HASH = np.dtype([("rank", "i8"), ("hash", "i8")])
_DOC_ID = np.dtype(np.int64)

HASHES = RecordShuffle("hashes", _HASH)
"""Each distinct text of a range of ranks, to the task for its hash."""
HASH_OF_ROW = RecordShuffle("hash_of_row", _ROW_HASH)
"""For each row with text, which of the sender's `HASHES` it has."""
FIRST_COPIES = RecordShuffle("first_copies", _DOC_ID)
"""The answers: for each of `HASHES`, the lake's first document that has it."""


def _collapses(deciding: Deciding) -> bool:
    return COPY not in deciding.measures.names


def send_hashes(ctx: Context, work: Workspace, task: int) -> None:
    """From here to `assign_partitions`, a task owns a range of ranks."""
    deciding = Deciding.of(ctx, work)
    settings = deciding.job.settings
    for entry in further_measures(settings) if task == 0 else ():
        if columns := list(entry.columns(settings)):
            require_columns(ctx, deciding.job, columns, entry.settings[0])
    # Data with no `dump` is of one, so that the preset fineweb works on any.
    if task == 0 and (columns := [name for name in settings.group_by if name != "dump"]):
        require_columns(ctx, deciding.job, columns, "group_by")
    if deciding.is_ranked:
        rows, first_rank = ranked_rows(deciding, task)
        row_shuffle(deciding, SORTED_ROWS).save(work, task, rows)
    else:
        rows, first_rank = read_rows(deciding, task), task * deciding.rows_per_task
    signed = np.flatnonzero(rows["shingles"])
    high, low = rows["hash_high"][signed], rows["hash_low"][signed]
    firsts, which = distinct(high, low) if _collapses(deciding) else (signed[:0], signed)
    doc_ids = rows["doc_id"][signed[firsts]]
    hashes = records_of(_HASH, len(firsts), high=high[firsts], low=low[firsts], doc_id=doc_ids)
    bounds = deciding.key_bounds(hashes["high"], HASH_SPACE)
    HASHES.write_sorted(work, task, hashes, bounds)
    ranks = deciding.first + first_rank + signed
    HASH_OF_ROW.save(work, task, records_of(_ROW_HASH, len(signed), rank=ranks, hash=which))


def find_exact_copies(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    hashes, bounds = HASHES.read_by_sender(work, task, deciding.tasks)
    everyone = np.concatenate([*_earlier_originals(deciding, np.sort(hashes["high"])), hashes])
    with steps(ctx, threads=1) as sql:
        sql.register("hashes", everyone, numbered_as="position")  # in rank order
        sql.table(
            "firsts",
            """SELECT high, low, arg_min(doc_id, position) AS doc_id
               FROM hashes GROUP BY high, low""",
        )
        answers = sql.records(
            f"""SELECT firsts.doc_id FROM hashes JOIN firsts USING (high, low)
                WHERE position >= {len(everyone) - len(hashes)} ORDER BY position""",
            np.dtype([("doc_id", _DOC_ID)]),
        )
        new = sql.records(f"FROM firsts WHERE doc_id >= {deciding.first} ORDER BY high, low", _HASH)
    FIRST_COPIES.write_sorted(work, task, answers["doc_id"], bounds)
    docs = (new["doc_id"] - deciding.first).astype(np.uint32)
    index = store_key_index(deciding.lake, "hashes", new["high"], new["low"], docs)
    work.save(f"hashes-{task}", Stored(index=index))


def _earlier_originals(deciding: Deciding, highs: Records) -> list[Records]:
    return [
        records_of(
            _HASH, len(met["key"]), high=met["key"], low=met["low"], doc_id=met["doc"] + first
        )
        for first, met in deciding.met("hashes", highs)
    ]


def collapsed(deciding: Deciding, task: int) -> tuple[Records, Numbers, Numbers]:
    """The rows of a range of ranks that have text, with the rank and the original of each."""
    rows = saved_rows(deciding, task, SORTED_ROWS if deciding.is_ranked else ROWS)
    row_hashes = HASH_OF_ROW.load(deciding.work, task)
    originals = FIRST_COPIES.read(deciding.work, task, deciding.tasks)
    if len(row_hashes) < len(rows):
        rows = rows.compress(rows["shingles"] > 0)
    found = originals[row_hashes["hash"]] if _collapses(deciding) else rows["doc_id"]
    return rows, row_hashes["rank"], found
