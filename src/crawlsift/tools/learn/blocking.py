"""Which fields to block on: those whose agreement pairs few records, and most of the matches."""

from functools import reduce
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from crawlsift.measures.record_sql import CLEANED, CODES, quoted, selected
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.runner.sorting import spans
from crawlsift.tools.learn.comparisons import Field

_PAIRS_FOR_A_RECORD, _MOST_PAIRS = 20, 5_000_000
_MOST_COMBINED, _MOST_TRIED, _MOST_RULES = 10, 40, 12
_LEAST_GAIN, _LEAST_TO_GO_BY = 0.001, 500


# Long texts are seldom the same throughout.
_PARTS = {
    "": CLEANED,
    "the start of ": f"left({CLEANED}, 16)",
    "the end of ": f"right({CLEANED}, 16)",
    "the first code in ": f"list_extract({CODES}, 1)",
    "the last code in ": f"list_extract({CODES}, -1)",
}


class Term(NamedTuple):
    field: str
    part: str

    @property
    def described(self) -> str:
        return self.part + self.field

    def sql(self, table: str = "") -> str:
        return _PARTS[self.part].format(table + quoted(self.field))


class Rule(NamedTuple):
    terms: tuple[Term, ...]
    codes: Numbers
    """Equal for the records that it pairs; -1 for one that lacks a value."""

    @property
    def pairs(self) -> int:
        counts = np.bincount(self.codes[self.codes >= 0])
        return int((counts * (counts - 1) // 2).sum())

    @property
    def sql(self) -> str:
        return " AND ".join(f"{term.sql('l.')} = {term.sql('r.')}" for term in self.terms)

    def holds(self, later: Numbers, earlier: Numbers) -> Flags:
        return np.asarray((self.codes[later] == self.codes[earlier]) & (self.codes[later] >= 0))


def _both(one: Rule, other: Rule) -> Rule:
    codes = np.unique(one.codes * len(one.codes) + other.codes, return_inverse=True)[1]
    return Rule(one.terms + other.terms, np.where((one.codes < 0) | (other.codes < 0), -1, codes))


def affordable(records: pa.Table, fields: list[Field], share: float) -> list[Rule]:
    """On one, two or three fields, but no more than it takes. `share` of the rows were sampled."""
    terms = [Term(f.name, part) for f in fields for part in _PARTS if f.is_text or not part]
    columns = selected(records, [term.sql() for term in terms])
    coded = (column.combine_chunks().dictionary_encode().indices for column in columns)
    singles = [
        Rule((term,), codes.fill_null(-1).to_numpy().astype(np.int64))
        for term, codes in zip(terms, coded, strict=True)
    ]
    # Buckets are larger outside the sample, but there the windows bound their cost.
    budget = min(_PAIRS_FOR_A_RECORD * len(records) * share**0.5, _MOST_PAIRS / 4)
    singles.sort(key=lambda rule: rule.pairs)
    rules = [rule for rule in singles if rule.pairs <= budget]
    coarse = singles[len(rules) :][:_MOST_COMBINED]
    for some in chain(combinations(coarse, 2), combinations(coarse, 3)):
        own = {term for rule in some for term in rule.terms}
        if len(rules) < _MOST_TRIED and not any(own > {*rule.terms} for rule in rules):
            rule = reduce(_both, some)
            rules += [rule] * (rule.pairs <= budget)
    rules = sorted(rules, key=lambda rule: (not rule.pairs, rule.pairs))[:_MOST_TRIED]
    return rules[: np.searchsorted(np.cumsum([rule.pairs for rule in rules]), _MOST_PAIRS)]


def pairs_of(rules: list[Rule]) -> Numbers:
    """Each pair that a rule makes, once: a row of the later records, and one of the earlier."""
    found = [np.empty((2, 0), np.int64)]
    for number, rule in enumerate(rules):
        rows = np.argsort(rule.codes, kind="stable")[np.count_nonzero(rule.codes < 0) :]
        firsts = np.searchsorted(rule.codes[rows], rule.codes[rows])
        before = np.arange(len(rows)) - firsts
        pairs = np.array([np.repeat(rows, before), rows[spans(firsts, before)]])
        for other in rules[:number]:
            pairs = pairs[:, ~other.holds(*pairs)]
        found.append(pairs)
    return np.concatenate(found, axis=1)


def covering(rules: list[Rule], later: Numbers, earlier: Numbers) -> list[Rule]:
    """A few rules that make nearly all these pairs; or any, if they are too few to go by."""
    if len(later) < _LEAST_TO_GO_BY:
        return rules[:_MOST_RULES]
    chosen: list[Rule] = []
    least = max(_LEAST_GAIN * len(later), 1)
    while len(chosen) < _MOST_RULES:
        gains = [rule.holds(later, earlier).sum() for rule in rules]
        if max(gains) < least:
            break
        chosen.append(best := rules[gains.index(max(gains))])
        is_left = ~best.holds(later, earlier)
        later, earlier = later[is_left], earlier[is_left]
    return chosen
