"""Term frequencies for a Splink model. Splink counts them at each run; we freeze them in the model.

For each column it gets the count of all values, and that of each value which recurs, by its hash.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from crawlsift.record_models import FREQUENCIES, adjusted_columns


class Adjustment(NamedTuple):
    """Of one level, whose factor is multiplied by (u / the greater frequency) ** weight."""

    comparison: int
    level: int
    column: str
    u: float
    least: float
    weight: float

    def factors(self, ours: NDArray[np.float64], theirs: NDArray[np.float64]) -> Any:
        frequency = np.maximum(np.fmax(ours, theirs), self.least)
        return np.nan_to_num((self.u / frequency) ** self.weight, nan=1)


def adjustments_in(comparisons: Sequence[Any]) -> list[Adjustment]:
    """Of comparisons as Splink reads them. It has no public way to ask."""
    return [
        Adjustment(
            number,
            at,
            level._tf_adjustment_column.strip('"').lower(),
            level._u_probability_corresponding_to_exact_match(comparison.comparison_levels),
            level._tf_minimum_u_value,
            level._tf_adjustment_weight,
        )
        for number, comparison in enumerate(comparisons)
        for at, level in enumerate(comparison.comparison_levels)
        if level._has_tf_adjustments and level._tf_adjustment_weight
        if not (level.is_null_level or level._is_else_level)
    ]


def frequencies_of(values: Iterable[str | None], counted: dict[str, Any]) -> NDArray[np.float64]:
    """NaN for a null. A value that was not counted is as rare as one that was met once."""
    counts = (counted["counts"].get(_hash(value), 1) if value else np.nan for value in values)
    return np.fromiter(counts, np.float64) / max(counted["total"], 1)


def with_frequencies(model: dict[str, Any], batches: Iterable[list[pa.Array]]) -> dict[str, Any]:
    """A batch has the model's `adjusted_columns`."""
    counts = {column: Counter[str]() for column in adjusted_columns(model)}
    for batch in batches:
        for own, values in zip(counts.values(), batch, strict=True):
            own.update(filter(None, values.to_pylist()))
    frozen = {
        column: {"total": own.total(), "counts": {_hash(v): n for v, n in own.items() if n > 1}}
        for column, own in counts.items()
    }
    return model | {FREQUENCIES: frozen}


def _hash(value: str) -> str:
    return xxh3_64_hexdigest(value.encode())
