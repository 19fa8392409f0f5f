"""Bringing signatures and texts to the partitions that ask for them.

The lake gives out a row group at a time, and a crawl's duplicates lie anywhere. So the requests
of all partitions are sorted by where they lie, and each row group is read once. What was asked for
goes into a heap, a plain file in which one document can be read by itself.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa

from crawlsift.lake.contexts import contexts_in
from crawlsift.lake.rows import Piece, array_of
from crawlsift.lake.workspace import Workspace
from crawlsift.measures.measure import packed
from crawlsift.measures.registry import MEASURES
from crawlsift.native.arrays import Numbers, bytes_of, end_to_end
from crawlsift.pipeline.decide.deciding import Deciding
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import (
    Records,
    RecordShuffle,
    Shuffle,
    in_order_of,
    records_of,
)
from crawlsift.runner.sorting import begins_group, groups, without_repeats
from crawlsift.storage.short_writes import open_to_write

SCREENS, TEXTS, TEMPLATES, CONTEXTS = "screens", "texts", "templates", "contexts"

_REQUEST = np.dtype([("doc_id", "i8"), ("partition", "i4")])
SLOT = np.dtype([("doc_id", "i8"), ("offset", "i8"), ("size", "u4")])
HEAP = Shuffle("heap")
"""It has no pieces: `SLOTS` say who reads what."""
_TEXT_BLOCKS, _LEAST_TEXT_BLOCK = 8, 128
BYTES_AT_ONCE = 4_000_000
_MOST_COPIES = 16
_PIECES_PER_THREAD = 4

REQUESTS = RecordShuffle("requests", _REQUEST)
"""From each partition, to the tasks that read those rows."""
SLOTS = RecordShuffle("slots", SLOT)
"""The answers: where each value lies in the sender's heap."""


