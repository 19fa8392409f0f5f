"""The shingles that given pairs of documents share, where a document may be in many pairs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crawlsift.measures.measure import Numbers, Take
from crawlsift.minhash.sets import count_shared, fill_table, shingle_sets, table_size
from crawlsift.native.compiling import kernel
from crawlsift.text.features import Features

_PAIRS_AT_ONCE = 512


class HeldSets(NamedTuple):
    values: NDArray[np.uint64]
    start: Numbers
    size: Numbers


def held_sets(
    count: int, wanted: Numbers, read: Callable[[Numbers, Take], None], features: Features
) -> HeldSets:
    """Of the `wanted` among so many documents. The others' sets are empty."""
    chunks = []
    read(wanted, lambda texts, docs: chunks.append((docs, shingle_sets(texts, features))))
    start, size, used = np.zeros(count, np.int64), np.zeros(count, np.int64), 0
    for docs, (values, offsets) in chunks:
        start[docs], size[docs] = used + offsets[:-1], np.diff(offsets)
        used += len(values)
    joined = np.concatenate([np.empty(0, np.uint64), *(sets.values for _, sets in chunks)])
    return HeldSets(joined, start, size)


def jaccards(
    these: Numbers, those: Numbers, read: Callable[[Numbers, Take], None], features: Features
) -> NDArray[np.float64]:
    """Exact. It is quickest if `those` are the ones that repeat."""
    found, order = np.empty(len(these)), np.argsort(those, kind="stable")
    count = int(max(these.max(initial=0), those.max(initial=0))) + 1
    for at in range(0, len(order), _PAIRS_AT_ONCE):
        some = order[at : at + _PAIRS_AT_ONCE]
        ours, theirs, shared = these[some], those[some], np.empty(len(some), np.int64)
        sets = held_sets(count, np.union1d(ours, theirs), read, features)
        table = np.empty(table_size(int(sets.size.max())), np.uint64)
        _count_pairs(sets, ours, theirs, table, shared)
        found[some] = shared / np.maximum(sets.size[ours] + sets.size[theirs] - shared, 1)
    return found


@kernel
def _count_pairs(
    sets: HeldSets, these: Numbers, those: Numbers, table: NDArray[np.uint64], shared: Numbers
) -> None:
    for pair in range(len(these)):
        doc, other = these[pair], those[pair]
        filled = table[: table_size(sets.size[other])]
        if not pair or other != those[pair - 1]:
            fill_table(filled, sets.values[sets.start[other] :][: sets.size[other]])
        ours = sets.values[sets.start[doc] :][: sets.size[doc]]
        shared[pair] = count_shared(filled, ours, len(ours))
