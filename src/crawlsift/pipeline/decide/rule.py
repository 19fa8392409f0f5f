"""The greedy rule, the same for every measure.

In rank order, each document is tried by one measure after another, and is dropped for the earliest
candidate whose score reaches that measure's threshold. If the judge refuses that one, the few with
the highest scores are tried. A dropped document is nobody's candidate, except under a key that
supersedes, so every witness is kept and no match is chained.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from crawlsift.measures.measure import NO_MATCH, begin, score
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.compiling import INLINED, helper
from crawlsift.pipeline.decide.attempts import MOST_ATTEMPTS, Attempts, accepts
from crawlsift.pipeline.decide.candidates import (
    MOST_VERIFIED,
    Buckets,
    Scratch,
    has_in_a_window,
    list_candidates,
)


class Decisions(NamedTuple):
    dropped: Flags
    witness: NDArray[np.int32]
    measure: NDArray[np.uint8]
    score: NDArray[np.float64]
    jaccard: NDArray[np.float64]
    """NaN until it is worked out."""
    is_crowded: Flags
    """Whether a candidate may have been passed over for another, but for the witness."""
    candidates: NDArray[np.int32]
    """For each document that is crowded, those of each measure under which it is; or else -1."""


class Trial(NamedTuple):
    """What one measure brings to a batch of documents."""

    buckets: Buckets
    screen: Any
    loaded: Any
    scratch: Scratch
    absent: Flags
    """Those that are no candidates: as a rule the dropped."""
    is_judged: bool
    likely: float
    """From this score on, the better guess is that the judge will accept a pair."""


def decide(
    trials: tuple[Trial, ...], docs: Numbers, decisions: Decisions, attempts: Attempts
) -> int:
    """Decide those of `docs` that are due, or have a neighbour flip. Returns the pairs verified.

    They ascend. Call it through `candidates.compiled`.
    """
    verified, flips = 0, 0
    for row, doc in enumerate(docs):
        if attempts.is_due[row] or (flips and _sees_a_flip(trials, doc, attempts.has_flipped)):
            was_dropped, attempts.made[row] = decisions.dropped[doc], 0
            decisions.dropped[doc], decisions.witness[doc], decisions.is_crowded[doc] = (
                False,
                -1,
                False,
            )
            verified += _try_in_turn(trials, 0, doc, decisions, attempts, row)
            attempts.has_flipped[doc] = decisions.dropped[doc] != was_dropped
            flips += attempts.has_flipped[doc]
    return verified


def _sees_a_flip(trials: tuple[Trial, ...], doc: int, has_flipped: Flags) -> bool:
    raise NotImplementedError


def _try_in_turn(
    trials: tuple[Trial, ...],
    number: int,
    doc: int,
    decisions: Decisions,
    attempts: Attempts,
    row: int,
) -> int:
    raise NotImplementedError


# Each trial is of another type, so no loop can go over them.
@overload(_sees_a_flip, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _each_window(trials: Any, *others: Any) -> Any:
    return _first_sees_a_flip if len(trials) else lambda trials, doc, has_flipped: False


@overload(_try_in_turn, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _each_trial(trials: Any, *others: Any) -> Any:
    return _try_first if len(trials) else lambda trials, number, doc, decisions, attempts, row: 0


def _first_sees_a_flip(trials: tuple[Trial, ...], doc: int, has_flipped: Flags) -> bool:
    sees_one = has_in_a_window(trials[0].buckets, doc, has_flipped)
    return sees_one or _sees_a_flip(trials[1:], doc, has_flipped)


def _try_first(
    trials: tuple[Trial, ...],
    number: int,
    doc: int,
    decisions: Decisions,
    attempts: Attempts,
    row: int,
) -> int:
    buckets, screen, loaded, scratch, absent, is_judged, likely = trials[0]
    count = list_candidates(buckets, doc, absent, screen, loaded, scratch)
    if count:
        begin(loaded, doc)
    chosen, is_refused = -1, False
    for at in range(count):
        scratch.scores[at] = found = score(loaded, doc, scratch.candidates[at])
        if found != NO_MATCH and not is_refused:
            other = scratch.candidates[at]
            if not is_judged or accepts(attempts, row, number, other, found, found >= likely):
                chosen = at
                break
            scratch.scores[at], is_refused = NO_MATCH, True
    if is_refused:
        chosen = _among_the_best(scratch, count, attempts, row, number)
    if is_refused or count == MOST_VERIFIED:
        _note_candidates(decisions, doc, number, scratch, count)
    if chosen < 0:
        return count + _try_in_turn(trials[1:], number + 1, doc, decisions, attempts, row)
    decisions.dropped[doc], decisions.witness[doc] = True, scratch.candidates[chosen]
    decisions.measure[doc], decisions.score[doc] = number, scratch.scores[chosen]
    return count if is_refused else chosen + 1


@helper
def _among_the_best(scratch: Scratch, count: int, attempts: Attempts, row: int, number: int) -> int:
    for _ in range(MOST_ATTEMPTS - 1):
        best = 0
        for at in range(count):
            best = at if scratch.scores[at] > scratch.scores[best] else best
        if scratch.scores[best] == NO_MATCH:
            break
        if accepts(attempts, row, number, scratch.candidates[best], scratch.scores[best], False):
            return best
        scratch.scores[best] = NO_MATCH
    return -1


@helper
def _note_candidates(
    decisions: Decisions, doc: int, number: int, scratch: Scratch, count: int
) -> None:
    for at in range(decisions.candidates.shape[1] * (not decisions.is_crowded[doc])):
        decisions.candidates[doc, at] = -1
    for at in range(count):
        decisions.candidates[doc, number * MOST_VERIFIED + at] = scratch.candidates[at]
    decisions.is_crowded[doc] = True
