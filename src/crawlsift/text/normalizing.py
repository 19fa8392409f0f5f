"""UTF-8 to normalized UTF-8, in two passes of 64 bytes at a time.

The first folds ASCII as a vector and then overwrites each other character with its entry in a
table, padded to its own length. So output keeps step with input, and can back up when a
combining mark turns out to follow. The second squeezes out the padding and spare spaces.
"""

from typing import Any

from llvmlite import ir

from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.machine import (
    BLOCK,
    I8,
    I32,
    INT,
    VOID,
    Array,
    bytes_within,
    constant,
    copy_bytes,
    count_bits,
    first_bits,
    i64,
    load8,
    load32,
    lowest_bit,
    operation,
    read,
    stack_kilobyte,
    store8,
    store16,
    u64,
    within,
    without_lowest_bit,
    write,
)
from crawlsift.text.segments import (
    LONGEST_MAPPING,
    NO_ROOM,
    lowered_character,
    segment_start,
    standard_segment,
)
from crawlsift.text.unicode import CHANGES, CODE_POINTS, FILLER, Tables
from crawlsift.text.utf8 import all_utf8

SPACE = 32
DONE, NOT_UTF8 = 0, 1
spaces = bytes_within(SPACE, SPACE)
lead_bytes = bytes_within(0xC0, 0xFF)
_fillers = bytes_within(FILLER, FILLER)
_kept_places = constant(
    "kept_places",
    b"".join(bytes(i for i in range(8) if mask >> i & 1).ljust(8, b"\0") for mask in range(257)),
)


@operation(VOID(INT, INT))
def _fold_ascii(builder: Any, target: Any, source: Any) -> None:
    block = read(builder, source, ir.VectorType(I8, BLOCK))
    lowered = builder.or_(block, block.type(32))
    folded = builder.select(within(builder, block, ord("A"), ord("Z")), lowered, block)
    blank = builder.or_(within(builder, block, 9, 13), within(builder, block, 28, 31))
    write(builder, target, builder.select(blank, block.type(SPACE), folded))


@operation(VOID(INT, INT, INT))
def _pick_eight(builder: Any, target: Any, source: Any, places: Any) -> None:
    """target[i] = source[places[i]], in the 16-lane form that LLVM makes one shuffle of."""
    sixteen = ir.VectorType(I8, 16)
    data, order = read(builder, source, sixteen), read(builder, places, sixteen)
    picked = sixteen(None)
    for lane in map(I32, range(16)):
        byte = builder.extract_element(data, builder.extract_element(order, lane))
        picked = builder.insert_element(picked, byte, lane)
    write(builder, target, picked)


@inlined
def short_point(word: int) -> int:
    """The code point of the two bytes of UTF-8 that start a little-endian word."""
    return (word & 0x1F) << 6 | word >> 8 & 63


@inlined
def middle_point(word: int) -> int:
    return (word & 0x0F) << 12 | word >> 2 & 0xFC0 | word >> 16 & 63


@inlined
def long_point(word: int) -> int:
    point = (word & 7) << 18 | word << 4 & 0x3F000 | word >> 10 & 0xFC0 | word >> 24 & 63
    return min(point, CODE_POINTS - 1)


@inlined
def _fold_block(source: int, size: int, out: int, table: int, properties: Any) -> tuple[int, bool]:
    """How many bytes were folded, and whether the character after them needs the full rules."""
    _fold_ascii(out, source)
    leads, done = lead_bytes(source) & first_bits(size), 0
    while leads:
        i = lowest_bit(leads)
        leads = without_lowest_bit(leads)
        word = load32(source + i)
        if not word & 0x20:
            replacement = load32(table + 4 * short_point(word))
            if not replacement:
                return i, True
            store16(out + i, replacement)
            done = i + 2
        elif not word & 0x10:
            replacement = load32(table + 4 * middle_point(word))
            if not replacement:
                return i, True
            store16(out + i, replacement)
            store8(out + i + 2, replacement >> 16)
            done = i + 3
        else:
            if properties[long_point(word)] & CHANGES:
                return i, True
            copy_bytes(out + i, source + i, 4)
            done = i + 4
    return min(max(done, BLOCK), size), False


@inlined
def copy_chosen(out: int, block: int, chosen: Any) -> int:
    """The bytes of a block whose bits are set. Gives their end, and writes up to 16 past that."""
    for part in range(0, BLOCK, 8):
        eight = chosen >> u64(part) & u64(255)
        _pick_eight(out, block + part, _kept_places() + 8 * i64(eight))
        out += count_bits(eight)
    return out


@inlined
def _squeeze(start: int, end: int, out: int) -> int:
    """Copy to `out` without fillers, and with no space first, last or after another."""
    first, space_before = out, u64(1)
    for at in range(start, end, BLOCK):
        blank, padding = spaces(at), _fillers(at)
        after_space = blank << u64(1) | space_before
        # Adding carries each such bit across the run of fillers that it starts.
        carried = padding + (after_space & padding)
        space_before = blank >> u64(63) | u64(carried < padding)
        kept = ~(padding | blank & (after_space | carried)) & first_bits(end - at)
        out = copy_chosen(out, at, kept)
    return out - 1 if out > first and load8(out - 1) == SPACE else out


@kernel
def normalize(
    starts: Array,
    ends: Array,
    lower_only: bool,
    tables: Tables,
    target: Array,
    points: Array,
    bounds: Array,
) -> int:
    """Normalize the texts at addresses starts[i]..ends[i] to bounds[i]..bounds[i + 1].

    These lie in `target`. Gives DONE, NOT_UTF8, or NO_ROOM if `target` or `points`, which is
    scratch, is too small.
    """
    table = i64(tables.replacements.ctypes.data) + lower_only * 4 * tables.replacements.shape[1]
    scratch, room = i64(points.ctypes.data), len(points) // 2
    bounds[0] = i64(target.ctypes.data)
    limit, tail = bounds[0] + len(target) - 4 * BLOCK, stack_kilobyte()
    if not all_utf8(starts, ends):
        return NOT_UTF8
    if room < LONGEST_MAPPING:
        return NO_ROOM
    for text in range(len(starts)):
        start, end = starts[text], ends[text]
        # A block's gap keeps the second pass from writing over what it has yet to read.
        at, out = start, bounds[text] + BLOCK
        while at < end:
            if out > limit:
                return NO_ROOM
            source = at
            if at + BLOCK + 4 > ends[-1]:  # The memory after the last text may not be ours.
                source = tail
                copy_bytes(tail, at, ends[-1] - at)
            done, is_hard = _fold_block(source, end - at, out, table, tables.properties)
            at += done
            out += done
            if is_hard and lower_only:
                at, out = lowered_character(at, start, end, out, scratch, room, tables)
            elif is_hard:
                back = at - segment_start(at, start, end, tables.properties)
                at, out = standard_segment(at - back, end, out - back, limit, scratch, room, tables)
                if out == NO_ROOM:
                    return NO_ROOM
        bounds[text + 1] = _squeeze(bounds[text] + BLOCK, out, bounds[text])
    return DONE
