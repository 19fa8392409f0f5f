"""Reading what was brought to one partition out of the heaps."""

import os
import tempfile
from itertools import pairwise
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa

from crawlsift.measures.measure import Take
from crawlsift.native.arrays import Numbers, end_to_end
from crawlsift.pipeline.decide.deciding import Deciding
from crawlsift.pipeline.decide.fetching import BYTES_AT_ONCE, HEAP, SLOTS, as_values
from crawlsift.runner.shuffle import Records
from crawlsift.runner.sorting import begins_group, groups, stable_order

# Beyond so many more requests than reading all would take, all is copied to a local file.
_MOST_REMOTE_READS = 256


class Fetched:
    """Its documents are numbered as `doc_ids` lists them."""

    def __init__(self, deciding: Deciding, what: str, partition: int, doc_ids: Numbers) -> None:
        self._deciding, self._what = deciding, what
        slots, bounds = SLOTS.of(what).read_by_sender(deciding.work, partition, deciding.tasks)
        order = stable_order(slots["doc_id"])
        own = order[np.searchsorted(slots["doc_id"][order], doc_ids)]
        self._heaps = np.searchsorted(bounds, own, side="right") - 1
        self._offsets, self._sizes = slots["offset"][own], slots["size"][own].astype(np.int64)
        self._copy: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._copy:
            self._copy.close()

    def read(self, wanted: Numbers, take: Take) -> None:
        if self._deciding.work.reads_remotely and not self._copy:
            everything, few = self._in_runs(np.arange(len(self._sizes)))
            if self._in_runs(wanted)[1].sum() > few.sum() + _MOST_REMOTE_READS:
                self._copy_here(everything)
        self._read(wanted, take)

    def _read(self, wanted: Numbers, take: Take) -> None:
        wanted, begins = self._in_runs(wanted)
        ends = np.cumsum(self._sizes[wanted])
        cuts = groups((ends - self._sizes[wanted]) // BYTES_AT_ONCE)[0].tolist()

        def chunk(span: tuple[int, int]) -> None:
            docs = wanted[slice(*span)]
            offsets = np.append(0, np.cumsum(self._sizes[docs])).astype(np.int32)
            take(as_values(offsets, self._bytes(docs, begins[slice(*span)], offsets)), docs)

        self._deciding.ctx.in_parallel(chunk, list(pairwise([*cuts, len(wanted)])))

    def _in_runs(self, docs: Numbers) -> tuple[Numbers, Records]:
        """The documents as they lie, and whether each needs a read of its own."""
        docs = docs[stable_order(self._heaps[docs], self._offsets[docs])]
        sizes = self._sizes[docs]
        gaps = self._offsets[docs] - (np.cumsum(sizes) - sizes)
        return docs, begins_group(self._heaps[docs], gaps)

    def _bytes(self, docs: Numbers, begins: Records, offsets: Records) -> bytes:
        firsts = np.append(0, np.flatnonzero(begins[1:]) + 1)
        sizes = np.diff(offsets[firsts], append=offsets[-1]).tolist()
        heaps, starts = self._heaps[docs[firsts]].tolist(), self._offsets[docs[firsts]].tolist()
        if copy := self._copy:
            return b"".join(
                os.pread(copy.fileno(), *ctx) for ctx in zip(sizes, starts, strict=True)
            )
        work, bounds = self._deciding.work, [*groups(np.array(heaps))[0].tolist(), len(heaps)]
        each: Any = work.each if work.reads_remotely else map

        def of_one_heap(span: tuple[int, int]) -> list[bytes]:
            with HEAP.of(self._what).opened(work, heaps[span[0]]) as read:
                return list(each(lambda at: read(starts[at], sizes[at]), range(*span)))

        return b"".join(ctx for runs in each(of_one_heap, pairwise(bounds)) for ctx in runs)

    def _copy_here(self, everything: Numbers) -> None:
        copy, offsets = tempfile.TemporaryFile(), np.empty_like(self._offsets)  # noqa: SIM115
        offsets[everything] = np.cumsum(self._sizes[everything]) - self._sizes[everything]

        def write(values: pa.Array, docs: Numbers) -> None:
            os.pwrite(copy.fileno(), end_to_end(values), offsets[docs[0]])

        self._read(everything, write)
        self._copy, self._offsets, self._heaps = copy, offsets, np.zeros_like(self._heaps)
