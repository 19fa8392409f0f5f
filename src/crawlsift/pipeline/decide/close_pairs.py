"""For a document that only the second check keeps: which it is close to, and how they differ."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.rows import RowReader, read_whole
from crawlsift.measures.registry import SHOWN_AS
from crawlsift.pipeline.decide.deciding import NOBODY, Deciding
from crawlsift.pipeline.decide.outcomes import Visits
from crawlsift.pipeline.decide.partition import CLOSE, CLOSE_PAIRS
from crawlsift.text.reasons import Reason


def close_pairs(deciding: Deciding, task: int) -> dict[str, pa.Array]:
    """Columns for the decisions of the task's rows."""
    doc_ids, last = deciding.doc_ids(task), deciding.work.require("visits", Visits).last
    found = CLOSE_PAIRS.read(deciding.work, task, [f"{h}-{r}" for h, r in last.items()])
    close = np.zeros(len(doc_ids), CLOSE)
    close["other"] = NOBODY
    close[np.searchsorted(doc_ids, found["doc_id"])] = found
    is_null = close["other"] == NOBODY
    measures = pa.array([SHOWN_AS.get(name, name) for name in deciding.measures.names])
    reasons = pa.array([reason.name.lower() for reason in Reason])
    columns = deciding.corpus.places(close["other"], "close_") | {
        "close_measure": measures.take(pa.array(close["measure"], mask=is_null)),
        "close_score": pa.array(close["score"], mask=is_null),
        "close_reason": reasons.take(pa.array(close["reason"], mask=is_null)),
    }
    if (narrowing := deciding.job.narrowing) and len(doc_ids):
        before = RowReader(deciding.lake, [(part.file, part.rows) for part in narrowing.before])
        old = read_whole(before.pieces(doc_ids - deciding.first, list(columns)))
        is_due = deciding.is_due(doc_ids)
        return {name: pc.if_else(is_due, own, old[name]) for name, own in columns.items()}
    return columns
