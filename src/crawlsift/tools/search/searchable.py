"""A published state as search reads it, held in memory between calls as far as a budget goes."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.errors import CrawlsiftError
from crawlsift.lake.boilerplate import templates_in
from crawlsift.lake.columns import OURS
from crawlsift.lake.corpus import Corpus
from crawlsift.lake.groups import groups_of
from crawlsift.lake.lake import Lake
from crawlsift.lake.places import inner_place
from crawlsift.lake.records import Published, blobs
from crawlsift.lake.rows import read_whole
from crawlsift.lake.schema_groups import schema_groups
from crawlsift.measures.registry import further_measures
from crawlsift.storage.folder import Location
from crawlsift.text.boilerplate import compared, described
from crawlsift.tools.search.index import COLUMNS, Block, block_size
from crawlsift.tools.search.scanning import Among, numbers

T = TypeVar("T")

BUDGET_BYTES = 500_000_000
_LAKES_HELD = 2
_DECISIONS_AT_ONCE = 65_536
_DATA_PER_FOOTER_BYTE = 30
IDENTITY = ("crawl", "file", "row", "id")
WITNESS = tuple(f"kept_{name}" for name in (*IDENTITY, "url"))
_DECISIONS = [*IDENTITY, "url", "status", *WITNESS]

_recent: dict[str, "Searchable"] = {}
_lock = threading.Lock()


class Reading(NamedTuple):
    texts: list[str]
    ignored_lines: list[int]
    docs: list[Among]
    """Those that the texts are compared with."""
    given: list[str]


def searchable(location: Location) -> "Searchable":
    """The newest published state, which is looked up on every call."""
    lake = Lake.open(location)
    published, place = lake.state().published, lake.folder.url
    with _lock:
        known = _recent.pop(place, None)
    if known is None or known.published != published:
        known = Searchable(lake, published)
    with _lock:
        _recent[place] = known
        while len(_recent) > _LAKES_HELD:
            del _recent[next(iter(_recent))]
    return known


class Searchable:
    """Documents are numbered through all crawls, whatever the scope."""

    def __init__(self, lake: Lake, published: Published) -> None:
        installed = published.settings.text_options.identity().get("analyzer_version", "")
        if installed != published.analyzer_version:
            raise CrawlsiftError(
                f"The lake was signed with the analyzer of {published.analyzer_version}, and this "
                f"machine has {installed}. Install that, or run `crawlsift ingest LAKE`."
            )
        self.published = published
        measured = ["measure", "score"] if further_measures(published.settings) else []
        self.drop_scores = ["jaccard", *measured]
        """The columns of `decisions` that say how alike a drop and its witness are."""
        self._corpus = partial(Corpus.of, lake, published.settings, published.crawls)
        self._shards, self._count = self._corpus().shards, len(self._corpus())
        self._held: dict[Hashable, Any] = {}
        self._room = BUDGET_BYTES

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """The columns of the view `documents` by lower-cased name, as the shards spell them."""
        stored = (name for group in schema_groups(self._shards) for name in group.schema.names)
        spellings: dict[str, list[str]] = {}
        for name in dict.fromkeys([*OURS, *stored]):
            spellings.setdefault(name.lower(), []).append(name)
        return spellings

    def has_path(self, name: str) -> bool:
        return any(inner_place(group.schema, name) for group in schema_groups(self._shards))

    def _within(self, start: int, stop: int, group: int | None) -> Among:
        if group is None:
            return range(start, stop)
        groups = self._hold("groups", lambda: groups_of(self._corpus(), np.arange(self._count)))
        return start + np.flatnonzero(groups[start:stop] == group)

    def readings(self, texts: list[str], group: int | None = None) -> list[Reading]:
        """The queries as they are compared with each crawl: without that crawl's boilerplate."""
        if not self.published.settings.ignores_boilerplate:
            return [Reading(texts, [0] * len(texts), [self._within(0, self._count, group)], texts)]
        corpus, alike = self._corpus(), dict[tuple[str, ...], Reading]()
        for crawl, bounds in zip(corpus.crawls, pairwise(corpus.starts), strict=True):
            marked = list(zip(texts, templates_in(corpus.lake, [crawl], texts), strict=True))
            contents = [compared(*each) for each in marked]
            ignored = [described(*each)["lines"] for each in marked]
            reading = alike.setdefault(tuple(contents), Reading(contents, ignored, [], texts))
            reading.docs.append(self._within(*bounds, group))
        return list(alike.values())

    def blocks(self, among: Sequence[Among]) -> Iterator[Block]:
        num_hashes = self.published.settings.num_hashes

        def read(docs: Among) -> Block:
            pieces = self._corpus().stored("signatures", numbers(docs), COLUMNS)
            return Block((piece.read() for piece in pieces), numbers(docs), num_hashes)

        size = block_size(num_hashes)
        for docs in (some[at : at + size] for some in among for at in range(0, len(some), size)):
            yield self._hold(("signatures", docs[0], len(docs), docs[-1]), partial(read, docs))

    def corpus(self) -> Corpus:
        """For fetching documents, whose footers it holds."""
        files = set(blobs([shard.documents.file for shard in self._shards]))
        footers = sum(file.size for file in files) // _DATA_PER_FOOTER_BYTE
        return self._hold("documents", self._corpus, footers)

    def decisions(self, docs: NDArray[np.int64]) -> Iterator[dict[str, Any]]:
        """`docs` ascend."""
        columns = [*_DECISIONS, *self.drop_scores]

        def read(first: int) -> pa.Table:
            batch = np.arange(first, min(first + _DECISIONS_AT_ONCE, self._count))
            return read_whole(self._corpus().decisions(batch, columns)).combine_chunks()

        firsts = docs - docs % _DECISIONS_AT_ONCE
        for first in np.unique(firsts).tolist():
            table = self._hold(("decisions", first), partial(read, first))
            yield from table.take(docs[firsts == first] - first).to_pylist()

    def _hold(self, key: Hashable, read: Callable[[], T], size: int | None = None) -> T:
        """First come, first held: to evict would, in a pass over a larger lake, hold nothing."""
        value: Any = self._held.get(key)
        if value is None:
            value = read()
            size = value.nbytes if size is None else size
            with _lock:
                if size <= self._room and key not in self._held:
                    self._held[key] = value
                    self._room -= size
        return value  # type: ignore[no-any-return]
