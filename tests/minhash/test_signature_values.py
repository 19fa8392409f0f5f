"""Values that lakes have stored. If one of these changes, every lake is wrong."""

import hashlib

import pyarrow as pa
import pytest

from crawlsift.minhash.signing import band_keys, hash_strings, sign
from crawlsift.text import reference, unicode
from crawlsift.text.options import TextOptions

SENTENCE = (
    "The Straße to 東京 is ２０ km long, and ΟΔΟΣ is a road; a road is a road is a road is a road."
)
PINNED = [
    (TextOptions(), [30686339, 104312979, 97802229]),
    (TextOptions(seed=7), [21109334, 37484320, 52085381]),
    (TextOptions(hash_function="sha1"), [80025078, 33249346, 304608614]),
    (TextOptions(weights="count", shingle_size=1), [11454461, 77734409, 189513706]),
    (TextOptions(analyzer="whitespace"), [15466637, 22281899, 2079709]),
    (TextOptions(token_level="char", shingle_size=24), [231420252, 183948688, 52699042]),
]


@pytest.mark.parametrize(("text_options", "minima"), PINNED)
def test_pinned_signatures(text_options, minima):
    assert sign(pa.array([SENTENCE]), text_options).signatures[0, :3].tolist() == minima
    assert reference.signature(SENTENCE, text_options)[:3] == minima


def test_pinned_hashes_and_keys():
    signed = sign(pa.array([SENTENCE]), TextOptions())
    assert hash_strings(pa.array([SENTENCE])).tolist() == [14289099721313543819]
    assert signed.text_hashes.tolist() == [3181823977151671139]
    assert band_keys(signed.signatures, 21, 6)[[0, 20], 0].tolist() == [
        239181500151068541,
        8985347651394069017,
    ]


def test_pinned_unicode_tables():
    digest = hashlib.sha256(b"".join(table.tobytes() for table in unicode.tables()))
    assert digest.hexdigest()[:32] == "da33d5e8599ced851fe0690214d1cc62"


def test_characters_after_unicode_14_are_unassigned_on_every_python():
    # Unicode 15 made the first a superscript letter, and the second a format character.
    text = "a\U0001e030b\U00013439c"
    assert reference.normalize(text) == text
    assert reference.tokens(text) == ["a", "b", "c"]
