"""A block of signatures in memory, and the look-up of a query's keys in it."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.minhash.matrix import as_matrix
from crawlsift.native.compiling import kernel

COLUMNS = ["signature", "text_hash", "shingles"]
_BLOCK_MINIMA = 1 << 23
_MOST_TEXTS = 1 << 16  # so that a text's number fits in 16 bits
_TOO_CLOSE_TO_CALL = 2  # minima

Match: TypeAlias = tuple[float, bool, int]
"""Sorts best first: its negated score, whether it is not the query's own text, and a document."""


class Probe(NamedTuple):
    """A signed query."""

    signature: NDArray[np.uint32]
    text_hash: int
    shingles: int


class Candidate(NamedTuple):
    """One normalized text. Its copies share a place in the pool, or they could fill it."""

    merit: int
    equal_minima: int
    text_hash: int
    docs: list[int]
    """The first documents that have it."""


class PoolSize(NamedTuple):
    least: int
    most: int
    """Texts past `least` enter only if their signatures are all but as good as the best."""

    def of(self, equal_minima: Sequence[int]) -> int:
        """How many of these texts, best first, the pool takes."""
        close = sum(equal >= equal_minima[0] - _TOO_CLOSE_TO_CALL for equal in equal_minima)
        return min(max(close, self.least), self.most)


