"""Two samples of a lake: one of its documents, and one of its bytes.

A few long documents hold much of the text. A sample of documents misses them, and so has no
honest interval for bytes.
"""

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from crawlsift.lake.corpus import Corpus
from crawlsift.native.arrays import Numbers
from crawlsift.sketches.shares import share_interval


class Share(NamedTuple):
    share: float
    low: float
    high: float


class Sample(NamedTuple):
    docs: Numbers
    weights: Numbers
    """How many of the draws fell on each."""
    population: int

    def share_of(self, dropped: Collection[int]) -> Share:
        hits, tries = self.weights[np.isin(self.docs, list(dropped))].sum(), self.weights.sum()
        if not tries:
            return Share(0.0, 0.0, 0.0)
        return Share(
            int(hits) / int(tries), *share_interval(int(hits), int(tries), self.population)
        )


def of_documents(documents: Corpus, size: int) -> Sample:
    drawn = np.random.default_rng(0).choice(len(documents), size, replace=False)
    return Sample(np.sort(drawn), np.ones(size, np.int64), len(documents))


def of_bytes(documents: Corpus, size: int) -> Sample:
    """All the bytes, if the lake has no more than `size` documents."""
    crawls = (np.arange(start, end) for start, end in pairwise(documents.starts) if start < end)
    sizes = [documents.sizes(docs).astype(np.int32) for docs in crawls]
    total = sum(int(some.sum(dtype=np.int64)) for some in sizes)
    if size >= len(documents):
        return Sample(np.arange(len(documents)), np.concatenate(sizes, dtype=np.int64), total)
    drawn = np.sort(np.random.default_rng(1).choice(total, min(size, total), replace=False))
    docs, first, before = [], 0, 0
    for some in sizes:
        ends = before + np.cumsum(some, dtype=np.int64)
        own = drawn[slice(*np.searchsorted(drawn, [before, ends[-1]]))]
        docs.append(first + np.searchsorted(ends, own, side="right"))
        first, before = first + len(some), ends[-1]
    return Sample(*np.unique(np.concatenate(docs), return_counts=True), total)
