"""What is certain of the size of a set expression, from exact counts alone."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from crawlsift.sketches.calibration import Bounds
from crawlsift.sketches.expression import Expression, fold
from crawlsift.sketches.sketch import Sketch

Counts = NDArray[np.float64]


def certain(expression: Expression, named: Mapping[str, Sketch]) -> Bounds:
    """Keys of different origins never meet, so each origin is bounded by itself.

    Where no origins are known, all keys are of one.
    """
    sizes, whole = _by_origin(named)

    def of_operation(operator: str, parts: list[tuple[Counts, Counts]]) -> tuple[Counts, Counts]:
        lows, highs = map(np.array, zip(*parts, strict=True))
        if operator == "|":
            return lows.max(0), np.minimum(highs.sum(0), whole)
        if operator == "&":
            return np.maximum(lows[0] - (whole - lows[1:]).sum(0), 0), highs.min(0)
        low = np.maximum(lows[0] - highs[1:].sum(0), 0)
        return low, np.minimum(highs[0], whole - lows[1:].max(0))

    low, high = fold(expression, sizes.__getitem__, of_operation)
    return Bounds(float(low.sum()), float(high.sum()))


def _by_origin(named: Mapping[str, Sketch]) -> tuple[dict[str, tuple[Counts, Counts]], Counts]:
    """The least and most keys of each origin in each crawl, and the most that there can be."""
    if not all(sketch.origins for sketch in named.values()):
        return {name: _size(sketch) for name, sketch in named.items()}, np.array([np.inf])
    whole = {origin: np.inf for sketch in named.values() for origin in sketch.origins}
    whole.update(list(sketch.origins.items())[-1] for sketch in named.values())
    counts = {
        name: np.array([sketch.origins.get(origin, 0) for origin in whole], float)
        for name, sketch in named.items()
    }
    return {name: (own, own) for name, own in counts.items()}, np.array(list(whole.values()), float)


def _size(sketch: Sketch) -> tuple[Counts, Counts]:
    low, high = (sketch.size + 1, np.inf) if sketch.count is None else (sketch.count,) * 2
    return np.array([low], float), np.array([high], float)
