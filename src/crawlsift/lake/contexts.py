"""The hashes of rows' contexts, which the index has. 0 stands for none."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from crawlsift.formats.context import IS_QUESTION
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Documents
from crawlsift.lake.rows import Piece, RowReader
from crawlsift.native.arrays import Flags, Numbers

Contexts: TypeAlias = NDArray[np.uint64]


def contexts_in(pieces: Iterable[Piece], count: int) -> Contexts:
    contexts = np.zeros(count, np.uint64)
    for start, stop, read in pieces:
        if "context" in (table := read()).column_names:  # which earlier releases lack
            contexts[start:stop] = table["context"].fill_null(0)
    return contexts


def contexts_of(lake: Lake, copies: Sequence[Documents], rows: Numbers) -> Contexts:
    """`rows` ascend, and are numbered through the copies."""
    if not any(copy.contexts for copy in copies):
        return np.zeros(len(rows), np.uint64)
    index = RowReader(lake, [(copy.index, copy.rows) for copy in copies])
    return contexts_in(index.pieces(rows, ["context"]), len(rows))


def are_questions(contexts: Contexts) -> Flags:
    return contexts & np.uint64(IS_QUESTION) > 0


def has_content(shingles: Numbers, contexts: Contexts) -> Flags:
    return (shingles > 0) | (contexts > 0)
