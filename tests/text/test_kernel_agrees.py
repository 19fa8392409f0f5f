"""The kernels against the reference, bit for bit, and the reference against the referee."""

import ctypes
import mmap
import random
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from comma_plugin import plugin_folder  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st
from xxhash import xxh3_64_intdigest

from bench import referee
from crawlsift.minhash.sets import jaccard, shingle_sets
from crawlsift.minhash.signing import hash_strings, sign
from crawlsift.native import buffers
from crawlsift.text import reference, unicode
from crawlsift.text.options import TextOptions
from crawlsift.text.shingling import windows

CUTS = [
    ("word", "standard"),
    ("char", "standard"),
    ("word", "whitespace"),
    ("char", "whitespace"),
    ("word", "code"),
    ("char", "code"),
    ("word", "commas"),
]
# Each piece has a rule of its own, or a different length once normalized.
TRICKY = [
    *"aeAE1_+ ,.\n\t\x00\x1c\x85\xa0\u2003\u3000\u200b\u200d\xad\ufeff",
    *"\u0301\u0323\u0308\u0345\u0344\u0307\u0327\u0f73\u3099\uff9e\u09be\u09c7\u0e33\u0e48",
    *"\u1100\u1161\u11a8가각ㄱㅏéßẞİıſǅΣσςΑᾳᾼΐЯйȺ中文かｶーไ，Ａ…™½ﬃ\ufdfa´'😀𝐀𐐀𠀀",
    *"\U0001d15e\U000e0041\U0001e030\U00010efd\U00011f41\U0010ffff",
    *("word ", "x" * 31, "y" * 62, " " * 63, "\u200b" * 22),
]
pieces = st.sampled_from(TRICKY) | st.characters(codec="utf-8")
texts = st.lists(st.none() | st.lists(pieces, max_size=60).map("".join), max_size=5)
properties = settings(max_examples=40, deadline=None, derandomize=True, database=None)
on_unicode_14 = pytest.mark.skipif(
    unicodedata.unidata_version != "14.0.0", reason="compares with this Python's own Unicode"
)


def split(values, offsets):
    return [values[a:b].tolist() for a, b in pairwise(offsets)]


def assert_same_windows(rows, text_options, array=None):
    found = windows(pa.array(rows, pa.string()) if array is None else array, text_options)
    for text, hashes, count in zip(rows, split(*found[:2]), found.tokens, strict=True):
        normalized = reference.normalize(text, text_options)
        shingles = reference.shingles(normalized, text_options)
        assert hashes == [reference.shingle_hash(s, text_options) for s in shingles], ascii(text)
        assert count == len(reference.tokens(normalized, text_options))


def assert_same_normalized(rows, text_options):
    hashes = sign(pa.array(rows), text_options).text_hashes.tolist()
    for text, found in zip(rows, hashes, strict=True):
        assert found == xxh3_64_intdigest(reference.normalize(text, text_options).encode()), ascii(
            text
        )


@pytest.mark.parametrize(("token_level", "analyzer"), CUTS)
@properties
@given(
    rows=texts,
    rest=st.fixed_dictionaries(
        {
            "shingle_size": st.sampled_from([1, 2, 5, 24, 10**30]),
            "weights": st.sampled_from(["set", "count"]),
            "hash_function": st.sampled_from(["xxhash", "sha1"]),
            "num_hashes": st.sampled_from([1, 10, 81, 128]),
            "seed": st.integers(),
        }
    ),
)
def test_every_result_equals_the_reference(token_level, analyzer, rows, rest):
    text_options, array = (
        TextOptions(token_level, analyzer=analyzer, **rest),
        pa.array(rows, pa.string()),
    )
    assert_same_windows(rows, text_options)
    signed, sets = sign(array, text_options), split(*shingle_sets(array, text_options))
    for i, text in enumerate(rows):
        normalized = reference.normalize(text, text_options)
        assert signed.signatures[i].tolist() == reference.signature(text, text_options)
        assert signed.text_hashes[i] == xxh3_64_intdigest(normalized.encode())
        assert signed.shingles[i] == len(reference.shingles(normalized, text_options))
        assert sorted(sets[i]) == sorted(reference.shingle_set(text, text_options))
    longer = [f"{text} {rows[0]}" for text in rows]
    assert jaccard(array, pa.array(longer, pa.string()), text_options).tolist() == [
        reference.jaccard(a, b, text_options) for a, b in zip(rows, longer, strict=True)
    ]


@pytest.mark.parametrize("analyzer", ["standard", "whitespace", "code"])
def test_tricky_characters_at_every_place_in_a_block(analyzer):
    draw = random.Random(1)
    rows = ["".join(draw.choices(TRICKY, k=draw.randrange(40))) for _ in range(3000)]
    assert_same_normalized(rows, TextOptions(analyzer=analyzer))
    assert_same_windows(rows[:1000], TextOptions(analyzer=analyzer, shingle_size=2))


@pytest.mark.parametrize("analyzer", ["standard", "whitespace", "code"])
def test_every_code_point(analyzer):
    properties = unicode.tables().properties.tolist()
    every = [chr(c) + "a" * bool(t) for c, t in enumerate(properties) if not 0xD800 <= c < 0xE000]
    rows = ["".join(every[i : i + 500]) for i in range(0, len(every), 500)]
    assert_same_normalized(rows, TextOptions(analyzer=analyzer))
    if analyzer != "whitespace":
        text_options = TextOptions(analyzer=analyzer)
        cut = (
            reference.tokens(reference.normalize(row, text_options), text_options) for row in rows
        )
        assert windows(pa.array(rows), text_options).tokens.tolist() == list(map(len, cut))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("C++ or C#", "C + + or C #"),
        (
            "\ufeffif(max_Len2>=0x1F){\r\n\treturn -1.5;}",
            "if ( max_Len2 > = 0x1F ) { return - 1 . 5 ; }",
        ),
        ("größe\xa0= '東京Ａ…'", "größe = ' 東 京 Ａ … '"),
        ("+" * 5000, " ".join("+" * 5000)),
    ],
)
def test_code_keeps_case_and_symbols(text, tokens):
    text_options = TextOptions(analyzer="code", shingle_size=1)
    assert windows(pa.array([text]), text_options).hashes.tolist() == [
        xxh3_64_intdigest(token.encode()) for token in tokens.split()
    ]


