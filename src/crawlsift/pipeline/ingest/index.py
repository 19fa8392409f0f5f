"""A shard's index: each row's id, URL, reason for a rejection, content hash, size and context."""

from collections.abc import Iterator
from itertools import pairwise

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
        for own, data in zip(self._hashes, _hashed(batch), strict=True):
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


def _hashed(batch: pa.RecordBatch) -> Iterator[memoryview]:
    """For each column its sizes and then its values."""
    columns = batch.select(CONTENTS).columns
    if "context" in batch.column_names and batch["context"].null_count < len(batch):
        columns[-1] = pc.bit_wise_xor(columns[-1], batch["context"].fill_null(0))
    for column in columns:
        if column.type == pa.string():
            yield _filled(pc.binary_length(column), -1)
            yield end_to_end(column.drop_null() if column.null_count else column)
        else:
            yield from (memoryview(b""), _filled(column, 0))


def _filled(numbers: pa.Array, null: int) -> memoryview:
    values = (numbers.fill_null(null) if numbers.null_count else numbers).to_numpy()
    return memoryview(values.view(np.uint8))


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
