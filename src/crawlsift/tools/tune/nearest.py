"""For some signatures, the most alike of all those that stream past, by comparing with each."""

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from crawlsift.native.compiling import kernel
from crawlsift.native.machine import (
    BLOCK,
    I8,
    INT,
    Array,
    i64,
    lane_mask,
    operation,
    read,
)

_BYTES = ir.VectorType(I8, BLOCK)
_equal_bytes = operation(INT(INT, INT))(
    lambda b, x, y: b.ctpop(
        lane_mask(b, b.icmp_unsigned("==", read(b, x, _BYTES), read(b, y, _BYTES)))
    )
)


class Nearest:
    """For each of some documents, the `count` that rank before it and agree most.

    Of equals the first wins. One that agrees in under `least_share` of its minima is left out.
    """

    def __init__(
        self,
        ranks: NDArray[np.int64],
        signatures: NDArray[np.uint32],
        count: int,
        least_share: float,
    ) -> None:
        self._ranks, self._own = ranks, _low_bytes(signatures)
        hashes, padded = signatures.shape[1], self._own.shape[1]
        too_few = max(int(least_share * hashes) - 1, 0) + padded - hashes
        self._scores = np.full((len(ranks), count), too_few)
        self.found = np.full((len(ranks), count), -1)
        """The numbers of those documents, best first, then -1."""

    def offer(
        self, numbers: NDArray[np.int64], ranks: NDArray[np.int64], signatures: NDArray[np.uint32]
    ) -> None:
        """Compare with more documents."""
        order = np.argsort(ranks, kind="stable")
        before, others = np.searchsorted(ranks[order], self._ranks), _low_bytes(signatures)[order]
        _offer(self._own, before, others, numbers[order], self._scores, self.found)


def _low_bytes(signatures: NDArray[np.uint32]) -> NDArray[np.uint8]:
    """A byte of each minimum ranks as well as all four do, and 64 compare at once."""
    count, hashes = signatures.shape
    padded = np.zeros((count, hashes + -hashes % BLOCK), np.uint8)
    padded[:, :hashes] = signatures
    return padded


@kernel
def _offer(
    own: Array, before: Array, others: Array, numbers: Array, scores: Array, found: Array
) -> None:
    width, last = own.shape[1], scores.shape[1] - 1
    for row in range(len(own)):
        ours, to_beat = i64(own.ctypes.data) + row * width, scores[row, last]
        for other in range(before[row]):
            theirs, score, at = i64(others.ctypes.data) + other * width, 0, 0
            while at < width:
                score += _equal_bytes(ours + at, theirs + at)
                at += BLOCK
            if score > to_beat:
                place = last
                while place and scores[row, place - 1] < score:
                    scores[row, place] = scores[row, place - 1]
                    found[row, place] = found[row, place - 1]
                    place -= 1
                scores[row, place], found[row, place] = score, numbers[other]
                to_beat = scores[row, last]
