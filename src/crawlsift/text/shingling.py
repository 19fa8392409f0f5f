"""Texts to the hashes of their windows, in order: the road that signatures and sets share."""

from collections.abc import Iterator
from ctypes import string_at
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.errors import CrawlError
from crawlsift.native import buffers
from crawlsift.native.buffers import Texts, scratch
from crawlsift.native.compiling import kernel
from crawlsift.native.machine import BLOCK, Array, i64, load64, store64
from crawlsift.native.sha1 import sha1
from crawlsift.native.xxh3 import xxh3
from crawlsift.text import tokenizing
from crawlsift.text.normalizing import DONE, NOT_UTF8, normalize
from crawlsift.text.options import TextOptions, plugin_tokenizer
from crawlsift.text.unicode import tables

_LONGER_THAN_ANY_TEXT = 1 << 60
_NOT_UTF8 = "A text is not valid UTF-8. Fix it, or leave its row out."


class Windows(NamedTuple):
    """Text i has the windows hashes[offsets[i]:offsets[i + 1]], in order and with repeats.

    Its window j spans `reference.tokens(...)[j : j + shingle_size]`. If tokens[i], its number
    of tokens, is under shingle_size, it has one window instead, or none if it is blank.
    """

    hashes: NDArray[np.uint64]
    offsets: NDArray[np.int64]
    tokens: NDArray[np.int64]


class Batch(NamedTuple):
    """Some rows' windows, and the bounds of their normalized texts, both in scratch space."""

    rows: slice
    windows: Windows
    normalized: Texts


def windows(texts: pa.Array, text_options: TextOptions) -> Windows:
    """The hash of every window of every text. `text_options.weights` plays no part."""
    hashes = [np.empty(0, np.uint64)]
    offsets, tokens = np.zeros(len(texts) + 1, np.int64), np.empty(len(texts), np.int64)
    for rows, found, _ in window_batches(texts, text_options):
        hashes.append(found.hashes.copy())
        offsets[1:][rows] = offsets[rows.start] + found.offsets[1:]
        tokens[rows] = found.tokens
    return Windows(np.concatenate(hashes), offsets, tokens)


def window_batches(texts: pa.Array, text_options: TextOptions) -> Iterator[Batch]:
    """The windows, a batch at a time. Each batch overwrites the one before."""
    for rows, batch in buffers.batches(texts):
        bounds, memory = normalized_batch(batch, text_options)
        yield Batch(rows, _windows(bounds, text_options), Texts(bounds[:-1], bounds[1:], memory))


def windows_of_nothing(text_options: TextOptions) -> Windows:
    return _windows(np.zeros(1, np.int64), text_options)


@kernel
def hash_spans(starts: Array, ends: Array, hashes: Array) -> None:
    for i in range(len(starts)):
        hashes[i] = xxh3(starts[i], ends[i] - starts[i])


def normalized_batch(batch: Texts, text_options: TextOptions) -> tuple[Array, Array]:
    """The addresses that bound the normalized texts, and the scratch space that they lie in."""
    if text_options.analyzer == "code":
        from crawlsift.text.code import normalized

        if (made := normalized(batch)) is None:
            raise CrawlError(_NOT_UTF8)
        return made
    bounds = np.empty(len(batch.starts) + 1, np.int64)
    lower_only = text_options.analyzer == "whitespace"
    room, longest_segment = int(batch.ends[-1] - batch.starts[0]) * 9 // 8 + 16 * BLOCK, 1024
    while True:
        target = scratch("normalized", room, np.uint8)
        points = scratch("points", 2 * longest_segment, np.uint32)
        outcome = normalize(batch.starts, batch.ends, lower_only, tables(), target, points, bounds)
        if outcome == DONE:
            return bounds, target
        if outcome == NOT_UTF8:
            raise CrawlError(_NOT_UTF8)
        room *= 3
        longest_segment = room // 4


def _plugin_tokens(bounds: Array, analyzer: str) -> tuple[Array, Array]:
    """The bounds of each text's tokens with a space between them, and the memory they are in."""
    tokenize, addresses = plugin_tokenizer(analyzer), bounds.tolist()
    texts = (string_at(a, b - a).decode() for a, b in pairwise(addresses))
    joined = [" ".join(tokenize(text)).encode() if text else b"" for text in texts]
    memory = np.frombuffer(b"".join([*joined, bytes(2 * BLOCK)]), np.uint8)
    return np.cumsum([memory.ctypes.data, *map(len, joined)], dtype=np.int64), memory


def token_rule(text_options: TextOptions) -> int:
    if text_options.token_level == "char":
        return tokenizing.CHARACTERS
    return tokenizing.WORDS if text_options.analyzer == "standard" else tokenizing.SPACED


def _windows(bounds: Array, text_options: TextOptions) -> Windows:
    count, width = len(bounds) - 1, min(text_options.shingle_size, _LONGER_THAN_ANY_TEXT)
    to_cut, _memory, rule = bounds, None, token_rule(text_options)
    if rule == tokenizing.SPACED and text_options.analyzer == "code":
        from crawlsift.text.code import spaced_tokens

        to_cut, _memory = spaced_tokens(bounds)
    elif rule == tokenizing.SPACED and text_options.uses_plugin:
        to_cut, _memory = _plugin_tokens(bounds, text_options.analyzer)
    size = int(to_cut[-1] - to_cut[0])
    moved = size if rule == tokenizing.WORDS else 0
    # Tokens are densest as one letter and a space, and grow most as a letter and a Han character.
    most_tokens = size if rule == tokenizing.CHARACTERS else size // 2
    tokens = scratch("tokens", most_tokens + 2 * count + tokenizing.SPARE_TOKENS, np.int64)
    joined = scratch("joined", moved * 3 // 2 + count + tokenizing.SPARE_BYTES, np.uint8)
    marks = scratch("marks", moved, np.uint8)
    counts, offsets = np.empty(count, np.int64), np.empty(count + 1, np.int64)
    properties = tables().properties
    if not tokenizing.tokenize(
        bounds, to_cut, rule, width, properties, marks, joined, tokens, counts
    ):
        raise RuntimeError("The texts have more tokens than normalized UTF-8 can.")
    gap, use_sha1 = int(rule != tokenizing.CHARACTERS), text_options.hash_function == "sha1" or None
    _hash_windows(bounds, tokens, counts, width, gap, use_sha1, offsets)
    return Windows(tokens[: offsets[-1]].view(np.uint64), offsets, counts)


@kernel
def _hash_windows(
    texts: Array,
    tokens: Array,
    counts: Array,
    width: int,
    gap: int,
    use_sha1: bool | None,
    offsets: Array,
) -> None:
    """Write each window's hash over the list of tokens, behind the part still to be read.

    numba drops a branch on an argument that is None, so SHA-1 is compiled only when used.
    """
    listed = out = first = i64(tokens.ctypes.data)
    offsets[0] = 0
    for text in range(len(counts)):
        if texts[text + 1] > texts[text]:
            count, reach = (counts[text], width) if counts[text] >= width else (1, 1)
            for at in range(listed, listed + 8 * (count - reach + 1), 8):
                start, end = i64(load64(at)), i64(load64(at + 8 * reach)) - gap
                if use_sha1 is None:
                    store64(out, xxh3(start, end - start))
                else:
                    store64(out, sha1(start, end - start))
                out += 8
            listed += 8 * (count + 1)
        offsets[text + 1] = (out - first) >> 3
