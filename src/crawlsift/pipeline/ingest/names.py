"""Warnings about a new crawl's name, which is also its rank."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import combinations, pairwise
from typing import Any

from crawlsift.errors import CrawlsiftError
from crawlsift.lake.records import Crawl
from crawlsift.settings import Settings
from crawlsift.storage.opening import open_folder

_NUMBER = re.compile(r"([0-9]+)")


def misordered(settings: Settings, known: Collection[str], new: Collection[str]) -> Iterator[str]:
    """One warning, if a new name and one that differs only in its numbers sort against them."""
    if settings.edition > 1:  # in which numbers sort as numbers
        return
    alike: dict[tuple[str, ...], list[tuple[list[int], str]]] = {}
    for name in sorted({*known, *new}) if new else ():
        parts = _NUMBER.split(name)
        alike.setdefault(tuple(parts[::2]), []).append((list(map(int, parts[1::2])), name))
    for names in alike.values():
        if all(a <= b for (a, _), (b, _) in pairwise(names)):  # which spares going through pairs
            continue
        for (numbers, first), (later, second) in combinations(names, 2):
            is_against = numbers > later and (first in new or second in new)
            if is_against and settings.ranks_before(first, second) == (settings.order == "oldest"):
                yield (
                    f"{first} sorts before {second}, and so counts as the older: names go by "
                    "their characters. Give the numbers leading zeros, by --name if need be, or "
                    "rank the crawls by the setting priority."
                )
                return


class Sources:
    """Which crawls the lake has from each place."""

    def __init__(self, crawls: Collection[Crawl]) -> None:
        self._crawls: dict[str, list[Crawl]] = {}
        for crawl in crawls:
            with suppress(CrawlsiftError):  # a kind of store that this machine cannot open
                self._crawls.setdefault(open_folder(crawl.source).canonical(), []).append(crawl)

    def twice(self, name: str, source: str, overrides: Mapping[str, Any]) -> Iterator[str]:
        """Two crawls may well take different shards or columns of one folder."""
        for crawl in self._crawls.get(open_folder(source).canonical(), ()):
            if all(crawl.overrides.get(k) == overrides.get(k) for k in ("include", "text_columns")):
                yield (
                    f"{name} has the source of {crawl.name}, so the lake holds its documents "
                    "twice. If it is to have the new name only, take the old one out: "
                    f"`crawlsift remove LAKE {shlex.quote(crawl.name)}`. A rank needs no new "
                    "name: see the setting priority."
                )
