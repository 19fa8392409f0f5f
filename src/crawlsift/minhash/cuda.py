"""Signing on an NVIDIA GPU, bit for bit as `signing.py` does. The kernels are in `signing.cu`.

The processor still normalizes, so that Unicode's rules stay in one place.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.minhash import signing
from crawlsift.minhash.signing import Signed
from crawlsift.native.buffers import batches
from crawlsift.native.machine import Array
from crawlsift.native.xxh3 import SECRET
from crawlsift.text.options import TextOptions
from crawlsift.text.reference import permutations
from crawlsift.text.shingling import hash_spans, normalized_batch, token_rule
from crawlsift.text.tokenizing import CHARACTERS
from crawlsift.text.unicode import tables

_THREADS_IN_A_BLOCK = 256
_WINDOWS_IN_A_PIECE = 512
# The card holds some 25 bytes for each byte of a batch.
_MOST_BYTES_AT_ONCE = 256_000_000
_SAMPLE = [None, "", " ", "a", "?!", "東京tower ﬁn", "x" * 5000, "É " * 9, "a b " * 2000]
# Of each length that XXH3 tells apart.
_SAMPLE += [" ".join(["a" * n] * 7) for n in (*range(1, 50), *range(50, 600, 37))]


def source() -> str:
    text = Path(__file__).with_name("signing.cu").read_text("utf-8")
    return text.replace("SECRET_BYTES", ",".join(map(str, SECRET)))


class Card:
    """The current GPU, through CuPy."""

    def __init__(self) -> None:
        try:
            import cupy
        except ImportError:
            raise UsageError("--device cuda needs CuPy: install crawlsift[cuda].") from None
        try:
            self._module = cupy.RawModule(code=source())
            self._module.compile()
            cupy.arange(2).cumsum()
        except Exception as error:  # of the driver, the compiler or a missing library
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise UsageError(f"--device cuda finds no GPU that it can use: {cause}.") from None
        self.arrays, self.to_host = cupy, cupy.asnumpy

    def call(self, kernel: str, count: int, *arguments: Any) -> None:
        if count:
            given = tuple(np.int64(a) if isinstance(a, int) else a for a in (count, *arguments))
            blocks = -(-count // _THREADS_IN_A_BLOCK)
            self._module.get_function(kernel)((blocks,), (_THREADS_IN_A_BLOCK,), given)


@cache
def checked_card(options: TextOptions) -> Card:
    has_tokens = options.analyzer in ("standard", "whitespace") or options.token_level == "char"
    if not has_tokens or options.hash_function != "xxhash" or options.weights != "set":
        raise UsageError(
            "--device cuda cannot sign with the analyzer code or a plug-in, with sha1, or with "
            "weights=count. Use --device cpu."
        )
    card, sample = Card(), pa.array(_SAMPLE)
    pairs: Any = zip(sign(card, sample, options), signing.sign(sample, options), strict=True)
    if not all(np.array_equal(*pair) for pair in pairs):
        raise CrawlsiftError("This GPU's signatures differ from the processor's. Use --device cpu.")
    return card


def sign(card: Card, texts: pa.Array, options: TextOptions) -> Signed:
    hashes, parts, sizes = (
        np.empty(len(texts), np.uint64),
        [np.empty(0, np.uint8)],
        [np.zeros(1, np.int64)],
    )
    for rows, batch in batches(texts):
        bounds, memory = normalized_batch(batch, options)
        hash_spans(bounds[:-1], bounds[1:], hashes[rows])
        parts.append(
            memory[bounds[0] - memory.ctypes.data : bounds[-1] - memory.ctypes.data].copy()
        )
        sizes.append(np.diff(bounds))
    if (bounds := np.cumsum(np.concatenate(sizes)))[-1] > _MOST_BYTES_AT_ONCE:
        return signing.sign(texts, options)  # a giant among them
    signatures, shingles = _sign_normalized(card, np.concatenate(parts), bounds, options)
    return Signed(signatures, hashes, shingles)


def _sign_normalized(
    card: Card, text: Array, bounds: Array, options: TextOptions
) -> tuple[Array, Array]:
    xp, size, count, rule = card.arrays, len(text), len(bounds) - 1, token_rule(options)
    width, gap = options.shingle_size, int(rule != CHARACTERS)
    text, bounds = xp.asarray(text), xp.asarray(bounds)

    def firsts(counts: Any) -> Any:
        return xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(counts)])

    begins_text, sums = xp.zeros(size + 1, np.uint8), xp.zeros(size + 1, np.int64)
    begins_text[bounds] = 1
    card.call("mark", size, text, begins_text, xp.asarray(tables().properties), rule, sums)
    xp.cumsum(sums, out=sums)
    token_count, joined_size = divmod(int(sums[-1]), 2**32)
    joined, tokens = xp.empty(joined_size + 1, np.uint8), xp.empty(token_count + 1, np.uint32)
    tokens[-1] = joined_size + gap
    card.call("join", size, text, sums, joined, tokens)

    first_tokens = sums[bounds] >> 32
    windows = xp.maximum(xp.diff(first_tokens) - width + 1, 1) * (xp.diff(bounds) > 0)
    first_windows, first_pieces = firsts(windows), firsts(-(-windows // _WINDOWS_IN_A_PIECE))
    hashes = xp.empty(int(first_windows[-1]), np.uint64)
    places = first_windows, first_tokens, tokens, joined, text, bounds
    card.call("hash_windows", len(hashes), count, *places, width, gap, hashes)

    pairs = np.array(permutations(options.seed, options.num_hashes), np.uint32)
    signatures = xp.full((count, options.num_hashes), 2**32 - 1, np.uint32)
    items = int(first_pieces[-1]) * options.num_hashes
    pieces = first_pieces, first_windows, hashes, _WINDOWS_IN_A_PIECE
    card.call(
        "take_minima",
        items,
        count,
        *pieces,
        options.num_hashes,
        *xp.asarray(pairs.T.copy()),
        signatures,
    )
    return card.to_host(signatures), card.to_host(windows)
