"""The shingler of the peer `rensa_tuned`: the least that can feed rensa's fastest call."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def shingle_hashes(data, offsets):
    """Hashes of 5-word shingles, and where each page's end. Only ASCII is folded or cut at."""
    out, ends, n = (
        np.empty(len(data) // 2 + len(offsets), np.uint64),
        np.zeros(len(offsets), np.uint64),
        0,
    )
    for page in range(len(offsets) - 1):
        word = a = b = c = d = np.uint64(0)
        for i in range(offsets[page], offsets[page + 1] + 1):
            byte = data[i] if i < offsets[page + 1] else 32
            if byte > 127 or 48 <= byte <= 57 or 97 <= (byte | 32) <= 122:
                word = (word ^ np.uint64(byte | 32 if byte < 128 else byte)) * np.uint64(
                    0x9E3779B97F4A7C15
                )
            elif word:
                out[n] = (
                    word
                    + a * np.uint64(1000003)
                    + b * np.uint64(998244353)
                    + c * np.uint64(2147483647)
                    + d * np.uint64(67280421310721)
                )
                word, a, b, c, d, n = np.uint64(0), word, a, b, c, n + 1
        ends[page + 1] = n
    return out[:n], ends
