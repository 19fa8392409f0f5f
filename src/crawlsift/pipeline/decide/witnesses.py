"""Telling the task that resolves a row its decision, and the name of its witness."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.rows import Piece, RowReader, read_whole
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.registry import COPY
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.decide.across import best_claims
from crawlsift.pipeline.decide.buckets import COPY_REQUESTS, RANKED_ROWS, REQUEST
from crawlsift.pipeline.decide.deciding import Deciding
from crawlsift.pipeline.decide.kept_keys import sift
from crawlsift.pipeline.decide.outcomes import Visits
from crawlsift.pipeline.decide.partition import DROP, DROPS
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records, RecordShuffle, TableShuffle, records_of
from crawlsift.runner.sorting import groups, without_repeats
from crawlsift.runner.steps import steps

NAMES = pa.schema([("doc_id", pa.int64()), ("id", pa.string()), ("url", pa.string())])
_DROP_FOR_TASK = np.dtype([*DROP.descr, ("asker", "i4")])
_DECISION = ["status", "kept_crawl", "kept_file", "kept_row", "jaccard", "measure", "score"]

ORIGINALS_DROPS = RecordShuffle("originals_drops", DROP)
"""To each task, the drops of its rows and of their originals."""
NAME_REQUESTS = RecordShuffle("name_requests", REQUEST)
WITNESS_NAMES = TableShuffle("witness_names", NAMES)


def find_witnesses(ctx: Context, work: Workspace, task: int) -> None:
    """A copy shares the decision of its original: it has the same witness, or else the original."""
    deciding = Deciding.of(ctx, work)
    last = work.require("visits", Visits).last
    own = DROPS.read(work, task, visits := [f"{h}-{r}" for h, r in last.items()])
    if deciding.job.settings.scope == "across":
        own = best_claims(deciding, own, visits)
    own = np.concatenate([own, *_standing_drops(deciding, task)])
    sift(deciding, task, own["doc_id"])
    requests = COPY_REQUESTS.read(work, task, deciding.tasks)
    earlier = np.unique(requests["doc_id"][requests["doc_id"] < deciding.first])
    with steps(ctx, threads=1) as sql:
        sql.register("copies", requests)
        sql.register("drops", np.concatenate([*_earlier_drops(deciding, earlier), own]))
        # Each original whose decision some task needs: for its copies, or as its own row.
        sql.table(
            "wanted",
            f"""SELECT doc_id, asker FROM copies
                UNION SELECT doc_id, {task} FROM drops WHERE doc_id >= {deciding.first}""",
        )
        dropped = sql.records("FROM wanted JOIN drops USING (doc_id)", _DROP_FOR_TASK)
        witnesses = sql.records(
            """SELECT DISTINCT coalesce(witness, doc_id) AS doc_id, asker
               FROM wanted LEFT JOIN drops USING (doc_id)""",
            REQUEST,
        )
    tasks, drops = len(deciding.tasks), {name: dropped[name] for name in DROP.names or ()}
    ORIGINALS_DROPS.write(
        work, task, records_of(DROP, len(dropped), **drops), dropped["asker"], tasks
    )
    NAME_REQUESTS.write(work, task, witnesses, deciding.holder(witnesses["doc_id"]), tasks)


def _earlier_drops(deciding: Deciding, originals: Numbers) -> list[Records]:
    return _drops_in(deciding, deciding.corpus.decisions(originals, _DECISION), originals)


def _standing_drops(deciding: Deciding, task: int) -> list[Records]:
    if not (narrowing := deciding.job.narrowing):
        return []
    ranked = RANKED_ROWS.read(deciding.work, task, deciding.tasks)
    originals = np.sort(ranked["doc_id"][ranked["doc_id"] == ranked["original"]])
    originals = originals[~deciding.is_due(originals)]
    before = RowReader(deciding.lake, [(part.file, part.rows) for part in narrowing.before])
    return _drops_in(deciding, before.pieces(originals - deciding.first, _DECISION), originals)


def _drops_in(deciding: Deciding, decisions: list[Piece], originals: Numbers) -> list[Records]:
    names, drops = pa.array(deciding.measures.names), []
    for piece in deciding.ctx.until_stopped(decisions):
        table = piece.read()
        rows = pc.indices_nonzero(table["kept_row"].is_valid()).to_numpy()
        if len(rows):
            dropped = table.take(rows)
            measures = pc.if_else(pc.equal(dropped["status"], "exact"), COPY, dropped["measure"])
            fields = {
                "witness": deciding.corpus.numbers_in(dropped, "kept_"),
                "measure": pc.index_in(measures, names).to_numpy(),
                **{name: dropped[name].to_numpy() for name in ("score", "jaccard")},
            }
            drops.append(
                records_of(DROP, len(rows), doc_id=originals[piece.start :][rows], **fields)
            )
    return drops


def name_witnesses(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    requests = NAME_REQUESTS.read(work, task, deciding.tasks)
    requests = without_repeats(requests, "doc_id", "asker")
    starts, askers = groups(requests["doc_id"])
    names = NAMES.empty_table()
    if len(requests):
        found = read_whole(deciding.corpus.index(requests["doc_id"][starts], ["id", "url"]))
        found = found.take(np.repeat(np.arange(len(starts)), askers))
        names = pa.table([np.ascontiguousarray(requests["doc_id"]), *found.columns], schema=NAMES)
    WITNESS_NAMES.write(work, task, names, requests["asker"], len(deciding.tasks))