def block_size(num_hashes: int) -> int:
    return min(_BLOCK_MINIMA // num_hashes, _MOST_TEXTS)


def widening(bands: int, rows: int, num_hashes: int) -> Iterator[tuple[int, int]]:
    """The lake's own bands, then the whole signature in keys half as long, down to one minimum."""
    yield bands, rows
    while (bands, rows) != (num_hashes, 1):
        rows = max(rows // 2, 1)
        bands = num_hashes // rows
        yield bands, rows


class Block:
    """The signatures of some documents, indexed by the shortest keys: single minima.

    Whoever shares a longer key with a query shares these too, so one index serves every length.
    """

    def __init__(
        self, pieces: Iterable[pa.Table], docs: NDArray[np.int64], num_hashes: int
    ) -> None:
        minima = np.empty((num_hashes, len(docs)), np.uint32)
        hashes, shingles = np.empty(len(docs), np.uint64), np.empty(len(docs), np.int64)
        at = 0
        for piece in pieces:
            span = slice(at, at := at + len(piece))
            _transpose(as_matrix(piece["signature"]), minima, span.start)
            hashes[span], shingles[span] = piece["text_hash"], piece["shingles"]
        signed = np.flatnonzero(shingles)
        by_text = signed[np.argsort(hashes[signed], kind="stable")]
        self._hashes, self._starts, self._copies = np.unique(
            hashes[by_text], return_index=True, return_counts=True
        )
        self._docs = docs[by_text]
        self.first_docs = self._docs[self._starts]
        """Of each text, by its number."""
        first = by_text[self._starts]
        self._minima, self._shingles = minima.take(first, axis=1), shingles[first]
        self._order = np.empty(self._minima.shape, np.uint16)
        self._sorted_places, self._sorting = 0, threading.Lock()

    @property
    def nbytes(self) -> int:
        return sum(held.nbytes for held in vars(self).values() if isinstance(held, np.ndarray))

    def by_keys(self, probe: Probe, banding: tuple[int, int], wanted: int) -> list[Candidate]:
        """The texts that share the most of the lake's bands; if too few, of shorter keys."""
        equal = self._equal_minima(probe)
        num_hashes = len(probe.signature)
        merits = np.zeros(len(equal), np.int64)
        for step, (bands, rows) in enumerate(widening(*banding, num_hashes)):
            if np.count_nonzero(merits) >= wanted:
                break
            texts = np.flatnonzero((equal >= rows) & (merits == 0))
            same = self._minima[: bands * rows, texts] == probe.signature[: bands * rows, None]
            keys = same.reshape(bands, rows, len(texts)).all(axis=1).sum(axis=0)
            merits[texts] = np.where(keys, (64 - step) * num_hashes + keys, 0)
        return self._best(probe, merits, equal, PoolSize(wanted, wanted), wanted)

    def by_signature(self, probe: Probe, size: PoolSize, copies: int) -> list[Candidate]:
        """The texts that share the most minima.

        This widens at once to the shortest keys. To stop at enough candidates would not do:
        pages of one template fill the bands, while a better match may share none.
        """
        equal = self._equal_minima(probe)
        return self._best(probe, equal, equal, size, copies)

    def sharing(self, probe: Probe, least: int) -> NDArray[np.uint16]:
        """The numbers of the texts with so many equal minima."""
        if not probe.shingles:
            return np.empty(0, np.uint16)
        return np.flatnonzero(self._equal_minima(probe) >= least).astype(np.uint16)

    def matches(self, probe: Probe, text: int, score: float) -> list[Match]:
        """One for each document that has the text."""
        is_other = bool(self._hashes[text] != probe.text_hash)
        docs = self._docs[self._starts[text] :][: self._copies[text]]
        return [(-score, is_other, doc) for doc in docs.tolist()]

    def _equal_minima(self, probe: Probe) -> NDArray[np.int32]:
        # Each look-up sorts one more place, so no query waits for an index that it may not repay.
        with self._sorting:
            if (place := self._sorted_places) < len(self._minima):
                numbered = self._minima[place].astype(np.uint64) << 16
                numbered |= np.arange(len(numbered), dtype=np.uint64)
                self._order[place] = np.sort(numbered).astype(np.uint16)
                self._sorted_places = place + 1
        equal = np.zeros(len(self._hashes), np.int32)
        _count_equal(self._minima, self._order, self._sorted_places, probe.signature, equal)
        return equal

    def _best(
        self,
        probe: Probe,
        merits: NDArray[Any],
        equal: NDArray[np.int32],
        size: PoolSize,
        copies: int,
    ) -> list[Candidate]:
        texts = np.flatnonzero(merits)
        if len(texts) > size.most:
            found = merits[texts]
            texts = texts[found >= np.partition(found, -size.most)[-size.most]]
        # Among equals, the query's own text comes first, and then those nearest to it in length.
        sizes = self._shingles[texts]
        ties = (np.minimum(sizes, probe.shingles) << 20) // np.maximum(sizes, probe.shingles)
        ties += self._hashes[texts] == np.uint64(probe.text_hash)
        fine = merits[texts].astype(np.int64) << 21 | ties
        best = np.lexsort((self.first_docs[texts], -fine))[: size.most]
        best = best[: size.of(equal[texts[best]].tolist())]
        texts = texts[best]
        starts = self._starts[texts]
        ends = starts + np.minimum(self._copies[texts], min(copies, _MOST_TEXTS))
        columns = fine[best], equal[texts], self._hashes[texts], starts, ends
        return [
            Candidate(merit, count, text_hash, self._docs[start:end].tolist())
            for merit, count, text_hash, start, end in zip(
                *(column.tolist() for column in columns), strict=True
            )
        ]


def merged(earlier: list[Candidate], later: list[Candidate], size: PoolSize) -> list[Candidate]:
    """The best of two blocks, just as if they had been one."""
    pool = {candidate.text_hash: candidate for candidate in earlier}
    for candidate in later:
        known = pool.setdefault(candidate.text_hash, candidate)
        if known is not candidate and len(known.docs) < size.least:
            known.docs.extend(candidate.docs)
    best = sorted(pool.values(), key=lambda found: (-found.merit, found.docs[0]))
    return best[: size.of([found.equal_minima for found in best])]


@kernel
def _transpose(signatures: NDArray[Any], minima: NDArray[Any], at: int) -> None:
    for first in range(0, len(signatures), 64):  # so many rows stay in the processor's cache
        for place in range(len(minima)):
            for row in range(first, min(first + 64, len(signatures))):
                minima[place, at + row] = signatures[row, place]


@kernel
def _count_equal(
    minima: NDArray[Any],
    order: NDArray[Any],
    sorted_places: int,
    signature: NDArray[Any],
    equal: NDArray[Any],
) -> None:
    for place in range(len(signature)):
        values, texts, wanted = minima[place], order[place], signature[place]
        if place >= sorted_places:
            for text in range(len(equal)):
                equal[text] += values[text] == wanted
            continue
        low, high = 0, len(equal)
        while low < high:
            middle = (low + high) // 2
            if values[texts[middle]] < wanted:
                low = middle + 1
            else:
                high = middle
        while low < len(equal) and values[texts[low]] == wanted:
            equal[texts[low]] += 1
            low += 1
