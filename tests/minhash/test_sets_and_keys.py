from collections import Counter

import numba
import numpy as np
import pyarrow as pa
import pytest
from xxhash import xxh3_64_intdigest

from crawlsift.minhash.runs import count_shared_by_runs, drop_anchors, workbench_for
from crawlsift.minhash.sets import count_shared, fill_table, jaccard, table_size
from crawlsift.minhash.signing import band_keys
from crawlsift.text.options import TextOptions


def filled(values):
    table = np.ones(table_size(len(values)) + 1, np.uint64)[1:]
    fill_table(table, values)
    return table


@pytest.mark.parametrize("count", [0, 1, 2, 9, 1000, 2_000_000])
def test_a_table_holds_just_its_values(count):
    values = np.random.default_rng(count).integers(0, 2**64, count + 50, np.uint64)
    assert count_shared(filled(values[:count]), values, 50) == count
    assert count_shared(filled(values[:count]), values, 49) == -1


def test_zero_is_a_value_like_any_other():
    numbers = np.arange(100, dtype=np.uint64)
    assert count_shared(filled(numbers[:50]), numbers, 100) == 50
    assert count_shared(filled(numbers[1:50]), numbers, 100) == 49


def test_counted_weights_give_the_sum_of_minima_over_the_sum_of_maxima():
    draw = np.random.default_rng(3)
    pages = [[f"w{n}" for n in draw.zipf(1.5, 300) % 40] for _ in range(60)]
    counts = list(map(Counter, pages))
    expected = [
        (a & b).total() / (a | b).total() for a, b in zip(counts[:30], counts[30:], strict=True)
    ]
    texts = pa.array(map(" ".join, pages))
    found = jaccard(texts[:30], texts[30:], TextOptions(shingle_size=1, weights="count"))
    assert found.tolist() == expected


def test_jaccard_of_many_pairs_and_of_blanks():
    a = pa.array([None, "", "oak"] + [f"{i} a b c" for i in range(2500)])
    b = pa.array([None, "oak", "OAK "] + [f"{i - i % 2} a b c" for i in range(2500)])
    assert jaccard(a, b, TextOptions(shingle_size=1)).tolist() == [0, 0, 1] + [1, 0.6] * 1250


@pytest.mark.parametrize(("bands", "rows"), [(1, 128), (1, 10), (21, 6), (128, 1)])
def test_band_keys_are_hashes_of_the_band_within_its_range(bands, rows):
    signatures = np.random.default_rng(4).integers(0, 2**32, (4000, 128), np.uint32)
    keys, span = band_keys(signatures, bands, rows), 2**63 // bands
    assert (keys // np.uint64(span) == np.arange(bands)[:, None]).all()
    for document in 0, 3999:
        cut = signatures[document, : bands * rows].reshape(bands, rows)
        scaled = [xxh3_64_intdigest(band.tobytes()) // -(-(2**64) // span) for band in cut]
        assert (keys[:, document] % np.uint64(span)).tolist() == scaled
    assert band_keys(signatures[:0], bands, rows).shape == (bands, 0)


@pytest.mark.parametrize("seed", range(40))
def test_runs_count_what_sets_share_however_they_are_edited(seed):
    draw = np.random.default_rng(seed)
    # Small numbers all have the same anchor.
    values = np.unique(draw.integers(0, 2**64 if seed % 4 else 5000, 3000, np.uint64))
    ours, others = np.split(draw.permutation(values), [draw.choice([1, 7, 64, 65, 1500])])
    runs = np.split(ours, np.sort(draw.integers(0, len(ours) + 1, draw.choice([0, 5, 900]))))
    runs = [run for run in runs if draw.random() < 0.8] + np.array_split(others[:200], 9)
    theirs = np.concatenate([runs[at] for at in draw.permutation(len(runs))])
    shared = len({*ours.tolist()} & {*theirs.tolist()})
    bench, misses = workbench_for(max(len(ours), len(theirs))), len(theirs) - shared
    assert by_runs(bench, ours, theirs, misses) == shared
    assert by_runs(bench, ours, theirs, misses - 1) == -1


@numba.njit
def by_runs(bench, ours, theirs, allowed_misses):
    drop_anchors(bench, ours)
    return count_shared_by_runs(bench, ours, theirs, allowed_misses)
