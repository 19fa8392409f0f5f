"""Jaccard similarity of shingle sets: MinHash bands as keys, and signatures as the screen."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.measures import measure
from crawlsift.measures.measure import NO_MATCH, Take
from crawlsift.measures.pairs import sets_in
from crawlsift.minhash.banding import least_equal_minima
from crawlsift.minhash.matrix import as_matrix
from crawlsift.minhash.runs import Workbench, count_shared_by_runs, drop_anchors, workbench_for
from crawlsift.minhash.sets import jaccard
from crawlsift.minhash.signing import band_keys
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.compiling import inlined
from crawlsift.native.hooks import implements, keeps_default
from crawlsift.settings import Settings


class Screen(NamedTuple):
    signatures: NDArray[np.uint32]
    shingles: Numbers
    least_equal: int


class Sets(NamedTuple):
    values: NDArray[np.uint64]
    start: Numbers
    size: Numbers
    bench: Workbench
    threshold: float


class Estimates(NamedTuple):
    signatures: NDArray[np.uint32]
    threshold: float


class Jaccard:
    def __init__(self, settings: Settings) -> None:
        self.screened, self.screened_columns = "signatures", ["signature", "shingles"]
        self.screen_bytes = 4 * (settings.num_hashes + 1)
        self._settings, self._text_options = settings, settings.text_options

    def keys(self, signatures: NDArray[np.uint32]) -> NDArray[np.uint64]:
        return band_keys(signatures, *self._settings.banding)

    def scores(self, these: pa.Array, those: pa.Array) -> NDArray[np.float64]:
        return jaccard(these, those, self._text_options)

    def screen_rows(self, stored: pa.Table) -> NDArray[np.uint32]:
        shingles = stored["shingles"].to_numpy().astype(np.uint32)
        return np.column_stack([as_matrix(stored["signature"]), shingles])

    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        signatures = np.empty((count, self._settings.num_hashes), np.uint32)
        shingles = np.empty(count, np.int64)

        def take(data: memoryview, docs: Numbers) -> None:
            rows = np.frombuffer(data, np.uint32).reshape(len(docs), -1)
            signatures[docs], shingles[docs] = rows[:, :-1], rows[:, -1]

        read(take)
        cut = least_equal_minima(self._settings.threshold, self._settings.num_hashes)
        return Screen(signatures, shingles, cut), shingles

    def load(
        self,
        screen: Any,
        needed: Flags,
        read: Callable[[Numbers, Take], None],
        room: Callable[[int], Any],
    ) -> Any:
        wanted = np.flatnonzero(needed)
        # A set is no larger than its count of shingles, so there is room for each beforehand.
        lent = room(int(screen.shingles[wanted].sum()))
        values, start, size = sets_in(lent, screen.shingles, wanted, read, self._text_options)
        bench = workbench_for(int(size.max()))
        return Sets(values, start, size, bench, float(self._settings.threshold))


class EstimatedJaccard(Jaccard):
    """Under `verify` = signature or none, which read no text."""

    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        threshold = self._settings.threshold if self._settings.verify == "signature" else 0.0
        return Estimates(super().screen(count, read)[0].signatures, float(threshold)), None

    def load(
        self,
        screen: Any,
        needed: Flags,
        read: Callable[[Numbers, Take], None],
        room: Callable[[int], Any],
    ) -> Any:
        return screen


@inlined
def _equal_minima(signatures: NDArray[np.uint32], a: int, b: int) -> int:
    equal = np.int32(0)
    for at in range(signatures.shape[1]):
        same = signatures[np.uint64(a), np.uint64(at)] == signatures[np.uint64(b), np.uint64(at)]
        equal = np.int32(equal + same)
    return equal  # type: ignore[return-value]


@implements(measure.distance, Screen)
def _distance(screen: Screen, doc: int, other: int, is_crowded: bool) -> int:
    hashes, equal = screen.signatures.shape[1], _equal_minima(screen.signatures, doc, other)
    if not screen.shingles[doc]:  # it has only a context
        return NO_MATCH
    # A rare key in common says more than a template's minima do.
    return hashes - equal + (hashes + 1) * is_crowded if equal >= screen.least_equal else NO_MATCH


@implements(measure.may_match, Sets)
def _are_of_like_size(sets: Sets, doc: int, other: int) -> bool:
    ours, theirs = sets.size[doc], sets.size[other]
    return min(ours, theirs) / max(ours, theirs) >= sets.threshold  # type: ignore[no-any-return]


@implements(measure.begin, Sets)
def _drop_anchors(sets: Sets, doc: int) -> None:
    drop_anchors(sets.bench, sets.values[sets.start[doc] : sets.start[doc] + sets.size[doc]])


@implements(measure.score, Sets)
def _exact_score(sets: Sets, doc: int, other: int) -> float:
    theirs = sets.values[sets.start[other] : sets.start[other] + sets.size[other]]
    both = sets.size[doc] + len(theirs)
    least_shared = int(sets.threshold * both / (1 + sets.threshold)) - 1
    ours = sets.values[sets.start[doc] : sets.start[doc] + sets.size[doc]]
    shared = count_shared_by_runs(sets.bench, ours, theirs, len(theirs) - least_shared)
    similarity: float = shared / (both - shared)
    return similarity if similarity >= sets.threshold else NO_MATCH


@inlined
def _estimate(estimates: Estimates, doc: int, other: int) -> float:
    share: float = _equal_minima(estimates.signatures, doc, other) / estimates.signatures.shape[1]
    return share


@implements(measure.distance, Estimates)
def _reaches_threshold(estimates: Estimates, doc: int, other: int, is_crowded: bool) -> int:
    """All that do are alike, so the earliest is the witness."""
    return 0 if _estimate(estimates, doc, other) >= estimates.threshold else NO_MATCH


keeps_default(measure.may_match, Estimates)
keeps_default(measure.begin, Estimates)


@implements(measure.score, Estimates)
def _estimated_score(estimates: Estimates, doc: int, other: int) -> float:
    return _estimate(estimates, doc, other)
