"""The measures that are on, and their keys in one space."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures.measure import FurtherMeasure, Measure, Numbers
from crawlsift.measures.registry import JACCARD, further_measures, measure_of, measures_on
from crawlsift.settings import Settings

# A key tells its measure in bits by which no keys are shared out among tasks.
_TAG_SHIFT, _TAG_MASK = np.uint64(40), np.uint64(7)
_UNTAGGED = np.uint64(2**63 - 1) & ~(_TAG_MASK << _TAG_SHIFT)


class Measures:
    """A measure's number is its place in `names`."""

    def __init__(self, settings: Settings) -> None:
        self.names = [entry.name for entry in measures_on(settings)]
        self.jaccard = measure_of(settings)
        self.further: dict[str, FurtherMeasure] = {
            entry.name: entry.load(settings) for entry in further_measures(settings)
        }
        self.all: list[Measure] = [self.further.get(name, self.jaccard) for name in self.names]

    def band_keys(self, signatures: NDArray[np.uint32]) -> NDArray[np.uint64]:
        keys = self.jaccard.keys(signatures)
        return self._tagged(keys, JACCARD) if self.further else keys

    def further_keys(self, traits: pa.Table) -> tuple[NDArray[np.uint64], Numbers]:
        """Each key, and its row. Those of one measure are in the order of the rows."""
        keys, rows = [np.empty(0, np.uint64)], [np.empty(0, np.int64)]
        for name, measure in self.further.items():
            present = np.flatnonzero(traits[name].is_valid())
            found, counts = measure.keys(traits[name].drop_null().combine_chunks())
            keys.append(self._tagged(found, name))
            rows.append(np.repeat(present, counts))
        return np.concatenate(keys), np.concatenate(rows)

    def _tagged(self, keys: NDArray[np.uint64], name: str) -> NDArray[np.uint64]:
        return keys & _UNTAGGED | np.uint64(self.names.index(name)) << _TAG_SHIFT

    def own_rows(self, keys: NDArray[np.uint64]) -> list[Any]:
        """For each measure, what picks its keys from these."""
        if not self.further:
            return [slice(None)]
        numbers = keys >> _TAG_SHIFT & _TAG_MASK
        return [np.flatnonzero(numbers == number) for number in range(len(self.names))]
