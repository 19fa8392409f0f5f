"""Rules for rows that have no id, which the views call FILE#ROW.

There is such a row in each crawl, and it may be another tomorrow, so the rule goes by its text.
"""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from crawlsift.errors import DamageError, UsageError
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Documents, State
from crawlsift.lake.rows import RowReader, read_whole
from crawlsift.lake.rules import Rule


class Places:
    def __init__(self, lake: Lake, state: State) -> None:
        self._lake, self._state = lake, state

    @cached_property
    def _copies(self) -> dict[str, dict[str, Documents]]:
        """By path, with and without the crawl before it, and then by crawl."""
        copies: dict[str, dict[str, Documents]] = {}
        for crawl in self._state.by_name():
            with suppress(DamageError):
                for shard in self._lake.shards(crawl):
                    for path in (shard.path, f"{crawl.name}/{shard.path}"):
                        copies.setdefault(path, {})[crawl.name] = shard.documents
        return copies

    def resolved(self, rule: Rule) -> Rule:
        if not (rule.kind == "id" and (named := re.fullmatch(r"(.+)#([0-9]{1,18})", rule.value))):
            return rule
        texts, row = {}, np.array([int(named[2])])
        for crawl, copy in self._copies.get(named[1], {}).items():
            if row < copy.rows:
                index = RowReader(self._lake, [(copy.index, copy.rows)])
                pieces = index.pieces(row, ["id", "hash_high", "hash_low"])
                id, high, low = read_whole(pieces).to_pylist()[0].values()
                if id is None and high is not None:
                    texts[f"{high:016x}{low:016x}"] = crawl
        if len(names := list(texts.values())) > 1:
            raise UsageError(
                f"{rule.value} is a place in {names[0]} and in {names[1]}, with different texts. "
                f"Put the crawl before it, as in {names[0]}/{rule.value}."
            )
        return replace(rule, texts=frozenset(texts))
