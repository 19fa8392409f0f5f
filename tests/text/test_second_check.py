"""The kernels that compare pairs, beside their plain twins."""

import random
from collections import Counter

import oracle
import pyarrow as pa
import pytest

from crawlsift.text import boilerplate, distinct
from crawlsift.text.differences import differences
from crawlsift.text.main_text import main_texts
from crawlsift.text.options import TextOptions
from crawlsift.text.pairing import Pages, paired
from crawlsift.text.pairs import pair_of
from crawlsift.text.reasons import Reason, Strictness

ODD = [
    *"+*-−=?€.,#__漢字é😀→① ",
    "- 5",
    "3.5",
    "1,000",
    "C++",
    "C",
    "Why?",
    "why ?",
    " - ",
    " | ",
    "ǅ",
    "x²",
]


def line_of(chance):
    size = chance.choice([1, 3, 8, 25, 90])
    parts = (
        chance.choice(ODD) if chance.random() < 0.2 else f"w{chance.randrange(500)}"
        for _ in range(size)
    )
    return "".join(part + " " * (chance.random() < 0.9) for part in parts)


def edited(chance, lines):
    lines = list(lines)
    for _ in range(chance.randrange(6)):
        at, kind = chance.choice([0, chance.randrange(len(lines))]), chance.random()
        words = lines[at].split(" ")
        if kind < 0.3:
            lines.insert(at, line_of(chance))
        elif kind < 0.45:
            name = f"name{chance.randrange(9)}"
            lines[at], lines[-1] = f"{lines[at]} {name}", f"{lines[-1]} {name}"
        else:
            words[chance.randrange(len(words))] = chance.choice([*ODD, "new", "old", "7", "\n"])
            lines[at] = " ".join(words)
    return "\n".join(lines) + chance.choice(["", "\n", "\r\n"])


def pairs_of(seed, count):
    """Texts, and templates as two crawls with different boilerplate would give them."""
    chance = random.Random(seed)
    for _ in range(count):
        lines = [line_of(chance) for _ in range(chance.choice([1, 2, 4, 12, 30]))]
        texts = [edited(chance, lines) for _ in range(2)]
        if chance.random() < 0.1:
            texts = [f"{texts[0]}\nby {name}\nfor {name}" for name in ("oak", "elm")]
        elif chance.random() < 0.1:
            texts = [f"{text}\n{line_of(chance)}" for text in texts]
        share = chance.choice([0, 0, 0.3, 0.9])
        own = ({n.content for n in boilerplate.lines(t) if chance.random() < share} for t in texts)
        yield texts, list(map(boilerplate.template_of, texts, own))


def pages(pairs, side):
    kinds = pa.schema({"spans": pa.list_(pa.int32()), "whole": pa.bool_()})
    templates = pa.Table.from_pylist([each[side]._asdict() for _, each in pairs], kinds)
    return Pages(pa.array([texts[side] for texts, _ in pairs], pa.string()), templates)


@pytest.mark.parametrize("analyzer", ["standard", "code"])
def test_the_kernels_equal_their_twins(analyzer):
    text_options, pairs = TextOptions(analyzer=analyzer), list(pairs_of(len(analyzer), 250))
    found, wanted = paired(pages(pairs, 0), pages(pairs, 1)), [pair_of(*pair) for pair in pairs]
    assert found.size.tolist() == [pair.size for pair in wanted]
    assert found.is_outweighed.tolist() == [pair.is_outweighed for pair in wanted]
    contents = [
        tuple(map(boilerplate.compared, texts, pair.templates))
        for (texts, _), pair in zip(pairs, wanted, strict=True)
    ]
    assert list(zip(*(side.to_pylist() for side in found.texts()), strict=True)) == contents
    for (texts, templates), own, is_as_signed in zip(
        pairs, contents, found.is_as_signed, strict=True
    ):
        assert not is_as_signed or own == tuple(map(boilerplate.compared, texts, templates))
    seen = Counter()
    for strictness in Strictness:
        reasons = [
            distinct.difference(*texts, pair.size, strictness, text_options)
            for texts, pair in zip(contents, wanted, strict=True)
        ]
        assert differences(found, strictness, text_options).tolist() == reasons
        seen.update(reasons)
    assert (
        min(seen[each] for each in (Reason.NONE, Reason.PASSAGES, Reason.TERMS, Reason.NAMES)) > 2
    )
    assert 0 < found.is_outweighed.sum() < found.is_as_signed.sum() < len(pairs)


def test_the_main_text_is_the_run_of_lines_with_most_prose():
    chance = random.Random(1)
    sizes = [5, 20, 80, 91, 130, 400]
    pages = [
        ["x" * (chance.choice(sizes) + chance.randrange(9)) for _ in range(chance.randrange(12))]
        for _ in range(200)
    ]
    texts = pa.array(["\n".join(lines) for lines in pages])
    found = [oracle.lines_of(text) for text in main_texts(texts).of(texts).to_pylist()]
    assert found == list(map(oracle.main_text, pages))
