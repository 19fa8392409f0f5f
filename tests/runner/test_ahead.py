"""`Context.ahead` changes when items are made, and nothing else."""

from contextlib import closing

import pytest

from crawlsift.runner.context import Context


@pytest.mark.parametrize("threads", [1, 2, 4])
@pytest.mark.parametrize(("size", "most_ahead"), [(10, 3), (10**9, 1)])
def test_items_come_in_order_then_the_error_and_few_wait(threads, size, most_ahead):
    made, used = [], []

    def numbers():
        for number in range(200):
            made.append(number)
            yield number
        raise OSError("cut")

    coming = Context(None, threads=threads).ahead(numbers(), lambda _: size)
    with pytest.raises(OSError, match="cut"), closing(coming):
        for number in coming:
            used.append(number)
            assert len(made) - len(used) <= most_ahead * (threads > 1)
    assert used == list(range(200))
