"""Fuzzy Jaccard, for copies with misspellings, as from OCR. `text/spelling.py` defines the score.

Noise leaves few shingles of words whole, but over half of those of ten characters. A sample of
these gives the keys and the screen.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures import measure
from crawlsift.measures.measure import NO_MATCH, FurtherMeasure, Keys, Read, Room, Take
from crawlsift.measures.samples import (
    Samples,
    may_hold,
    sampled,
    samples_in,
    samples_of,
    smallest_keys,
)
from crawlsift.minhash.banding import least_equal_minima
from crawlsift.minhash.sets import shingle_sets
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.compiling import kernel
from crawlsift.native.hooks import implements, keeps_default
from crawlsift.settings import Settings
from crawlsift.text.options import TextOptions
from crawlsift.text.spelling import Speller, characters, fuzzy_jaccard, speller, was_noise

_GRAM = 10
_SAMPLE, _KEYS, _BITS_EACH = 128, 32, 24
# With a tenth of its characters wrong, a copy has 0.35 of the shingles.
_LEAST_SHARE, _LOSS_AT_EACH_LOOK = 0.3, 0.0002
_LOOKED_AT = 256
_STEPS = 1024


class Screen(NamedTuple):
    samples: Samples
    least_found: Numbers
    """For each count of hashes looked at."""
    threshold: float


class Texts(NamedTuple):
    characters: NDArray[np.uint32]
    start: Numbers
    length: Numbers
    scratch: Speller
    threshold: float
    only_noise: bool


class Fuzzy(FurtherMeasure):
    screen_bytes = 1500

    def __init__(self, settings: Settings) -> None:
        self._threshold, text_options = float(settings.fuzzy), settings.text_options
        self._only_noise = settings.keep_distinct
        # Only its normalizing counts, which is the standard one for every plug-in.
        self._text_options = TextOptions(
            analyzer="standard" if text_options.uses_plugin else text_options.analyzer
        )

    def features(self, values: pa.Array) -> pa.Array:
        grams = replace(self._text_options, token_level="char", shingle_size=_GRAM)
        lengths = characters(values, self._text_options)[1]
        return sampled(shingle_sets(values, grams), lengths, _SAMPLE, _SAMPLE, _BITS_EACH)

    def keys(self, features: pa.Array) -> Keys:
        keys, counts, _ = smallest_keys(samples_in(features), _KEYS)
        return Keys(keys, counts)

    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        samples = samples_of(count, read)
        return Screen(samples, _least_found(), self._threshold), samples.length // 2 + 1

    def load(self, screen: Any, needed: Flags, read: Read, room: Room) -> Any:
        wanted = np.flatnonzero(needed)
        start, length = np.zeros(len(needed), np.int64), screen.samples.length
        held = room(int(length[wanted].sum()) // 2 + 1).view(np.uint32)
        start[wanted] = np.cumsum(length[wanted]) - length[wanted]

        def take(texts: pa.Array, docs: Numbers) -> None:
            for doc, own in zip(docs, self._characters(texts), strict=True):
                held[start[doc] :][: length[doc]] = own

        read(wanted, take)
        return Texts(held, start, length, speller(), self._threshold, self._only_noise)

    def scores(self, these: pa.Array, those: pa.Array) -> NDArray[np.float64]:
        pairs, scratch = zip(*map(self._characters, (these, those)), strict=True), speller()
        return np.array([_score_of(ours, theirs, scratch) for ours, theirs in pairs])

    def objections(self, these: pa.Array, those: pa.Array) -> list[str]:
        if not self._only_noise:
            return super().objections(these, those)
        pairs, scratch = zip(*map(self._characters, (these, those)), strict=True), speller()
        objection = "they differ by more than noise"
        return ["" if _is_noise(ours, theirs, scratch) else objection for ours, theirs in pairs]

    def _characters(self, texts: pa.Array) -> list[NDArray[np.uint32]]:
        points, lengths = characters(texts, self._text_options)
        return np.split(points, np.cumsum(lengths))[:-1]


@cache
def _least_found() -> Numbers:
    looks = range(_LOOKED_AT + 1)
    return np.array([least_equal_minima(_LEAST_SHARE, n, _LOSS_AT_EACH_LOOK) for n in looks])


@implements(measure.distance, Screen)
def _distance(screen: Screen, doc: int, other: int, is_crowded: bool) -> int:
    samples = screen.samples
    ours, theirs = samples.length[doc], samples.length[other]
    if min(ours, theirs) / max(ours, theirs) < screen.threshold:
        return NO_MATCH
    # Noise adds shingles, so those of the text that has fewer are looked for in the other.
    fewer, more = (doc, other) if samples.limit[doc] > samples.limit[other] else (other, doc)
    looked = found = 0
    for value in samples.words[samples.start[fewer] :][: min(samples.size[fewer], _LOOKED_AT)]:
        if value > samples.limit[more]:
            break
        looked += 1
        found += may_hold(samples, more, value)
        if found < screen.least_found[looked]:
            return NO_MATCH
    return _STEPS - found * _STEPS // max(looked, 1) + (_STEPS + 1) * is_crowded


keeps_default(measure.may_match, Texts)
keeps_default(measure.begin, Texts)


@implements(measure.score, Texts)
def _fuzzy_score(texts: Texts, doc: int, other: int) -> float:
    ours = texts.characters[texts.start[doc] :][: texts.length[doc]]
    theirs = texts.characters[texts.start[other] :][: texts.length[other]]
    found = fuzzy_jaccard(ours, theirs, texts.scratch, texts.threshold)
    is_match = found >= texts.threshold and (was_noise(texts.scratch) or not texts.only_noise)
    return found if is_match else NO_MATCH


@kernel
def _score_of(ours: NDArray[np.uint32], theirs: NDArray[np.uint32], scratch: Speller) -> float:
    return fuzzy_jaccard(ours, theirs, scratch, 0.0)


@kernel
def _is_noise(ours: NDArray[np.uint32], theirs: NDArray[np.uint32], scratch: Speller) -> bool:
    fuzzy_jaccard(ours, theirs, scratch, 0.0)
    return was_noise(scratch)