@pytest.mark.parametrize("analyzer", ["standard", "whitespace"])
def test_every_changing_character_beside_marks_and_sigmas(analyzer):
    special = unicode.CHANGES | unicode.CASED | unicode.CASE_IGNORABLE
    chars = map(chr, np.flatnonzero(unicode.tables().properties & special))
    rows = [
        f"{c}\u0323\u0301 {c}\u0345 {unicodedata.normalize('NFD', c)} {c}Σ a{c}Σ aΣ{c} aΣ{c}a"
        for c in chars
    ]
    hangul = "".join(map(chr, range(0xAC00, 0xD7A4)))
    rows.append(unicodedata.normalize("NFD", hangul) + "\u11a8".join(hangul))
    assert_same_normalized(rows, TextOptions(analyzer=analyzer))


def test_a_megabyte_of_marks_and_a_text_that_grows_elevenfold():
    count = 250_000
    rows = ["q" + "\u0301\u0323" * count, "\ufdfa" * 20_000]
    # The reference's own sort is quadratic, so the first result is written out.
    expected = ["q" + "\u0323" * count + "\u0301" * count, reference.normalize(rows[1])]
    assert sign(pa.array(rows), TextOptions()).text_hashes.tolist() == [
        xxh3_64_intdigest(text.encode()) for text in expected
    ]


def test_hashes_of_every_length():
    draw = random.Random(2)
    rows = ["".join(draw.choices("abcdefgh", k=n)) for n in [*range(1200), 2048, 2049, 70_001]]
    assert hash_strings(pa.array(rows)).tolist() == [xxh3_64_intdigest(r.encode()) for r in rows]
    assert_same_windows(rows, TextOptions(hash_function="sha1"))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_slices_chunks_and_batches(kind, monkeypatch):
    monkeypatch.setattr(buffers, "BATCH_BYTES", 700)
    rows = [None if i % 7 == 3 else f"Zeile {i} ist schön " * (i % 50) for i in range(200)]
    array = pa.array(rows, kind)
    chunked = pa.chunked_array([array[11:60], array[:0], array[60:]])
    for given_as in array[11:], chunked:
        assert_same_windows(rows[11:], TextOptions(), given_as)
        sets = split(*shingle_sets(given_as, TextOptions()))
        assert list(map(set, sets)) == list(map(reference.shingle_set, rows[11:]))
        assert hash_strings(given_as).tolist() == [
            xxh3_64_intdigest((row or "").encode()) for row in rows[11:]
        ]
    assert sign(array[:0], TextOptions()).signatures.shape == (0, 128)


def test_a_null_with_bytes_behind_it_is_blank():
    _, offsets, data = pa.array(["oak", "elm", "ash"]).buffers()
    array = pa.Array.from_buffers(pa.string(), 3, [pa.py_buffer(b"\x05"), offsets, data])
    assert sign(array, TextOptions()).shingles.tolist() == [1, 0, 1]


@pytest.mark.parametrize("analyzer", ["standard", "code"])
def test_nothing_is_read_outside_the_texts(analyzer):
    page = mmap.PAGESIZE
    memory = mmap.mmap(-1, 3 * page)
    text = "\u0301é" + "a" * (page - 7) + "中"
    memory[page : 2 * page] = text.encode()
    whole = pa.py_buffer(memory)
    for fence in whole.address, whole.address + 2 * page:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(page), 0) == 0
    offsets = pa.py_buffer(np.array([0, page - 5, page], np.int32))
    array = pa.Array.from_buffers(pa.string(), 2, [None, offsets, whole.slice(page, page)])
    assert_same_windows([text[:-3], text[-3:]], TextOptions(analyzer=analyzer), array)


def test_threads_do_not_disturb_each_other():
    arrays = [pa.array([f"{t} wörd {i} " * 200 for i in range(300)]) for t in range(8)]
    alone = [sign(array, TextOptions()).signatures for array in arrays]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda array: sign(array, TextOptions()).signatures, arrays * 4))
    assert np.array_equal(together, alone * 4)


@on_unicode_14
@properties
@given(st.lists(st.lists(pieces, max_size=40).map("".join), min_size=3, max_size=3))
def test_the_default_is_the_referees_definition(parts):
    # The referee's letters are those of the regex package, which knows later characters.
    shared, *own = ("".join(c for c in p if unicodedata.category(c) != "Cn") for p in parts)
    a, b = (f"{shared} x {part}" for part in own)
    assert reference.normalize(a) == referee.normalize(a)
    assert jaccard(pa.array([a]), pa.array([b]), TextOptions())[0] == referee.jaccard(a, b)


@on_unicode_14
def test_every_assigned_character_is_cut_as_the_referee_cuts_it():
    every = map(chr, range(unicode.CODE_POINTS))
    text = "a".join(c for c in every if unicodedata.category(c) not in ("Cn", "Cs", "Co"))
    normalized = referee.normalize(text)
    assert reference.normalize(text) == normalized
    assert reference.tokens(normalized) == referee.TOKEN.findall(normalized)
    assert (
        reference.normalize(text, TextOptions(analyzer="whitespace")).split()
        == text.lower().split()
    )
