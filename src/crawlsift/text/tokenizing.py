"""Normalized texts to tokens, laid end to end so that each window is one run of bytes.

A text's tokens are given as the address of each and then one more, where the next would start.
"""

from typing import Any

from llvmlite import ir

from crawlsift.native.compiling import inlined, kernel
from crawlsift.native.machine import (
    BLOCK,
    I8,
    INT,
    VOID,
    Array,
    bytes_within,
    copy_bytes,
    count_bits,
    first_bits,
    i64,
    lane_mask,
    load8,
    load32,
    lowest_bit,
    operation,
    read,
    splat,
    store8,
    store16,
    store32,
    store64,
    u64,
    within,
    without_lowest_bit,
    write,
)
from crawlsift.text.normalizing import (
    SPACE,
    copy_chosen,
    lead_bytes,
    long_point,
    middle_point,
    short_point,
    spaces,
)
from crawlsift.text.segments import NO_ROOM
from crawlsift.text.unicode import UNSPACED, WORD

WORDS, SPACED, CHARACTERS = range(3)
_STEP, _LISTED_AT_ONCE = 32, 14
# Room is checked once a block, for the most that a block can add. A text adds two entries more.
SPARE_TOKENS = BLOCK + 2
SPARE_BYTES = (BLOCK + 1) * (_STEP + 1)
_PART = ir.VectorType(I8, _STEP)
_word_bytes = bytes_within(WORD, WORD)
_unspaced_leads = bytes_within(UNSPACED, UNSPACED)
_continuations = bytes_within(0x80, 0xBF)
_copy_part = operation(VOID(INT, INT))(lambda b, to, at: write(b, to, read(b, at, _PART)))


@operation(VOID(INT, INT))
def _mark_ascii(builder: Any, marks: Any, source: Any) -> None:
    block = read(builder, source, ir.VectorType(I8, BLOCK))
    letters, digits = (within(builder, block, ord(low), ord(high)) for low, high in ("az", "09"))
    write(
        builder,
        marks,
        builder.select(builder.or_(letters, digits), block.type(WORD), block.type(0)),
    )


@operation(INT(INT, INT))
def _run_length(builder: Any, marks: Any, mark: Any) -> Any:
    """How many of the next bytes equal `mark`, or 64 if all `_STEP` of them do."""
    wanted = splat(builder, builder.trunc(mark, I8), _STEP)
    others = builder.icmp_unsigned("!=", read(builder, marks, _PART), wanted)
    return builder.cttz(lane_mask(builder, others), ir.IntType(1)(0))


@operation(VOID(INT, INT))
def _words_among_spaces(builder: Any, marks: Any, source: Any) -> None:
    """Over a block of marks: the bytes that they mark, and spaces for the others."""
    own, block = (read(builder, at, ir.VectorType(I8, BLOCK)) for at in (marks, source))
    is_word = builder.icmp_unsigned("==", own, own.type(WORD))
    write(builder, marks, builder.select(is_word, block, block.type(SPACE)))


@inlined
def _mark(start: int, size: int, marks: int, properties: Any) -> bool:
    """Mark each byte: 0 between tokens, WORD, or UNSPACED and then UNSPACED | WORD.

    Gives whether any is UNSPACED.
    """
    block = kinds = 0
    while block < size:
        _mark_ascii(marks + block, start + block)
        leads, done = lead_bytes(start + block) & first_bits(size - block), 0
        while leads:
            i = block + lowest_bit(leads)
            leads = without_lowest_bit(leads)
            word = load32(start + i)
            if not word & 0x20:
                store16(marks + i, (properties[short_point(word)] & WORD) * 0x0101)
                done = i + 2
                continue
            if not word & 0x10:
                kind, done = properties[middle_point(word)] & (WORD | UNSPACED), i + 3
            else:
                kind, done = properties[long_point(word)] & (WORD | UNSPACED), i + 4
            kinds |= kind
            rest = (kind | kind >> 1) * 0x0101
            store8(marks + i, kind)
            store16(marks + i + 1, rest)
            store8(marks + done - 1, rest)
        block = max(done, block + BLOCK)
    store32(marks + size, 0)
    return kinds & UNSPACED != 0


