"""Scoring ahead, for a measure whose scores do not come from a kernel.

While a partition is screened, each of its documents is scored against all that it would meet if
nobody were dropped. The rule then looks the matches up.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crawlsift.measures import measure
from crawlsift.measures.measure import NO_MATCH, Scorer
from crawlsift.measures.registry import thresholds
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.hooks import implements, keeps_default
from crawlsift.pipeline.decide.candidates import Buckets, Scratch, list_neighbours, scratch_for
from crawlsift.pipeline.decide.deciding import Deciding
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.runner.sorting import begins_group, stable_order

_MATCH = np.dtype([("rank", "i8"), ("other", "i8"), ("score", "f8")])
_PAIRS_AT_ONCE = 32_768

MATCHES = RecordShuffle("matches", _MATCH)


class Matches(NamedTuple):
    """Those of document d are other[start[d] : start[d + 1]], which ascend."""

    start: Numbers
    other: Numbers
    score: NDArray[np.float64]


def score_ahead(
    deciding: Deciding,
    name: str,
    partition: int,
    documents: Records,
    buckets: Buckets,
    scorer: Scorer,
) -> None:
    threshold, ranks = thresholds(deciding.job.settings)[name], documents["rank"]
    due, nobody = (
        np.flatnonzero(documents["partition"] == partition),
        np.zeros(len(ranks), np.bool_),
    )
    scratch, found = scratch_for(len(ranks)), [np.empty(0, _MATCH)]
    pairs = np.empty((2, deciding.ctx.free_threads() * _PAIRS_AT_ONCE + len(ranks)), np.int64)

    def matches(some: Numbers) -> Records:
        scores = scorer(*some)
        docs, others = ranks[some[:, scores >= threshold]]
        return records_of(
            _MATCH, len(docs), rank=docs, other=others, score=scores[scores >= threshold]
        )

    while len(due):
        deciding.ctx.checkpoint()
        done, count = _list_pairs(buckets, due, nobody, scratch, pairs)
        chunks = [
            pairs[:, :count][:, at : at + _PAIRS_AT_ONCE] for at in range(0, count, _PAIRS_AT_ONCE)
        ]
        found += deciding.ctx.in_parallel(matches, chunks)
        due = due[done:]
    every = np.concatenate(found)
    if deciding.job.settings.scope == "across":  # where a record has one counterpart: its best
        every = every[np.lexsort((every["other"], -every["score"], every["rank"]))]
        every = every[begins_group(every["rank"])]
    MATCHES.of(name).save(
        deciding.work, partition, every[stable_order(every["rank"], every["other"])]
    )


def matches_of(deciding: Deciding, name: str, partition: int, documents: Records) -> Matches:
    """All that are in a match are among the `documents`, since the screen has let them through."""
    found, ranks = MATCHES.of(name).load(deciding.work, partition), documents["rank"]
    start = np.append(np.searchsorted(found["rank"], ranks), [len(found)] * 2)
    return Matches(start, np.searchsorted(ranks, found["other"]), found["score"].copy())


@kernel
def _list_pairs(
    buckets: Buckets, due: Numbers, dropped: Flags, scratch: Scratch, pairs: Numbers
) -> tuple[int, int]:
    """How many of `due` there was room for, and how many pairs they are in."""
    done = count = 0
    while done < len(due) and count + len(dropped) <= pairs.shape[1]:
        for at in range(list_neighbours(buckets, due[done], dropped, scratch)[0]):
            pairs[0, count], pairs[1, count] = due[done], scratch.neighbours[at]
            count += 1
        done += 1
    return done, count


@inlined
def _look_up(matches: Matches, doc: int, other: int) -> float:
    low, high = matches.start[doc], matches.start[doc + 1]
    while low < high:
        middle = (low + high) // 2
        if matches.other[middle] == other:
            return matches.score[middle]  # type: ignore[no-any-return]
        low, high = (middle + 1, high) if matches.other[middle] < other else (low, middle)
    return NO_MATCH


@implements(measure.distance, Matches)
def _is_listed(matches: Matches, doc: int, other: int, is_crowded: bool) -> int:
    return NO_MATCH if _look_up(matches, doc, other) == NO_MATCH else 0


keeps_default(measure.may_match, Matches)
keeps_default(measure.begin, Matches)


@implements(measure.score, Matches)
def _listed_score(matches: Matches, doc: int, other: int) -> float:
    return _look_up(matches, doc, other)
