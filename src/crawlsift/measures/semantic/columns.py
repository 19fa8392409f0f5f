"""The user's own vectors, as files hold them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.measures.semantic.schemes import MOST_DIMENSIONS
from crawlsift.measures.semantic.vectors import by_size, joined, quantized
from crawlsift.native.arrays import Numbers

_ROWS_AT_ONCE = 4096


class _TooLong(Exception):
    pass


def vectors_in(column: pa.Array, name: str) -> tuple[pa.Array, dict[int, str]]:
    """From lists of numbers, or text that spells them; and by row, why a value is no vector."""
    reasons: dict[int, str] = {}

    def parts(start: int, stop: int) -> Iterator[tuple[Numbers, NDArray[Any]]]:
        try:
            yield from ((start + rows, quantized(m)) for rows, m in _matrices(column[start:stop]))
        except (pa.ArrowException, _TooLong) as error:
            if stop - start > 1:  # halving finds a few bad rows quickly
                yield from parts(start, middle := (start + stop) // 2)
                yield from parts(middle, stop)
            elif isinstance(error, _TooLong):
                reasons[start] = f"{name} has more than {MOST_DIMENSIONS:,} numbers"
            else:
                reasons[start] = f"{name} is not a list of numbers, such as [0.1, -0.4]"

    spans = pairwise([*range(0, len(column), _ROWS_AT_ONCE), len(column)])
    return joined(len(column), (part for span in spans for part in parts(*span))), reasons


def _matrices(column: pa.Array) -> Iterator[tuple[Numbers, NDArray[Any]]]:
    lists = _as_lists(column)
    numbers = lists.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
    if sizes.max() > MOST_DIMENSIONS:
        raise _TooLong
    return by_size(numbers, np.append(0, np.cumsum(sizes)))


def _as_lists(column: pa.Array) -> pa.Array:
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.storage
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.large_list(pa.float32()))
    if pa.types.is_nested(column.type):
        return column.cast(pa.large_list(pa.float32()), safe=False)
    # JSON, and what NumPy and PostgreSQL print
    texts = pc.replace_substring_regex(
        column.cast(pa.large_string()), r"(?i)\b(null|none)\b", "nan"
    )
    texts = pc.ascii_trim(pc.replace_substring(texts, ",", " "), "[]{}() \t\r\n")
    lists = pc.ascii_split_whitespace(pc.if_else(pc.equal(texts, ""), None, texts))
    lists = lists.cast(pa.large_list(pa.float32()))
    is_single = pc.equal(pc.list_value_length(lists), 1)
    if pc.any(pc.and_(is_single, pc.not_equal(texts, "nan"))).as_py():
        raise pa.ArrowInvalid("A single number is no vector.")
    return lists
