"""The documents most like a query: a pool by their signatures, which is then compared exactly."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from crawlsift.lake.rows import array_of
from crawlsift.minhash.sets import count_shared, shingle_sets
from crawlsift.minhash.signing import text_hashes
from crawlsift.text.options import TextOptions
from crawlsift.tools.search.index import Candidate, Match, PoolSize, merged
from crawlsift.tools.search.queries import probes_of, tables_of
from crawlsift.tools.search.searchable import Reading, Searchable


def best_few(
    state: Searchable, reading: Reading, refine: str, size: PoolSize, limit: int
) -> Iterator[list[Match]]:
    """For each query, the documents of its pool."""
    settings, texts = state.published.settings, pa.array(reading.texts, pa.large_string())
    banding = settings.banding
    whole = text_hashes(pa.array(reading.given, pa.large_string()), settings.text_options)
    probes = probes_of(texts, settings.text_options)
    probes = [probe._replace(text_hash=own) for probe, own in zip(probes, whole, strict=True)]
    pools: list[list[Candidate]] = [[] for _ in probes]
    for block in state.blocks(reading.docs):
        for at, probe in enumerate(probes):
            if probe.shingles:
                found = (
                    block.by_keys(probe, banding, limit)
                    if refine == "none"
                    else block.by_signature(probe, size, limit)
                )
                pools[at] = merged(pools[at], found, size)
    if refine == "exact":
        scores = _jaccards(state, texts, pools, settings.text_options)
    else:
        scores = [[found.equal_minima / settings.num_hashes for found in pool] for pool in pools]
    for probe, pool, row in zip(probes, pools, scores, strict=True):
        yield sorted(
            (-score, found.text_hash != probe.text_hash, doc)
            for found, score in zip(pool, row, strict=True)
            if score  # 32-bit minima can be equal by chance
            for doc in found.docs
        )


def _jaccards(
    state: Searchable, texts: pa.Array, pools: list[list[Candidate]], text_options: TextOptions
) -> list[list[float]]:
    """Each document is read and cut into shingles once, however many pools it is in."""
    tables, sizes = tables_of(texts, text_options)
    places: dict[int, list[tuple[int, int]]] = {}
    for query, pool in enumerate(pools):
        for place, candidate in enumerate(pool):
            places.setdefault(candidate.docs[0], []).append((query, place))
    docs = sorted(places)
    scores = [[0.0] * len(pool) for pool in pools]
    for piece in state.corpus().compared(np.array(docs, np.int64)):
        values, offsets = shingle_sets(array_of(piece.read(), "text"), text_options)
        for at, doc in enumerate(docs[piece.start : piece.stop]):
            theirs = values[offsets[at] : offsets[at + 1]]
            for query, place in places[doc]:
                shared = count_shared(tables[query], theirs, len(theirs))
                scores[query][place] = shared / (sizes[query] + len(theirs) - shared)
    return scores
