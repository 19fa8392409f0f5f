"""Reposts: one article on two hosts, by the Jaccard similarity of the pages' main texts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.measures import measure
from crawlsift.measures.measure import NO_MATCH, FurtherMeasure, Keys, Page, Take
from crawlsift.measures.rows_of_numbers import as_features, held_rows, rows_in
from crawlsift.minhash.sets import jaccard
from crawlsift.minhash.signing import hash_strings
from crawlsift.native.arrays import Numbers
from crawlsift.native.compiling import inlined
from crawlsift.native.hooks import implements, keeps_default
from crawlsift.settings import Settings
from crawlsift.text.main_text import LEAST_BYTES, SAMPLE, main_texts, samples

# A feature is the hash of the host and the main text's size, and then its sample.
_HOST, _SIZE, _HEAD = range(3)
_KEYS = 4
_HOST_IN_URL = r"^\s*(?:(?:[a-z]+:)?//(?:[^/?#]*@)?(?:www\.)?(?P<host>[^/?#:\s]*))?"
_NO_HASH = np.uint64(2**64 - 1)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Screen(NamedTuple):
    rows: NDArray[np.uint64]


def hosts_of(urls: pa.Array) -> NDArray[np.uint64]:
    """A hash of each one's host, with or without www; or 0."""
    hosts = pc.extract_regex(pc.utf8_lower(urls.fill_null("")), _HOST_IN_URL).field(0)
    return np.where(pc.binary_length(hosts).to_numpy() > 0, hash_strings(hosts), np.uint64(0))


class MainText(FurtherMeasure):
    screen_bytes = 8 * (_HEAD + SAMPLE)
    needs_urls = True

    def __init__(self, settings: Settings) -> None:
        self._text_options = settings.text_options

    def features_of(self, page: Page) -> pa.Array:
        assert page.urls is not None
        rows = np.zeros((len(page.text), _HEAD + SAMPLE), np.uint64)
        if page.urls.null_count < len(rows):
            found = main_texts(page.compared)
            rows[:, _SIZE], rows[:, _HEAD:] = found.size, samples(page.compared, found)
            articles = np.flatnonzero(found.size >= LEAST_BYTES)
            rows[articles, _HOST] = hosts_of(page.urls.take(articles))
        return as_features(rows, rows[:, _HOST] > 0)

    def keys(self, features: pa.Array) -> Keys:
        first = rows_in(features, np.uint64, _HEAD + SAMPLE)[:, _HEAD : _HEAD + _KEYS]
        return Keys(first[first != _NO_HASH] * _SPREAD, (first != _NO_HASH).sum(axis=1))

    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        return Screen(held_rows(count, read, np.uint64, _HEAD + SAMPLE)), None

    def scores(self, these: pa.Array, those: pa.Array) -> NDArray[np.float64]:
        ours, theirs = main_texts(these), main_texts(those)
        are_articles = np.minimum(ours.size, theirs.size) >= LEAST_BYTES
        return np.asarray(
            jaccard(ours.of(these), theirs.of(those), self._text_options) * are_articles
        )


@inlined
def _shared(screen: Screen, doc: int, other: int) -> float:
    """The share of the two samples' smallest hashes that both have."""
    ours, theirs = screen.rows[doc], screen.rows[other]
    a = b = _HEAD
    looked = both = 0
    while max(a, b) < len(ours) and looked < SAMPLE and min(ours[a], theirs[b]) != _NO_HASH:
        first, second = ours[a], theirs[b]
        looked, both = looked + 1, both + (first == second)
        a, b = a + (first <= second), b + (second <= first)
    return both / max(looked, 1)


@implements(measure.distance, Screen)
def _distance(screen: Screen, doc: int, other: int, is_crowded: bool) -> int:
    ours, theirs = screen.rows[doc], screen.rows[other]
    is_like_in_size = 3 * min(ours[_SIZE], theirs[_SIZE]) >= 2 * max(ours[_SIZE], theirs[_SIZE])
    if ours[_HOST] == theirs[_HOST] or not is_like_in_size:
        return NO_MATCH
    share = _shared(screen, doc, other)
    return int(100 * (1 - share)) if share >= 0.3 else NO_MATCH


keeps_default(measure.may_match, Screen)
keeps_default(measure.begin, Screen)


@implements(measure.score, Screen)
def _estimate(screen: Screen, doc: int, other: int) -> float:
    return _shared(screen, doc, other)
