"""Normalization in full, for the few characters that a table cannot replace one by one.

A segment is a character with those after it that may compose or change places with it. It is
worked on as 32-bit code points, in two buffers of `room` each that take turns as the target.
"""

from typing import Any

from crawlsift.native.compiling import helper, inlined
from crawlsift.native.machine import copy_bytes, i64, load8, load32, store8, store32
from crawlsift.text.unicode import (
    CASE_IGNORABLE,
    CASED,
    CODE_POINTS,
    DECOMPOSED,
    FOLDED,
    FORMAT,
    JOINS,
    LENGTH_BITS,
    LOWERED,
    Tables,
)

NO_ROOM = -1
LONGEST_MAPPING = 18
_CAPITAL_SIGMA, _FINAL_SIGMA = 0x3A3, 0x3C2
_POINT_MASK = (1 << 21) - 1


@inlined
def decode(at: int, end: int) -> tuple[int, int]:
    """The code point at an address, and the address after it."""
    point = load8(at)
    if point < 0xC0:
        return point, at + 1
    size = 2 + (point >= 0xE0) + (point >= 0xF0)
    point &= 0x7F >> size
    after = min(at + size, end)
    for following in range(at + 1, after):
        point = point << 6 | load8(following) & 63
    return min(point, CODE_POINTS - 1), after


@helper
def _previous(at: int, start: int) -> int:
    at -= 1
    while at > start and load8(at) & 0xC0 == 0x80:
        at -= 1
    return at


@inlined
def _encode(points: int, count: int, out: int) -> int:
    for i in range(count):
        point = load32(points + 4 * i)
        more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
        store8(out, point >> 6 * more | (0xFF80 >> more if more else 0))
        for k in range(1, more + 1):
            store8(out + k, 0x80 | point >> 6 * (more - k) & 63)
        out += more + 1
    return out


@inlined
def _any_folds(points: int, count: int, tables: Tables) -> bool:
    entries = 0
    for i in range(count):
        entries |= tables.mappings[FOLDED, load32(points + 4 * i)]
    return entries != 0


@inlined
def _map(source: int, count: int, target: int, room: int, row: int, tables: Tables) -> int:
    used = 0
    for i in range(count):
        if used + LONGEST_MAPPING > room:
            return NO_ROOM
        point = load32(source + 4 * i)
        entry = i64(tables.mappings[row, point])
        if entry == 0:
            store32(target + 4 * used, point)
            used += 1
        for k in range(entry & (1 << LENGTH_BITS) - 1):
            store32(target + 4 * used, tables.mapped[(entry >> LENGTH_BITS) + k])
            used += 1
    return used


@inlined
def _reorder(points: int, count: int, spare: int, classes: Any) -> None:
    """Sort each run of marks by class, stably: a pass for each class in it, so never quadratic."""
    start, end = points, points + 4 * count
    while start < end:
        stop = start
        while stop < end and classes[load32(stop)]:
            stop += 4
        if stop - start > 4:
            out, wanted = spare, 0
            while wanted < 256:
                next_wanted = 256
                for at in range(start, stop, 4):
                    found = i64(classes[load32(at)])
                    if found == wanted:
                        store32(out, load32(at))
                        out += 4
                    elif wanted < found < next_wanted:
                        next_wanted = found
                wanted = next_wanted
            copy_bytes(start, spare, stop - start)
        start = stop + 4


@inlined
def _composite(first: int, second: int, pairs: Any) -> int:
    """What two code points compose to, or 0."""
    if 0x1100 <= first < 0x1113 and 0x1161 <= second < 0x1176:
        return 0xAC00 + ((first - 0x1100) * 21 + second - 0x1161) * 28
    if 0xAC00 <= first < 0xD7A4 and (first - 0xAC00) % 28 == 0 and 0x11A8 <= second < 0x11C3:
        return first + second - 0x11A7
    wanted, low, count = first << 21 | second, 0, len(pairs)
    while count > 1:
        half = count >> 1
        low += half if pairs[low + half] >> 21 <= wanted else 0
        count -= half
    return pairs[low] & _POINT_MASK if pairs[low] >> 21 == wanted else 0


@inlined
def _compose(points: int, count: int, tables: Tables) -> int:
    starter, used, last_class = -1, 0, -1
    for i in range(count):
        point = load32(points + 4 * i)
        own_class = i64(tables.combining_classes[point])
        if starter >= 0 and last_class < own_class and tables.properties[point] & JOINS:
            composite = _composite(load32(points + 4 * starter), point, tables.pairs)
            if composite:
                store32(points + 4 * starter, composite)
                continue
        last_class = own_class
        if own_class == 0:
            starter, last_class = used, -1
        store32(points + 4 * used, point)
        used += 1
    return used


@inlined
def segment_start(at: int, start: int, end: int, properties: Any) -> int:
    while at > start and properties[decode(at, end)[0]] & (JOINS | FORMAT):
        at = _previous(at, start)
    return at


@inlined
def standard_segment(
    at: int, end: int, out: int, out_end: int, points: int, room: int, tables: Tables
) -> tuple[int, int]:
    """Drop format characters, NFKC, fold, NFKC. Gives where input and output go on."""
    spare, count, start = points + 4 * room, i64(0), at
    while at < end:
        point, after = decode(at, end)
        if at > start and not tables.properties[point] & (JOINS | FORMAT):
            break
        if count == room:
            return at, NO_ROOM
        store32(points + 4 * count, point)
        count += not tables.properties[point] & FORMAT
        at = after
    for step in range(3):
        count = _map(points, count, spare, room, FOLDED if step == 1 else DECOMPOSED, tables)
        if count == NO_ROOM or out + 4 * count > out_end:
            return at, NO_ROOM
        points, spare = spare, points
        if step != 1:
            _reorder(points, count, spare, tables.combining_classes)
            count = _compose(points, count, tables)
            if not _any_folds(points, count, tables):
                break
    return at, _encode(points, count, out)


@helper
def _ends_a_word(at: int, start: int, end: int, properties: Any) -> bool:
    before = after = CASE_IGNORABLE
    ahead = decode(at, end)[1]
    while at > start and before & CASE_IGNORABLE:
        at = _previous(at, start)
        before = i64(properties[decode(at, end)[0]])
    while ahead < end and after & CASE_IGNORABLE:
        point, ahead = decode(ahead, end)
        after = i64(properties[point])
    return before & CASED != 0 and after & CASED == 0


@helper
def lowered_character(
    at: int, start: int, end: int, out: int, points: int, room: int, tables: Tables
) -> tuple[int, int]:
    """Lower one character as `str.lower` does. Gives where input and output go on."""
    point, after = decode(at, end)
    if point == _CAPITAL_SIGMA and _ends_a_word(at, start, end, tables.properties):
        point = _FINAL_SIGMA
    store32(points, point)
    count = _map(points, i64(1), points + 4, room, i64(LOWERED), tables)
    return after, _encode(points + 4, count, out)
