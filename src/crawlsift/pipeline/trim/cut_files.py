"""Cuts in Parquet. A stored rank counts within its crawl, and a job's through the crawls."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.spans import CUTS
from crawlsift.native.machine import Array
from crawlsift.pipeline.trim.following import END, START, TARGET, over
from crawlsift.pipeline.trim.job import TrimJob
from crawlsift.pipeline.trim.places import NOWHERE
from crawlsift.runner.context import Context
from crawlsift.runner.writing import GroupedWriter

_ROW_GROUP_CUTS = 1 << 14
_STORED_AS = {
    "write_statistics": ["rank"],
    "use_dictionary": ["kept_crawl"],
    "column_encoding": {name: "DELTA_BINARY_PACKED" for name in CUTS.names if name != "kept_crawl"},
}


def write_cuts(job: TrimJob, cuts: Array, path: Path) -> None:
    names, firsts = pa.array(list(job.starts)), np.array(list(job.starts.values()))
    offset = (1 << job.offset_bits) - 1
    with GroupedWriter(path, CUTS, _ROW_GROUP_CUTS, **_STORED_AS) as writer:
        for at in range(0, len(cuts), _ROW_GROUP_CUTS):
            some = cuts[at : at + _ROW_GROUP_CUTS]
            start, target, has_none = some[:, START], some[:, TARGET], some[:, TARGET] == NOWHERE
            crawl = firsts.searchsorted(target >> job.offset_bits, "right") - 1
            columns = [
                (start >> job.offset_bits) - job.first_rank,
                start & offset,
                some[:, END] & offset,
                names.take(pa.array(crawl, mask=has_none)),
                pa.array((target >> job.offset_bits) - firsts[crawl], mask=has_none),
                pa.array(target & offset, mask=has_none),
            ]
            writer.write(pa.record_batch(columns, schema=CUTS))


def read_cuts(
    job: TrimJob, stored: Any, first_rank: int, intervals: Array | None = None
) -> Iterator[Array]:
    """The cuts of passages in one open file: all, or those that overlap the intervals."""
    names, firsts = pa.array(list(job.starts)), np.array(list(job.starts.values()))

    def read(group: int) -> Array:
        table = stored.read_row_group(group, use_threads=False)
        crawl = pc.index_in(table["kept_crawl"], names).to_numpy()
        own = (first_rank + table["rank"].to_numpy()) << job.offset_bits
        witness = (firsts[crawl] + table["kept_rank"].to_numpy()) << job.offset_bits
        offsets = [table[name].to_numpy() for name in ("start", "end", "kept_start")]
        job.require_room_for(int(offsets[1].max(initial=0)))
        return np.asarray(np.column_stack([own, own, witness]) + np.column_stack(offsets))

    if intervals is None:
        yield from map(read, range(stored.num_row_groups))
        return
    ranks = (intervals[:, START] >> job.offset_bits) - first_rank
    for group in range(stored.num_row_groups):
        known = stored.metadata.row_group(group).column(0).statistics
        if len(met := intervals[ranks.searchsorted(known.min) : ranks.searchsorted(known.max + 1)]):
            yield over(read(group), met)[0]


def earlier_cuts(ctx: Context, job: TrimJob, intervals: Array) -> Iterator[Array]:
    """Those of earlier crawls that overlap the intervals, in order."""
    parts = [
        (first, part)
        for first, trim in zip(job.starts.values(), job.earlier, strict=False)
        for part in trim.cuts
    ]
    fences = [*(first + part.first for first, part in parts), job.first_rank]
    bounds = (intervals[:, START] >> job.offset_bits).searchsorted(fences)
    for at in ctx.until_stopped(np.flatnonzero(np.diff(bounds)).tolist()):
        first, part = parts[at]
        with ctx.lake.parquet(part.file) as stored:
            yield from read_cuts(job, stored, first, intervals[bounds[at] : bounds[at + 1]])
