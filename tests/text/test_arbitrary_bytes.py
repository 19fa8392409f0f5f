"""The text kernels on any bytes at all. Each buffer lies between pages that error when touched."""

import ctypes
import itertools
import mmap
import random

import numpy as np
import pyarrow as pa
import pytest
from xxhash import xxh3_64_intdigest

from crawlsift.errors import CrawlError
from crawlsift.minhash import sets, signing
from crawlsift.native.machine import BLOCK
from crawlsift.text import normalizing, reference, shingling, tokenizing
from crawlsift.text.options import TextOptions
from crawlsift.text.segments import NO_ROOM
from crawlsift.text.unicode import tables

# The densest tokens, those that grow most, and characters that join or vanish.
SOUND = [
    piece.encode() for piece in [*"aA ,é中ßİΣ😀\u0301\u0323\xad\ufdfa\u1161", "a ", "a中", "x" * 40]
]
# Each end of each range of bytes that UTF-8 tells apart.
EDGES = bytes.fromhex("00 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ec ed ee ef f0 f1 f3 f4 f5 ff")
BROKEN = [*(bytes([byte]) for byte in EDGES), b"\xe4\xb8", b"\xf0\x9f\x98", b"\xad", b"\xcc"]
FEATURES = [
    TextOptions(),
    TextOptions(shingle_size=1, weights="count"),
    TextOptions(token_level="char", hash_function="sha1"),
    TextOptions(analyzer="whitespace", shingle_size=2),
    TextOptions(analyzer="code", shingle_size=2),
]


def fenced(count, dtype=np.uint8, side="end"):
    """An array whose start or end touches a page that cannot be read or written."""
    page, size = mmap.PAGESIZE, count * np.dtype(dtype).itemsize
    inside = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    memory[:] = 0xE4
    for fence in memory.ctypes.data, memory.ctypes.data + page + inside:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(page), 0) == 0
    return memory[page + (inside - size if side == "end" else 0) :][:size].view(dtype)


def laid_out(rows, side="end", spare=0):
    """The rows end to end in fenced memory, and their offsets."""
    joined = b"".join(rows)
    memory = fenced(len(joined) + spare, side=side)
    memory[: len(joined)] = np.frombuffer(joined, np.uint8)
    return memory, np.cumsum([0, *map(len, rows)], dtype=np.int64)


def strings(rows, side="end"):
    memory, offsets = laid_out(rows, side)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(memory)]
    return pa.Array.from_buffers(pa.large_string(), len(rows), buffers)


def drawn_rows(draw, pieces):
    """Few kinds of piece at a time, since it is a run of the worst that overflows."""
    some = draw.sample(pieces, draw.choice([1, 2, 3, 8]))
    lengths = draw.choices([0, 1, 5, 31, 64, 200, 3000], k=draw.randint(1, 4))
    return [b"".join(draw.choices(some, k=length)) for length in lengths]


def decodes(data):
    return data.decode(errors="ignore").encode() == data


def normalized(memory, offsets, lower_only, target, points):
    bounds, at = np.empty(len(offsets), np.int64), offsets + memory.ctypes.data
    done = normalizing.normalize(at[:-1], at[1:], lower_only, tables(), target, points, bounds)
    return done, bounds


@pytest.mark.parametrize("side", ["start", "end"])
def test_any_bytes_are_signed_or_refused(side, monkeypatch):
    for module in shingling, sets, signing:
        monkeypatch.setattr(module, "scratch", lambda _, n, kind: fenced(n + 4 * BLOCK, kind, side))
    draw, refused = random.Random(side), 0
    for number in range(400):
        rows = drawn_rows(draw, SOUND + BROKEN if number % 2 else SOUND)
        if number % 20 == 0:
            rows.append(draw.randbytes(500))
        array, text_options = strings(rows, side), draw.choice(FEATURES)
        assert signing.hash_strings(array).tolist() == list(map(xxh3_64_intdigest, rows))
        if all(map(decodes, rows)):
            assert signing.sign(array, text_options).shingles.all() == all(
                reference.normalize(row[:400].decode(errors="ignore"), text_options) for row in rows
            )
            assert set(sets.jaccard(array, array, text_options)) <= {0, 1}
            continue
        refused += 1
        for work in signing.sign, sets.shingle_sets, shingling.windows:
            with pytest.raises(CrawlError, match="not valid UTF-8"):
                work(array, text_options)
    assert 100 < refused < 220


