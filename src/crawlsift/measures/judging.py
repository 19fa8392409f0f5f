"""The last word on a pair that a measure proposes: for deciding, `check` and `compare` alike.

A measure's kernel scores each page without its own boilerplate. Here the pair is scored under one
set of lines, where that differs, and is given the second check.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures.measures import Measures
from crawlsift.measures.registry import JACCARD, MAIN_TEXT, Entry, measures_on
from crawlsift.native.arrays import Flags
from crawlsift.settings import Settings
from crawlsift.text.differences import differences
from crawlsift.text.main_text import has_other_prose, main_texts
from crawlsift.text.pairing import Pages, Paired, paired
from crawlsift.text.reasons import Reason, Strictness
from crawlsift.text.wording import wording

Scores = NDArray[np.float64]
_LIKELY_ESTIMATE = 0.9


class Verdicts(NamedTuple):
    scores: Scores
    reasons: NDArray[np.uint8]
    """A `Reason` for each pair, which is `NONE` for a match."""


def as_compared(settings: Settings, ours: Pages, theirs: Pages) -> tuple[pa.Array, pa.Array]:
    if settings.shares_boilerplate:
        return paired(ours, theirs).texts()
    return ours.as_signed(), theirs.as_signed()


def _reworded_questions(ours: Pages, theirs: Pages, among: Flags) -> list[int]:
    if ours.is_question is None or not len(rows := np.flatnonzero(ours.is_question & among)):
        return []
    these, those = (map(wording, pages.texts.take(rows).to_pylist()) for pages in (ours, theirs))
    return [row for row, a, b in zip(rows.tolist(), these, those, strict=True) if a != b]


class Judge:
    def __init__(self, settings: Settings, measures: Measures) -> None:
        self._settings, self._measures = settings, measures
        self._entries = {entry.name: entry for entry in measures_on(settings)}

    def has_a_say(self, name: str) -> bool:
        """Otherwise the score of the measure's kernel settles it."""
        entry = self._entries[name]
        if entry.strictness is None:
            return False
        rescores = self._settings.shares_boilerplate and not entry.columns(self._settings)
        return entry.estimates or rescores or self._strictness(entry) is not None

    def likely(self, name: str) -> float:
        """The kernel's score from which most pairs are matches."""
        return _LIKELY_ESTIMATE if self._entries[name].estimates else 0.0

    def verdicts(self, name: str, ours: Pages, theirs: Pages, scores: Scores | None) -> Verdicts:
        """`scores` are those of the measure's kernel, or of its columns, if they are at hand."""
        settings, entry, as_given = self._settings, self._entries[name], (ours, theirs)
        if not settings.shares_boilerplate:
            ours, theirs = Pages(ours.as_signed()), Pages(theirs.as_signed())
        pairs, threshold = paired(ours, theirs), entry.threshold(settings) or 0
        is_of_text = not entry.columns(settings)
        if scores is None or entry.estimates:
            scores = self._scores(name, *pairs.texts())
        elif is_of_text and len(stale := np.flatnonzero(~pairs.is_as_signed)):
            scores = scores.copy()
            scores[stale] = self._scores(name, *pairs.texts(stale))
        if name == MAIN_TEXT:
            reasons = self._of_main_texts(entry, *pairs.texts())
        else:
            reasons = self._differences(entry, pairs)
            doubted = pairs.is_outweighed & (reasons == Reason.NONE) & (scores >= threshold)
            if is_of_text and len(rows := np.flatnonzero(doubted)):
                whole = self._scores(name, ours.texts.take(rows), theirs.texts.take(rows))
                reasons[rows[whole < threshold]] = Reason.IGNORED
        reasons[scores < threshold] = Reason.UNLIKE
        if (self._strictness(entry) or 0) >= Strictness.WORDS:
            reasons[_reworded_questions(*as_given, reasons == Reason.NONE)] = Reason.WORDING
        return Verdicts(scores, reasons)

    def _of_main_texts(self, entry: Entry, ours: pa.Array, theirs: pa.Array) -> NDArray[np.uint8]:
        first, second = (Pages(main_texts(texts).of(texts)) for texts in (ours, theirs))
        # A line that the other page has, if outside its main text, is not the one's own.
        sides = paired(first, Pages(theirs)).sides[0], paired(second, Pages(ours)).sides[0]
        reasons = self._differences(entry, paired(first, second)._replace(sides=sides))
        reasons[has_other_prose(ours, theirs)] = Reason.SURROUNDINGS
        return reasons

    def _differences(self, entry: Entry, pairs: Paired) -> NDArray[np.uint8]:
        if (strictness := self._strictness(entry)) is None:
            return np.zeros(len(pairs.size), np.uint8)
        return differences(pairs, strictness, self._settings.text_options)

    def _scores(self, name: str, these: pa.Array, those: pa.Array) -> Scores:
        return self._measures.all[self._measures.names.index(name)].scores(these, those)

    def _strictness(self, entry: Entry) -> Strictness | None:
        settings = self._settings
        if not settings.keep_distinct:
            # In the first edition this much of the check was part of the measure.
            return Strictness.NAMES if (settings.edition, entry.name) == (1, "fuzzy") else None
        if entry.name == "cosine" and settings.embedding == "retsim":
            return Strictness.NOISY
        if entry.strictness != Strictness.WORDS:
            return entry.strictness
        if settings.verify != "exact" and entry.name == JACCARD:  # which then reads no text
            return None
        if settings.token_level == "char":  # which is chosen to forgive misspellings
            return Strictness.NOISY
        return Strictness.CODE if settings.analyzer == "code" else Strictness.WORDS
