"""Fellegi-Sunter's weights without labels: u from random pairs, m by expectation maximisation.

Plain EM counts every pair, so a series of look-alikes, such as one editor's notes over the years,
outweighs the true matches with its many pairs, and teaches that the year is of no account. Here
each record has one vote, which its possible matches share by their odds.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crawlsift.native.arrays import Numbers
from crawlsift.tools.learn.comparisons import Field

_ROUNDS = 12
LEAST_MATCHES = 10
# About this share of the votes go to false matches, so a level that has no more says little.
_STRAY_VOTES = 0.01
_SELDOM, _MOST_DIFFERING = 0.02, 0.3
Floats = NDArray[np.float64]


class Pairs(NamedTuple):
    later: Numbers
    earlier: Numbers
    levels: NDArray[Any]
    """A row for each field. 0 is the null level."""


class Weights(NamedTuple):
    prior: float
    m: list[Floats]
    """For each field and level but the null one, the share of the matches that are at it."""
    u: list[Floats]
    """Likewise, of all pairs."""

    def odds(self, levels: NDArray[Any]) -> Floats:
        odds = np.full(levels.shape[1], self.prior / (1 - self.prior))
        for level, m, u in zip(levels, self.m, self.u, strict=True):
            odds = np.minimum(odds * np.append(1, m / u)[level], 1e200)
        return odds


def guessed(fields: list[Field], of_random_pairs: NDArray[Any], records: int) -> Weights:
    m, u = [], []
    for field, found in zip(fields, of_random_pairs, strict=True):
        counts = np.bincount(found, minlength=len(field.levels) + 1)[1:] + 0.5
        m.append(np.array([level.guess for level in field.levels]))
        u.append(counts / counts.sum())
        u[-1][: field.different] = [level.u for level in field.levels[: field.different]]
    return Weights(1 / records, m, u)


def fitted(fields: list[Field], guess: Weights, pairs: Pairs, records: int) -> Weights | None:
    """`pairs` has all that may well match. None if too few do."""
    weights, (later, earlier, levels) = guess, pairs
    for _ in range(_ROUNDS):
        odds = weights.odds(levels)
        matches = float((odds / (1 + odds)).sum())
        if matches < LEAST_MATCHES:
            return None
        rivals = 1 + np.bincount(later, odds, records) + np.bincount(earlier, odds, records)
        votes = odds / rivals[later] + odds / rivals[earlier]
        m = [_shares(*each, votes) for each in zip(fields, levels, guess.u, strict=True)]
        weights = Weights(min(matches / (records * (records - 1) / 2), 0.5), m, guess.u)
    return None if _are_only_related(fields, weights) else weights


def _are_only_related(fields: list[Field], weights: Weights) -> bool:
    """Where there are no duplicates, EM takes neighbours or colleagues for the matches.

    Those differ in many of the fields whose values are seldom shared.
    """
    differing = [
        m[field.different]
        for field, m, u in zip(fields, weights.m, weights.u, strict=True)
        if u[: field.different].sum() < _SELDOM
    ]
    return bool(differing and np.mean(differing) > _MOST_DIFFERING)


def _shares(field: Field, level: NDArray[Any], u: Floats, votes: Floats) -> Floats:
    counts = np.bincount(level, votes, len(u) + 1)[1:]
    total, different = counts.sum() + 1, field.different
    m = counts / total
    m[different:] *= m[different:] / (m[different:] + _STRAY_VOTES)
    m += u / total  # one more vote, for a random pair, so that no level is impossible
    return np.asarray(m / m.sum())
