import numpy as np
import pytest

from crawlsift.runner.sorting import distinct, find, spans, stable_order


@pytest.mark.parametrize("seed", range(12))
def test_the_order_is_that_of_a_stable_sort(seed):
    chance = np.random.default_rng(seed)
    count = [0, 1, 2, 3000][seed % 4]
    # Keys that differ only in the bits that packing loses, beside some that span all 64.
    leading = chance.choice(np.array([0, 2**40, 2**64 - 2**12], np.uint64), count)
    first, second = leading + chance.integers(0, 9, count, np.uint64), chance.integers(0, 5, count)
    pairs = list(zip(first.tolist(), second.tolist(), strict=True))

    assert stable_order(first).tolist() == sorted(range(count), key=lambda n: pairs[n][0])
    assert stable_order(first, second).tolist() == sorted(range(count), key=pairs.__getitem__)
    firsts, which = distinct(first, second)
    assert firsts.tolist() == [pairs.index(pair) for pair in sorted(set(pairs))]
    assert [pairs[n] for n in firsts[which]] == pairs


def test_spans_and_finding():
    assert spans(np.array([7, 3, 0], np.uint32), np.array([2, 0, 3])).tolist() == [7, 8, 0, 1, 2]
    found, where = find(np.array([2, 5, 9]), np.array([9, 1, 5, 12, 5]))
    assert (found.tolist(), where.tolist()) == ([0, 2, 4], [2, 1, 1])
    assert not len(find(np.array([]), np.array([1]))[0])
