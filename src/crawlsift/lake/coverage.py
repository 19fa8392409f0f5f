"""Which rows the rules of `forget` cover. A row's id, URL and content hash alone decide it."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Takedown
from crawlsift.lake.rows import batches_of
from crawlsift.lake.rules import FORGOTTEN, Key, Rule, host_and_rest
from crawlsift.lake.takedown import rules_of

_INDEX = ["id", "url", "reason", "hash_high", "hash_low"]


class Examined(NamedTuple):
    """Consecutive rows of an index."""

    first: int
    rows: pa.RecordBatch
    covered: NDArray[np.bool_]
    forgotten: NDArray[np.bool_]


class Amiss(NamedTuple):
    """The numbers of the rows of an index that are not as the rules have them."""

    to_erase: NDArray[np.int64]
    to_restore: NDArray[np.int64]


class Coverage:
    """Its cost for a row does not grow with the number of rules."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._values: dict[str, set[str]] = {"id": set(), "url": set(), "host": set()}
        self._texts: dict[int, list[Key]] = {}
        for rule in rules:
            kind, value = key = rule.key
            self._values[kind].add(value)
            for text in rule.texts:
                self._texts.setdefault(int(text, 16), []).append(key)
        self._of_host = lru_cache(maxsize=65_536)(self._domains)

    def _domains(self, host: str) -> list[Key]:
        labels = host.split(".")
        domains = (".".join(labels[at:]) for at in range(len(labels)))
        return [("host", domain) for domain in domains if domain in self._values["host"]]

    def hits(self, index: pa.RecordBatch) -> Iterator[tuple[int, Key]]:
        """A row and a rule that covers it."""
        ids, urls = self._values["id"], self._values["url"]
        for row, id in enumerate(index["id"].to_pylist() if ids else ()):
            if id in ids:
                yield row, ("id", id)
        for row, url in enumerate(index["url"].to_pylist() if urls or self._values["host"] else ()):
            if url:
                host, rest = host_and_rest(url)
                for key in self._of_host(host):
                    yield row, key
                if host + rest in urls:
                    yield row, ("url", host + rest)
        if self._texts:
            halves = (index[name].fill_null(0).to_numpy().tolist() for name in _INDEX[-2:])
            for row, (high, low) in enumerate(zip(*halves, strict=True)):
                for key in self._texts.get(high << 64 | low, ()):
                    yield row, key

    def covers(self, index: pa.RecordBatch) -> NDArray[np.bool_]:
        covered = np.zeros(len(index), np.bool_)
        covered[[row for row, _ in self.hits(index)]] = True
        return covered

    def examine(self, lake: Lake, index: Blob) -> Iterator[Examined]:
        """Of a pack every row, since those of shards that are gone are still in the file."""
        first = 0
        for rows in batches_of(lake, index.whole, _INDEX):
            yield Examined(first, rows, self.covers(rows), is_forgotten(rows))
            first += len(rows)

    def amiss(self, lake: Lake, index: Blob) -> Amiss:
        to_erase, to_restore = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for first, _, covered, forgotten in self.examine(lake, index):
            to_erase.append(first + np.flatnonzero(covered & ~forgotten))
            to_restore.append(first + np.flatnonzero(forgotten & ~covered))
        return Amiss(np.concatenate(to_erase), np.concatenate(to_restore))


def is_forgotten(index: pa.RecordBatch) -> NDArray[np.bool_]:
    flags = pc.equal(index["reason"], FORGOTTEN).fill_null(False)
    return np.asarray(flags.to_numpy(zero_copy_only=False))


def own_rows(index: Blob, rows: NDArray[np.int64]) -> NDArray[np.int64]:
    """Those among the `rows` of its file that are this shard's, as it numbers them."""
    if not (member := index.member):
        return rows
    return rows[(rows >= member.start) & (rows < member.start + member.rows)] - member.start


def coverage_of(lake: Lake, takedown: Takedown | None) -> Coverage:
    return _coverage(lake, takedown and takedown.model_dump_json())


@lru_cache(maxsize=1)  # every shard of a run asks, and there may be a million rules
def _coverage(lake: Lake, takedown: str | None) -> Coverage:
    return Coverage(rules_of(lake, Takedown.model_validate_json(takedown) if takedown else None))
