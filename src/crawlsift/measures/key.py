"""Equal values of a column: the setting `duplicate_key`, and copies of a text beside it."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from crawlsift.measures import measure
from crawlsift.measures.measure import NO_MATCH, FurtherMeasure, Keys, Take, packed
from crawlsift.native.arrays import Numbers
from crawlsift.native.hooks import implements, keeps_default
from crawlsift.settings import Settings

# As R, pandas, spreadsheets, databases and JavaScript write a missing value.
_MISSING = r"^\s*(|na|n/a|#n/a|<na>|nan|nat|null|\(null\)|\\n|none|nil|undefined|-|\?)\s*$"
_NOT_OK = r"^\s*[345]\d\d(\.0*)?(\s|$)"


class Hashes(NamedTuple):
    halves: NDArray[np.uint64]


class Key(FurtherMeasure):
    """A document's feature is the 128-bit hash of its value, which also stands for it in a copy."""

    screen_bytes = 16

    def __init__(self, settings: Settings) -> None:
        """Whichever column it is given, it compares alike."""

    def values(self, columns: pa.Table) -> pa.Array:
        """Of the first column. HTTP statuses follow a key, but in a lake of the first edition."""
        spelled, *statuses = (_spelled(column.combine_chunks()) for column in columns.columns)
        is_missing = pc.equal(pc.binary_length(spelled), 0)
        if statuses:
            is_missing = pc.match_substring_regex(spelled, _MISSING, ignore_case=True)
        for status in statuses:  # an error page is no version of the page that it stands in for
            is_error = pc.match_substring_regex(status, _NOT_OK).fill_null(False)
            is_missing = pc.or_(is_missing, is_error)
        return pc.if_else(is_missing, None, spelled)

    def features(self, values: pa.Array) -> pa.Array:
        present = (value.as_buffer() if value.is_valid else None for value in values)
        return pa.array([data and xxh3_128_digest(data) for data in present], pa.large_binary())

    def keys(self, features: pa.Array) -> Keys:
        return Keys(packed(features, np.uint64)[0][::2], np.ones(len(features), np.int64))

    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        halves = np.zeros((count, 2), np.uint64)

        def take(features: pa.Array, docs: Numbers) -> None:
            words, bounds = packed(features, np.uint64)
            halves[docs[np.diff(bounds) > 0]] = words.reshape(-1, 2)

        read(take)
        return Hashes(halves), None

    def scores(self, these: pa.Array, those: pa.Array) -> NDArray[np.float64]:
        return np.asarray(pc.equal(these, those).fill_null(False), np.float64)


def _spelled(column: pa.Array) -> pa.Array:
    """As bytes that do not depend on the type, since one file has 7 where another has "7"."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_nested(column.type):
        spell = str if not pa.types.is_nested(column.type) else _as_json
        column = pa.array([None if v is None else spell(v) for v in column.to_pylist()], "string")
    elif pa.types.is_floating(column.type):
        column = _spelled_floats(column.cast(pa.float64()))
    elif pa.types.is_timestamp(column.type):
        in_utc = column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
        column = pc.replace_substring_regex(in_utc, r"\.0*$|(\.\d*[1-9])0*$", r"\1")
    try:
        return column.cast(pa.large_binary())
    except pa.ArrowNotImplementedError:
        return column.cast(pa.string()).cast(pa.large_binary())


def spelled_text(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """As a record's field. A blank one is null."""
    whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    values = (data and data.decode(errors="replace") for data in _spelled(whole).to_pylist())
    return pa.array([text if text and text.strip() else None for text in values], "large_string")


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _spelled_floats(numbers: pa.Array) -> pa.Array:
    """A column of whole numbers with a gap is often saved as floats, and the gap as NaN."""
    numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
    is_whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**63))
    whole = pc.if_else(is_whole, numbers, 0).cast(pa.int64(), safe=False)
    return pc.if_else(is_whole, whole.cast(pa.string()), numbers.cast(pa.string()))


@implements(measure.distance, Hashes)
def _are_equal(hashes: Hashes, doc: int, other: int, is_crowded: bool) -> int:
    halves = hashes.halves
    is_same = halves[doc, 0] == halves[other, 0] and halves[doc, 1] == halves[other, 1]
    return 0 if is_same else NO_MATCH


keeps_default(measure.may_match, Hashes)
keeps_default(measure.begin, Hashes)


@implements(measure.score, Hashes)
def _one(hashes: Hashes, doc: int, other: int) -> float:
    return 1.0
