"""Tally: in each chunk of a batch, count the pages that hold each line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from crawlsift.lake.workspace import Workspace
from crawlsift.minhash.signing import hash_strings
from crawlsift.native.compiling import kernel
from crawlsift.native.machine import Array, i64, u64
from crawlsift.pipeline.ingest.job import IngestJob
from crawlsift.pipeline.ingest.templates.chunks import (
    CHUNK_COLUMNS,
    CHUNKS_A_SHARD,
    LINES,
    TEXTS,
    Tallied,
    keys_of,
    range_of,
)
from crawlsift.runner.shuffle import Records, records_of
from crawlsift.text.lines import lines_of

_CHUNK_LINES = 1_000_000
_Send = Callable[[Records, Array], None]


class Tally:
    def __init__(self, work: Workspace, job: IngestJob, lines: _Send, texts: _Send) -> None:
        self.rows: dict[int, list[int]] = {}
        self._work, self._job, self._lines, self._texts = work, job, lines, texts

    def add(self, shard: int, texts: Iterator[pa.Array]) -> None:
        self.rows[shard], held, size = [], [], 0
        for some in texts:
            lines = lines_of(some)
            held.append((np.diff(lines.offsets), lines.hashes, lines.sizes, hash_strings(some)))
            size += len(lines.hashes) + len(some)
            if size >= _CHUNK_LINES:
                self._write(shard, *map(np.concatenate, zip(*held, strict=True)))
                held, size = [], 0
        if held:
            self._write(shard, *map(np.concatenate, zip(*held, strict=True)))

    def _write(self, shard: int, counts: Array, hashes: Array, sizes: Array, texts: Array) -> None:
        chunk = shard * CHUNKS_A_SHARD + len(self.rows[shard])
        self.rows[shard].append(len(texts))
        offsets = np.concatenate([[0], np.cumsum(counts)])
        codes, distinct, pages, size_of_code = _coded(offsets, hashes, sizes)
        keys = keys_of(distinct)
        for column, values in zip(CHUNK_COLUMNS, (offsets, codes, size_of_code), strict=True):
            column.save(self._work, chunk, values)
        count, own = len(keys), np.arange(len(keys))
        lines = records_of(LINES.dtype, count, key=keys, chunk=chunk, code=own, pages=pages)
        self._lines(lines, range_of(self._job, keys))
        keys, rows = keys_of(texts), np.arange(len(texts))
        hashed = records_of(TEXTS.dtype, len(keys), key=keys, chunk=chunk, row=rows)
        self._texts(hashed, range_of(self._job, keys))


def _coded(offsets: Array, hashes: Array, sizes: Array) -> tuple[Array, Array, Array, Array]:
    """Each line's code, as in a `Chunk`; and for each code its hash, its pages and its size.

    With Arrow's `dictionary_encode` instead, an ingest is slower and peaks higher.
    """
    count = len(hashes)
    codes, last_row, pages = np.empty((3, count), np.int32)
    table = np.full(2 * count + 1, -1, np.int32)
    found = np.empty_like(hashes), pages, np.empty_like(sizes)
    used = _code_lines(offsets, hashes, sizes, table, codes, last_row, *found)
    return codes, found[0][:used], pages[:used], found[2][:used]


@kernel
def _code_lines(
    offsets: Array,
    hashes: Array,
    sizes: Array,
    table: Array,
    codes: Array,
    last_row: Array,
    distinct: Array,
    pages: Array,
    size_of_code: Array,
) -> int:
    used = 0
    for row in range(len(offsets) - 1):
        for line in range(offsets[row], offsets[row + 1]):
            slot = i64((hashes[line] >> u64(32)) * u64(len(table)) >> u64(32))
            while table[slot] >= 0 and distinct[table[slot]] != hashes[line]:
                slot = slot + 1 if slot + 1 < len(table) else 0
            code = i64(table[slot])
            if code < 0:
                code = table[slot] = used
                distinct[code], size_of_code[code] = hashes[line], sizes[line]
                pages[code], last_row[code], used = 0, -1, used + 1
            is_repeat, last_row[code] = last_row[code] == row, row
            codes[line] = ~code if is_repeat else code
            pages[code] += not is_repeat
    return used


@contextmanager
def open_tally(work: Workspace, job: IngestJob, batch: int) -> Iterator[Tally]:
    with (
        LINES.writing(work, batch, job.line_ranges) as lines,
        TEXTS.writing(work, batch, job.line_ranges) as texts,
    ):
        yield (tally := Tally(work, job, lines, texts))
    work.save(f"tallied-{batch}", Tallied(rows=tally.rows))
