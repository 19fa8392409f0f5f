"""Signatures behave as independent random permutations would, whatever the text_options.

Each statistic must lie within 4.5 standard errors of its theory, which chance alone would break
once in 150,000 times. Seeds are fixed.
"""

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import binom

from crawlsift.minhash import banding
from crawlsift.minhash.sets import jaccard
from crawlsift.minhash.signing import band_keys, sign
from crawlsift.text.options import TextOptions

PAIRS = 2000
FEATURES = [
    TextOptions(),
    TextOptions(analyzer="whitespace", shingle_size=1),
    TextOptions(analyzer="commas", shingle_size=2),
    TextOptions(analyzer="code"),
    TextOptions(token_level="char"),
    TextOptions(token_level="char", analyzer="whitespace", shingle_size=24),
    TextOptions(hash_function="sha1", seed=0),
    TextOptions(weights="count", shingle_size=1, seed=-1),
]


def overlapping_runs(text_options, shared, own):
    """Pairs of runs of consecutive numbers, or of characters, that share `shared` windows."""
    length = shared + own + text_options.shingle_size - 1
    if text_options.token_level == "char":
        points = np.random.default_rng(5).integers(0x4E00, 0x9FA5, (PAIRS, length + own))
        runs, joint = [list(map(chr, row)) for row in points.tolist()], ""
    else:
        starts = range(0, PAIRS * 1000, 1000)
        runs, joint = [list(map(str, range(s, s + length + own))) for s in starts], ", "
        joint = " " if text_options.analyzer == "code" else joint
    repeats = 3 if text_options.weights == "count" else 1
    # The last joint keeps a run's last word like the others for the whitespace analyzer.
    a = pa.array([joint.join(run[:length] * repeats) + joint for run in runs])
    b = pa.array([joint.join(run[own:] * repeats) + joint for run in runs])
    return a, b


def assert_rate(hits, chance):
    """An exact binomial test, which also holds for chances near 0 and 1."""
    low, high = binom.interval(1 - 7e-6, hits.size, chance)
    assert low <= hits.sum() <= high


@pytest.mark.parametrize("text_options", FEATURES, ids=str)
@pytest.mark.parametrize(("shared", "own"), [(1, 1), (2, 1), (14, 3), (80, 10)])
def test_rates_bias_and_variance(text_options, shared, own):
    a, b = overlapping_runs(text_options, shared, own)
    similarity = shared / (shared + 2 * own)
    assert (jaccard(a, b, text_options) == similarity).all()
    ours, theirs = sign(a, text_options).signatures, sign(b, text_options).signatures

    equal = ours == theirs
    assert_rate(equal, similarity)
    variance, kurtosis = binom.stats(128, similarity, moments="vk")
    measured = np.mean((equal.sum(axis=1) - 128 * similarity) ** 2)
    assert abs(measured / variance - 1) < 4.5 * np.sqrt((2 + kurtosis) / PAIRS)

    for bands, rows in (1, 2), (1, 10), (4, 5), (21, 6), (14, 8):
        met = (band_keys(ours, bands, rows) == band_keys(theirs, bands, rows)).any(axis=0)
        assert_rate(met, 1 - (1 - similarity**rows) ** bands)


def test_four_bands_of_five_cross_one_half_near_seven_tenths():
    assert banding.probability(0.69, 4, 5) < 0.5 < banding.probability(0.7, 4, 5)
