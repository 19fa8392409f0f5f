"""Sketch a crawl's texts, URLs and hosts, in tasks that each hold one range of them."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
import pyarrow as pa

from crawlsift.lake.records import Blob, Record
from crawlsift.lake.results import RESULTS
from crawlsift.lake.rows import RowReader
from crawlsift.lake.sketches import store_table
from crawlsift.lake.sql import HOST
from crawlsift.lake.workspace import JobGoneError, Workspace
from crawlsift.pipeline.ingest.batching import sketch_tasks
from crawlsift.pipeline.ingest.job import IngestJob, SketchPlan
from crawlsift.pipeline.ingest.signed import signed_crawl
from crawlsift.pipeline.key_ranges import HASHED, KeyRanges
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records, Shuffle, records_of
from crawlsift.runner.stage import UnfinishedError
from crawlsift.runner.steps import steps
from crawlsift.sketches import hashing

_KEYS = ("text", "url", "host")
_ROW_RANGES = Shuffle("row_ranges")


class _RowRange(Record):
    indexes: list[tuple[Blob, int]]
    signatures: list[tuple[Blob, int]]
    start: int
    stop: int
    """Rows, numbered through these files."""


def plan_sketches(ctx: Context, work: Workspace, task: int) -> None:
    if ctx.lake.is_scratch:
        return
    job = work.job(IngestJob)
    signed = signed_crawl(work, job)
    content, earlier = signed.content, work.load("sketching", SketchPlan)
    if earlier and earlier.content == content:  # whose tasks may have begun
        return
    known = ctx.lake.state().crawls.get(job.name)
    step = RESULTS["sketches"].step
    same = known and (known.content, known.made[step]) == (content, job.made[step])
    files = known.sketches if known and same and not job.redo and ctx.lake.is_sound(known) else None
    starts = list(accumulate((shard.documents.rows for shard in signed.shards), initial=0))
    rows = starts[-1]
    tasks = 0 if files else sketch_tasks(ctx, rows)

    def row_range(task: int) -> bytes:
        start, stop = rows * task // tasks, rows * (task + 1) // tasks
        first = int(np.searchsorted(starts, start, side="right")) - 1
        shards = signed.shards[first : np.searchsorted(starts, stop)]
        own = _RowRange(
            indexes=[(shard.documents.index, shard.documents.rows) for shard in shards],
            signatures=[(shard.signatures.file, shard.documents.rows) for shard in shards],
            start=start - starts[first],
            stop=stop - starts[first],
        )
        return own.model_dump_json().encode()

    plan = SketchPlan(
        content=content,
        crawl=job.name,
        tasks=tasks,
        size=job.settings.sketch_size,
        schemes=[job.made["signing"], *_KEYS[1:]],
        has_rows=bool(rows),
        known=files,
    )
    _ROW_RANGES.of(content).write_pieces(work, 0, tasks, enumerate(map(row_range, range(tasks))))
    work.save("sketching", plan)


def _planned(work: Workspace) -> tuple[SketchPlan, KeyRanges]:
    """No task reads the job itself, which names every shard."""
    if plan := work.load("sketching", SketchPlan):
        return plan, KeyRanges(work, plan.content, plan.tasks, plan.size)
    if work.has_ended():
        raise JobGoneError(f"Job {work.id} has ended.")
    raise UnfinishedError("The sketches have not been planned.")


def hash_keys(ctx: Context, work: Workspace, task: int) -> None:
    plan, ranges = _planned(work)
    row_range = _RowRange.model_validate_json(
        *_ROW_RANGES.of(plan.content).read_pieces(work, task, [0])
    )
    ranges.shuffle(task, ctx.until_stopped(_hashed(ctx, row_range)))


def _hashed(ctx: Context, row_range: _RowRange) -> Iterator[Records]:
    rows = np.arange(row_range.start, row_range.stop)
    for piece in RowReader(ctx.lake, row_range.signatures).pieces(rows, ["text_hash", "shingles"]):
        table = piece.read()
        texts = hashing.of_numbers(table["text_hash"].to_numpy()[table["shingles"].to_numpy() > 0])
        yield records_of(HASHED, len(texts), hash=texts, second=0, type=_KEYS.index("text"))
    for urls in _urls(ctx, row_range):
        for name, keys in urls_and_hosts(ctx, urls).items():
            first, second = (hashing.of_strings(keys, seed) for seed in (0, 1))
            yield records_of(HASHED, len(keys), hash=first, second=second, type=_KEYS.index(name))


def urls_and_hosts(ctx: Context, urls: pa.Table) -> dict[str, list[bytes]]:
    with steps(ctx, threads=1) as sql:
        sql.connection.register("urls", urls)
        select = f"SELECT DISTINCT {HOST} AS host FROM urls WHERE host <> ''"
        hosts = sql.connection.sql(select).to_arrow_table()
    columns = {"url": urls["url"], "host": hosts["host"]}
    return {
        n: list(filter(None, c.cast(pa.large_binary()).to_pylist())) for n, c in columns.items()
    }


def _urls(ctx: Context, row_range: _RowRange, at_once: int = 50_000) -> Iterator[pa.Table]:
    """Those of small shards together, since each query takes a while to start."""
    rows, waiting, first = np.arange(row_range.start, row_range.stop), [], 0
    for piece in RowReader(ctx.lake, row_range.indexes).pieces(rows, ["url"]):
        waiting.append(piece.read())
        if piece.stop - first >= at_once or piece.stop == len(rows):
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, first = [], piece.stop


def sketch_keys(ctx: Context, work: Workspace, task: int) -> None:
    _, ranges = _planned(work)
    keys = ranges.keys(task)
    kinds = (keys["hash"][keys["type"] == kind] for kind in range(len(_KEYS)))
    ranges.sketch(task, ctx.until_stopped(kinds))


def merged_sketches(ctx: Context, work: Workspace, content: str) -> dict[str, Blob]:
    """Stores the crawl's sketches, once every range has its own."""
    if ctx.lake.is_scratch:
        return {}
    plan, ranges = _planned(work)
    if plan.content != content:
        raise UnfinishedError("The crawl has been signed again since it was sketched.")
    if plan.known:
        return plan.known
    sketches = {key: ranges.joined(n, plan.schemes[n]) for n, key in enumerate(_KEYS)}
    return {
        name: store_table(ctx.lake, sketch.to_arrow(), "sketches")
        for name, sketch in sketches.items()
        # Rows without one URL among them say nothing about which URLs were crawled.
        if sketch.count or name == "text" or not plan.has_rows
    }