def ask(deciding: Deciding, what: str, partition: int, doc_ids: Numbers) -> None:
    if what == TEXTS:
        if deciding.job.settings.ignores_boilerplate:
            ask(deciding, TEMPLATES, partition, doc_ids)
        if deciding.job.needs_contexts:
            ask(deciding, CONTEXTS, partition, doc_ids)
        doc_ids = doc_ids[~deciding.corpus.is_spooled(doc_ids)]
    requests = records_of(_REQUEST, len(doc_ids), doc_id=doc_ids, partition=partition)
    blocks = (
        min(_TEXT_BLOCKS, -(-deciding.rows_per_task // _LEAST_TEXT_BLOCK)) if what == TEXTS else 1
    )
    holders = deciding.holder(requests["doc_id"], blocks)
    REQUESTS.of(what).write(deciding.work, partition, requests, holders, len(deciding.tasks))


def heaps() -> list[Shuffle]:
    kinds = SCREENS, TEXTS, TEMPLATES, CONTEXTS, *(entry.name for entry in MEASURES)
    return list(map(HEAP.of, kinds))


def fetch_signatures(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)
    measure = deciding.measures.jaccard

    def as_bytes(table: pa.Table) -> pa.Array:
        rows = measure.screen_rows(table)
        offsets = np.arange(len(rows) + 1, dtype=np.int32) * np.int32(measure.screen_bytes)
        return as_values(offsets, rows)

    def pieces(doc_ids: Numbers) -> list[Piece]:
        return deciding.corpus.stored(measure.screened, doc_ids, measure.screened_columns)

    _serve(deciding, SCREENS, task, pieces, as_bytes)
    for name in deciding.measures.further:
        features = partial(deciding.corpus.stored, "features", columns=[name])
        _serve(deciding, name, task, features, partial(_features_as_values, name))


def _features_as_values(name: str, table: pa.Table) -> pa.Array:
    return array_of(table, name).fill_null(b"").view(pa.large_string())


def fetch_texts(ctx: Context, work: Workspace, task: int) -> None:
    deciding = Deciding.of(ctx, work)

    def as_bytes(table: pa.Table) -> pa.Array:
        return array_of(table, "text").fill_null("")

    _serve(deciding, TEXTS, task, deciding.corpus.texts, as_bytes)
    if deciding.job.settings.ignores_boilerplate:
        templates = partial(deciding.corpus.stored, "templates", columns=["spans", "whole"])
        _serve(deciding, TEMPLATES, task, templates, _packed_templates)
    if deciding.job.needs_contexts:
        contexts = partial(_context_pieces, deciding)
        _serve(deciding, CONTEXTS, task, contexts, lambda table: array_of(table, "context"))


def _context_pieces(deciding: Deciding, doc_ids: Numbers) -> list[Piece]:
    def read(piece: Piece) -> pa.Table:
        count = piece.stop - piece.start
        contexts = contexts_in([Piece(0, count, piece.read)], count)
        return pa.table({"context": as_values(8 * np.arange(count + 1, dtype=np.int32), contexts)})

    pieces = deciding.corpus.index(doc_ids, ["context"])
    return [piece._replace(read=partial(read, piece)) for piece in pieces]


def _packed_templates(table: pa.Table) -> pa.Array:
    """As 32-bit numbers: whether it is whole, and then its spans."""
    spans = array_of(table, "spans")
    starts = np.array(spans.offsets) - spans.offsets[0].as_py()
    numbers = np.insert(np.array(spans.flatten(), np.int32), starts[:-1], table["whole"].to_numpy())
    return as_values(4 * (starts + np.arange(len(starts), dtype=np.int32)), numbers)


def unpacked_templates(values: pa.Array) -> pa.Table:
    numbers, starts = packed(values, np.int32)
    offsets = (starts - np.arange(len(starts))).astype(np.int32)
    spans = pa.ListArray.from_arrays(offsets, np.delete(numbers, starts[:-1]))
    return pa.table({"spans": spans, "whole": numbers[starts[:-1]] > 0})


def as_values(offsets: Records, data: object) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def _serve(
    deciding: Deciding,
    what: str,
    task: int,
    pieces_of: Callable[[Numbers], list[Piece]],
    as_bytes: Callable[[pa.Table], pa.Array],
) -> None:
    requests = REQUESTS.of(what).read(deciding.work, task, deciding.partitions)
    requests = without_repeats(requests, "doc_id", "partition")
    starts, askers_of = groups(requests["doc_id"])
    pieces, partitions = pieces_of(requests["doc_id"][starts]), len(deciding.partitions)
    slots = records_of(SLOT, len(requests), doc_id=requests["doc_id"], offset=0, size=0)
    done = 0
    with (
        deciding.work.writing(f"{HEAP.of(what).name}-{task}", "bin") as path,
        open_to_write(path) as heap,
    ):
        for values in _in_chunks(deciding, pieces, as_bytes):
            counts, askers_of = askers_of[: len(values)], askers_of[len(values) :]
            some, done = slice(done, done + counts.sum()), done + counts.sum()
            places = _write(heap, values, counts, requests["partition"][some], partitions)
            slots["offset"][some], slots["size"][some] = places
    SLOTS.of(what).write(deciding.work, task, slots, requests["partition"], partitions)


def _write(
    heap: IO[bytes], values: pa.Array, counts: Numbers, askers: Records, partitions: int
) -> tuple[Numbers, Records]:
    """Each value has `counts` requests in turn. Returns the offset and the size for each request.

    What one partition wants lies together, so that it takes one read. But what many want lies once.
    """
    sizes = np.diff(bytes_of(values)[1])
    rows = np.repeat(np.arange(len(values)), counts)
    is_copied = (counts[rows] <= _MOST_COPIES) | begins_group(rows)
    copies = rows[is_copied]
    order, _ = in_order_of(askers[is_copied], partitions)
    order = np.arange(len(copies)) if order is None else order
    copies, offsets = copies[order], np.empty(len(copies), np.int64)
    starts = offsets[order] = heap.tell() + np.cumsum(sizes[copies], dtype=np.int64) - sizes[copies]
    if (copies[1:] > copies[:-1]).all():
        heap.write(end_to_end(values))
    else:
        for some in np.split(copies, groups(starts // BYTES_AT_ONCE)[0][1:]):
            heap.write(end_to_end(values.take(some)))
    return offsets[np.cumsum(is_copied) - 1], sizes[rows]


def _in_chunks(
    deciding: Deciding, pieces: list[Piece], as_bytes: Callable[[pa.Table], pa.Array]
) -> Iterator[pa.Array]:
    """A partition reads its part of each chunk in one go, so remote ones are made large."""
    ctx, work, held = deciding.ctx, deciding.work, []

    def read(piece: Piece) -> pa.Array:
        return as_bytes(piece.read())

    # The pieces of a source that is read in place are whole row groups.
    each = 1 if deciding.lake.is_scratch else _PIECES_PER_THREAD
    wave = each * (4 if deciding.lake.folder.is_remote else ctx.free_threads())
    for at in ctx.until_stopped(range(0, len(pieces), wave)):
        if not deciding.lake.folder.is_remote:
            yield from ctx.in_parallel(read, pieces[at : at + wave])
            continue
        held += work.each(read, pieces[at : at + wave])
        if sum(each.nbytes for each in held) >= deciding.job.array_bytes or not pieces[at + wave :]:
            yield pa.concat_arrays([values.cast(pa.large_string()) for values in held])
            held = []
