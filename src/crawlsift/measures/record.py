"""Records, field by field: the probability of a match under a Splink model (Fellegi-Sunter)."""

import json
import math
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift import record_models
from crawlsift.errors import UsageError
from crawlsift.measures.key import spelled_text
from crawlsift.measures.measure import FurtherMeasure, Keys, Take
from crawlsift.measures.record_frequencies import Adjustment, adjustments_in, frequencies_of
from crawlsift.measures.record_sql import Levels, require_splink, require_steady
from crawlsift.minhash.signing import band_keys, sign
from crawlsift.native.arrays import Numbers
from crawlsift.settings import Settings
from crawlsift.text.options import TextOptions

if TYPE_CHECKING:
    from crawlsift.measures.record_blocking import Blocking

# Our own keys, for records that have a slip in every field that the model blocks on.
_BANDS, _ROWS = 12, 5
_NEVER = 2.0**-500
_LIKENESS = TextOptions(token_level="char", shingle_size=3, num_hashes=_BANDS * _ROWS)


class Comparison(NamedTuple):
    fields: tuple[str, ...]
    labels: list[str]
    factors: NDArray[np.float64]
    """By how much each level multiplies the odds of a match."""


class Model(NamedTuple):
    prior_odds: float
    comparisons: list[Comparison]
    levels: Levels
    blocking: "Blocking"
    adjustments: list[Adjustment]
    frequencies: dict[str, Any]

    def prepared(self, records: pa.Table) -> "Prepared":
        columns = {name.lower(): records[name] for name in records.column_names}
        frequencies = {
            name: frequencies_of(columns[name].to_pylist(), counted)
            for name, counted in self.frequencies.items()
        }
        return Prepared(self.levels.prepared(records), frequencies)

    def evidence(self, records: "Prepared", later: Numbers, earlier: Numbers) -> tuple[Any, Any]:
        """Levels and their factors: a row for each comparison, and a column for each pair."""
        levels = self.levels.of(records.table, later, earlier)
        factors = np.array([c.factors[at] for c, at in zip(self.comparisons, levels, strict=True)])
        for each in self.adjustments:
            pairs = np.flatnonzero(levels[each.comparison] == each.level)
            own = records.frequencies[each.column]
            factors[each.comparison, pairs] *= each.factors(own[later[pairs]], own[earlier[pairs]])
        return levels, factors

    def probabilities(self, records: "Prepared", later: Numbers, earlier: Numbers) -> Any:
        """By products and quotients, which every machine rounds alike."""
        odds = np.full(len(later), self.prior_odds)
        with np.errstate(over="ignore", divide="ignore"):
            for factors in self.evidence(records, later, earlier)[1]:
                odds *= factors
            return np.asarray(1 / (1 + 1 / odds))


class Prepared(NamedTuple):
    table: pa.Table
    frequencies: dict[str, NDArray[np.float64]]


@lru_cache(maxsize=4)
def model_named(name: str) -> Model:
    """Splink reads it, and fills in the weights that training left open."""
    require_splink()
    from splink import SettingsCreator

    from crawlsift.measures.record_blocking import Blocking, pairing_condition

    model = json.loads(record_models.contents(name))
    try:
        some = {"link_type": "dedupe_only", "comparisons": model["comparisons"]}
        read = SettingsCreator.from_path_or_dict(some).get_settings("duckdb").comparisons
        prior = float(model.get("probability_two_random_records_match", 0.0001))
        if not 0 < prior < 1:
            raise ValueError("probability_two_random_records_match must lie between 0 and 1")
        conditions = [[level.sql_condition for level in each.comparison_levels] for each in read]
        for sql in (sql for each in conditions for sql in each if sql.strip().upper() != "ELSE"):
            require_steady(sql)
        rules, comparisons = record_models.blocking_of(model), list(map(_comparison, read))
        if paired := pairing_condition(rules):
            conditions.append([paired])
            labels = ["A blocking rule pairs them", "No blocking rule pairs them"]
            comparisons.append(
                Comparison(record_models.columns_in([paired]), labels, np.array([1, _NEVER]))
            )
        levels = Levels(conditions)
        frequencies = model.get(record_models.FREQUENCIES, {})
        adjustments = adjustments_in(read) if frequencies else []
        blocking = Blocking(rules, levels.types)
        return Model(prior / (1 - prior), comparisons, levels, blocking, adjustments, frequencies)
    except UsageError:
        raise
    except Exception as error:  # Splink and its SQL parser raise all kinds
        raise UsageError(f"Splink cannot read the record model: {error}") from None


