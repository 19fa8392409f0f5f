"""Telling the task that resolves a row its fate, and the name of its witness."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.engine.exchange import Records, records_of
from crawlsift.engine.sorting import find, groups, stable_order, without_repeats
from crawlsift.lake.rows import Piece, RowReader, read_whole
from crawlsift.measures.registry import COPY
from crawlsift.native.arrays import Numbers
from crawlsift.stages.decide.buckets import RANKED, WISH
from crawlsift.stages.decide.deciding import Deciding
from crawlsift.stages.decide.home import DROP
from crawlsift.stages.decide.kept_keys import sift
from crawlsift.stages.decide.outcomes import Visits

NAMES = pa.schema([("location", pa.int64()), ("id", pa.string()), ("url", pa.string())])
_FATE = ["status", "kept_crawl", "kept_file", "kept_row", "jaccard", "measure", "score"]


def inherit(deciding: Deciding, task: int) -> None:
    """A copy shares the fate of its original: it has the same witness, or else the original."""
    last = deciding.work.require("visits", Visits).last
    own = deciding.post("drops").records(task, [f"{h}-{r}" for h, r in last.items()], DROP)
    own = np.concatenate([own, *_standing_drops(deciding, task)])
    sift(deciding, task, own["location"])
    heirs = deciding.post("heirs").records(task, deciding.tasks, WISH)
    heirs = np.concatenate(
        [heirs, records_of(WISH, len(own), location=own["location"], asker=task)]
    )
    heirs = without_repeats(heirs, "location", "asker")
    originals = heirs["location"][groups(heirs["location"])[0]]
    earlier = _earlier_drops(deciding, originals[originals < deciding.first])
    drops = np.concatenate([*earlier, own.take(stable_order(own["location"]))])

    dropped, which = find(drops["location"], heirs["location"])
    tasks = len(deciding.tasks)
    deciding.post("inherited").deal(task, drops.take(which), heirs["asker"][dropped], tasks)
    heirs["location"][dropped] = drops["witness"][which]
    wishes = without_repeats(heirs, "location", "asker")
    deciding.post("to_name").deal(task, wishes, deciding.holder(wishes["location"]), tasks)


def _earlier_drops(deciding: Deciding, originals: Numbers) -> list[Records]:
    return _drops_in(deciding, deciding.corpus.decisions(originals, _FATE), originals)


def _standing_drops(deciding: Deciding, task: int) -> list[Records]:
    if not (narrowing := deciding.job.narrowing):
        return []
    ranked = deciding.post("ranked").records(task, deciding.tasks, RANKED)
    originals = np.sort(ranked["location"][ranked["location"] == ranked["original"]])
    originals = originals[~deciding.is_due(originals)]
    before = RowReader(deciding.lake, [(part.file, part.rows) for part in narrowing.before])
    return _drops_in(deciding, before.pieces(originals - deciding.first, _FATE), originals)


def _drops_in(deciding: Deciding, decisions: list[Piece], originals: Numbers) -> list[Records]:
    names, drops = pa.array(deciding.measures.names), []
    for piece in deciding.run.until_stopped(decisions):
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
                records_of(DROP, len(rows), location=originals[piece.start :][rows], **fields)
            )
    return drops


def name(deciding: Deciding, task: int) -> None:
    wishes = deciding.post("to_name").records(task, deciding.tasks, WISH)
    wishes = without_repeats(wishes, "location", "asker")
    starts, askers = groups(wishes["location"])
    names = NAMES.empty_table()
    if len(wishes):
        found = read_whole(deciding.corpus.index(wishes["location"][starts], ["id", "url"]))
        found = found.take(np.repeat(np.arange(len(starts)), askers))
        names = pa.table([np.ascontiguousarray(wishes["location"]), *found.columns], schema=NAMES)
    deciding.post("names").deal_table(task, names, wishes["asker"], len(deciding.tasks))
