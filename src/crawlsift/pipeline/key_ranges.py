"""Sketching in two stages of mapped tasks, with the same result for any number of them.

A task hashes the keys of one range of rows, and shuffles them by hash. Another then sketches one
range of hashes. All copies of a key meet there, so the exact counts add up.
"""

from collections.abc import Iterable

import numpy as np

from crawlsift.lake.workspace import Workspace
from crawlsift.runner.shuffle import Records, RecordShuffle, Shuffle
from crawlsift.sketches.sketch import Hashes, HllUnion, Sketch

# Among three billion keys two may well share a hash. With a `second` they still count as two.
HASHED = np.dtype([("hash", "<u8"), ("second", "<u8"), ("type", "u1")])
_HASHES, _SKETCHES = RecordShuffle("key_hashes", HASHED), Shuffle("sketches")
_COUNT_BYTES = 8


class KeyRanges:
    def __init__(self, work: Workspace, name: str, tasks: int, size: int) -> None:
        self._work, self._hashes, self._sketches = work, _HASHES.of(name), _SKETCHES.of(name)
        self._tasks, self._size = range(tasks), size

    def shuffle(self, task: int, pieces: Iterable[Records]) -> None:
        hashed = _distinct(np.concatenate([np.empty(0, HASHED), *pieces]))
        firsts = np.array([2**64 * n // len(self._tasks) for n in self._tasks], np.uint64)
        bounds = np.append(np.searchsorted(hashed["hash"], firsts), len(hashed))
        self._hashes.write_sorted(self._work, task, hashed, bounds)

    def keys(self, task: int) -> Records:
        """Those of one range, each once."""
        return _distinct(self._hashes.read(self._work, task, self._tasks))

    def sketch(self, task: int, kinds: Iterable[Hashes]) -> None:
        """For each kind it leaves two pieces: the count with the HyperLogLog, and the bottom-k."""
        pieces = []
        for hashes in kinds:
            made = Sketch.of(hashes, self._size, "")
            pieces += [len(hashes).to_bytes(_COUNT_BYTES) + made.hll, made.bottom_k.tobytes()]
        self._sketches.write_pieces(self._work, task, len(pieces), enumerate(pieces))

    def joined(self, kind: int, scheme: str) -> Sketch:
        size, bottom_k = self._size, np.empty(0, np.uint64)
        heads = self._sketches.read_pieces(self._work, 2 * kind, self._tasks)
        union = HllUnion(*(Sketch(size, scheme, None, bottom_k, h[_COUNT_BYTES:]) for h in heads))
        count = sum(int.from_bytes(head[:_COUNT_BYTES]) for head in heads)
        for task in self._tasks:  # the smallest hashes are in the first
            if len(bottom_k) < min(size, count):
                more = self._sketches.read_pieces(self._work, 2 * kind + 1, [task])
                bottom_k = np.append(bottom_k, np.frombuffer(more[0], bottom_k.dtype))
        return Sketch(size, scheme, count, bottom_k[:size], union.to_bytes())


def _distinct(hashed: Records) -> Records:
    """In the order of their hashes."""
    hashed = hashed.take(np.argsort(hashed["hash"]))
    hashes, seconds, kinds = (hashed[name] for name in ("hash", "second", "type"))
    is_repeat = np.zeros(len(hashed), np.bool_)
    is_repeat[1:] = hashes[1:] == hashes[:-1]
    differs = is_repeat[1:] & ((seconds[1:] != seconds[:-1]) | (kinds[1:] != kinds[:-1]))
    if not differs.any():
        return hashed[~is_repeat]
    # Sorting by all fields is slow, so it is left to the few keys that share a hash.
    clashes = np.isin(hashes, hashes[1:][differs])
    distinct = np.concatenate([hashed[~is_repeat & ~clashes], np.unique(hashed[clashes])])
    return distinct.take(np.argsort(distinct["hash"], kind="stable"))
