"""The second check of `fuzzy`: whether two texts are one form, filled in with different names.

The pages on `vpmin_u8` and `vpmax_u8` are fewer edits apart than a noisy copy is from its page.
But noise makes many different words, each as a rule once, and a name recurs. So count the words
that each text has more often than the other. They *differ by a name* if on both sides those are
few, and the ones that recur make up half of that surplus.
"""

import numpy as np
from numpy.typing import NDArray

from crawlsift.native.compiling import helper, inlined, kernel

_MOST_WORDS = 16
# Equal words cancel out, so only the few that do not must fall apart.
_COUNTER_BITS = 14
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_SPACE, _LOWER_CASE, _ASCII = 32, 32, 128
_0, _9, _A, _Z = map(ord, "09az")


def word_counters() -> NDArray[np.int32]:
    """Scratch space, which is all 0 between calls."""
    return np.zeros(1 << _COUNTER_BITS, np.int32)


@kernel
def differ_by_a_name(
    ours: NDArray[np.uint32], theirs: NDArray[np.uint32], counters: NDArray[np.int32]
) -> bool:
    _count_words(ours, 1, counters)
    _count_words(theirs, -1, counters)
    found = _is_a_name(counters, 1) and _is_a_name(counters, -1)
    for at in range(len(counters)):
        counters[at] = 0
    return found


@inlined
def _is_a_name(counters: NDArray[np.int32], side: int) -> bool:
    words = single = surplus = 0
    for at in range(len(counters)):
        more = max(side * counters[at], 0)
        words, single, surplus = words + (more > 0), single + (more == 1), surplus + more
    return 0 < words <= _MOST_WORDS and 2 * single <= surplus


@helper
def _count_words(text: NDArray[np.uint32], step: int, counters: NDArray[np.int32]) -> None:
    """A word is a run of anything but ASCII's spaces and symbols."""
    word = np.uint64(0)
    for at in range(len(text) + 1):
        point = text[at] if at < len(text) else np.uint32(_SPACE)
        if _0 <= point <= _9 or _A <= (point | _LOWER_CASE) <= _Z or point >= _ASCII:
            word = (word + np.uint64(point)) * _SPREAD
        elif word:
            counters[word >> np.uint64(64 - _COUNTER_BITS)] += step
            word = np.uint64(0)
