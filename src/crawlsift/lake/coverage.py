"""Which rows the rules of `forget` cover. A row's id, URL and content hash alone decide it."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Takedown
from crawlsift.lake.rows import batches_of
from crawlsift.lake.rules import FORGOTTEN, Rule, Term, copy_term
from crawlsift.lake.takedown import rules_of
from crawlsift.urls import page_of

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

    def __init__(self, rules: Collection[Rule]) -> None:
        self._terms = {term for rule in rules for term in rule.terms()}
        self._kinds = {kind for kind, _ in self._terms}
        self._clusters: dict[str, list[Term]] = {}
        for cluster in {cluster for rule in rules for cluster in rule.covered}:
            for text in cluster.texts:
                self._clusters.setdefault(text, []).append(("cluster", cluster.checksum))
        self._of_host = lru_cache(maxsize=65_536)(self._domains)

    def _domains(self, host: str) -> list[Term]:
        labels = host.split(".")
        domains = (("host", ".".join(labels[at:])) for at in range(len(labels)))
        return [domain for domain in domains if domain in self._terms]

    def hits(self, index: pa.RecordBatch) -> Iterator[tuple[int, Term]]:
        """A row and a term that covers it."""
        ids = index["id"].to_pylist() if "id" in self._kinds else repeat(None)
        urls = index["url"].to_pylist() if self._kinds & {"url", "host"} else repeat(None)
        texts = hashes_in(index) if self._kinds & {"text", "copy", "cluster"} else repeat("")
        for row, id, url, text in zip(range(len(index)), ids, urls, texts, strict=False):
            terms: set[Any] = {("id", id), ("text", text)}
            if url:
                host, address, fragment = page_of(url)
                terms |= {("url", address), ("url", address + fragment), copy_term(host, text)}
                terms.update(self._of_host(host))
            for term in chain(terms & self._terms, self._clusters.get(text, ())):
                yield row, term

    def covers(self, index: pa.RecordBatch) -> NDArray[np.bool_]:
        covered = np.zeros(len(index), np.bool_)
        covered[[row for row, _ in self.hits(index)]] = True
        return covered

    def examine(self, lake: Lake, index: Blob) -> Iterator[Examined]:
        """Of a shared file every row, since in format 2 some may be of shards that are gone."""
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


def hashes_in(index: pa.RecordBatch) -> Iterator[str]:
    """Each row's content hash, as rules have it."""
    halves = (index[name].fill_null(0).to_numpy().tolist() for name in _INDEX[-2:])
    return (f"{high:016x}{low:016x}" for high, low in zip(*halves, strict=True))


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
