"""The documents that hold a text or lie within it. Every text is read, so none is missed."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from crawlsift.lake.corpus import Corpus
from crawlsift.lake.rows import array_of
from crawlsift.minhash.sets import ShingleSets, shingle_sets
from crawlsift.native.compiling import kernel
from crawlsift.native.machine import Array
from crawlsift.runner.sorting import groups, stable_order
from crawlsift.tools.search.index import Match
from crawlsift.tools.search.scanning import Among, Best, batches_of

_COUNTS_AT_ONCE = 2_000_000
_SIEVE_PER_SHINGLE = 16


def contained(
    corpus: Corpus, among: Sequence[Among], texts: pa.Array, limit: int, threshold: float | None
) -> list[list[Match]]:
    """For each text the best `limit`, or else all that reach the `threshold`.

    The score is the share of the smaller of the two that lies in the other. Among equals, those
    that hold the text come before those that lie within it.
    """
    queries = _Queries(shingle_sets(texts, corpus.settings.text_options))
    best, numbers = Best(len(texts), limit, threshold), np.arange(len(texts))
    for docs, sets in _all_sets(corpus, among, max(_COUNTS_AT_ONCE // max(len(texts), 1), 1)):
        sizes = np.diff(sets.offsets)
        scores = queries.shared(sets) / np.maximum(np.minimum.outer(queries.sizes, sizes), 1)
        best.offer(numbers, docs, scores, is_second=sizes < queries.sizes[:, None])
    return best.found


def _all_sets(
    corpus: Corpus, among: Sequence[Among], most: int
) -> Iterator[tuple[Array, ShingleSets]]:
    for docs in batches_of(among):
        for piece in corpus.compared(docs):
            own, texts = docs[piece.start : piece.stop], array_of(piece.read(), "text")
            for at in range(0, len(own), most):
                sets = shingle_sets(texts.slice(at, most), corpus.settings.text_options)
                yield own[at : at + most], sets


class _Queries:
    """For each shingle of any, the queries that have it."""

    def __init__(self, sets: ShingleSets) -> None:
        self.sizes = np.diff(sets.offsets)
        order = stable_order(sets.values)
        self._owners = np.repeat(np.arange(len(self.sizes)), self.sizes)[order]
        starts, _ = groups(sets.values[order])
        self._shingles, self._bounds = sets.values[order[starts]], np.append(starts, len(order))
        self._sieve = np.zeros(1 << (_SIEVE_PER_SHINGLE * len(starts)).bit_length(), np.bool_)
        self._sieve[self._shingles % np.uint64(len(self._sieve))] = True

    def shared(self, sets: ShingleSets) -> Array:
        """A row for each query."""
        counts = np.zeros((len(sets.offsets) - 1, len(self.sizes)), np.int32)
        _count(*sets, self._sieve, self._shingles, self._bounds, self._owners, counts)
        return counts.T


@kernel
def _count(
    values: Array,
    offsets: Array,
    sieve: Array,
    shingles: Array,
    bounds: Array,
    owners: Array,
    counts: Array,
) -> None:
    for doc in range(len(counts)):
        for value in values[offsets[doc] : offsets[doc + 1]]:
            if sieve[value & np.uint64(len(sieve) - 1)]:
                at = np.searchsorted(shingles, value)
                if at < len(shingles) and shingles[at] == value:
                    for query in owners[bounds[at] : bounds[at + 1]]:
                        counts[doc, query] += 1
