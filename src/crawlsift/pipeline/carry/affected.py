"""Which documents of a later crawl a change can affect.

Those that have a changed hash or key, and all that share a key with one of them, directly or
through others. Any other document has the buckets that it had, with the same members in the same
order, and so the same decision.
"""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from crawlsift.lake.records import Crawl, Decided, blobs
from crawlsift.lake.rows import batches_of
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.carry.changes import MOST_BYTES_SEARCHED, MOST_ROWS, Hashes
from crawlsift.runner.context import Context

_MOST_PASSES = 64


def affected(
    ctx: Context, old: Decided, crawl: Crawl, hashes: Hashes, keys: Hashes
) -> Numbers | None:
    """None if one task would take too long to find them, or could not hold their keys."""
    size = sum(file.size for file in set(blobs([shard.keys for shard in ctx.lake.shards(crawl)])))
    if size > MOST_BYTES_SEARCHED:
        return None
    held = list(_keys_of(ctx, crawl)) if size <= ctx.array_bytes // 2 else None
    is_affected, fresh, total = np.zeros(crawl.documents, np.bool_), _copies(ctx, old, hashes), 0
    for _ in range(min(_MOST_PASSES, MOST_BYTES_SEARCHED // max(size, 1))):
        is_affected[fresh] = True
        is_fresh = np.zeros_like(is_affected)
        is_fresh[fresh] = True
        reached, theirs = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for some, docs in ctx.until_stopped(held or _keys_of(ctx, crawl)):
            reached.append(docs[keys.places_in(some)])
            theirs.append(some[is_fresh[docs]])
            if (total := total + len(reached[-1])) > 2 * MOST_ROWS:
                return None
        fresh, keys = np.concatenate(reached), Hashes(ctx, np.concatenate(theirs))
        fresh = fresh[~is_affected[fresh]]
        if not (len(fresh) or len(keys)):
            return np.flatnonzero(is_affected)
    return None


def _copies(ctx: Context, old: Decided, hashes: Hashes) -> Numbers:
    found = [np.empty(0, np.int64)]
    for file in ctx.until_stopped(old.decision.files):
        for batch in batches_of(ctx.lake, file, ["hash_high", "doc"]):
            batch = batch.drop_null()
            found.append(batch["doc"].to_numpy()[hashes.places_in(batch["hash_high"].to_numpy())])
    return np.concatenate(found)


def _keys_of(ctx: Context, crawl: Crawl) -> Iterator[tuple[NDArray[np.int64], Numbers]]:
    shards = ctx.lake.shards(crawl)
    firsts = accumulate((shard.documents.rows for shard in shards), initial=0)
    for shard, first in zip(shards, firsts, strict=False):
        for batch in batches_of(ctx.lake, shard.keys.file, ["key", "row"]):
            yield batch["key"].to_numpy(), batch["row"].to_numpy() + first
