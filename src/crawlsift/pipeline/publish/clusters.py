"""Sketch a decided crawl's clusters, each known by the place of its kept document."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.corpus import place_columns
from crawlsift.lake.records import Blob
from crawlsift.lake.rows import RowReader, array_of
from crawlsift.lake.sketches import store_table
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.key_ranges import HASHED, KeyRanges
from crawlsift.pipeline.publish.cluster_job import ClusterJob, ClusterSketch
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records, RecordShuffle, records_of
from crawlsift.sketches import hashing

_OWN, _KEPT = place_columns(), place_columns("kept_")
_ORIGINS = RecordShuffle("origins", np.dtype("<i8"))
_ROW_BITS = np.uint64(40)
"""A key's `second` is its row, and above that its crawl's position among the origins."""


def hash_clusters(ctx: Context, work: Workspace, task: int) -> None:
    job = work.job(ClusterJob)
    _ranges(work, job).shuffle(task, ctx.until_stopped(_clusters(ctx, job, task)))


def _ranges(work: Workspace, job: ClusterJob) -> KeyRanges:
    return KeyRanges(work, "clusters", job.tasks, job.size)


def _clusters(ctx: Context, job: ClusterJob, task: int) -> Iterator[Records]:
    reader = RowReader(ctx.lake, [(part.file, part.rows) for part in job.parts])
    total = sum(part.rows for part in job.parts)
    rows = np.arange(total * task // job.tasks, total * (task + 1) // job.tasks)
    for piece in reader.pieces(rows, ["status", *_OWN, *_KEPT]):
        decisions = piece.read()
        is_kept = pc.equal(decisions["status"], "kept")
        is_for_another = pc.not_equal(decisions["kept_crawl"], job.crawl)
        for columns, which in ((_OWN, is_kept), (_KEPT, is_for_another)):
            if len(places := decisions.select(columns).filter(which)):
                yield _hashed(job, *(array_of(places, name) for name in columns))


def _hashed(job: ClusterJob, crawls: pa.Array, files: pa.Array, rows: pa.Array) -> Records:
    crawls, files = crawls.cast(pa.string()), files.cast(pa.string())
    paths = pc.binary_join_element_wise(crawls, files, "/").dictionary_encode()
    firsts = hashing.of_strings(paths.dictionary.cast(pa.binary()).to_pylist())
    row = rows.to_numpy().astype(np.uint64)
    origin = pc.index_in(crawls, pa.array(job.origins)).to_numpy().astype(np.uint64)
    hashes = hashing.of_numbers(firsts[paths.indices.to_numpy()] + row)
    return records_of(HASHED, len(row), hash=hashes, second=origin << _ROW_BITS | row, type=0)


def sketch_clusters(ctx: Context, work: Workspace, task: int) -> None:
    """A cluster's origin is the crawl of its kept document, which is known for free."""
    job = work.job(ClusterJob)
    ranges = _ranges(work, job)
    keys = ranges.keys(task)
    origins = (keys["second"] >> _ROW_BITS).astype(np.int64)
    counts = np.bincount(origins, minlength=len(job.origins)).astype("<i8")
    _ORIGINS.save(work, task, counts)
    ranges.sketch(task, [keys["hash"]])


def join_clusters(ctx: Context, work: Workspace, task: int) -> Blob:
    """Ends the job. Unless its own process is publishing, it leaves a receipt for that."""
    job = work.job(ClusterJob)
    counts = _ORIGINS.read(work, 0, range(job.tasks))
    totals = dict(zip(job.origins, counts.reshape(job.tasks, -1).sum(0).tolist(), strict=True))
    own = {job.crawl: totals.pop(job.crawl)}
    # By name, since the same decisions may stand under another ranking.
    origins = {name: count for name, count in sorted(totals.items()) if count} | own
    made = replace(_ranges(work, job).joined(0, "cluster by place"), origins=origins)
    file = store_table(ctx.lake, made.to_arrow(), "sketches")
    if not work.is_held:
        ctx.lake.remember(job.fingerprint, ClusterSketch(file=file))
    work.discard()
    return file
