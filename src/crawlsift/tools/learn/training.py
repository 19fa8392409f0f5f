"""From a sample of records to a model in Splink's format."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from crawlsift.errors import UsageError
from crawlsift.measures.record_sql import Levels
from crawlsift.runner.context import Progress
from crawlsift.tools.learn.blocking import Rule, affordable, covering, pairs_of
from crawlsift.tools.learn.comparisons import Field, fields_of
from crawlsift.tools.learn.sample import Sample
from crawlsift.tools.learn.weights import (
    LEAST_MATCHES,
    Pairs,
    Weights,
    fitted,
    guessed,
    guessed_across,
    share_of_look_alikes,
    within_one_source,
)

LEAST_RECORDS = 100
_RANDOM_PAIRS, _PAIRS_AT_ONCE = 300_000, 50_000
_MOST_LOOK_ALIKES = 0.25
_LEAST_ODDS = 1e-5
_INSTEAD = "use --preset records with --text-column"


class Learned(NamedTuple):
    model: dict[str, Any]
    summary: dict[str, Any]


def train(sample: Sample, seed: int, progress: Progress | None = None) -> Learned:
    records, count = sample.records, len(sample.records)
    if count < LEAST_RECORDS:
        raise UsageError(
            f"Learning needs {LEAST_RECORDS} different records or more, and there are {count}. "
            f"For so few, {_INSTEAD}."
        )
    fields, left_out = fields_of(records)
    notes = [f"{name} is left out, as {reason}." for name, reason in left_out.items()]
    if len(fields) < 2:
        raise UsageError(" ".join([*notes, f"Learning needs two fields. For one, {_INSTEAD}."]))
    rules = affordable(records, fields, count / sample.of)
    guess, pairs = _compared(sample, fields, rules, seed, progress)
    weights, warnings = fitted(fields, guess, pairs, count, sample.sources is not None), []
    if not weights:
        weights = guess._replace(prior=LEAST_MATCHES / (count * (count - 1) / 2))
        warnings.append(
            f"Hardly any of {count:,} records seem to match another, other than copies, so the "
            "model's weights are usual ones and not learned."
        )
    is_match = weights.odds(pairs.levels) >= 1
    alike = share_of_look_alikes(fields, pairs.levels[:, is_match])
    if sample.sources is None and alike > _MOST_LOOK_ALIKES and is_match.sum() >= LEAST_MATCHES:
        title = next(field.name for field in fields if field.is_title)
        raise UsageError(
            f"These records come in families of look-alikes: in {alike:.0%} of the pairs that seem "
            f"to match, {title} differs in several words. No model that is learned from them could "
            "tell a duplicate from a sibling. If they are from sources that each have no "
            "duplicates, give those apart, with --set scope=across. Otherwise give a record_model "
            "of your own."
        )
    if sample.sources is None:
        weights = within_one_source(fields, weights)
        is_match = weights.odds(pairs.levels) >= 1
    rules = covering(rules, pairs.later[is_match], pairs.earlier[is_match])
    model = {
        "link_type": "dedupe_only",
        "sql_dialect": "duckdb",
        "probability_two_random_records_match": _rounded(weights.prior),
        "blocking_rules_to_generate_predictions": [rule.sql for rule in rules],
        "comparisons": list(map(_comparison, fields, weights.m, weights.u)),
    }
    summary = {
        "records": count,
        "matches": int(is_match.sum()),
        "prior": model["probability_two_random_records_match"],
        "fields": list(map(_described, fields, weights.m, weights.u)),
        "left_out": left_out,
        "blocking": [[term.described for term in rule.terms] for rule in rules],
        "warnings": warnings,
    }
    return Learned(model, summary)


def _compared(
    sample: Sample, fields: list[Field], rules: list[Rule], seed: int, progress: Progress | None
) -> tuple[Weights, Pairs]:
    """The weights to start from, and the pairs that the rules make and these leave a chance."""
    records, sources = sample.records, sample.sources
    comparing, count = Levels([field.conditions() for field in fields]), len(records)
    prepared = comparing.prepared(records)

    def in_chunks(pairs: Any) -> Any:
        for at in range(0, max(pairs.shape[1], 1), _PAIRS_AT_ONCE):
            some = pairs[:, at : at + _PAIRS_AT_ONCE]
            yield some, comparing.of(prepared, *some).astype(np.int8)

    # The stream of a bit generator is the same in every release of NumPy.
    draws = np.random.PCG64(seed % 2**64).random_raw((2, min(_RANDOM_PAIRS, count**2 // 4)))
    drawn = (draws % np.uint64(count)).astype(np.int64)
    at_random = [levels for _, levels in in_chunks(drawn[:, drawn[0] != drawn[1]])]
    guess, likely = guessed(fields, np.hstack(at_random), count), []
    paired = pairs_of(rules)
    if sources is not None:
        paired = paired[:, sources[paired[0]] != sources[paired[1]]]
        guess = guessed_across(fields, guess, sources)
    for chunk, (some, levels) in enumerate(in_chunks(paired), 1):
        if progress:
            progress("Learning", chunk, -(-max(paired.shape[1], 1) // _PAIRS_AT_ONCE))
        has_chance = guess.odds(levels) >= _LEAST_ODDS
        likely.append((*some[:, has_chance], levels[:, has_chance]))
    return guess, Pairs(*map(np.hstack, zip(*likely, strict=True)))


def _rounded(share: float) -> float:
    return float(f"{share:.4g}")


def _comparison(field: Field, m: Any, u: Any) -> dict[str, Any]:
    missing, *conditions = field.conditions()
    levels = [
        {"sql_condition": sql, "label_for_charts": level.label}
        | {"m_probability": _rounded(m[at]), "u_probability": _rounded(u[at])}
        for at, (sql, level) in enumerate(zip(conditions, field.levels, strict=True))
    ]
    null = {"sql_condition": missing, "label_for_charts": "Missing", "is_null_level": True}
    name = re.sub(r"\W", "_", field.name)
    return {"output_column_name": name, "comparison_levels": [null, *levels]}


def _described(field: Field, m: Any, u: Any) -> dict[str, Any]:
    same, different = (math.log2(m[at] / u[at]) for at in (field.different - 1, field.different))
    by = "words" if field.is_text else "spelling"
    return {"field": field.name, "by": by, "same": same, "different": different}
