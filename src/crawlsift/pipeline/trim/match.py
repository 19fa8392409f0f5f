"""Match: for one range of keys, find each unit's first place in the crawl or an earlier one.

The units that no earlier crawl has are stored by key. They are all that later crawls need of it.
A stored place counts within its crawl.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.lake.records import KeyFile
from crawlsift.lake.workspace import Workspace
from crawlsift.native.machine import Array
from crawlsift.pipeline.trim.grouping import Grouper, gathered, take_earlier
from crawlsift.pipeline.trim.hashing import Occurrences
from crawlsift.pipeline.trim.job import Matched, TrimJob, batches_of
from crawlsift.pipeline.trim.occurrences import HASHED_UNITS
from crawlsift.pipeline.trim.places import STORED_OFFSET_BITS
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import RecordShuffle

_UNITS = pa.schema({"key": pa.int64(), "check": pa.int32(), "place": pa.int64()})
_ROW_GROUP_UNITS = 1 << 17
_STORED_AS = {
    "compression": "none",
    "column_encoding": {"place": "DELTA_BINARY_PACKED"},  # which DuckDB 1.5 reads too
    "write_batch_size": _ROW_GROUP_UNITS,
    "max_rows_per_page": _ROW_GROUP_UNITS,
    "use_dictionary": False,
    "write_statistics": ["key"],
    "write_page_checksum": True,
}

FIRST_PLACES = RecordShuffle("first_places", np.dtype(np.int64))
"""The answers to `HASHED_UNITS`: where each first occurs."""


def find_first_occurrences(ctx: Context, work: Workspace, partition: int) -> None:
    job = work.job(TrimJob)
    slices, stored, has_any = job.slices_of(partition), None, False
    with ctx.lake.folder.staging() as staged:
        with pq.ParquetWriter(staged, _UNITS, **_STORED_AS) as new:
            for units, is_new in _matched(ctx, work, job, slices):
                # With scope = crawl, no other crawl will look at them.
                if job.settings.compares_crawls and is_new.any():
                    own = units._replace(places=_as_stored(job, units.places))
                    table = pa.table(list(own), schema=_UNITS).filter(is_new)
                    new.write_table(table, _ROW_GROUP_UNITS)
                    has_any = True
        if has_any:
            low, high = job.keys_of(slices[0]).start, job.keys_of(slices[-1]).stop
            stored = KeyFile(low=low, high=high - 1, file=ctx.lake.store(staged, "units"))
    work.save(f"matched-{partition}", Matched(units=stored))


def _matched(
    ctx: Context, work: Workspace, job: TrimJob, slices: range
) -> Iterator[tuple[Occurrences, Array]]:
    """Answer each batch for each slice, and give the slice's units with which of them are new."""
    batches, grouper = batches_of(work, job), Grouper(0)
    for number in ctx.until_stopped(slices):
        pieces = list(map(Occurrences.of_bytes, HASHED_UNITS.read_pieces(work, number, batches)))
        bounds = list(accumulate((len(keys) for keys, *_ in pieces), initial=0))
        if bounds[-1] > len(grouper.occurrences.keys):
            grouper = Grouper(bounds[-1] * 9 // 8)
        for start in reversed(bounds[:-1]):
            grouper.occurrences.fill(start, pieces.pop())
        keys = job.keys_of(number)
        units, groups = grouper.group(bounds[-1], keys.start, keys.stop)
        is_new = np.ones(len(units.keys), np.bool_)
        for earlier in _earlier_units(ctx, job, units.keys):
            first = int(units.keys.searchsorted(earlier.keys[0]))
            take_earlier(units.part(first, len(is_new)), earlier, is_new[first:])
        firsts = (gathered(units.places, groups[start:stop]) for start, stop in pairwise(bounds))
        FIRST_PLACES.write_pieces(work, number, len(batches), enumerate(firsts))
        yield units, is_new


def _earlier_units(ctx: Context, job: TrimJob, keys: Array) -> Iterator[Occurrences]:
    """The row groups of earlier crawls that may hold one of these keys, which ascend."""

    def any_within(low: int, high: int) -> bool:
        return bool(keys.searchsorted(low) < keys.searchsorted(high, "right"))

    crawls = zip(job.earlier, job.starts.values(), strict=False)
    for part, start in ((part, start) for earlier, start in crawls for part in earlier.units):
        if any_within(part.low, part.high):
            with ctx.lake.parquet(part.file) as stored:
                for group in ctx.until_stopped(range(stored.num_row_groups)):
                    known = stored.metadata.row_group(group).column(0).statistics
                    if any_within(known.min, known.max):
                        table = stored.read_row_group(group, use_threads=False)
                        units = Occurrences(*(column.to_numpy() for column in table.columns))
                        yield units._replace(places=_of_stored(job, units.places, start))


def _as_stored(job: TrimJob, places: Array) -> Array:
    own = places - (job.first_rank << job.offset_bits)
    return _with_bits(own, job.offset_bits, STORED_OFFSET_BITS)


def _of_stored(job: TrimJob, places: Array, first_rank: int) -> Array:
    if job.offset_bits < STORED_OFFSET_BITS:
        job.require_room_for(int((places % 2**STORED_OFFSET_BITS).max()))
    return _with_bits(places, STORED_OFFSET_BITS, job.offset_bits) + (first_rank << job.offset_bits)


def _with_bits(places: Array, had: int, wanted: int) -> Array:
    return places if had == wanted else places >> had << wanted | places & (1 << had) - 1
