"""What stays of a trimmed text: spans of its bytes, and the text that they make."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.native.arrays import bytes_of

SPAN = pa.struct([("start", pa.int32()), ("end", pa.int32())])
BLOCK = pa.struct([*SPAN, ("spans", pa.list_(SPAN))])
SPANS = pa.schema(
    [
        ("file", pa.string()),
        ("row", pa.int64()),
        ("stays", pa.list_(SPAN)),
        ("blocks", pa.list_(BLOCK)),
        ("bytes", pa.int64()),
        ("blank", pa.bool_()),
    ]
)
"""For each document that has cuts, in file order: what stays, and how many bytes went.

`stays` counts in bytes, for Arrow. `blocks` has the same spans in characters, for SQL.
"""
CUTS = pa.schema(
    dict.fromkeys(("rank", "start", "end"), pa.int64())
    | {"kept_crawl": pa.string(), "kept_rank": pa.int64(), "kept_start": pa.int64()}
)
"""Each cut in characters, in rank order, with where its text stays. Boilerplate stays nowhere.

A rank counts within its crawl.
"""


def between(
    lengths: NDArray[Any], texts: NDArray[Any], starts: NDArray[Any], ends: NDArray[Any]
) -> pa.Array:
    """For texts of these lengths, the spans that the cuts leave. Cut i is in text `texts[i]`."""
    counts = np.bincount(texts, minlength=len(lengths)) + 1
    lefts, rights = np.zeros(counts.sum(), np.int32), np.repeat(lengths, counts).astype(np.int32)
    before = np.arange(len(texts)) + texts
    rights[before], lefts[before + 1] = starts, ends
    left = lefts < rights
    offsets = np.r_[0, np.cumsum(left)[np.cumsum(counts) - 1]].astype(np.int32)
    spans = pa.StructArray.from_arrays([lefts[left], rights[left]], fields=list(SPAN))
    return pa.ListArray.from_arrays(offsets, spans)


def in_blocks(stays: pa.Array) -> pa.Array:
    """Each text's n spans in √n blocks, with the span that each block covers.

    SQL finds a character by counting from the start, so it takes a block and then its spans.
    """
    lists, spans = stays.offsets.to_numpy(), stays.values
    counts = np.diff(lists)
    position = np.arange(len(spans)) - np.repeat(lists[:-1], counts)
    firsts = np.flatnonzero(position % np.repeat(np.sqrt(counts).astype(np.int64), counts) == 0)
    bounds = np.r_[firsts, len(spans)].astype(np.int32)
    fields = [
        spans.field("start").take(firsts),
        spans.field("end").take(bounds[1:] - 1),
        pa.ListArray.from_arrays(bounds, spans),
    ]
    blocks = pa.StructArray.from_arrays(fields, fields=list(BLOCK))
    return pa.ListArray.from_arrays(firsts.searchsorted(lists).astype(np.int32), blocks)


def staying(texts: pa.Array, stays: pa.Array) -> pa.Array:
    """Each text's spans, end to end. No text is null, and no list of spans."""
    assert texts.type == pa.string()
    data, offsets = bytes_of(texts)
    lists, spans = stays.offsets.to_numpy() - stays.offsets[0].as_py(), stays.flatten()
    starts, ends = (spans.field(name).to_numpy() for name in ("start", "end"))
    # The same memory as alternating pieces that go and stay, for Arrow to gather.
    edges = np.c_[starts, ends].ravel() + np.repeat(offsets[:-1], 2 * np.diff(lists))
    buffers = [None, pa.py_buffer(np.r_[edges, offsets[-1]]), pa.py_buffer(data)]
    pieces = pa.Array.from_buffers(pa.binary(), len(edges), buffers)
    gathered = pieces.take(np.arange(0, len(edges), 2))
    bounds = np.r_[0, np.cumsum(ends - starts)].astype(np.int32)[lists]
    buffers = [None, pa.py_buffer(bounds), gathered.buffers()[2]]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)
