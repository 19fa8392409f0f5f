"""Every document that reaches a similarity to a query, however many there are."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from crawlsift.lake.corpus import Corpus
from crawlsift.lake.rows import array_of
from crawlsift.minhash.banding import least_equal_minima
from crawlsift.minhash.sets import count_shared, shingle_sets
from crawlsift.native.compiling import kernel
from crawlsift.native.machine import Array
from crawlsift.tools.search.index import Block, Match
from crawlsift.tools.search.queries import probes_of, tables_of

_LOSS = 1e-6
"""Of the pairs just at the threshold, the share whose signatures may hide them."""


def neighbours(
    corpus: Corpus, blocks: Iterable[Block], texts: pa.Array, threshold: float
) -> list[list[Match]]:
    """For each text. A template makes millions of candidates, so those stay in arrays."""
    text_options = corpus.settings.text_options
    least = least_equal_minima(threshold, text_options.num_hashes, _LOSS)
    probes = probes_of(texts, text_options)
    tables, sizes = tables_of(texts, text_options)
    found: list[list[Match]] = [[] for _ in probes]
    for block in blocks:
        candidates = [block.sharing(probe, least) for probe in probes]
        for query, numbers, which, sets in _in_pieces(corpus, block, candidates):
            scores = np.zeros(len(which))
            _score(tables[query], sizes[query], *sets, which, threshold, scores)
            for at in np.flatnonzero(scores >= threshold).tolist():
                found[query] += block.matches(probes[query], numbers[at], float(scores[at]))
    return found


def _in_pieces(
    corpus: Corpus, block: Block, candidates: list[Array]
) -> Iterator[tuple[int, Array, Array, tuple[Array, Array]]]:
    """A query, some of its candidates, and their places among some shingle sets.

    Each text is read once, for all the queries.
    """
    is_needed = np.zeros(len(block.first_docs), np.bool_)
    for numbers in candidates:
        is_needed[numbers] = True
    if not is_needed.any():
        return
    docs = np.sort(block.first_docs[is_needed])
    place = np.searchsorted(docs, block.first_docs)
    for piece in corpus.compared(docs):
        sets = shingle_sets(array_of(piece.read(), "text"), corpus.settings.text_options)
        for query, numbers in enumerate(candidates):
            places = place[numbers]
            if (here := (piece.start <= places) & (places < piece.stop)).any():
                yield query, numbers[here], places[here] - piece.start, sets


@kernel
def _score(
    table: Array,
    size: int,
    values: Array,
    offsets: Array,
    which: Array,
    threshold: float,
    scores: Array,
) -> None:
    """Leaves alone the score of a set that is seen early not to reach the threshold."""
    for at in range(len(which)):
        theirs = values[offsets[which[at]] : offsets[which[at] + 1]]
        needed = int(threshold * (size + len(theirs)) / (1 + threshold))
        if needed <= min(size, len(theirs)):
            shared = count_shared(table, theirs, len(theirs) - needed)
            if shared > 0:
                scores[at] = shared / (size + len(theirs) - shared)
