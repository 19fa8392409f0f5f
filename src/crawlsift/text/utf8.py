"""Whether bytes are UTF-8. The text kernels step by the length that a lead byte claims."""

from functools import reduce
from typing import Any

from llvmlite import ir

from crawlsift.native.compiling import helper, inlined
from crawlsift.native.machine import (
    BLOCK,
    I8,
    INT,
    UINT,
    Array,
    bytes_within,
    copy_bytes,
    fill_bytes,
    lane_mask,
    load8,
    operation,
    read,
    stack_kilobyte,
    within,
)

_LOOK_BACK = 3
_not_ascii = bytes_within(0x80, 0xFF)
# After these leads, such a byte would spell a character too long, a surrogate or one past U+10FFFF.
_BARRED_AFTER = {0xE0: (0x80, 0x9F), 0xED: (0xA0, 0xBF), 0xF0: (0x80, 0x8F), 0xF4: (0x90, 0xBF)}


@operation(UINT(INT))
def _wrong_bytes(builder: Any, address: Any) -> Any:
    """A bit for each byte of a block that may not follow the three bytes before it."""
    own, *before = (
        read(builder, builder.sub(address, address.type(back)), ir.VectorType(I8, BLOCK))
        for back in range(_LOOK_BACK + 1)
    )
    leads = zip(before, (0xC0, 0xE0, 0xF0), strict=True)
    awaited = reduce(builder.or_, (within(builder, block, low, 0xFF) for block, low in leads))
    errors = [
        builder.xor(awaited, within(builder, own, 0x80, 0xBF)),
        within(builder, own, 0xC0, 0xC1),
        within(builder, own, 0xF5, 0xFF),
        *(
            builder.and_(within(builder, before[0], lead, lead), within(builder, own, *barred))
            for lead, barred in _BARRED_AFTER.items()
        ),
    ]
    return lane_mask(builder, reduce(builder.or_, errors))


@helper
def _is_utf8(start: int, end: int) -> bool:
    """Reads nothing outside start..end: the first and the last block are copied among zeros."""
    padded, at = stack_kilobyte() + BLOCK, start
    while at <= end:
        if start < at <= end - BLOCK:
            # The bytes before count too: they may have left a character unfinished.
            if _not_ascii(at) | _not_ascii(at - _LOOK_BACK) and _wrong_bytes(at):
                return False
        else:
            back = min(at - start, _LOOK_BACK)
            fill_bytes(padded - BLOCK, 0, 2 * BLOCK)
            copy_bytes(padded - back, at - back, back + min(end - at, BLOCK))
            if _wrong_bytes(padded):
                return False
        at += BLOCK
    return True


@inlined
def all_utf8(starts: Array, ends: Array) -> bool:
    """Texts that lie end to end are checked as one, and none may begin within a character."""
    first = 0
    for text in range(len(starts)):
        if starts[text] < ends[text] and load8(starts[text]) & 0xC0 == 0x80:
            return False
        if text + 1 == len(starts) or starts[text + 1] != ends[text]:
            if not _is_utf8(starts[first], ends[text]):
                return False
            first = text + 1
    return True
