"""A set's smallest hashes as a feature, with a bit filter in which another's can be looked for."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures.measure import Take, packed
from crawlsift.minhash.sets import ShingleSets
from crawlsift.native.arrays import Numbers
from crawlsift.native.compiling import inlined, kernel

# A feature is these three words, then its filter, and then its sample in order.
_LIMIT, _LENGTH, _FILTER_WORDS, _HEAD = range(4)
# A guess at a feature's size that errs high, since untouched pages are free.
_AMPLE_WORDS = 512
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Samples(NamedTuple):
    words: NDArray[np.uint64]
    start: Numbers
    size: Numbers
    length: Numbers
    limit: NDArray[np.uint64]
    """Every hash of the set up to this has its bit in the filter."""
    filter_start: NDArray[np.uint64]
    filter_bits: NDArray[np.uint64]


def sampled(
    sets: ShingleSets, lengths: Numbers, wanted: Numbers | int, filtered: int, bits_each: int
) -> pa.Array:
    """For each set, about the `wanted` count of its hashes, and a filter of about so many."""
    sizes = np.maximum(np.diff(sets.offsets), 1)
    filter_words = -(-np.minimum(sizes, filtered) * bits_each // 64)
    heads = np.empty((len(sizes), _HEAD), np.uint64)
    heads[:, _LIMIT], heads[:, _LENGTH] = _limits(filtered, sizes), lengths
    heads[:, _FILTER_WORDS] = filter_words
    words = np.empty(len(sets.values) + heads.size + filter_words.sum() + 1, np.uint64)
    bounds = np.zeros(len(sizes) + 1, np.int64)
    _write_features(sets, heads, _limits(wanted, sizes), words, bounds)
    starts = bounds[:-1] + _HEAD + filter_words
    for start, stop in zip(starts.tolist(), bounds[1:].tolist(), strict=True):
        words[start:stop].sort()
    buffers = [None, pa.py_buffer(8 * bounds), pa.py_buffer(words[: bounds[-1]].copy())]
    return pa.Array.from_buffers(pa.large_binary(), len(sizes), buffers)


def _limits(wanted: Numbers | int, sizes: Numbers) -> NDArray[np.uint64]:
    """In whole numbers, so that all machines agree."""
    high = (np.minimum(wanted * 2**32 // sizes, 2**32) - 1).astype(np.uint64)
    return np.asarray(high << np.uint64(32) | np.uint64(2**32 - 1))


def _laid_out(words: NDArray[np.uint64], starts: Numbers, stops: Numbers) -> Samples:
    filter_words = words[starts + _FILTER_WORDS]
    start = starts + _HEAD + filter_words.astype(np.int64)
    return Samples(
        *(words, start, stops - start, words[starts + _LENGTH].astype(np.int64)),
        limit=words[starts + _LIMIT],
        filter_start=(starts + _HEAD).astype(np.uint64),
        filter_bits=filter_words * np.uint64(64),
    )


def samples_in(features: pa.Array) -> Samples:
    words, bounds = packed(features, np.uint64)
    return _laid_out(words, bounds[:-1], bounds[1:])


def samples_of(count: int, read: Callable[[Take], None]) -> Samples:
    words = np.empty(count * _AMPLE_WORDS, np.uint64)
    (starts, stops), used, placing = np.zeros((2, count), np.int64), 0, threading.Lock()

    def take(features: pa.Array, docs: Numbers) -> None:
        nonlocal words, used
        own, bounds = packed(features, np.uint64)
        with placing:
            at, used = used, used + len(own)
            if used > len(words):
                words, before = np.empty(2 * used, np.uint64), words
                words[:at] = before[:at]
            words[at:used] = own
        starts[docs], stops[docs] = at + bounds[:-1], at + bounds[1:]

    read(take)
    return _laid_out(words, starts, stops)


def smallest_keys(
    samples: Samples, most: Numbers | int
) -> tuple[NDArray[np.uint64], Numbers, Numbers]:
    """A key for each of a sample's first hashes, how many each has, and each one's place."""
    counts = np.minimum(samples.size, most)
    places = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return samples.words[np.repeat(samples.start, counts) + places] * _SPREAD, counts, places


@inlined
def _bit_of(value: int, bits: int) -> int:
    """By the hash's lower half, since a sample's upper halves are all small."""
    return (value & np.uint64(2**32 - 1)) * bits >> np.uint64(32)  # type: ignore[return-value]


@inlined
def may_hold(samples: Samples, doc: int, value: int) -> bool:
    """For a hash up to its limit. It errs only for absent ones, at most one in `bits_each`."""
    bit = _bit_of(value, samples.filter_bits[doc])
    word = samples.words[samples.filter_start[doc] + (bit >> np.uint64(6))]
    return bool(word >> (bit & np.uint64(63)) & np.uint64(1))


@kernel
def _write_features(
    sets: ShingleSets,
    heads: NDArray[np.uint64],
    sample_limits: NDArray[np.uint64],
    words: NDArray[np.uint64],
    bounds: Numbers,
) -> None:
    for doc in range(len(heads)):
        head, limit = heads[doc], sample_limits[doc]
        first = np.uint64(bounds[doc] + _HEAD)
        filter_limit, bits = head[_LIMIT], head[_FILTER_WORDS] * np.uint64(64)
        used = first + head[_FILTER_WORDS]
        for at in range(_HEAD + np.int64(head[_FILTER_WORDS])):
            words[bounds[doc] + at] = head[at] if at < _HEAD else np.uint64(0)
        for value in sets.values[sets.offsets[doc] : sets.offsets[doc + 1]]:
            bit, is_filtered = _bit_of(value, bits), np.uint64(value <= filter_limit)
            words[first + (bit >> np.uint64(6))] |= is_filtered << (bit & np.uint64(63))
            words[used] = value
            used += np.uint64(value <= limit)
        bounds[doc + 1] = used
