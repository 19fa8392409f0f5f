"""What deciding asks of a measure: keys that bring candidates together, and a verifier.

Verifying has two halves. A *screen* is small, is held for many documents, and tells the likely
pairs. What is *loaded* for those alone gives their exact score. Each is a named tuple of the
measure's own, for which it implements the hooks below with `native.hooks.implements`.
For `may_match` and `begin` it may take the default, with `keeps_default`.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.native.arrays import Flags, Numbers, bytes_of, end_to_end

if TYPE_CHECKING:
    from crawlsift.measures.jaccard import Jaccard

Take: TypeAlias = Callable[[Any, Numbers], None]
"""Is given some values, and which documents' they are. It may run on several threads."""
Read: TypeAlias = Callable[[Numbers, Take], None]
"""Gives the texts of some documents."""
Room: TypeAlias = Callable[[int], Any]
"""Lends at least so many 8-byte words: those of the last batch, unless they are too few."""
Scorer: TypeAlias = Callable[[Numbers, Numbers], NDArray[np.float64]]
"""The exact score of each of some documents against an earlier one."""

NO_MATCH = -1


class Keys(NamedTuple):
    """Documents that share a key are candidates. Keys must be spread as hashes are."""

    keys: NDArray[np.uint64]
    """Those of each feature in turn. One that a feature has twice counts once."""
    counts: Numbers
    asks: Flags | bool = True
    """Whether the document looks for candidates under each key, or is only to be found there."""


class Page(NamedTuple):
    """Some rows on their way to being signed."""

    text: pa.Array
    compared: pa.Array
    """Without its boilerplate, if that is ignored."""
    spans: pa.Array | None = None
    """Of that boilerplate."""
    signed: pa.RecordBatch | None = None
    """Their signatures, where those have just been made."""
    urls: pa.Array | None = None

    @classmethod
    def without(cls, text: pa.Array, templates: pa.Table | pa.RecordBatch) -> "Page":
        from crawlsift.text.lines import compared

        spans, whole = (pa.table(templates)[name].combine_chunks() for name in ("spans", "whole"))
        return cls(text, compared(text, spans, whole) if len(spans.flatten()) else text, spans)

    def stripped(self) -> Numbers:
        """The rows of which something is ignored."""
        whole, compared = (np.diff(bytes_of(each)[1]) for each in (self.text, self.compared))
        return np.flatnonzero((whole != compared) & (compared > 0))

    def rows(self, some: slice) -> "Page":
        return Page._make(None if each is None else each[some] for each in self)


def whole(texts: Iterable[pa.Array]) -> Iterator[Page]:
    """With nothing ignored."""
    return (Page(some, some) for some in texts)


class Measure(Protocol):
    """Its verifier."""

    screen_bytes: int
    """What the screen holds for a usual document."""

    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        """For documents numbered from 0 in rank order. `read` gives their features.

        With the 8-byte words that loading each document takes; None if nothing is loaded.
        """

    def load(self, screen: Any, needed: Flags, read: Read, room: Room) -> Any:
        """For one batch of documents. A screen that says all needs nothing more."""
        return screen

    def scores(self, these: pa.Array, those: pa.Array) -> NDArray[np.float64]:
        """The exact score of each document against its witness, from their values."""


class FurtherMeasure(Measure, Protocol):
    """Any but Jaccard, whose feature is the signature, which the lake has anyway.

    A row's *value* is what is compared of it, and its *feature* what the lake stores of that.
    """

    rows_at_once: int | None = None
    """Where features are so slow to make that threads should share a batch, and Ctrl-C end it."""
    tolerance: float = 0
    """How far from a recorded score another machine's may lie."""
    scores_ahead: bool = False
    """Where no kernel can score. Its screen is then a `Scorer`, and it needs no hooks."""
    needs_urls: bool = False
    jaccard: "Jaccard | None" = None
    """To verify Jaccard with, where it uses what that loads."""

    def more_screen_bytes(self, shingles: Numbers) -> Numbers | int:
        """Where a longer text has a larger feature."""
        return 0

    def objections(self, these: pa.Array, those: pa.Array) -> list[str]:
        """For each pair of values, why no score makes them a match; or nothing."""
        return [""] * len(these)

    def values(self, columns: pa.Table) -> pa.Array:
        """Only for a measure of columns. Any other's values are the compared texts."""
        return columns.column(0).combine_chunks()

    def rejections(self, columns: pa.Table, values: pa.Array) -> dict[int, str]:
        """By row, why it cannot be used, where `values` could make nothing of its columns."""
        return {}

    def features(self, values: pa.Array) -> pa.Array:
        """Large binary, of any sizes. Null for a row that is to match none."""
        raise NotImplementedError

    def features_of(self, page: Page) -> pa.Array:
        """For a measure of text."""
        return self.features(page.compared)

    def keys(self, features: pa.Array) -> Keys:
        """Of features that are not null."""


def packed(features: pa.Array, kind: Any) -> tuple[NDArray[Any], Numbers]:
    """Feature i is numbers[bounds[i] : bounds[i + 1]]."""
    numbers, bounds = (
        np.frombuffer(end_to_end(features), kind),
        bytes_of(features)[1].astype(np.int64),
    )
    return numbers, (bounds - bounds[0]) // numbers.itemsize


def distance(screen: Any, doc: int, other: int, is_crowded: bool) -> int:
    """The lower, the sooner a pair gets one of the few places to be verified in; or NO_MATCH.

    `is_crowded` says that the two share only buckets with many members.
    """
    raise NotImplementedError


def may_match(loaded: Any, doc: int, other: int) -> bool:
    """False for a pair that cannot reach the threshold, and so is to take no place."""
    return True


def begin(loaded: Any, doc: int) -> None:
    """Prepare to score this document against others. By default there is nothing to do."""


def score(loaded: Any, doc: int, other: int) -> float:
    """Their score, if it reaches the threshold; or NO_MATCH. Of a measure that `estimates`, how
    likely a match is."""
    raise NotImplementedError
