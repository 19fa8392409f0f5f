"""The stored tables behind the views `overlap` and `novelty`.

Each crawl has one file of its pairs with the crawls before it by name, so a new crawl adds a file.
A pair is estimated again only if one of its two sketches has changed, and the ranking bears on no
sketch but those of clusters.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.errors import DamageError
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, Published, Summaries
from crawlsift.lake.sketches import KEYS, read_sketch, read_table, sketch_files, store_table
from crawlsift.lake.views.overlaps import NOVELTY, ORDER, OVERLAP
from crawlsift.runner.context import Context
from crawlsift.sketches.estimate import growth, pair
from crawlsift.sketches.sketch import Sketch
from crawlsift.sketches.tables import novelty_row, overlap_rows

_ARROW_TYPES = {"VARCHAR": pa.string(), "BIGINT": pa.int64(), "DOUBLE": pa.float64()}
_SCHEMAS = {
    view.name: pa.schema([(name, _ARROW_TYPES[kind]) for name, (kind, _) in view.columns.items()])
    for view in (OVERLAP, NOVELTY)
}


def with_tables(ctx: Context, now: Published, before: Published) -> Summaries:
    """The summaries of `now`, which has only its cluster sketches so far."""
    lake, known = ctx.lake, _Known(ctx.lake, before)
    keys = [_Key(key, sketch_files(now, key), sketch_files(before, key)) for key in KEYS]
    names = sorted(entry.crawl.name for entry in now.crawls)[1:]
    is_sound = lake.inventory()
    files = {
        name: file
        for name in names
        if (file := before.summaries.overlaps.get(name))
        and all(key.leaves_as_it_was(name) for key in keys)
        and is_sound(file)
    }
    old = {name: known.pairs_of(name) for name in ctx.until_stopped(names) if name not in files}
    pairs: dict[str, list[pa.Table]] = {name: [] for name in old}
    novelty = []
    for key in keys:
        sketch = cache(partial(key.read, lake))  # those of one key at a time
        for name in ctx.until_stopped(old):
            pairs[name] += key.pairs(name, old[name], sketch)
        novelty += key.novelty(known.novelty, sketch)
    files |= {name: _store(lake, "overlap", pairs[name]) for name in ctx.until_stopped(pairs)}
    return Summaries(
        cluster_sketches=now.summaries.cluster_sketches,
        overlaps={name: files[name] for name in names},
        tables={"novelty": _store(lake, "novelty", novelty)},
    )


class _Known:
    """The rows of an earlier publication, or None for those that are damaged or were never made."""

    def __init__(self, lake: Lake, published: Published) -> None:
        self._lake, self._summaries = lake, published.summaries
        self.novelty = self._read(self._summaries.tables.get("novelty"))

    def _read(self, file: Blob | None) -> pa.Table | None:
        with suppress(DamageError):
            if file and self._lake.is_sound(file):
                return read_table(self._lake, file)
        return None

    @cached_property
    def _of_format_1(self) -> pa.Table | None:
        return self._read(self._summaries.tables.get("overlap"))

    def pairs_of(self, crawl: str) -> pa.Table | None:
        if (whole := self._of_format_1) is None:
            return self._read(self._summaries.overlaps.get(crawl))
        return whole.filter(
            pc.equal(pc.max_element_wise(whole["crawl_a"], whole["crawl_b"]), crawl)
        )


class _Key:
    """The crawls that have one key, and how their sketches differ from those of before."""

    def __init__(self, key: str, files: dict[str, Blob], old_files: dict[str, Blob]) -> None:
        self._key, self._files, self._old_files = key, files, old_files
        self._same = {name for name, file in files.items() if old_files.get(name) == file}
        in_step = zip(files.items(), old_files.items(), strict=False)
        self._same_past = {new[0] for new, _ in takewhile(lambda two: two[0] == two[1], in_step)}

    def read(self, lake: Lake, crawl: str) -> Sketch:
        return read_sketch(lake, self._files[crawl])

    def leaves_as_it_was(self, crawl: str) -> bool:
        return crawl in self._same_past or not (crawl in self._files or crawl in self._old_files)

    def pairs(
        self, crawl: str, old: pa.Table | None, sketch: Callable[[str], Sketch]
    ) -> list[pa.Table]:
        if crawl not in self._files:
            return []
        same = self._same if old is not None and crawl in self._same else set()
        rows = []
        for earlier in takewhile(crawl.__ne__, self._files):
            if earlier not in same:
                sizes = {name: sketch(name).count or 0 for name in (earlier, crawl)}
                rows += overlap_rows(self._key, sizes, pair(sketch(earlier), sketch(crawl)))
        new = pa.Table.from_pylist(rows, _SCHEMAS["overlap"])
        return [new, self._rows_of(old, same, "crawl_a", "crawl_b")] if same else [new]

    def novelty(self, old: pa.Table | None, sketch: Callable[[str], Sketch]) -> list[pa.Table]:
        same = set() if old is None else self._same_past
        stale = list(self._files)[len(same) :]
        sketches = {name: sketch(name) for name in self._files} if stale else {}
        rows = [
            novelty_row(self._key, name, sketches[name].count or 0, grown)
            for name, grown in zip(stale, growth(sketches, len(same)), strict=True)
        ]
        new = pa.Table.from_pylist(rows, _SCHEMAS["novelty"])
        return [new, self._rows_of(old, same, "crawl")] if same else [new]

    def _rows_of(self, table: pa.Table, crawls: Collection[str], *columns: str) -> pa.Table:
        wanted, names = pc.equal(table["key"], self._key), pa.array(list(crawls), pa.string())
        for column in columns:
            wanted = pc.and_(wanted, pc.is_in(table[column], names))
        return table.filter(wanted)


def _store(lake: Lake, view: str, parts: list[pa.Table]) -> Blob:
    table = pa.concat_tables(parts).sort_by([(column, "ascending") for column in ORDER[view]])
    return store_table(lake, table.combine_chunks(), "summaries")
