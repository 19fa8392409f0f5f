"""Units to hashes and places. The hashes are stored, and so are frozen."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from crawlsift.native.buffers import scratch
from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.machine import Array, high_product, i64, u64
from crawlsift.native.xxh3 import xxh3
from crawlsift.pipeline.trim.units import Units, lines_of, tokens_of, widen

_PRIME = 2**61 - 1
_BASES = 0x0B50_4F33_3F9D_E648, 0x1BB6_7AE8_584C_AA73  # arbitrary, and under the prime
_WIDE_LISTS = "keys", "places", "links"


class Occurrences(NamedTuple):
    """Units by their hashes, each with its place."""

    keys: Array
    """A hash that is not negative, by which units are sorted and shared out."""
    checks: Array
    """32 bits more. With the keys alone, two of a few billion units would pass for the same."""
    places: Array

    @classmethod
    def empty(cls, count: int) -> "Occurrences":
        return cls(np.empty(count, np.int64), np.empty(count, np.int32), np.empty(count, np.int64))

    @classmethod
    def of_bytes(cls, data: bytes) -> "Occurrences":
        """Of columns that were written end to end."""
        count = len(data) // 20
        keys, checks = np.frombuffer(data, np.int64, count), np.frombuffer(data, np.int32)
        return cls(
            keys, checks[2 * count : 3 * count], np.frombuffer(data, np.int64, count, 12 * count)
        )

    def part(self, start: int, stop: int) -> "Occurrences":
        return Occurrences(*(column[start:stop] for column in self))

    def fill(self, start: int, columns: Any) -> None:
        for own, values in zip(self, columns, strict=True):
            own[start : start + len(values)] = values


def occurrences_of(
    texts: pa.Array, ranks: Array, width: int | None, offset_bits: int
) -> Occurrences:
    """Of each stretch of `width` tokens, or for None of each line; in scratch space."""
    units = lines_of(texts) if width is None else tokens_of(texts)
    keys, places, links = (scratch(f"unit_{n}", units.total, np.int64) for n in _WIDE_LISTS)
    out = Occurrences(keys, scratch("unit_checks", units.total, np.int32), places)
    if width is None:
        _hash_lines(units, out)
    else:
        first_power, second_power = (pow(base, width - 1, _PRIME) for base in _BASES)
        _hash_ngrams(units, width, first_power, second_power, links, out)
        widen(units, width)
    _place(units, ranks, offset_bits, out.places)
    return out.part(0, units.total)


@kernel
def _hash_lines(lines: Units, out: Occurrences) -> None:
    for line in range(lines.bounds[-1]):
        at = i64(lines.data.ctypes.data) + lines.starts[line]
        size = i64(lines.ends[line] - lines.starts[line])
        out.keys[line] = xxh3(at, size) >> u64(1)
        out.checks[line] = xxh3(at + 1, max(size - 1, 0))


@inlined
def _reduced(number: int) -> int:
    """Modulo the prime, for a number that is not negative."""
    folded = (number & _PRIME) + (number >> 61)
    return folded - _PRIME if folded >= _PRIME else folded


@inlined
def _times(a: int, b: int) -> int:
    """Congruent to the product of two reduced numbers, and under twice the prime."""
    return int((i64(u64(a) * u64(b)) & _PRIME) + high_product(a << 3, b))


@kernel
def _hash_ngrams(
    tokens: Units, width: int, first_power: int, second_power: int, links: Array, out: Occurrences
) -> None:
    """Two rolling polynomials, so that the time does not depend on `width`.

    Their coefficients are the hashes of a stretch's *links*, each a token with the white space
    after it, and then the hash of its last token alone.
    """
    address, count = i64(tokens.data.ctypes.data), 0
    for text in range(len(tokens.bounds) - 1):
        first, last = tokens.bounds[text], tokens.bounds[text + 1]
        one = other = 0  # of the links so far, up to width - 1 of them
        for token in range(first, last if last - first >= width else first):
            start, end = i64(tokens.starts[u64(token)]), i64(tokens.ends[u64(token)])
            own = i64(xxh3(address + start, end - start) >> u64(3))
            gap = tokens.starts[u64(token + 1)] - end if token + 1 < last else 0
            links[u64(token)] = _reduced(own + i64(xxh3(address + end, gap) >> u64(4)))
            one, other = _times(one, _BASES[0]), _times(other, _BASES[1])
            leaving = 0
            if token - first >= width - 1:
                out.keys[u64(count)] = _reduced(one + own) << 2
                out.checks[u64(count)] = _reduced(other + own)
                count, leaving = count + 1, links[u64(token - width + 1)]
            one += links[u64(token)] + _PRIME - _reduced(_times(leaving, first_power))
            other += links[u64(token)] + _PRIME - _reduced(_times(leaving, second_power))
            one, other = _reduced(one), _reduced(other)


@kernel
def _place(units: Units, ranks: Array, offset_bits: int, places: Array) -> None:
    for text in range(len(ranks)):
        for unit in range(units.bounds[text], units.bounds[text + 1]):
            places[u64(unit)] = ranks[text] << offset_bits | units.characters[u64(unit)]
