"""Whether any file of the lake, of any kind, may still hold something of a forgotten row."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.errors import AccessError, DamageError
from crawlsift.formats.shard import Batch
from crawlsift.lake import layout
from crawlsift.lake.cleanup import strays
from crawlsift.lake.columns import StoredColumns
from crawlsift.lake.coverage import Coverage
from crawlsift.lake.records import Blob, Crawl, State
from crawlsift.lake.results import DOCUMENTS, Recipes, held_by
from crawlsift.lake.rows import batches_of
from crawlsift.lake.rules import Rule
from crawlsift.lake.sweeping import COPIES
from crawlsift.pipeline.ingest.erase import blanked
from crawlsift.pipeline.ingest.index import index_of
from crawlsift.pipeline.ingest.unused_keys import is_json, unused_keys
from crawlsift.runner.context import Context

COVERED_ROW = "It holds a row that a rule of `forget` covers."


class Leftover(NamedTuple):
    path: str
    crawl: str | None
    problem: str


def leftovers(ctx: Context, state: State, rules: list[Rule]) -> Iterator[Leftover]:
    """Copies are searched. Any other file has to be made from a current copy, and of no more."""
    takedown = state.takedown
    assert takedown
    yield from _in_copies(ctx, rules)
    for crawl in state.by_name():
        with suppress(DamageError):  # which is a fault of another audit
            yield from _in_crawl(ctx, state, crawl)
    # What was stored after the rules is theirs, or else a late task's, which cleaning sees to.
    files = filter(None, (ctx.lake.folder.info(copy.path) for copy in takedown.copies))
    given = min((file.modified for file in files), default=0)
    for file in strays(ctx.lake):
        if layout.may_quote_rows(file.path) and file.modified < given:
            yield Leftover(file.path, None, "It outlasted a takedown, and nothing needs it.")
    with suppress(AccessError):  # a reader may lack the right
        old = ctx.lake.folder.old_versions()
        earlier = {file.path for file in old if layout.is_ours(file.path) and file.modified < given}
        for path in sorted(earlier):
            yield Leftover(path, None, "The bucket keeps a version of it from before a takedown.")


def _in_crawl(ctx: Context, state: State, crawl: Crawl) -> Iterator[Leftover]:
    shards = ctx.lake.shards(crawl)
    derived = (held.file for s in shards for r, held in held_by(s, "shard") if r is not DOCUMENTS)
    for file in _with_rows_of_no_shard(ctx, derived):
        yield Leftover(file.path, crawl.name, "It has rows of no shard, which may be forgotten.")
    options = Recipes(state.published.settings, crawl.overrides).options
    for shard in shards:
        if shard.documents.forgotten and is_json(shard.path, options):
            with ctx.lake.parquet(copy := shard.documents.file) as stored:
                columns = StoredColumns.of_stored(stored.schema_arrow)
            if unused_keys(columns, batches_of(ctx.lake, copy, None), options):
                yield Leftover(copy.path, crawl.name, "It may name JSON keys of a forgotten row.")


def _with_rows_of_no_shard(ctx: Context, members: Iterable[Blob]) -> Iterator[Blob]:
    rows: Counter[Blob] = Counter()
    for blob in members:
        if blob.member:
            rows[blob.whole] += blob.member.rows
    for file, own in rows.items():
        with ctx.lake.parquet(file) as stored:
            if stored.metadata.num_rows > own:
                yield file


def _in_copies(ctx: Context, rules: list[Rule]) -> Iterator[Leftover]:
    """Named by a manifest or not. It goes by the rows, and trusts no index."""
    coverage, files = Coverage(rules), sorted(ctx.lake.folder.walk(COPIES.rstrip("/")))
    for done, file in enumerate(ctx.until_stopped(files)):
        ctx.progress("Checking takedowns", done, len(files))
        # A file that cannot be read is gone by now, or is a fault of another audit.
        with suppress(OSError, pa.ArrowException), ctx.lake.folder.arrow_file(file.path) as opened:
            stored = pq.ParquetFile(opened, pre_buffer=False)
            columns = [name for name in stored.schema_arrow.names if name != "file"]
            groups = (stored.read_row_group(n, columns) for n in range(stored.num_row_groups))
            if any(_holds_one(coverage, rows) for group in groups for rows in group.to_batches()):
                yield Leftover(file.path, None, COVERED_ROW)


def _holds_one(coverage: Coverage, rows: pa.RecordBatch) -> bool:
    reasons = pa.nulls(len(rows), pa.string())
    covered = coverage.covers(index_of(Batch(rows, rows["text"], rows["id"], rows["url"], reasons)))
    own = rows.filter(covered)
    return not own.equals(blanked(own, covered[covered]))
