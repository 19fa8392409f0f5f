"""The shingles that given pairs of documents share, where a document may be in many pairs."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures.measure import Take
from crawlsift.minhash.sets import count_shared, fill_table, shingle_sets, table_size
from crawlsift.native.arrays import Numbers
from crawlsift.native.compiling import kernel
from crawlsift.text.options import TextOptions

_PAIRS_AT_ONCE = 512


class HeldSets(NamedTuple):
    values: NDArray[np.uint64]
    start: Numbers
    size: Numbers


def held_sets(
    count: int, wanted: Numbers, read: Callable[[Numbers, Take], None], text_options: TextOptions
) -> HeldSets:
    """Of the `wanted` among so many documents."""
    start, size = np.zeros((2, count), np.int64)
    chunks, used, placing = [np.empty(0, np.uint64)], 0, threading.Lock()

    def take(texts: pa.Array, docs: Numbers) -> None:
        nonlocal used
        found, offsets = shingle_sets(texts, text_options)
        with placing:
            at, used = used, used + len(found)
            chunks.append(found)
        start[docs], size[docs] = at + offsets[:-1], np.diff(offsets)

    read(wanted, take)
    return HeldSets(np.concatenate(chunks), start, size)


def sets_in(
    room: NDArray[np.uint64],
    most: Numbers,
    wanted: Numbers,
    read: Callable[[Numbers, Take], None],
    text_options: TextOptions,
) -> HeldSets:
    """As `held_sets`, where `room` has a place for the `most` that each wanted set can hold."""
    start, size = np.zeros((2, len(most)), np.int64)
    used, placing = 0, threading.Lock()

    def take(texts: pa.Array, docs: Numbers) -> None:
        nonlocal used
        with placing:
            at, used = used, used + int(most[docs].sum())
            own = room[at:used]
        found, offsets = shingle_sets(texts, text_options, own)
        if not np.may_share_memory(found, own):
            own[: len(found)] = found
        start[docs], size[docs] = at + offsets[:-1], np.diff(offsets)

    read(wanted, take)
    return HeldSets(room, start, size)


def jaccards(these: pa.Array, those: pa.Array, text_options: TextOptions) -> NDArray[np.float64]:
    shared, ours, theirs = overlaps(these, those, text_options)
    return np.asarray(shared / np.maximum(ours + theirs - shared, 1))


def overlaps(these: pa.Array, those: pa.Array, text_options: TextOptions) -> Numbers:
    """Three rows: the shingles that each pair of texts shares, and the size of each one's set."""
    coded = pa.concat_arrays([these, those]).fill_null("").dictionary_encode()
    numbers = coded.indices.to_numpy().astype(np.int64).reshape(2, -1)

    def read(wanted: Numbers, take: Take) -> None:
        take(coded.dictionary.take(wanted), wanted)

    return _overlaps(numbers[0], numbers[1], read, text_options)


def _overlaps(
    these: Numbers, those: Numbers, read: Callable[[Numbers, Take], None], text_options: TextOptions
) -> Numbers:
    """It is quickest if `those` are the ones that repeat."""
    found, order = np.empty((3, len(these)), np.int64), np.argsort(those, kind="stable")
    count = int(max(these.max(initial=0), those.max(initial=0))) + 1
    for at in range(0, len(order), _PAIRS_AT_ONCE):
        some = order[at : at + _PAIRS_AT_ONCE]
        ours, theirs, shared = these[some], those[some], np.empty(len(some), np.int64)
        sets = held_sets(count, np.union1d(ours, theirs), read, text_options)
        table = np.empty(table_size(int(sets.size.max())), np.uint64)
        _count_pairs(sets, ours, theirs, table, shared)
        found[:, some] = shared, sets.size[ours], sets.size[theirs]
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
