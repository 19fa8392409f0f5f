"""The user's own vectors, as files hold them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.errors import DataError
from crawlsift.measures.semantic.vectors import MOST_DIMENSIONS, by_size, joined, quantized
from crawlsift.native.arrays import Numbers

_ROWS_AT_ONCE = 4096


def vectors_in(column: pa.Array, what: str) -> pa.Array:
    """From lists of numbers, or text that spells them. `what` names the column in a fault."""
    starts = range(0, len(column), _ROWS_AT_ONCE)
    parts = (
        (at + rows, quantized(matrix))
        for at in starts
        for rows, matrix in _matrices(column[at : at + _ROWS_AT_ONCE], what)
    )
    return joined(len(column), parts)


def _matrices(column: pa.Array, what: str) -> Iterator[tuple[Numbers, NDArray[Any]]]:
    try:
        lists = _as_lists(column)
        numbers = lists.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        raise DataError(
            f"{what} must hold vectors, each one list of numbers such as [0.1, -0.4], "
            f"but has {_first_misfit(column)!r:.60}."
        ) from None
    sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
    if sizes.max() > MOST_DIMENSIONS:
        raise DataError(
            f"{what} has a vector of {sizes.max():,} numbers, and the most is "
            f"{MOST_DIMENSIONS:,}. Reduce its dimensions first."
        )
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


def _first_misfit(column: pa.Array) -> Any:
    for at in range(len(column)):
        try:
            _as_lists(column[at : at + 1])
        except pa.ArrowException:
            break
    return column[at].as_py()
