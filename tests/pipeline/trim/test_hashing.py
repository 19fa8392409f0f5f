"""The kernels' units and hashes against a plain twin. Lakes store them, so they are frozen."""

import re
import sys

import cutting
import numpy as np
import pyarrow as pa
import pytest
from xxhash import xxh3_64_intdigest as xxh3

from crawlsift.pipeline.trim.grouping import Grouper, take_earlier
from crawlsift.pipeline.trim.hashing import Occurrences, occurrences_of

PRIME, BASES = 2**61 - 1, (0x0B504F333F9DE648, 0x1BB67AE8584CAA73)
SPACES = [chr(point) for point in range(sys.maxunicode) if chr(point).isspace()]
TEXTS = [*cutting.patchwork(5, 40), "x".join(SPACES), "y" * 64, "z" * 200 + " ", "\n", "\r\n\r"]


def found(width):
    texts = pa.array(["skipped", *TEXTS])[1:]
    keys, checks, places = occurrences_of(texts, np.arange(len(TEXTS)), width, 31)
    return list(zip(keys.tolist(), checks.view(np.uint32).tolist(), places.tolist(), strict=True))


def test_lines():
    expected = []
    for rank, text in enumerate(TEXTS):
        for line in re.finditer(r"[^\n]*\n|[^\n]+", text):
            data = cutting.bare(line[0]).encode()
            expected.append((xxh3(data) >> 1, xxh3(data[1:]) % 2**32, rank << 31 | line.start()))
    assert found(None) == expected


@pytest.mark.parametrize("width", [1, 2, 30, 10**9])
def test_stretches(width):
    expected = []
    for rank, text in enumerate(TEXTS):
        tokens = list(cutting.TOKEN.finditer(text))
        for first in range(len(tokens) - width + 1):
            own = tokens[first : first + width]
            terms = [xxh3(token[0].encode()) >> 3 for token in own]
            for at in range(width - 1):
                terms[at] += xxh3(text[own[at].end() : own[at + 1].start()].encode()) >> 4
            key, check = (
                sum(term * pow(base, n, PRIME) for n, term in enumerate(terms[::-1])) % PRIME
                for base in BASES
            )
            expected.append((key << 2, check % 2**32, rank << 31 | own[0].start()))
    assert found(width) == expected


def test_units_of_one_key_are_told_apart_by_their_checks():
    grouper, last = Grouper(6), 2**63 - 1
    grouper.occurrences.fill(
        0, [[last, 5, last, last, 5, 0], [1, 1, 2, 1, 2, 1], [9, 8, 7, 6, 5, 4]]
    )
    units, groups = grouper.group(6)
    assert units.keys.tolist() == [0, 5, 5, last, last]
    assert units.places[groups].tolist() == [6, 8, 7, 6, 5, 4]

    earlier, is_new = Occurrences.empty(3), np.ones(5, np.bool_)
    earlier.fill(0, [[5, 5, last], [3, 2, 2], [1, 2, 3]])
    take_earlier(units, earlier, is_new)
    assert units.places[groups].tolist() == [6, 8, 3, 6, 2, 4]
    assert is_new[groups].tolist() == [True, True, False, True, False, True]
