"""The greedy rule, the same for every measure.

In rank order, each document is tried by one measure after another, and is dropped for the earliest
candidate whose score reaches that measure's threshold. A dropped document is nobody's candidate
under any measure, so every witness is kept and no match is chained.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from crawlsift.measures.measure import NO_MATCH, begin, score
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.compiling import INLINED
from crawlsift.stages.decide.candidates import MOST_VERIFIED, Buckets, Scratch, list_candidates


class Fates(NamedTuple):
    dropped: Flags
    witness: NDArray[np.int32]
    measure: NDArray[np.uint8]
    score: NDArray[np.float64]
    jaccard: NDArray[np.float64]
    """NaN until it is worked out."""
    is_crowded: Flags
    """Whether it had all the candidates that a measure may have, and others were turned away."""
    candidates: NDArray[np.int32]
    """For each document that is crowded, those of each measure under which it is; or else -1."""


class Trial(NamedTuple):
    """What one measure brings to a stretch of documents."""

    buckets: Buckets
    screen: Any
    loaded: Any
    scratch: Scratch


def decide(trials: tuple[Trial, ...], docs: Numbers, fates: Fates) -> int:
    """Decide `docs`, which ascend and count as kept so far. Returns the pairs verified.

    Call it through `candidates.compiled`.
    """
    verified = 0
    for doc in docs:
        verified += _try_in_turn(trials, 0, doc, fates)
    return verified


def _try_in_turn(trials: tuple[Trial, ...], number: int, doc: int, fates: Fates) -> int:
    raise NotImplementedError


@overload(_try_in_turn, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _unrolled(trials: Any, *others: Any) -> Any:
    """Each trial is of another type, so no loop can go over them."""
    return _try_first if len(trials) else lambda trials, number, doc, fates: 0


def _try_first(trials: tuple[Trial, ...], number: int, doc: int, fates: Fates) -> int:
    buckets, screen, loaded, scratch = trials[0]
    count = list_candidates(buckets, doc, fates.dropped, screen, loaded, scratch)
    if count == MOST_VERIFIED:
        for at in range(fates.candidates.shape[1] * (not fates.is_crowded[doc])):
            fates.candidates[doc, at] = -1
        for at in range(count):
            fates.candidates[doc, number * MOST_VERIFIED + at] = scratch.candidates[at]
        fates.is_crowded[doc] = True
    if count:
        begin(loaded, doc)
    for at in range(count):
        other = scratch.candidates[at]
        found = score(loaded, doc, other)
        if found != NO_MATCH:
            fates.dropped[doc], fates.witness[doc] = True, other
            fates.measure[doc], fates.score[doc] = number, found
            return at + 1
    return count + _try_in_turn(trials[1:], number + 1, doc, fates)
