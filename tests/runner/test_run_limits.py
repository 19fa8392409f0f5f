import threading
import time

import pytest

from crawlsift.lake.lake import Lake
from crawlsift.runner.context import Context
from crawlsift.runner.steps import steps


@pytest.mark.parametrize(
    ("threads", "memory", "used"), [(64, "1GB", 8), (64, "200MB", 1), (2, "1GB", 2), (12, None, 12)]
)
def test_memory_bounds_the_threads(tmp_path, threads, memory, used):
    run = Context(Lake.create(tmp_path), threads=threads, memory=memory)
    together = threading.Barrier(used, timeout=60)

    def task(number):
        if number < used:
            together.wait()
        time.sleep(0.002)
        return threading.get_ident()

    assert len(set(run.in_parallel(task, range(64)))) == used
    with steps(run) as sql:
        assert sql.run("SELECT current_setting('threads')").fetchall() == [(used,)]