def _comparison(read: Any) -> Comparison:
    levels = read.comparison_levels
    factors = [
        1.0 if each.is_null_level else each.m_probability / each.u_probability for each in levels
    ]
    if not all(0 < factor < math.inf for factor in factors):
        raise ValueError(f"{read.output_column_name} has a probability that is no number")
    return Comparison(
        record_models.columns_in(level.sql_condition for level in levels),
        [*(level.label_for_charts for level in levels), "No level holds"],
        np.array([*factors, 1.0]),
    )


class Record(FurtherMeasure):
    """A record's value and its feature are the same: its fields, as a JSON list of texts.

    No kernel can run a model's SQL, so all neighbours are scored ahead.
    """

    screen_bytes = 600
    scores_ahead = True

    def __init__(self, settings: Settings) -> None:
        self._name = settings.record_model

    @cached_property
    def model(self) -> Model:
        return model_named(self._name)

    def values(self, columns: pa.Table) -> pa.Array:
        rows = zip(*(spelled_text(column).to_pylist() for column in columns), strict=True)
        found = [msgspec.json.encode(row) if any(row) else None for row in rows]
        return pa.array(found, pa.large_binary())

    def features(self, values: pa.Array) -> pa.Array:
        return values

    def _records(self, features: list[Any]) -> pa.Table:
        fields = record_models.fields_of(self._name)
        rows = [
            msgspec.json.decode(feature) if feature else [None] * len(fields)
            for feature in features
        ]
        return pa.table(
            {
                name: pa.array([row[n] for row in rows], "large_string")
                for n, name in enumerate(fields)
            }
        )

    def keys(self, features: pa.Array) -> Keys:
        if not len(features):
            return Keys(np.empty(0, np.uint64), np.empty(0, np.int64))
        records = self._records(features.to_pylist())
        space = pa.scalar(" ", pa.large_string())
        texts = pc.binary_join_element_wise(*records.columns, space, null_handling="skip")
        own = band_keys(sign(texts.combine_chunks(), _LIKENESS).signatures, _BANDS, _ROWS)
        everyone = np.arange(len(records))
        found = [*((band, everyone) for band in own), *self.model.blocking.keys(records)]
        keys, rows = map(np.concatenate, zip(*found, strict=True))
        return Keys(keys[np.argsort(rows, kind="stable")], np.bincount(rows))

    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        features = np.empty(count, object)

        def take(some: pa.Array, docs: Numbers) -> None:
            features[docs] = some.to_pylist()

        read(take)
        records = self.model.prepared(self._records(features.tolist()))
        return partial(self.model.probabilities, records), None

    def _paired(self, these: pa.Array, those: pa.Array) -> tuple[Prepared, Numbers, Numbers]:
        records = self.model.prepared(self._records(these.to_pylist() + those.to_pylist()))
        return records, np.arange(len(these)), np.arange(len(these)) + len(these)

    def scores(self, these: pa.Array, those: pa.Array) -> NDArray[np.float64]:
        return np.asarray(self.model.probabilities(*self._paired(these, those)))

    def weights(self, these: pa.Array, those: pa.Array) -> list[list[dict[str, Any]]]:
        """For each pair, the terms whose sum is log2 of its odds. The first is the prior."""
        prior = {
            "columns": [],
            "level": "Any two records",
            "weight": math.log2(self.model.prior_odds),
        }
        levels, factors = self.model.evidence(*self._paired(these, those))
        return [
            [prior]
            + [
                {"columns": list(each.fields), "level": each.labels[at], "weight": math.log2(by)}
                for each, at, by in zip(self.model.comparisons, *pair, strict=True)
            ]
            for pair in zip(levels.T, factors.T, strict=True)
        ]
