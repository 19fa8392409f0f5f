"""The second check for noise: whether two texts differ only by scattered edits.

Different pages of one template are as near as noisy copies, by cosine and by edit distance. But
they differ in stretches. So along some alignment each edit adds 3 to a debt, each matching
character pays 1 off, and the debt must never pass 60, nor half the longer text's length.
"""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from crawlsift.native.compiling import helper, kernel

_EDIT, _MOST_DEBT = 3, 60
_MOST_DRIFT = 1024
"""From the diagonal, in characters. It bounds the work on texts that repeat themselves."""
_BEYOND = 1000
_SPACES = re.compile(r"\s+", re.ASCII)


def characters_of(texts: Iterable[str | None]) -> list[NDArray[np.uint32]]:
    """Any run of white space is one space, since a copy may be wrapped or indented anew."""
    spaced = (_SPACES.sub(" ", text or "").strip(" ") for text in texts)
    return [np.frombuffer(bytearray(text, "utf-32-le"), np.uint32) for text in spaced]


@helper
def aligns(ours: NDArray[np.uint32], theirs: NDArray[np.uint32], debts: NDArray[np.int16]) -> bool:
    """`debts` is scratch, longer than `theirs`. Only the span that is within bounds is held."""
    rows, columns = len(ours), len(theirs)
    longer = max(rows, columns)
    most = min(_MOST_DEBT, longer // 2)
    first, last = 0, min(most // _EDIT, columns)
    for column in range(last + 1):
        debts[column] = _EDIT * column
    for row in range(1, rows + 1):
        diagonal = left = _BEYOND
        column, end, first, last = first, last, -1, -1
        while column <= columns and (column <= end + 1 or left + _EDIT <= most):
            above = debts[column] if column <= end else _BEYOND
            is_match = column > 0 and ours[row - 1] == theirs[column - 1]
            debt = min(min(above, left) + _EDIT, max(diagonal + (-1 if is_match else _EDIT), 0))
            if debt > most or abs(column * rows - row * columns) > _MOST_DRIFT * longer:
                debt = _BEYOND
            else:
                first, last = column if first < 0 else first, column
            diagonal, left, debts[column] = above, debt, debt
            column += 1
        if first < 0:
            return False
    return last == columns


@kernel
def _aligns(ours: NDArray[np.uint32], theirs: NDArray[np.uint32], debts: NDArray[np.int16]) -> bool:
    return aligns(ours, theirs, debts)


def differ_by_noise(this: str, that: str) -> bool:
    ours, theirs = characters_of([this, that])
    return _aligns(ours, theirs, np.empty(len(theirs) + 1, np.int16))
