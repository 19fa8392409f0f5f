"""What the searches that compare every document have in common."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from crawlsift.native.arrays import Numbers
from crawlsift.tools.search.index import Match

_DOCUMENTS_AT_ONCE = 1_000_000


Among: TypeAlias = range | Numbers
"""Documents in ascending order."""


def numbers(docs: Among) -> Numbers:
    return np.arange(docs.start, docs.stop) if isinstance(docs, range) else docs


def batches_of(among: Sequence[Among]) -> Iterator[Numbers]:
    for some in among:
        for first in range(0, len(some), _DOCUMENTS_AT_ONCE):
            yield numbers(some[first : first + _DOCUMENTS_AT_ONCE])


class Best:
    """For each query the best `limit` so far, or else all that reach the `threshold`."""

    def __init__(self, queries: int, limit: int, threshold: float | None) -> None:
        self.found: list[list[Match]] = [[] for _ in range(queries)]
        self._bars = np.full(queries, threshold or np.nextafter(0, 1))
        self._limit = limit if threshold is None else None

    def offer(
        self,
        queries: Numbers,
        docs: Numbers,
        scores: NDArray[np.float64],
        is_second: NDArray[np.bool_] | bool = False,
    ) -> None:
        """`scores` has a row for each query. Among equals, those that are `is_second` come last."""
        is_hit = scores >= self._bars[queries, None]
        seconds = np.broadcast_to(is_second, scores.shape)
        for at in np.flatnonzero(is_hit.any(axis=1)).tolist():
            query, hits = queries[at], np.flatnonzero(is_hit[at])
            columns = -scores[at, hits], seconds[at, hits], docs[hits]
            self.found[query] += zip(*(column.tolist() for column in columns), strict=True)
            if self._limit and len(self.found[query]) >= self._limit:
                self.found[query] = sorted(self.found[query])[: self._limit]
                self._bars[query] = -self.found[query][-1][0]
