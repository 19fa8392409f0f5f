"""The columns that `annotate` adds: each row's decision, and a kept one's count of copies."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from crawlsift.lake.columns import decode_schema, unreserved
from crawlsift.lake.corpus import Corpus, place_columns
from crawlsift.lake.records import Decided, Published, Shard, fingerprint
from crawlsift.lake.results import Recipes
from crawlsift.lake.rows import batches_of, read_whole
from crawlsift.native.arrays import Numbers
from crawlsift.runner.context import Context

ANNOTATIONS = pa.schema(
    {
        "status": pa.string(),
        "copies": pa.int64(),
        "kept_crawl": pa.string(),
        "kept_id": pa.string(),
        "measure": pa.string(),
        "score": pa.float64(),
    }
)
_BLOCK_ROWS = 122_880  # a row group of the decisions, which many small shards may partition


def added_names(published: Published, shards: Sequence[Shard]) -> list[str]:
    """The same in every file: a name that any shard has is prefixed."""
    stored = {shard.documents.columns for shard in shards}
    names = [name for columns in stored for name in decode_schema(columns).names]
    for entry in published.crawls:  # these are stored as text, id and url
        reading = Recipes(published.settings, entry.crawl.overrides).options
        names += map(unreserved, (*reading.text_columns, reading.id_column, reading.url_column))
    taken, added = {name.strip().lower() for name in names}, []
    for name in ANNOTATIONS.names:
        while unreserved(name) in taken:
            name = f"crawlsift_{name}"
        added.append(name)
    return added


class Annotations:
    """For some shards, given by their numbers in each crawl."""

    def __init__(
        self, ctx: Context, published: Published, shards: Mapping[str, Sequence[int]]
    ) -> None:
        self._corpus = corpus = Corpus.of(ctx.lake, published.settings, published.crawls)
        self._starts, self._decided = {}, {}
        for entry, first in zip(published.crawls, corpus.starts, strict=False):
            if (name := entry.crawl.name) in shards:
                sizes = (shard.documents.rows for shard in ctx.lake.shards(entry.crawl))
                self._starts[name] = list(accumulate(sizes, initial=first))
                self._decided[name] = entry.decision.fingerprint
        self._first = min((self._starts[name][own[0]] for name, own in shards.items()), default=0)
        last = max((self._starts[name][own[-1] + 1] for name, own in shards.items()), default=0)
        self._copies = np.ones(last - self._first, np.uint32)
        for entry, end in zip(published.crawls, corpus.starts[1:], strict=True):
            if end > self._first:  # a crawl has no witness in one that ranks after it
                self._count_drops(ctx, entry)
        self._block = lru_cache(maxsize=2 * ctx.threads)(self._read_block)

    def _count_drops(self, ctx: Context, entry: Decided) -> None:
        names = pa.array([crawl.name for crawl in self._corpus.crawls])
        for file in entry.decision.files:
            for batch in ctx.until_stopped(batches_of(ctx.lake, file, place_columns("kept_"))):
                # A witness may be in a reference.
                if len(drops := batch.filter(pc.is_in(batch["kept_crawl"], names))):
                    kept = self._corpus.numbers_in(drops, "kept_") - self._first
                    np.add.at(self._copies, kept[(kept >= 0) & (kept < len(self._copies))], 1)

    def fingerprint(self, crawl: str, shard: int) -> str:
        start, stop = (first - self._first for first in self._starts[crawl][shard : shard + 2])
        copies = xxhash.xxh3_128_hexdigest(self._copies[start:stop].astype("<u4").data)
        return fingerprint(self._decided[crawl], copies)

    def of(self, crawl: str, shard: int, rows: Numbers) -> list[pa.Array]:
        """The columns of `ANNOTATIONS`, for at least one row."""
        docs = self._starts[crawl][shard] + rows
        blocks, within = np.divmod(docs, _BLOCK_ROWS)
        parts = [self._block(n).take(within[blocks == n]) for n in np.unique(blocks).tolist()]
        table = pa.concat_tables(parts)
        is_dropped = pc.not_equal(table["status"], "kept").to_numpy()
        copies = pa.array(self._copies[docs - self._first], pa.int64(), mask=is_dropped)
        table = table.append_column("copies", copies)
        return [table[name].combine_chunks() for name in ANNOTATIONS.names]

    def _read_block(self, block: int) -> pa.Table:
        docs = np.arange(block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, len(self._corpus)))
        columns = [name for name in ANNOTATIONS.names if name != "copies"]
        table = read_whole(self._corpus.decisions(docs, [*columns, "jaccard"]))
        if "score" not in table.column_names:  # format 1 had one measure
            measure = pc.if_else(table["jaccard"].is_valid(), "jaccard", None)
            table = table.append_column("measure", measure).append_column("score", table["jaccard"])
        return table.select(columns).combine_chunks()
