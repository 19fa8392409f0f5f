"""The documents whose stored vectors are nearest a query's. All are compared, so none is missed."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.errors import DataError, UsageError
from crawlsift.lake.corpus import Corpus
from crawlsift.lake.rows import array_of
from crawlsift.measures.embedding import measure_for, stored_vectors
from crawlsift.measures.semantic.vectors import cosines, matrices
from crawlsift.native.arrays import Numbers
from crawlsift.tools.search.index import Match
from crawlsift.tools.search.scanning import Among, Best, batches_of

_VECTORS_AT_ONCE = 1024


def by_cosine(
    corpus: Corpus, among: Sequence[Among], texts: pa.Array, limit: int, threshold: float | None
) -> list[list[Match]]:
    """For each text the best `limit`, or else all that reach the `threshold`."""
    if not corpus.settings.embedding:
        raise UsageError(
            "This lake has no vectors to search by cosine. "
            "Make them with `crawlsift ingest LAKE --set embedding=minilm`."
        )
    try:
        vectors = measure_for(corpus.settings).vectors_of_queries(texts)
    except DataError as error:
        raise UsageError(str(error)) from None
    queries = {own.shape[1]: (numbers, own) for numbers, own in matrices(vectors)}
    best, sizes = Best(len(texts), limit, threshold), set()
    for docs, stored in _all_vectors(corpus, among):
        sizes.add(stored.shape[1])
        numbers, own = queries.get(stored.shape[1], (docs[:0], stored[:0]))
        best.offer(numbers, docs, cosines(own, stored))
    if sizes and (odd := queries.keys() - sizes):
        raise UsageError(
            f"A query has {min(odd):,} numbers, and the lake's vectors have {min(sizes):,}."
        )
    return best.found


def _all_vectors(
    corpus: Corpus, among: Sequence[Among]
) -> Iterator[tuple[Numbers, NDArray[np.int8]]]:
    for every in batches_of(among):
        # A row with no text may still have a vector in its column.
        signed = corpus.stored("signatures", every, ["shingles"])
        docs = every[np.concatenate([p.read()["shingles"].to_numpy() for p in signed]) > 0]
        for piece in corpus.stored("features", docs, ["cosine"]):
            features = array_of(piece.read(), "cosine")
            for at in range(0, len(features), _VECTORS_AT_ONCE):
                for rows, vectors in stored_vectors(features[at : at + _VECTORS_AT_ONCE]):
                    yield docs[piece.start + at + rows], vectors
