"""What the rules of `forget` ask of a crawl that is in the lake.

Only copies are erased row by row. All else is made again from them, since its fingerprint rests on
its copy's rows, and a segment's results are made together.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Crawl, Shard, State, blobs
from crawlsift.lake.rules import by_key
from crawlsift.lake.takedown import is_of_earlier_release, rules_of, with_rules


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
            is_half_erased = shard.documents.forgotten and is_of_earlier_release(crawl.rules)
            if len(found.to_erase) or is_half_erased:
                erase.add(shard.path)
            if len(own_rows(index, found.to_restore)):
                restore.add(shard.path)
    return Due(erase, restore)


def update_rules(lake: Lake) -> None:
    """Before planning. Gives the rules a new stamp if that has crawls erased further: those of an
    earlier release, and those that came with copies of forgotten pages."""

    def change(state: State) -> State:
        waiting = [crawl for crawl in state.crawls.values() if crawl.page_copies]
        if not (waiting or is_of_earlier_release(state.rules)):
            return state
        rules = by_key(rules_of(lake, state.takedown))
        for url, texts in (each for crawl in waiting for each in crawl.page_copies.items()):
            if rule := rules.get(("url", url)):
                rules["url", url] = replace(rule, copies=rule.copies.union(texts))
        told = {crawl.name: crawl.model_copy(update={"page_copies": {}}) for crawl in waiting}
        after = with_rules(lake, state, rules.values())
        return after.model_copy(update={"crawls": state.crawls | told})

    lake.commit(change)
