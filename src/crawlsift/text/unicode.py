"""The facts of Unicode 14 that similarity rests on, the same under every Python.

`scripts/unicode_tables.py` generates the file that they are read from.
"""

import threading
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

TABLE_FILE = Path(__file__).with_name("unicode14.npz")
CODE_POINTS = 0x110000

# The bits of `Tables.properties`.
WORD = 1
"""A letter, mark or digit of a script that puts spaces between words."""
UNSPACED = 2
"""A letter, mark or digit that is a token by itself."""
FORMAT = 4
JOINS = 8
"""May compose or change places with what comes before it."""
ASSIGNED = 16
CASED = 32
CASE_IGNORABLE = 64
CHANGES = 128
"""Does not come out of every analyzer's normalization as it went in."""

# The rows of `Tables.mappings`.
DECOMPOSED, FOLDED, LOWERED = range(3)
LENGTH_BITS = 5
FILLER = 0xFF
"""A byte that UTF-8 never uses, which pads a replacement to the length of what it replaces."""


class Tables(NamedTuple):
    properties: NDArray[np.uint8]
    combining_classes: NDArray[np.uint8]
    mappings: NDArray[np.uint32]
    """For each code point, 0 or the start and length of what it becomes, in `mapped`."""
    mapped: NDArray[np.uint32]
    pairs: NDArray[np.int64]
    """Sorted: the first, the second and what they compose to, in 21 bits each."""
    replacements: NDArray[np.uint32]
    """For the standard and the whitespace analyzer, the normalized UTF-8 of each code point
    under 0x10000, padded with FILLER; 0 if it grows or depends on its neighbours."""


_loading = threading.Lock()  # Python 3.11 cannot parse the arrays' headers on two threads at once


@cache
def tables() -> Tables:
    with _loading, np.load(TABLE_FILE) as file:
        stored: dict[str, Any] = dict(file)
    # Few code points have a combining class or a mapping, so the file lists just those.
    combining_classes = np.zeros(CODE_POINTS, np.uint8)
    combining_classes[stored["marks"]] = stored["mark_classes"]
    mappings = np.zeros((3, CODE_POINTS), np.uint32)
    mappings[stored["mapping_rows"], stored["mapping_points"]] = stored["mapping_entries"]
    replacements = stored["replacement_changes"] ^ utf8_words()
    return Tables(
        stored["properties"],
        combining_classes,
        mappings,
        stored["mapped"],
        stored["pairs"],
        replacements,
    )


def utf8_words() -> NDArray[np.uint32]:
    """The UTF-8 of each code point from 0x80 to 0xFFFF, at its index, as a little-endian word."""
    point = np.arange(0x10000, dtype=np.uint32)
    two = 0x80C0 | point >> 6 | (point & 63) << 8
    three = 0x8080E0 | point >> 12 | (point >> 6 & 63) << 8 | (point & 63) << 16
    return np.where(point < 0x800, two, three).astype(np.uint32)
