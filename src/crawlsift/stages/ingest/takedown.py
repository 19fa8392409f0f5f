"""What the rules of `forget` ask of a crawl that is in the lake."""

from collections.abc import Collection, Iterable
from functools import cache, partial
from typing import NamedTuple

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Crawl, Shard, State, blobs


class Due(NamedTuple):
    """Paths of shards."""

    erase: Collection[str] = ()
    restore: Collection[str] = ()


def due_in(lake: Lake, state: State, crawl: Crawl, shards: Iterable[Shard]) -> Due:
    """It reads the indexes of these shards, once for each change of the rules."""
    if crawl.rules == state.rules:
        return Due(restore=set(crawl.unrestored))

    from crawlsift.lake.coverage import coverage_of, own_rows  # which loads Arrow

    amiss = cache(partial(coverage_of(lake, state.takedown).amiss, lake))
    erase, restore = set(), set()
    for shard in shards:
        if state.takedown or shard.documents.forgotten:
            index = shard.documents.index
            found = amiss(*blobs(index))
            if len(found.to_erase):
                erase.add(shard.path)
            if len(own_rows(index, found.to_restore)):
                restore.add(shard.path)
    return Due(erase, restore)
