"""A bounded summary of a set of keys: a HyperLogLog and the k smallest hashes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from datasketches import hll_sketch, hll_union, tgt_hll_type
from numpy.typing import NDArray

from crawlsift.errors import CrawlsiftError

Hashes: TypeAlias = NDArray[np.uint64]

SCHEMA = pa.schema(
    [
        ("size", pa.int64()),
        ("scheme", pa.string()),
        ("count", pa.int64()),
        ("complete", pa.bool_()),
        ("bottom_k", pa.list_(pa.uint64())),
        ("hll", pa.binary()),
        ("origins", pa.map_(pa.string(), pa.int64())),
    ]
)

# Python integers take 40 bytes each, so the HyperLogLog is fed a piece at a time.
_UPDATE_BATCH = 65_536


@dataclass(frozen=True, eq=False)
class Sketch:
    """Depends on the set of keys alone, not on their order, their repeats or how they were split.

    `count` is the exact number of distinct keys, where it is known.
    """

    size: int
    scheme: str
    count: int | None
    bottom_k: Hashes
    hll: bytes
    origins: Mapping[str, int] = field(default_factory=dict)
    """If known, its keys counted by origin: one crawl for each key, the same in every sketch, and
    one that holds the key. Its own crawl is always listed, and last."""

    @property
    def complete(self) -> bool:
        """Whether `bottom_k` holds every key."""
        return self.count == len(self.bottom_k)

    @classmethod
    def of(cls, hashes: Hashes, size: int, scheme: str) -> Sketch:
        """Sketch uniform 64-bit hashes. `scheme` names how keys became hashes."""
        if size < 1:
            raise ValueError(f"A sketch holds at least one hash, not {size}")
        distinct = union_of([np.asarray(hashes, dtype=np.uint64)])
        # Started at full size, it skips the sparse forms, whose bytes depend on order.
        registers = hll_sketch(_register_bits(size), tgt_hll_type.HLL_8, True)
        update, signed = registers.update, distinct.view(np.int64)
        for start in range(0, len(signed), _UPDATE_BATCH):
            for value in signed[start : start + _UPDATE_BATCH].tolist():
                update(value)
        union = hll_union(_register_bits(size))
        # A HyperLogLog carries a running estimate that depends on the order of its updates, until
        # it is merged with another. Merging it with itself leaves only the registers, for good.
        union.update(registers)
        union.update(registers)
        hll = union.get_result(tgt_hll_type.HLL_8).serialize_compact()
        count = len(distinct) if len(distinct) <= size else None
        return cls(size, scheme, count, distinct[:size].copy(), hll)

    @classmethod
    def merge(cls, sketches: Iterable[Sketch]) -> Sketch:
        """The sketch of the union of one or more sketches, read one at a time."""
        remaining = iter(sketches)
        first = next(remaining, None)
        if first is None:
            raise ValueError("There is no sketch to merge")
        union = HllUnion(first)
        bottom_k, complete = first.bottom_k, first.complete
        for sketch in remaining:
            union.add(sketch)
            both = union_of([bottom_k, sketch.bottom_k])
            complete = complete and sketch.complete and len(both) <= first.size
            bottom_k = both[: first.size]
        count = len(bottom_k) if complete else None
        return cls(first.size, first.scheme, count, bottom_k, union.to_bytes())

    def shrunk(self, size: int) -> Sketch:
        """To combine with a smaller one."""
        if size == self.size:
            return self
        # Folded by itself, since DataSketches' union loses a sketch that it folds before another.
        smaller = replace(self, size=size, bottom_k=self.bottom_k[:size])
        return replace(smaller, hll=HllUnion(smaller).to_bytes())

    def with_count(self, count: int) -> Sketch:
        """This sketch with the exact number of distinct keys, which tightens its estimates."""
        held = len(self.bottom_k)
        if not (count == held if self.complete else count > held):
            raise ValueError(f"{count} distinct keys contradict the sketch, which holds {held}")
        return replace(self, count=int(count))

    def to_arrow(self) -> pa.Table:
        """One row of `SCHEMA`. The bottom-k is a sorted list that any SQL engine can read."""
        bottom_k = pa.ListArray.from_arrays([0, len(self.bottom_k)], pa.array(self.bottom_k))
        columns = [[self.size], [self.scheme], [self.count], [self.complete], bottom_k, [self.hll]]
        return pa.table([*columns, [list(self.origins.items())]], schema=SCHEMA)

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Sketch:
        """The sketch in the first row of a table that has the columns of `SCHEMA`."""
        size, scheme, count, hll = (
            table[name][0].as_py() for name in ("size", "scheme", "count", "hll")
        )
        # There is one for each earlier crawl, and Arrow is slow to convert them one by one.
        columns = table["origins"][0].values.flatten()
        origins = zip(*(c.to_numpy(zero_copy_only=False).tolist() for c in columns), strict=True)
        return cls(size, scheme, count, table["bottom_k"][0].values.to_numpy(), hll, dict(origins))


class HllUnion:
    """The union of the HyperLogLogs of sketches of one size and scheme."""

    def __init__(self, first: Sketch, *others: Sketch) -> None:
        self._first = first
        self._union = hll_union(_register_bits(first.size))
        for sketch in (first, *others):
            self.add(sketch)

    def add(self, sketch: Sketch) -> None:
        require_alike([self._first, sketch])
        self._union.update(hll_sketch.deserialize(sketch.hll))

    def estimate(self) -> float:
        return float(self._union.get_estimate())

    @property
    def relative_error(self) -> float:
        """The standard error of `estimate`, as a share of it."""
        return 1.04 / math.sqrt(1 << _register_bits(self._first.size))

    def to_bytes(self) -> bytes:
        return bytes(self._union.get_result(tgt_hll_type.HLL_8).serialize_compact())


def require_alike(sketches: Sequence[Sketch]) -> None:
    """Refuse sketches whose hashes or limits do not mean the same."""
    first = sketches[0]
    for other in sketches[1:]:
        if (other.size, other.scheme) != (first.size, first.scheme):
            raise CrawlsiftError(
                "Sketches of different settings cannot be combined: "
                f"size {first.size} of {first.scheme!r} and size {other.size} of {other.scheme!r}. "
                "Run `crawlsift ingest LAKE` to make them again under one set of settings."
            )


def in_order(arrays: Sequence[Hashes]) -> Hashes:
    """All the hashes, sorted. Several arrays are quickest if each is sorted already."""
    merged = np.concatenate(arrays)
    # The stable sort merges sorted runs. NumPy's default does not, and is slow on AMD's Zen 4.
    merged.sort(kind="stable" if len(arrays) > 1 else None)
    return merged


def union_of(arrays: Sequence[Hashes]) -> Hashes:
    """The distinct hashes, sorted. Several times faster than `np.unique`, which hashes first."""
    merged = in_order(arrays)
    first_of_run = np.ones(len(merged), dtype=bool)
    np.not_equal(merged[1:], merged[:-1], out=first_of_run[1:])
    return merged if first_of_run.all() else merged.compress(first_of_run)


def _register_bits(size: int) -> int:
    """As many registers as hashes, within the range that datasketches allows."""
    return min(max((size - 1).bit_length(), 7), 21)