def test_just_what_python_cannot_decode_is_refused():
    """Every two, three and four telling bytes, at the start, the end and across two blocks."""
    draw, tails = random.Random(0), [0x7F, 0x80, 0xBF, 0xC2]
    memory, target, points = fenced(4 * BLOCK), fenced(4096), fenced(2048, np.uint32)
    for size in range(3):
        for head in itertools.product(EDGES, EDGES, *[tails] * size):
            before = draw.choice(
                [0, *range(BLOCK - 4, BLOCK + 1), *range(2 * BLOCK - 4, 2 * BLOCK)]
            )
            text = b"a" * before + bytes(head) + b"a" * draw.choice([0, 0, 1, BLOCK + 5])
            memory[-len(text) :] = np.frombuffer(text, np.uint8)
            offsets = np.array([len(memory) - len(text), len(memory)])
            done, _ = normalized(memory, offsets, False, target, points)
            assert done == (normalizing.DONE if decodes(text) else normalizing.NOT_UTF8), text


def test_a_character_may_not_straddle_two_texts():
    with pytest.raises(CrawlError):
        signing.sign(strings([b"caf\xc3", b"\xa9"]), TextOptions())


def test_the_bytes_behind_a_null_do_not_count():
    _, *buffers = strings([b"oak", b"\xe4", b"elm", b"\xe4"]).buffers()

    def with_validity(bits):
        return pa.Array.from_buffers(pa.large_string(), 4, [pa.py_buffer(bytes([bits])), *buffers])

    assert signing.sign(with_validity(0b0101), TextOptions()).shingles.tolist() == [1, 0, 1, 0]
    for bits in 0b0011, 0b1101:
        with pytest.raises(CrawlError):
            signing.sign(with_validity(bits), TextOptions())


def test_the_normalizer_keeps_to_the_room_that_it_is_given():
    draw, outcomes = random.Random(1), set()
    for _ in range(600):
        rows, lower_only = drawn_rows(draw, SOUND), draw.random() < 0.5
        target = fenced(draw.randrange(2 * sum(map(len, rows)) + 600))
        points = fenced(draw.choice([0, 2, 40, 2048]), np.uint32)
        done, bounds = normalized(*laid_out(rows), lower_only, target, points)
        outcomes.add(done)
        if done == normalizing.DONE and len(rows[-1]) < 300:
            text_options = TextOptions(analyzer="whitespace" if lower_only else "standard")
            last = target[slice(*bounds[-2:] - target.ctypes.data)].tobytes().decode()
            assert last == reference.normalize(rows[-1].decode(), text_options)
    assert outcomes == {normalizing.DONE, NO_ROOM}


@pytest.mark.parametrize("rule", [tokenizing.WORDS, tokenizing.SPACED, tokenizing.CHARACTERS])
def test_the_tokenizer_keeps_to_the_room_that_it_is_given(rule):
    """By itself, with no normalizer in front of it to refuse the bytes."""
    draw, outcomes = random.Random(rule), set()
    for _ in range(600):
        rows = drawn_rows(draw, SOUND + BROKEN)
        memory, offsets = laid_out(rows, spare=2 * BLOCK)
        bounds, counts = offsets + memory.ctypes.data, np.empty(len(rows), np.int64)
        # One of the three may be short, lest another's check hide that its own is missing.
        room = [40 * len(memory), 40 * len(memory), 2 * len(memory)]
        room[draw.randrange(3)] = draw.randrange(len(memory) * draw.choice([1, 4]) // 2)
        buffers = map(fenced, room, [np.uint8, np.uint8, np.int64])
        outcomes.add(
            tokenizing.tokenize(bounds, bounds, rule, 2, tables().properties, *buffers, counts)
        )
    assert outcomes == {True, False}


def test_even_an_empty_text_needs_room_in_the_list():
    bounds, counts = np.zeros(2, np.int64), np.empty(1, np.int64)
    buffers = fenced(4096), fenced(4096), fenced(1, np.int64)
    assert not tokenizing.tokenize(bounds, bounds, 0, 2, tables().properties, *buffers, counts)
