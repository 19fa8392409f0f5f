"""The analyzer `code`, in which case counts and each symbol is a token.

It has kernels of its own, so that the other analyzers neither compile nor test for it.
"""

import numpy as np

from crawlsift.native.buffers import Texts, scratch
from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.machine import Array, constant, copy_bytes, i64, load8, store8
from crawlsift.text.normalizing import SPACE
from crawlsift.text.segments import decode
from crawlsift.text.unicode import FORMAT, WORD, tables
from crawlsift.text.utf8 import all_utf8

_BLANK, _IN_WORD, _ALONE = range(3)
_ascii_kinds = constant(
    "code_kinds",
    bytes(
        _BLANK if c.isspace() else _IN_WORD if c.isalnum() or c == "_" else _ALONE
        for c in map(chr, range(0x80))
    ),
)


def normalized(batch: Texts) -> tuple[Array, Array] | None:
    """The bounds of the normalized texts and the memory they are in, or None if not UTF-8."""
    bounds = np.empty(len(batch.starts) + 1, np.int64)
    target = scratch("normalized", int(batch.ends[-1] - batch.starts[0]), np.uint8)
    lowered = tables().replacements[1]
    is_utf8 = _normalize(batch.starts, batch.ends, tables().properties, lowered, target, bounds)
    return (bounds, target) if is_utf8 else None


def spaced_tokens(bounds: Array) -> tuple[Array, Array]:
    """The bounds of each text's tokens with a space between them, and the memory they are in."""
    spaced = np.empty_like(bounds)
    target = scratch("spaced", 2 * int(bounds[-1] - bounds[0]), np.uint8)
    _space_out(bounds, tables().properties, target, spaced)
    return spaced, target


@inlined
def _without_last_space(start: int, end: int) -> int:
    return end - 1 if end > start and load8(end - 1) == SPACE else end


@kernel
def _normalize(
    starts: Array, ends: Array, properties: Array, lowered: Array, target: Array, bounds: Array
) -> bool:
    if not all_utf8(starts, ends):
        return False
    bounds[0] = i64(target.ctypes.data)
    for text in range(len(starts)):
        at, end, out, blank_before = starts[text], ends[text], bounds[text], True
        while at < end:
            point, after = decode(at, end)
            if point < 0x80:  # with no branch, which spaces would mispredict
                blank = load8(_ascii_kinds() + point) == _BLANK
                store8(out, SPACE if blank else point)
                out, blank_before = out + 1 - (blank & blank_before), blank
            elif point < len(lowered) and lowered[point] & 0xFF == SPACE:
                store8(out, SPACE)
                out, blank_before = out + 1 - blank_before, True
            elif not properties[point] & FORMAT:
                copy_bytes(out, at, after - at)
                out, blank_before = out + after - at, False
            at = after
        bounds[text + 1] = _without_last_space(bounds[text], out)
    return True


@kernel
def _space_out(texts: Array, properties: Array, target: Array, bounds: Array) -> None:
    bounds[0] = i64(target.ctypes.data)
    for text in range(len(texts) - 1):
        at, end, out, before = texts[text], texts[text + 1], bounds[text], i64(_BLANK)
        while at < end:
            point, after = decode(at, end)
            if point < 0x80:
                kind = load8(_ascii_kinds() + point)
            else:
                kind = _IN_WORD if properties[point] & WORD else _ALONE
            store8(out, SPACE)
            out += kind * before > _IN_WORD  # neither is a space, and one stands alone
            store8(out, point)
            if point >= 0x80:
                copy_bytes(out, at, after - at)
            at, out, before = after, out + after - at, kind
        bounds[text + 1] = out
