"""Candidates for Jaccard by the whole text, boilerplate and all.

A small crawl has too few pages for its menus to count as boilerplate, so its signatures are unlike
those of the same pages in a large one. Such pairs meet here, and are then compared as any other.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.measures import measure
from crawlsift.measures.measure import NO_MATCH, FurtherMeasure, Keys, Page, Take
from crawlsift.measures.rows_of_numbers import as_features, held_rows, rows_in
from crawlsift.minhash.banding import least_equal_minima
from crawlsift.minhash.matrix import as_matrix
from crawlsift.minhash.sets import jaccard
from crawlsift.minhash.signing import band_keys, sign
from crawlsift.native.arrays import Numbers
from crawlsift.native.compiling import inlined
from crawlsift.native.hooks import implements, keeps_default
from crawlsift.settings import Settings
from crawlsift.text.lines import ignored

_MOST_MINIMA, _MOST_BANDS = 48, 8
# A feature is the counts of shingles in the content and in the boilerplate, and then the minima.
_CONTENT, _IGNORED, _HEAD = range(3)
_LEAST_GAP = 20
"""One content is larger than the other by at least this part of it, or the usual keys serve."""


class Screen(NamedTuple):
    rows: NDArray[np.uint32]
    least_equal: int


class Whole(FurtherMeasure):
    screen_bytes = 4 * (_HEAD + _MOST_MINIMA)

    def __init__(self, settings: Settings) -> None:
        self._settings, self._minima = settings, min(settings.num_hashes, _MOST_MINIMA)

    def features_of(self, page: Page) -> pa.Array:
        has_lines = pc.match_substring(page.text, "\n").fill_null(False)
        if not has_lines.true_count:
            return as_features(np.zeros((len(has_lines), 0), np.uint32), np.asarray(has_lines))
        text_options = replace(self._settings.text_options, num_hashes=self._minima)
        if page.signed:
            minima, shingles = (
                as_matrix(page.signed["signature"]),
                page.signed["shingles"].to_numpy(),
            )
        else:
            minima, _, shingles = sign(page.compared, text_options)
        rows = np.zeros((len(page.text), _HEAD + self._minima), np.uint32)
        rows[:, _CONTENT], rows[:, _HEAD:] = shingles, minima[:, : self._minima]
        if len(stripped := page.stripped()):
            # The minimum over both parts is the minimum of their minima.
            rest = sign(ignored(page.text, page.spans).take(stripped), text_options)
            rows[stripped, _HEAD:] = np.minimum(rows[stripped, _HEAD:], rest.signatures)
            rows[stripped, _IGNORED] = rest.shingles
        return as_features(rows, np.asarray(has_lines))

    def keys(self, features: pa.Array) -> Keys:
        rows = min(self._settings.banding[1], self._minima)
        bands = min(self._minima // rows, _MOST_BANDS)
        minima = rows_in(features, np.uint32, _HEAD + self._minima)[:, _HEAD:]
        return Keys(band_keys(minima, bands, rows).T.ravel(), np.full(len(features), bands))

    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        rows = held_rows(count, read, np.uint32, _HEAD + self._minima)
        return Screen(rows, least_equal_minima(self._settings.threshold, self._minima)), None

    def scores(self, these: pa.Array, those: pa.Array) -> NDArray[np.float64]:
        return jaccard(these, those, self._settings.text_options)


@inlined
def _equal_minima(screen: Screen, doc: int, other: int) -> int:
    equal = 0
    for at in range(_HEAD, screen.rows.shape[1]):
        equal += screen.rows[doc, at] == screen.rows[other, at]
    return equal


@implements(measure.distance, Screen)
def _distance(screen: Screen, doc: int, other: int, is_crowded: bool) -> int:
    """What the one has more of as content, the other must have as boilerplate."""
    ours, theirs = np.int64(screen.rows[doc, _CONTENT]), np.int64(screen.rows[other, _CONTENT])
    more_ignored = np.int64(screen.rows[other, _IGNORED]) - np.int64(screen.rows[doc, _IGNORED])
    gap, more_ignored = abs(ours - theirs), more_ignored if ours > theirs else -more_ignored
    if gap * _LEAST_GAP < max(ours, theirs) or 4 * more_ignored < 3 * gap:
        return NO_MATCH
    equal = _equal_minima(screen, doc, other)
    return _MOST_MINIMA - equal if equal >= screen.least_equal else NO_MATCH


keeps_default(measure.may_match, Screen)
keeps_default(measure.begin, Screen)


@implements(measure.score, Screen)
def _estimate(screen: Screen, doc: int, other: int) -> float:
    return _equal_minima(screen, doc, other) / (screen.rows.shape[1] - _HEAD)  # type: ignore[no-any-return]
