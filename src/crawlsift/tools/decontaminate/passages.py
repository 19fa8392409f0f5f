"""Finding passages of reference texts inside documents, by a rolling hash over their tokens."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.native.buffers import scratch
from crawlsift.native.compiling import allocating_kernel, inlined, kernel
from crawlsift.native.machine import Array, u64
from crawlsift.text import reference
from crawlsift.text.options import TextOptions
from crawlsift.text.shingling import window_batches, windows

# Not the lake's options: how duplicates are told must not make a quotation harder to find.
_TOKENS = TextOptions(shingle_size=1)
_BASE = 0x9E3779B97F4A7C15
_BITS_PER_OPENING = 64


class Match(NamedTuple):
    row: int
    item: int
    start: int
    """The passage's first token in the item."""


class _Tables(NamedTuple):
    lengths: Array
    """Of the passages, in tokens, ascending."""
    powers: Array
    """_BASE to the power of each length."""
    openings: Array
    """A bit for the hash of each passage's first lengths[0] tokens."""
    hashes: Array
    """Of the passages, ascending."""
    items: Array
    starts: Array


class Passages:
    """Every run of `length` tokens in the texts; and whole, those of `least` tokens or more.

    A passage that several texts share is put down to the first.
    """

    def __init__(self, texts: list[str], length: int, least: int) -> None:
        tokens, offsets, self.tokens = windows(pa.array(texts, pa.large_string()), _TOKENS)
        self._texts, self._length = texts, length
        widths = np.minimum(self.tokens, min(length, len(tokens)))
        counts = np.where(self.tokens >= least, self.tokens - widths + 1, 0)
        items = np.repeat(np.arange(len(texts), dtype=np.int32), counts)
        starts = np.arange(len(items)) - (np.cumsum(counts) - counts)[items]
        lengths = np.unique(widths[counts > 0])
        powers = np.array([pow(_BASE, int(n), 2**64) for n in lengths], np.uint64)
        sums = np.empty(len(tokens) + 1, np.uint64)
        _running_sums(tokens, sums)

        first, kind = offsets[items] + starts, np.searchsorted(lengths, widths)[items]
        hashes = sums[first + lengths[kind]] - sums[first] * powers[kind]
        hashes, distinct = np.unique(hashes, return_index=True)
        first = first[distinct]
        openings = np.zeros(1 << (len(first) * _BITS_PER_OPENING // 64).bit_length(), np.uint64)
        _mark(sums[first + lengths[:1]] - sums[first] * powers[:1], openings)
        self._tables = _Tables(lengths, powers, openings, hashes, items[distinct], starts[distinct])
        self._spans = lru_cache(maxsize=256)(self._spans_of)

    def __len__(self) -> int:
        return len(self._tables.hashes)

    def find(self, texts: pa.Array) -> NDArray[np.int64]:
        """A `Match` a row: in each text, the first passage of each item that it quotes."""
        found = [np.empty((0, len(Match._fields)), np.int64)]
        last_rows = np.full(len(self._texts), -1, np.int64)
        for rows, (tokens, offsets, _), _ in window_batches(texts, _TOKENS):
            sums = scratch("sums", len(tokens) + 1, np.uint64)
            _running_sums(tokens, sums)
            found.append(_scan(sums, offsets, rows.start, last_rows, *self._tables))
        return np.concatenate(found)

    def spell(self, match: Match) -> str:
        """The passage as it stands in the item's normalized text."""
        text, spans = self._spans(match.item)
        last = min(match.start + self._length, len(spans)) - 1
        return text[spans[match.start][0] : spans[last][1]]

    def _spans_of(self, item: int) -> tuple[str, list[tuple[int, int]]]:
        text, spans, end = reference.normalize(self._texts[item]), [], 0
        for token in reference.tokens(text):
            start = text.index(token, end)
            spans.append((start, end := start + len(token)))
        return text, spans


@kernel
def _running_sums(tokens: Array, sums: Array) -> None:
    """So that tokens[i:j] hash to sums[j] - sums[i] * _BASE ** (j - i)."""
    total = sums[0] = u64(0)
    for at in range(len(tokens)):
        total = total * u64(_BASE) + tokens[at]
        sums[at + 1] = total


@inlined
def _bit(openings: Array, opening: Any) -> tuple[Any, Any]:
    return (opening >> u64(20)) & u64(len(openings) - 1), u64(1) << (opening >> u64(58))


@kernel
def _mark(hashes: Array, openings: Array) -> None:
    for at in range(len(hashes)):
        word, bit = _bit(openings, hashes[at])
        openings[word] |= bit


@allocating_kernel
def _scan(
    sums: Array,
    offsets: Array,
    first_row: int,
    last_rows: Array,
    lengths: Array,
    powers: Array,
    openings: Array,
    hashes: Array,
    items: Array,
    starts: Array,
) -> Array:
    found = []
    shortest, power = lengths[0], powers[0]
    for text in range(len(offsets) - 1):
        row, end = first_row + text, offsets[text + 1]
        for at in range(offsets[text], end - shortest + 1):
            word, bit = _bit(openings, sums[at + shortest] - sums[at] * power)
            if not openings[word] & bit:
                continue
            for kind in range(len(lengths)):
                if at + lengths[kind] > end:
                    break
                wanted = sums[at + lengths[kind]] - sums[at] * powers[kind]
                place = np.searchsorted(hashes, wanted)
                if place < len(hashes) and hashes[place] == wanted:
                    item = np.int64(items[place])
                    if last_rows[item] != row:
                        last_rows[item] = row
                        found.append((row, item, starts[place]))
    matches = np.empty((len(found), 3), np.int64)
    for at in range(len(found)):
        matches[at, 0], matches[at, 1], matches[at, 2] = found[at]
    return matches
