"""Keys for vectors, which depend on nothing but the vector.

There are some tables of fixed random directions. A vector's *leaders* in a table are the directions
along which it reaches furthest, either way. Near vectors have most in common, and a key is a set
of three or four. Keys of one table mostly fail together, so many small tables need far fewer keys
than one large one would, and can afford keys that strangers hardly ever share.
"""

from functools import cache, lru_cache
from itertools import combinations, islice, product
from math import prod

import numpy as np
from numpy.typing import NDArray

from crawlsift.measures.semantic.schemes import scheme_for
from crawlsift.native.arrays import Numbers
from crawlsift.native.compiling import kernel

_TABLES, _DIRECTIONS, _DEPTH = 16, 512, 8
LEADERS = _TABLES * _DEPTH
# A reach, less its lowest two bits, and then a direction and its sign make one number of 32 bits.
_LOST_BITS, _NAME_BITS = 2, 10
_ROWS_AT_ONCE = 128


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64, since NumPy does not promise to keep its generators' streams."""
    numbers = (numbers + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ numbers >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ numbers >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return numbers ^ numbers >> np.uint64(31)


@lru_cache(2)
def _directions(dimensions: int) -> NDArray[np.float32]:
    """Whole numbers, so small that no sum of products passes 2**24: BLAS is then exact."""
    count = _TABLES * _DIRECTIONS
    weights = np.empty((count, dimensions), np.float32)
    for at in range(dimensions):
        noise = _mixed(np.arange(at * count, (at + 1) * count, dtype=np.uint64))
        weights[:, at] = sum(noise >> np.uint64(shift) & np.uint64(31) for shift in range(0, 40, 5))
    weights -= 124
    return weights.reshape(_TABLES, _DIRECTIONS, dimensions)


def leaders_of(vectors: NDArray[np.int8]) -> NDArray[np.uint16]:
    """A row for each vector: those of each table in turn, the furthest first."""
    tables = _directions(vectors.shape[1])
    leaders = np.empty((len(vectors), LEADERS), np.uint16)
    for at in range(0, len(vectors), _ROWS_AT_ONCE):
        some = vectors[at : at + _ROWS_AT_ONCE].astype(np.float32).T
        best = np.zeros((_TABLES, _DEPTH + 1, some.shape[1]), np.uint32)
        for directions, own in zip(tables, best, strict=True):
            _keep_furthest(directions @ some, own)
        names = best[:, :_DEPTH].reshape(LEADERS, -1) & np.uint32(2**_NAME_BITS - 1)
        leaders[at : at + _ROWS_AT_ONCE] = names.T
    return leaders


@kernel
def _keep_furthest(projections: NDArray[np.float32], best: NDArray[np.uint32]) -> None:
    """An insertion sort with no branch, of all vectors in parallel. The last row is scratch."""
    passed_on = best[_DEPTH]
    for direction in range(_DIRECTIONS):
        own = projections[direction]
        for row in range(len(own)):
            reach = np.int32(abs(own[row])) >> _LOST_BITS
            passed_on[row] = reach << _NAME_BITS | 2 * direction | (own[row] > 0)
        for place in range(_DEPTH):
            held = best[place]
            for row in range(len(own)):
                old, new = held[row], passed_on[row]
                held[row], passed_on[row] = max(old, new), min(old, new)


@cache
def _places(cosine: float) -> Numbers:
    """A row for each key: which leaders it takes. The first are the likeliest to be shared."""
    size, keys = scheme_for(cosine)
    choices = sorted(combinations(range(_DEPTH), size), key=lambda own: prod(n + 2 for n in own))
    starts = range(0, LEADERS, _DEPTH)
    return np.array([np.add(*each) for each in islice(product(choices, starts), keys)])


@cache
def _hashes() -> NDArray[np.uint64]:
    return _mixed(np.arange(_TABLES << _NAME_BITS, dtype=np.uint64))


def keys_of(leaders: NDArray[np.uint16], cosine: float) -> NDArray[np.uint64]:
    """A row for each vector. The order of the leaders in a key does not count."""
    hashes = _hashes().take(leaders + (np.arange(LEADERS) // _DEPTH << _NAME_BITS))
    first, *others = (hashes.take(places, axis=1) for places in _places(cosine).T)
    return np.asarray(sum(others, first))
