"""Fellegi-Sunter's weights without labels: u from random pairs, m by expectation maximisation.

Plain EM counts every pair, so a series of look-alikes, such as one editor's notes over the years,
outweighs the true matches with its many pairs, and teaches that the year is of no account. Here
each record has one vote, which its possible matches share by their odds.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crawlsift.native.arrays import Numbers
from crawlsift.tools.learn.comparisons import AGAINST, Field

_ROUNDS = 12
LEAST_MATCHES = 10
# About this share of the votes go to false matches, so a level that has no more says little.
_STRAY_VOTES = 0.01
_MOST_LOWERED = 32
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
    return Weights(1 / records, list(map(_capped, fields, m, u)), u)


def guessed_across(fields: list[Field], guess: Weights, sources: Numbers) -> Weights:
    """Half of the smallest source is taken to match. Two shops may describe a thing in ways that
    have nothing in common, so at first only the title counts."""
    prior = np.bincount(sources).min() / (len(sources) * (len(sources) - 1)) or guess.prior
    m = guess.m
    if any(field.is_title for field in fields):
        m = [
            own if f.is_title else _capped(f, u, u)
            for f, own, u in zip(fields, m, guess.u, strict=True)
        ]
    return Weights(float(prior), m, guess.u)


def fitted(
    fields: list[Field], guess: Weights, pairs: Pairs, records: int, is_across: bool
) -> Weights | None:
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
        prior, u = min(matches / (records * (records - 1) / 2), 0.5), guess.u
        if is_across:
            unrivalled = odds / (np.maximum(rivals[later], rivals[earlier]) - 1).clip(min=odds)
            u = [_less_matches(*each, unrivalled) for each in zip(fields, levels, u, strict=True)]
        weights = Weights(prior, m, u)
    return None if not is_across and _are_only_related(fields, weights) else weights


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
    return _capped(field, m / m.sum(), u)


def _capped(field: Field, m: Floats, u: Floats) -> Floats:
    return np.asarray(
        np.minimum(m, u * 2.0 ** np.array([level.most_weight for level in field.levels]))
    )


def share_of_look_alikes(fields: list[Field], levels: NDArray[Any]) -> float:
    """Of some matches, those whose titles differ in more than a word or so."""
    for field, level in zip(fields, levels, strict=True):
        if field.is_title and len(level):
            return float(np.mean((level > field.different) & (level < len(field.levels))))
    return 0.0


def _less_matches(field: Field, level: NDArray[Any], u: Floats, unrivalled: Floats) -> Floats:
    """Random pairs include matches, which keeps any one field from being decisive. Across sources
    a record has one counterpart, so titles agree by chance about as often as a pair has a rival."""
    if not field.is_title:
        return u
    pairs, alone = (np.bincount(level, each, len(u) + 1)[1:] for each in (None, unrivalled))
    may_match = np.array([each.most_weight == np.inf for each in field.levels])
    return np.asarray(u * np.maximum(1 - may_match * alone / (pairs + 1), 1 / _MOST_LOWERED))


def within_one_source(fields: list[Field], weights: Weights) -> Weights:
    m = [
        np.where([level.is_for_linking for level in field.levels], u * 2.0**AGAINST, own)
        for field, own, u in zip(fields, weights.m, weights.u, strict=True)
    ]
    return weights._replace(m=m)
