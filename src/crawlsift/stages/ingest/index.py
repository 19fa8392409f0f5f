"""A shard's index: each row's id, URL, reason for a rejection, content hash, size and context."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from crawlsift.formats.shard import Batch
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob
from crawlsift.lake.rows import batches_of
from crawlsift.native.arrays import bytes_of, end_to_end

INDEX = pa.schema(
    [
        ("id", pa.string()),
        ("url", pa.string()),
        ("reason", pa.string()),
        ("hash_high", pa.uint64()),
        ("hash_low", pa.uint64()),
        ("bytes", pa.int32()),
        ("context", pa.uint64()),
    ]
)
CONTENTS = INDEX.names[:-2]
"""The columns that say what a shard holds. The first release stored no others."""


class Contents:
    """A hash of a shard's index that depends neither on its batches nor on any library."""

    def __init__(self) -> None:
        self._hashes = [xxhash.xxh3_128() for _ in range(2 * len(CONTENTS))]

    def including(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for own, (data, _) in zip(self._hashes, _hashed(batch), strict=True):
            own.update(data)
        return batch

    def digests(self) -> list[str]:
        return [each.hexdigest() for each in self._hashes]


def have_same_contents(lake: Lake, *indexes: Blob) -> bool:
    found = set()
    for index in indexes:
        contents = Contents()
        for batch in batches_of(lake, index, [*CONTENTS, "context"]):
            contents.including(batch)
        found.add(tuple(contents.digests()))
    return len(found) == 1


def digests_of_each(batch: pa.RecordBatch, sizes: Sequence[int]) -> list[tuple[str, ...]]:
    """The digests of the `Contents` of several shards, which have so many of these rows each."""
    digests = []
    for data, row_bytes in _hashed(batch):
        ends = np.cumsum(np.broadcast_to(row_bytes, len(batch)))[np.cumsum(sizes) - 1]
        spans = pairwise([0, *ends.tolist()])
        digests.append([xxhash.xxh3_128_hexdigest(data[start:stop]) for start, stop in spans])
    return list(zip(*digests, strict=True))


def _hashed(batch: pa.RecordBatch) -> Iterator[tuple[memoryview, Any]]:
    """For each column its sizes and then its values: the bytes, and how many each row has."""
    nothing = memoryview(b"")
    columns = batch.select(CONTENTS).columns
    if "context" in batch.column_names:
        columns[-1] = pc.bit_wise_xor(columns[-1], batch["context"].fill_null(0))
    for column in columns:
        if column.type != pa.string():
            yield nothing, 0
            yield column.fill_null(0).to_numpy().view(np.uint8).data, 8
            continue
        sizes, present = pc.binary_length(column).fill_null(-1).to_numpy(), column.drop_null()
        yield sizes.view(np.uint8).data, sizes.itemsize
        yield end_to_end(present), np.maximum(sizes, 0)


def index_of(batch: Batch) -> pa.RecordBatch:
    text = batch.text
    data, bounds = bytes_of(text)
    view, digest = data.data, xxhash.xxh3_128_digest
    digests = b"".join([digest(view[start:stop]) for start, stop in pairwise(bounds.tolist())])
    halves = np.frombuffer(digests, ">u8").astype(np.uint64).reshape(-1, 2)
    no_text = text.is_null().to_numpy(zero_copy_only=False) if text.null_count else None
    hashes = [pa.array(np.ascontiguousarray(half), mask=no_text) for half in halves.T]
    sizes, context = pc.binary_length(text), batch.context or pa.nulls(len(text), pa.uint64())
    if context.null_count < len(context):
        # A picture with no caption is known by its context, and is no copy of every other such.
        is_blank = pc.or_kleene(pc.utf8_is_space(text), pc.equal(sizes.fill_null(0), 0))
        is_textless = pc.and_(is_blank, context.is_valid())
        hashes = [pc.if_else(is_textless, context, half) for half in hashes]
        sizes = pc.if_else(is_textless, sizes.fill_null(0), sizes)
    columns = [batch.id, batch.url, batch.reason, *hashes, sizes, context]
    return pa.RecordBatch.from_arrays(columns, schema=INDEX)