@inlined
def _join_spaced_words(
    start: int, size: int, marks: int, out: int, out_limit: int, listed: int, list_limit: int
) -> tuple[int, int]:
    """As `_join_words`, a block at a time, where each token has a byte after it to be its space."""
    word_before = u64(0)
    for block in range(0, size + 1, BLOCK):
        if out > out_limit or listed > list_limit:
            return out, NO_ROOM
        words = _word_bytes(marks + block) & first_bits(size - block)
        follows = words << u64(1) | word_before
        word_before = words >> u64(63)
        firsts, kept, at = words & ~follows, words | follows, listed
        listed += 8 * count_bits(firsts)
        while at < listed:
            for _ in range(_LISTED_AT_ONCE):  # a loop that ends on time is mispredicted
                store64(at, out + count_bits(kept & (firsts - u64(1)) & ~firsts))
                firsts, at = without_lowest_bit(firsts), at + 8
        _words_among_spaces(marks + block, start + block)
        out = copy_chosen(out, marks + block, kept)
    return out, listed


@inlined
def _join_words(
    start: int, size: int, marks: int, out: int, out_limit: int, listed: int, list_limit: int
) -> tuple[int, int]:
    """Copy the marked tokens to `out` with a space after each, and list where they went."""
    word_before = u64(0)
    for block in range(0, size, BLOCK):
        if out > out_limit or listed > list_limit:
            return out, NO_ROOM
        words = _word_bytes(marks + block)
        firsts = words & ~(words << u64(1) | word_before) | _unspaced_leads(marks + block)
        firsts &= first_bits(size - block)
        word_before = words >> u64(63)
        while firsts:
            i = block + lowest_bit(firsts)
            firsts = without_lowest_bit(firsts)
            length = 1 + _run_length(marks + i + 1, load8(marks + i) | WORD)
            _copy_part(out, start + i)
            if length > _STEP:
                length = _STEP
                while load8(marks + i + length) == WORD:
                    length += 1
                if out + length > out_limit:
                    return out, NO_ROOM
                copy_bytes(out, start + i, length)
            store64(listed, out)
            store8(out + length, SPACE)
            listed += 8
            out += length + 1
    return out, listed


@inlined
def _list_in_place(start: int, end: int, by_character: bool, listed: int, limit: int) -> int:
    space_before = u64(1)
    for at in range(start, end, BLOCK):
        if listed > limit:
            return NO_ROOM
        blank = spaces(at)
        firsts = ~_continuations(at) if by_character else blank << u64(1) | space_before
        firsts &= first_bits(end - at)
        space_before = blank >> u64(63)
        while firsts:
            store64(listed, at + lowest_bit(firsts))
            firsts = without_lowest_bit(firsts)
            listed += 8
    return listed


@kernel
def tokenize(
    texts: Array,
    to_cut: Array,
    rule: int,
    shingle_size: int,
    properties: Array,
    marks: Array,
    joined: Array,
    tokens: Array,
    counts: Array,
) -> bool:
    """List the tokens of each text in `tokens`, and count them in `counts`.

    `texts` bounds the normalized texts, and `to_cut` the same or a plug-in's tokens. A text of
    too few tokens for a window is listed as one token, the whole of it, and a blank one not at
    all. `marks` is scratch, and `joined` receives the tokens that have to be moved.

    False means that one of the three is too small. Whatever the bytes, none is overrun.
    """
    listed, out = i64(tokens.ctypes.data), i64(joined.ctypes.data)
    list_limit, out_limit = (
        listed + 8 * (len(tokens) - SPARE_TOKENS),
        out + len(joined) - SPARE_BYTES,
    )
    gap, marked = rule != CHARACTERS, i64(marks.ctypes.data)
    for text in range(len(counts)):
        start, end, first = to_cut[text], to_cut[text + 1], listed
        size = end - start
        if listed > list_limit or (rule == WORDS and size + 2 * BLOCK > len(marks)):
            return False
        if rule != WORDS:
            listed = _list_in_place(start, end, rule == CHARACTERS, listed, list_limit)
        elif _mark(start, size, marked, properties):
            out, listed = _join_words(start, size, marked, out, out_limit, listed, list_limit)
        else:
            out, listed = _join_spaced_words(
                start, size, marked, out, out_limit, listed, list_limit
            )
        if listed == NO_ROOM:
            return False
        store64(listed, out if rule == WORDS else end + gap)
        counts[text] = (listed - first) >> 3
        if counts[text] >= shingle_size:
            listed += 8
        elif texts[text + 1] > texts[text]:
            store64(first, texts[text])
            store64(first + 8, texts[text + 1] + gap)
            listed = first + 16
        else:
            listed = first
    return True
