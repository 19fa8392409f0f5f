"""Rows that are a forgotten page under another URL: the same text, on the same host.

A rule covers the texts that its page had when it was given. A later crawl may bring new ones.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from crawlsift.lake.coverage import coverage_of, hashes_in, is_forgotten
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Shard, Takedown
from crawlsift.lake.rows import RowReader, batches_of, read_whole
from crawlsift.urls import page_of


def page_copies(lake: Lake, takedown: Takedown, shards: Sequence[Shard]) -> dict[str, list[str]]:
    """By a rule's URL, the hashes of such rows among one crawl's shards as are not forgotten."""
    coverage, pages = coverage_of(lake, takedown), dict[tuple[str, str], set[str]]()
    for shard in (shard for shard in shards if shard.documents.forgotten):
        for index in batches_of(lake, shard.documents.index, None):
            gone = index.filter(is_forgotten(index))
            texts = list(hashes_in(gone))
            for row, (kind, url) in coverage.hits(gone):
                if kind == "url":
                    pages.setdefault((page_of(url).host, texts[row]), set()).add(url)
    found: dict[str, set[str]] = {}
    lows = np.array([int(text[16:], 16) for _, text in pages], np.uint64)
    for shard in shards if pages else ():
        for rows in _with_text(lake, shard, lows):
            for own, text in zip(rows["url"].to_pylist(), hashes_in(rows), strict=True):
                for url in pages.get((page_of(own or "").host, text), ()):
                    found.setdefault(url, set()).add(text)
    return {url: sorted(texts) for url, texts in sorted(found.items())}


def _with_text(lake: Lake, shard: Shard, lows: np.ndarray) -> Iterator[pa.RecordBatch]:
    """The index of the rows whose hash ends in one of `lows`, but for the blank and forgotten."""
    signatures, first = RowReader(lake, [(shard.signatures.file, shard.documents.rows)]), 0
    for index in batches_of(lake, shard.documents.index, None):
        rows = np.flatnonzero(np.isin(index["hash_low"].fill_null(0).to_numpy(), lows))
        if len(rows):
            shingles = read_whole(signatures.pieces(first + rows, ["shingles"]))["shingles"]
            yield index.take(rows[shingles.to_numpy() > 0])
        first += len(index)
