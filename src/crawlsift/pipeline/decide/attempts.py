"""The pairs that the rule puts to the judge, which works on many at once.

So the rule goes on with a guess for each. Then they are judged, and the documents whose guesses
were wrong are decided again, until every verdict that counts is known.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.compiling import helper
from crawlsift.runner.shuffle import Records, records_of
from crawlsift.runner.sorting import find, groups
from crawlsift.text.reasons import Reason

MOST_ATTEMPTS = 4
"""Of one document under one measure. Changing it changes decisions."""
JUDGED = np.dtype(
    [("doc", "i8"), ("other", "i8"), ("measure", "u1"), ("score", "f8"), ("reason", "u1")]
)
Judging: TypeAlias = Callable[[Records], None]
"""Fills in the reasons of some pairs, and puts their scores right."""
_MEASURE_BITS, _OTHER_BITS = 4, 31


class Attempts(NamedTuple):
    """For the kernel. A row is a document's place in the batch."""

    is_due: Flags
    is_doubted: Flags
    """By row: whether a refusal is the better guess."""
    has_flipped: Flags
    """By document, in this walk."""
    made: Numbers
    pairs: Numbers
    scores: NDArray[np.float64]
    taken: Flags
    """For each row, as many of these three as it has `made`."""
    known: Numbers
    """The pairs that have been judged, ascending."""
    is_match: Flags


@helper
def accepts(
    attempts: Attempts, row: int, measure: int, other: int, score: float, is_likely: bool
) -> bool:
    pair = (row << _OTHER_BITS | other) << _MEASURE_BITS | measure
    low, high, is_taken = 0, len(attempts.known), is_likely and not attempts.is_doubted[row]
    while low < high:
        middle = (low + high) // 2
        if attempts.known[middle] == pair:
            is_taken = attempts.is_match[middle]
        low, high = (middle + 1, high) if attempts.known[middle] < pair else (low, middle)
    at = attempts.made[row]
    attempts.pairs[row, at], attempts.scores[row, at] = pair, score
    attempts.taken[row, at], attempts.made[row] = is_taken, at + 1
    return is_taken


def no_attempts(rows: int, documents: int, judged_measures: int) -> Attempts:
    shape = rows, MOST_ATTEMPTS * judged_measures
    return Attempts(
        is_due=np.ones(rows, np.bool_),
        is_doubted=np.zeros(rows, np.bool_),
        has_flipped=np.zeros(documents, np.bool_),
        made=np.zeros(rows, np.int64),
        pairs=np.empty(shape, np.int64),
        scores=np.empty(shape),
        taken=np.empty(shape, np.bool_),
        known=np.empty(0, np.int64),
        is_match=np.empty(0, np.bool_),
    )


def settle(
    docs: Numbers, attempts: Attempts, walk: Callable[[Attempts], None], judge: Judging
) -> Records:
    """Gives for each document that has one its match, or else the first pair that was close."""
    judged = np.empty(0, JUDGED)
    while True:
        walk(attempts)
        rows, places = np.nonzero(np.arange(attempts.pairs.shape[1]) < attempts.made[:, None])
        pairs = attempts.pairs[rows, places]
        new = np.delete(np.arange(len(pairs)), find(attempts.known, pairs)[0])
        fresh = records_of(
            JUDGED,
            len(new),
            doc=docs[rows[new]],
            other=pairs[new] >> _MEASURE_BITS & 2**_OTHER_BITS - 1,
            measure=pairs[new] & 2**_MEASURE_BITS - 1,
            score=attempts.scores[rows, places][new],
            reason=0,
        )
        judge(fresh)
        order = np.argsort(known := np.append(attempts.known, pairs[new]))
        known, judged = known[order], np.append(judged, fresh)[order]
        attempts = attempts._replace(known=known, is_match=judged["reason"] == Reason.NONE)
        own: Records = judged[np.searchsorted(known, pairs)]
        is_match = own["reason"] == Reason.NONE
        attempts.is_due[:], attempts.has_flipped[:] = False, False
        attempts.is_due[rows[is_match != attempts.taken[rows, places]]] = True
        attempts.is_doubted[rows[~is_match]] = True
        if not attempts.is_due.any():
            is_close = (own["reason"] > Reason.UNLIKE) & ~np.isin(rows, rows[is_match])
            own = own.compress(is_match | is_close)
            return own.take(groups(own["doc"])[0])
