"""Texts to MinHash signatures, and signatures to band keys."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from llvmlite import binding, ir
from numba.core import cgutils
from numpy.typing import NDArray

from crawlsift.minhash.sets import number_repeats
from crawlsift.native.buffers import batches, locate, scratch
from crawlsift.native.compiling import kernel
from crawlsift.native.machine import (
    I32,
    I64,
    INT,
    VOID,
    Array,
    Operation,
    copy_bytes,
    i64,
    operation,
    read,
    splat,
    write,
)
from crawlsift.text.options import TextOptions
from crawlsift.text.reference import permutations
from crawlsift.text.shingling import (
    hash_spans,
    normalized_batch,
    window_batches,
    windows_of_nothing,
)

# As many minima as fit in the registers beside their coefficients. More take nearly twice as long.
_WIDE, _NARROW = 64 if binding.get_host_cpu_features().get("avx512f") else 32, 16
_KEYS_AT_ONCE = 1 << 16


class Signed(NamedTuple):
    signatures: NDArray[np.uint32]
    """A row of num_hashes minima for each text; all 2^32 - 1 for one with no shingles."""
    text_hashes: NDArray[np.uint64]
    """XXH3-64 of the normalized text."""
    shingles: NDArray[np.int64]
    """Windows, with repeats: 0 exactly when the text is null or blank."""


def sign(texts: pa.Array, text_options: TextOptions) -> Signed:
    """Sign an Arrow array of strings. One that is not UTF-8 is a CrawlError."""
    count = len(texts)
    signatures = np.empty((count, text_options.num_hashes), np.uint32)
    text_hashes, shingles = np.empty(count, np.uint64), np.empty(count, np.int64)
    coefficients = _coefficients(text_options.seed, text_options.num_hashes)
    minima = scratch("minima", text_options.num_hashes, np.uint32)
    for rows, found, normalized in window_batches(texts, text_options):
        hash_spans(normalized.starts, normalized.ends, text_hashes[rows])
        np.subtract(found.offsets[1:], found.offsets[:-1], out=shingles[rows])
        if text_options.weights == "count":
            number_repeats(found)
        take_minima(found.hashes, found.offsets, coefficients, minima, signatures[rows])
    return Signed(signatures, text_hashes, shingles)


def text_hashes(texts: pa.Array, text_options: TextOptions) -> NDArray[np.uint64]:
    """As `sign` gives them."""
    hashes = np.empty(len(texts), np.uint64)
    for rows, batch in batches(texts):
        bounds, _memory = normalized_batch(batch, text_options)
        hash_spans(bounds[:-1], bounds[1:], hashes[rows])
    return hashes


def hashes_of_signed(texts: pa.Array, text_options: TextOptions) -> NDArray[np.uint64]:
    """The `text_hashes` of those that are not blank."""
    if text_options.uses_plugin:  # which alone knows whether a text has a token
        signed = sign(texts, text_options)
        return signed.text_hashes[signed.shingles > 0]
    hashes = text_hashes(texts, text_options)
    return hashes.compress(hashes != text_hashes(pa.array([""]), text_options)[0])


def compile_signing(text_options: TextOptions) -> None:
    """All but the normalizer."""
    found, minima = (
        windows_of_nothing(text_options),
        scratch("minima", text_options.num_hashes, np.uint32),
    )
    hash_spans(found.tokens, found.tokens, found.hashes)
    coefficients = _coefficients(text_options.seed, text_options.num_hashes)
    take_minima(found.hashes, found.offsets, coefficients, minima, np.empty((0, 1), np.uint32))


def hash_strings(texts: pa.Array) -> NDArray[np.uint64]:
    """XXH3-64 of each text's own bytes. A null hashes as the empty text does."""
    hashes, done = np.empty(len(texts), np.uint64), 0
    for starts, ends, _owner in locate(texts):
        hash_spans(starts, ends, hashes[done:])
        done += len(starts)
    return hashes


def band_keys(signatures: NDArray[np.uint32], bands: int, rows: int) -> NDArray[np.uint64]:
    """A key for each band and signature: XXH3-64 of the band, scaled into the band's own range.

    The keys of band b lie in [b * span, (b + 1) * span), where span is 2**63 // bands.
    """
    signatures = np.ascontiguousarray(signatures, np.uint32)
    count, num_hashes = signatures.shape
    if bands * rows > num_hashes:
        raise ValueError(f"{bands} bands of {rows} rows do not fit in {num_hashes} hashes")
    keys, span = np.empty((bands, count), np.uint64), 2**63 // bands
    band = np.arange(bands)[:, None]
    step = max(_KEYS_AT_ONCE // bands, 1)
    for first in range(0, count, step):
        documents = np.arange(first, min(first + step, count))
        starts = (signatures.ctypes.data + 4 * rows * band + 4 * num_hashes * documents).ravel()
        hashes = np.empty(len(starts), np.uint64)
        hash_spans(starts, starts + 4 * rows, hashes)
        hashes //= np.uint64(-(-(2**64) // span))
        lowest = band.astype(np.uint64) * np.uint64(span)
        np.add(hashes.reshape(bands, -1), lowest, out=keys[:, first : first + step])
    return keys


@lru_cache(maxsize=8)
def _coefficients(seed: int, num_hashes: int) -> Array:
    """The multipliers and the addends, as two rows that fill whole vectors."""
    return np.array(permutations(seed, -(-num_hashes // _NARROW) * _NARROW), np.uint32).T.copy()


def _minima_of(lanes: int) -> Operation:
    """An operation that takes this many minima over a run of hashes, all in registers."""
    vector = ir.VectorType(I32, lanes)

    def emit(builder: Any, out: Any, hashes: Any, count: Any, a_at: Any, b_at: Any) -> None:
        a, b = read(builder, a_at, vector), read(builder, b_at, vector)
        minima = cgutils.alloca_once_value(builder, vector(-1))
        with cgutils.for_range(builder, count) as loop:
            shingle = read(builder, builder.add(hashes, builder.mul(loop.index, I64(8))), I64)
            halves = builder.bitcast(splat(builder, shingle, lanes // 2), vector)
            new, old = builder.add(builder.mul(a, halves), b), builder.load(minima)
            builder.store(builder.select(builder.icmp_unsigned("<", new, old), new, old), minima)
        write(builder, out, builder.load(minima))

    return operation(VOID(INT, INT, INT, INT, INT))(emit)


_wide_minima, _narrow_minima = _minima_of(_WIDE), _minima_of(_NARROW)


@kernel
def take_minima(
    hashes: Array, offsets: Array, coefficients: Array, minima: Array, signatures: Array
) -> None:
    row, padded_row = 4 * signatures.shape[1], 4 * coefficients.shape[1]
    a, out = i64(coefficients.ctypes.data), i64(minima.ctypes.data)
    b, wide_end = a + padded_row, padded_row - padded_row % (4 * _WIDE)
    for text in range(len(signatures)):
        start, count = (
            i64(hashes.ctypes.data) + 8 * offsets[text],
            offsets[text + 1] - offsets[text],
        )
        for at in range(0, wide_end, 4 * _WIDE):
            _wide_minima(out + at, start, count, a + at, b + at)
        for at in range(wide_end, padded_row, 4 * _NARROW):
            _narrow_minima(out + at, start, count, a + at, b + at)
        copy_bytes(i64(signatures.ctypes.data) + row * text, out, row)
