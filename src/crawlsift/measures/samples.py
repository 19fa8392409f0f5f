"""A set's smallest hashes as a trait. Two such samples compare below the lower of their limits."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures.measure import Numbers, Take, packed
from crawlsift.minhash.sets import ShingleSets
from crawlsift.native.compiling import inlined, kernel

_HEAD = 2
"""A trait is a limit, a length, and then every hash of the set up to that limit, in order."""
_BITS_PER_HASH = 16
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Samples(NamedTuple):
    values: NDArray[np.uint64]
    start: Numbers
    size: Numbers
    limit: NDArray[np.uint64]
    length: Numbers
    bits: NDArray[np.uint8]
    """For each sample a power of two of them, which are set by its hashes' lowest bits."""
    bits_start: Numbers
    mask: NDArray[np.uint64]


def sampled(sets: ShingleSets, wanted: Numbers, lengths: Numbers) -> pa.Array:
    """A trait for each set, with about the `wanted` count of its hashes."""
    sizes = np.maximum(np.diff(sets.offsets), 1)
    # In whole numbers, so that all machines agree.
    limits = (np.minimum(wanted * 2**32 // sizes, 2**32) - 1).astype(np.uint64)
    limits = limits << np.uint64(32) | np.uint64(2**32 - 1)
    words = np.empty(len(sets.values) + _HEAD * len(sizes) + 1, np.uint64)
    bounds = np.zeros(len(sizes) + 1, np.int64)
    _take_up_to(sets.values, sets.offsets, limits, lengths, words, bounds)
    for start, stop in zip((bounds[:-1] + _HEAD).tolist(), bounds[1:].tolist(), strict=True):
        words[start:stop].sort()
    buffers = [None, pa.py_buffer(8 * bounds), pa.py_buffer(words[: bounds[-1]].copy())]
    return pa.Array.from_buffers(pa.large_binary(), len(sizes), buffers)


def keys_of(traits: pa.Array) -> tuple[NDArray[np.uint64], Numbers, Numbers]:
    """A key for each sampled hash, how many each trait has, and each one's place in its sample."""
    words, bounds = packed(traits, np.uint64)
    places = np.arange(len(words)) - np.repeat(bounds[:-1] + _HEAD, np.diff(bounds))
    is_hash = places >= 0
    return words[is_hash] * _SPREAD, np.diff(bounds) - _HEAD, places[is_hash]


def samples_of(count: int, read: Callable[[Take], None]) -> Samples:
    chunks = []
    read(lambda traits, docs: chunks.append((docs, *packed(traits, np.uint64))))
    start, counts, used = np.zeros(count, np.int64), np.zeros(count, np.int64), 0
    for docs, words, bounds in chunks:
        start[docs], counts[docs] = used + bounds[:-1] + _HEAD, np.diff(bounds) - _HEAD
        used += len(words)
    values = np.concatenate([np.empty(0, np.uint64), *(words for _, words, _ in chunks)])
    widths = np.int64(1) << np.frexp(np.maximum(counts, 1) * _BITS_PER_HASH - 1)[1]
    samples = Samples(
        *(values, start, counts, values[start - 2], values[start - 1].astype(np.int64)),
        bits=np.zeros(widths.sum() // 8, np.uint8),
        bits_start=(np.cumsum(widths) - widths) // 8,
        mask=(widths - 1).astype(np.uint64),
    )
    _set_bits(samples)
    return samples


@inlined
def may_hold(samples: Samples, doc: int, value: int) -> bool:
    """For a hash up to its limit. It errs for at most one absent hash in 16, and for no other."""
    bit = value & samples.mask[doc]
    byte = samples.bits[np.uint64(samples.bits_start[doc]) + (bit >> np.uint64(3))]
    return bool(byte >> (bit & np.uint64(7)) & np.uint64(1))


@kernel
def _take_up_to(
    values: NDArray[np.uint64],
    offsets: Numbers,
    limits: NDArray[np.uint64],
    lengths: Numbers,
    words: NDArray[np.uint64],
    bounds: Numbers,
) -> None:
    used = 0
    for doc in range(len(limits)):
        limit = words[used] = limits[doc]
        words[used + 1] = lengths[doc]
        used += _HEAD
        for value in values[offsets[doc] : offsets[doc + 1]]:
            words[np.uint64(used)] = value
            used += value <= limit
        bounds[doc + 1] = used


@kernel
def _set_bits(samples: Samples) -> None:
    for doc in range(len(samples.start)):
        for value in samples.values[samples.start[doc] :][: samples.size[doc]]:
            bit = np.int64(value & samples.mask[doc])
            samples.bits[samples.bits_start[doc] + (bit >> 3)] |= 1 << (bit & 7)
