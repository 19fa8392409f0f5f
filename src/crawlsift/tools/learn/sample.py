"""The records to learn from: the same ones, in the same order, however the rows are arranged."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from crawlsift.errors import BadFileError, UsageError
from crawlsift.formats.columns import folded, inner_field
from crawlsift.formats.crawl import list_crawl
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.records import fields_in
from crawlsift.formats.shard import open_shard
from crawlsift.native.arrays import Numbers
from crawlsift.storage.folder import Folder

MOST_RECORDS = 200_000
_MOST_BYTES = 200_000_000


class Sample(NamedTuple):
    records: pa.Table
    """No two are the same."""
    of: int
    """About how many different records there are."""
    sources: Numbers | None = None
    """The number of each one's, if only records of different sources may match."""


def batches_in(
    sources: Sequence[Folder], fields: tuple[str, ...], reading: ReadOptions
) -> Iterator[pa.RecordBatch]:
    options = replace(reading, text_columns=(), record_fields=fields)
    passed_over = [BadFileError] if reading.on_bad_file == "skip" else []
    for source in sources:
        root, listing = list_crawl(source, options)
        for path in (shard.path for shard in listing.shards):
            composition = listing.compositions.get(path)
            with (
                suppress(*passed_over),
                open_shard(root, path, options, composition=composition) as shard,
            ):
                yield from (b.source.filter(b.reason.is_null()) for b in shard.batches())


def sample_of(batches: Iterable[pa.RecordBatch], fields: Sequence[str], seed: int) -> Sample:
    """Those with the least hashes."""
    held: dict[int, tuple[str | None, ...]] = {}
    seen: dict[str, str] = {}
    bound, size = 2**64, 0
    for batch in batches:
        paths = [name for name in fields if inner_field(batch.schema, name)]
        seen |= {folded(name): name for name in [*batch.schema.names, *paths]}
        for row in zip(*(column.to_pylist() for column in fields_in(batch, fields)), strict=True):
            data = "\0".join(value or "" for value in row).encode()
            key = xxh3_64_intdigest(data, seed % 2**64)
            if key < bound and key not in held and any(row):
                held[key], size = row, size + len(data)
        if len(held) > 2 * MOST_RECORDS or size > 2 * _MOST_BYTES:
            bound, size = _thin(held, bound)
    bound, _ = _thin(held, bound)
    if seen and (missing := [name for name in fields if folded(name) not in seen]):
        there = ", ".join(map(repr, list(seen.values())[:60]))
        raise UsageError(f"There is no column {missing[0]!r}. The columns are: {there}.")
    rows = [held[key] for key in sorted(held)]
    columns = {n: pa.array([row[at] for row in rows], "string") for at, n in enumerate(fields)}
    return Sample(pa.table(columns), round(len(held) * 2**64 / bound))


def sample_across(samples: Sequence[Sample]) -> Sample:
    """Of sources that were each sampled. All are cut at the same share."""
    share = min(1, MOST_RECORDS / max(sum(each.of for each in samples), 1))
    tables = [each.records[: round(each.of * share)] for each in samples]
    sources = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    return Sample(pa.concat_tables(tables), sum(each.of for each in samples), sources)


def _thin(held: dict[int, tuple[str | None, ...]], bound: int) -> tuple[int, int]:
    """Returns the hash under which all are held, and their size."""
    keys = sorted(held)
    sizes = np.cumsum([0, *(sum(map(len, filter(None, held[key]))) for key in keys)])
    room = min(MOST_RECORDS, int(np.searchsorted(sizes, _MOST_BYTES, "right")) - 1)
    for key in keys[room:]:
        del held[key]
    return min([bound, *keys[room : room + 1]]), int(sizes[room])
