"""The measures that are on, and their keys in one space."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures.measure import FurtherMeasure, Measure
from crawlsift.measures.registry import JACCARD, further_measures, measure_of, measures_on
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.settings import Settings

# A key tells its measure in bits by which no keys are shared out among tasks.
_TAG_SHIFT = np.uint64(40)


class Measures:
    """A measure's number is its place in `names`."""

    def __init__(self, settings: Settings) -> None:
        self.names = [entry.name for entry in measures_on(settings)]
        self.further: dict[str, FurtherMeasure] = {
            entry.name: entry.load(settings) for entry in further_measures(settings)
        }
        lenders = (measure.jaccard for measure in self.further.values() if measure.jaccard)
        self.jaccard = next(lenders, None) or measure_of(settings)
        self.all: list[Measure] = [self.further.get(name, self.jaccard) for name in self.names]
        self._tag_mask = np.uint64(7 if len(self.names) <= 8 else 15)
        self._untagged = np.uint64(2**63 - 1) & ~(self._tag_mask << _TAG_SHIFT)
        self._of_columns = {
            entry.name for entry in measures_on(settings) if entry.columns(settings)
        }

    def screen_bytes(self, shingles: Numbers) -> Any:
        """What all the screens hold for documents of these sizes."""
        more = (measure.more_screen_bytes(shingles) for measure in self.further.values())
        return sum(more, sum(measure.screen_bytes for measure in self.all))

    def band_keys(
        self, signatures: NDArray[np.uint32], contexts: NDArray[np.uint64]
    ) -> NDArray[np.uint64]:
        """Rows of different `contexts` share no key, and so are never compared."""
        keys = self.jaccard.keys(signatures)
        if contexts.any():
            keys ^= contexts >> np.uint64(1)
        return self._tagged(keys, JACCARD) if self.further else keys

    def further_keys(
        self, features: pa.Table, contexts: NDArray[np.uint64], groups: NDArray[np.uint64]
    ) -> tuple[NDArray[np.uint64], Numbers, Flags]:
        """Each key, its row, and whether that asks. One measure's are in the order of the rows."""
        found = []
        for name, measure in self.further.items():
            present = np.flatnonzero(features[name].is_valid())
            own = features[name].drop_null().combine_chunks()
            keys, counts, asks = measure.keys(own)
            rows = np.repeat(present, counts)
            apart = groups if name in self._of_columns else groups ^ contexts
            if apart.any():
                keys = keys ^ apart[rows]
            found.append((self._tagged(keys, name), rows, np.broadcast_to(asks, len(keys))))
        keys, rows, asks = map(np.concatenate, zip(*found, strict=True))
        return keys, rows, asks

    def _tagged(self, keys: NDArray[np.uint64], name: str) -> NDArray[np.uint64]:
        return keys & self._untagged | np.uint64(self.names.index(name)) << _TAG_SHIFT

    def own_rows(self, keys: NDArray[np.uint64]) -> list[Any]:
        """For each measure, what picks its keys from these."""
        if not self.further:
            return [slice(None)]
        numbers = keys >> _TAG_SHIFT & self._tag_mask
        return [np.flatnonzero(numbers == number) for number in range(len(self.names))]
