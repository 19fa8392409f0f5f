"""Keys for vectors, which depend on nothing but the vector.

A vector's *leaders* are those of some fixed random directions along which it reaches furthest,
either way. Near vectors have some in common, and a key is a pair or a triple of them.
"""

from functools import cache, lru_cache
from itertools import combinations
from math import prod

import numpy as np
from numpy.typing import NDArray

from crawlsift.measures.measure import Numbers
from crawlsift.native.compiling import kernel

LEADERS = 48
_DIRECTIONS = 8192
_ROWS_AT_ONCE = 256
# From each cosine up: the leaders in a key, and the keys at which 99.5% of pairs share one.
# Projections on Gaussian directions are Gaussian, so this holds for any number of dimensions.
_SCHEMES = {
    0.99: (3, 16),
    0.98: (3, 32),
    0.97: (3, 52),
    0.96: (3, 96),
    0.95: (3, 134),
    0.925: (2, 48),
    0.9: (2, 70),
    0.875: (2, 100),
    0.85: (2, 142),
    0.825: (2, 194),
    0.8: (2, 256),
    0.75: (2, 396),
    0.7: (2, 540),
}


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64, since NumPy does not promise to keep its generators' streams."""
    numbers = (numbers + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ numbers >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ numbers >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return numbers ^ numbers >> np.uint64(31)


@lru_cache(2)
def _directions(dimensions: int) -> NDArray[np.float32]:
    """Whole numbers, so small that no sum of products passes 2**24: BLAS is then exact."""
    weights = np.empty((dimensions, _DIRECTIONS), np.float32)
    for at, row in enumerate(weights):
        noise = _mixed(np.arange(at * _DIRECTIONS, (at + 1) * _DIRECTIONS, dtype=np.uint64))
        uniform = (noise >> np.uint64(shift) & np.uint64(31) for shift in range(0, 40, 5))
        row[:] = sum(uniform)
    weights -= 124
    return weights


def leaders_of(vectors: NDArray[np.int8]) -> NDArray[np.uint16]:
    """For each, the furthest first."""
    directions = _directions(vectors.shape[1])
    leaders, reaches = np.empty((len(vectors), LEADERS), np.uint16), np.empty(LEADERS, np.float32)
    projections = np.empty((min(len(vectors), _ROWS_AT_ONCE), _DIRECTIONS), np.float32)
    for at in range(0, len(vectors), _ROWS_AT_ONCE):
        some = vectors[at : at + _ROWS_AT_ONCE].astype(np.float32)
        np.matmul(some, directions, out=projections[: len(some)])
        _pick(projections, leaders[at : at + len(some)], reaches)
    return leaders


@kernel
def _pick(
    projections: NDArray[np.float32], leaders: NDArray[np.uint16], reaches: NDArray[np.float32]
) -> None:
    for row in range(len(leaders)):
        own, best = projections[row], leaders[row]
        for place in range(LEADERS):
            reaches[place] = -1
        least = reaches[0]
        for direction in range(_DIRECTIONS):
            reach = abs(own[direction])
            if reach > least:
                at = LEADERS - 1
                while at > 0 and reaches[at - 1] < reach:
                    reaches[at], best[at] = reaches[at - 1], best[at - 1]
                    at -= 1
                reaches[at], best[at] = reach, 2 * direction + (own[direction] > 0)
                least = reaches[LEADERS - 1]


@cache
def places_for(cosine: float) -> Numbers:
    """A row for each key: which leaders it takes. The first are the likeliest to be shared."""
    size, keys = next(scheme for least, scheme in _SCHEMES.items() if cosine >= least)
    choices = combinations(range(LEADERS), size)
    return np.array(sorted(choices, key=lambda places: prod(n + 2 for n in places))[:keys])


def keys_of(leaders: NDArray[np.uint16], cosine: float) -> NDArray[np.uint64]:
    """A row for each vector. The order of the leaders in a key does not count."""
    hashes = _mixed(leaders.astype(np.uint64))
    first, *others = (hashes[:, places] for places in places_for(cosine).T)
    return sum(others, first)
