"""Measure what a page costs in each stage, for sizing a cluster.

CRAWLS holds a folder of shards for each crawl. The last is measured, with the others as its
history, on one thread. S3 requests are counted against moto, on a few pages, for 2, 4 and 8 tasks
a stage; they grow with the square of that number.
"""

import time
import tracemalloc
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import crawlsift
from bench import product, stress
from bench.measure import folder_bytes, print_table
from bench.product import PRESET
from bench.run import default_corpus
from bench.s3_requests import counted_bucket
from bench.tasks import Costs, decide_again
from bench.workspace import argument_parser, scratch
from crawlsift.lake.key_index import stretches
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Decided
from crawlsift.runner.sorting import find

TASKS, MOST_TASKS = (2, 4, 8), 1024


class Peaks(Costs):
    """In place of CPU time, the most that NumPy and Arrow each hold at once."""

    def of(self, stage: str, crawl: str, task: Callable[[], Any]) -> Any:
        usual = pa.default_memory_pool()
        pa.set_memory_pool(pool := pa.proxy_memory_pool(usual))
        POOLS.append(pool)
        tracemalloc.start()
        result = super().of(stage, crawl, task)
        self.tasks[-1] = self.tasks[-1]._replace(
            cpu=tracemalloc.get_traced_memory()[1] + pool.max_memory()
        )
        tracemalloc.stop()
        pa.set_memory_pool(usual)
        return result


POOLS: list[Any] = []  # each must outlive its buffers


def print_deciding(lake: Path, last: str, pages: int) -> list[Decided]:
    costs, peaks = Costs(), Peaks()
    decide_again(lake, 1, peaks, "8GB")
    decided = decide_again(lake, 1, costs, "8GB")
    rows = [
        [task.stage, f"{task.cpu / pages * 1e6:.1f}"]
        + [f"{size / pages:,.0f}" for size in (task.read, task.written, peak.cpu)]
        for task, peak in zip(costs.tasks, peaks.tasks, strict=True)
        if task.crawl == last
    ]
    print_table(["For each page", "CPU µs", "Bytes read", "Written", "Held"], rows)
    return decided


def print_history(lake: Path, decided: list[Decided]) -> None:
    """A pass over the sorted runs that meets nothing."""
    opened, costs = Lake.open(lake), Costs()
    keys = np.sort(np.random.default_rng(0).integers(0, 2**64, 1_000_000, np.uint64))
    for kind in ("hashes", "kept"):
        runs = [run for entry in decided for run in getattr(entry.decision, kind)]
        scan = stretches(opened, kind, runs, keys)
        costs.of(kind, "", lambda scan=scan: [find(keys, some["key"]) for some in scan])
    kept = sum(entry.decision.counts["kept"] for entry in decided)
    rows = [[t.stage, f"{t.cpu / kept * 1e6:.2f}", f"{t.read / kept:.0f}"] for t in costs.tasks]
    print_table(["For each earlier kept page", "CPU µs", "Bytes read"], rows)


def print_requests() -> None:
    crawls, counts = stress.corpus("under", 0.004).folder, []
    with counted_bucket() as (bucket, seen):
        crawlsift.ingest(bucket, crawls / "under", preset=PRESET)
        for tasks in TASKS:
            seen.clear()
            decide_again(bucket, tasks, Costs())
            counts.append(Counter(kind for kind, _ in seen))
    rows = []
    for kind in sorted(counts[-1]):
        each = [count[kind] for count in counts]
        # Only reads grow with the square.
        fitted = np.polyval(np.polyfit(TASKS, each, 2 if kind == "GET" else 1), MOST_TASKS)
        rows.append([kind, *(f"{count:,.0f}" for count in (*each, fitted))])
    print_table(["Requests", *(f"{n} tasks" for n in TASKS), f"{MOST_TASKS:,}, fitted"], rows)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("crawls", type=Path, nargs="?", help="default: the corpus")
    crawls = parser.parse_args().crawls or default_corpus()
    *earlier, last = sorted(path for path in crawls.iterdir() if path.is_dir())
    product.compile_kernels()
    with scratch() as folder:
        lake = folder / "lake"
        crawlsift.ingest(lake, earlier, preset=PRESET)
        done = crawlsift.ingest(lake, last, threads=1)
        pages, everyone = (
            done["crawls"][-1]["documents"],
            sum(c["documents"] for c in done["crawls"]),
        )
        times = {stage: done["seconds"][stage] / pages for stage in ("normalize", "sign", "sketch")}
        started = time.process_time()
        crawlsift.export(lake, folder / "out", threads=1)
        times["export"] = (time.process_time() - started) / everyone
        sizes = {kind.name: folder_bytes(kind) for kind in sorted((lake / "data").iterdir())}
        sizes |= {"sources": folder_bytes(crawls), "export": folder_bytes(folder / "out")}
        print_table(["For each page", "µs"], ([k, f"{v * 1e6:.1f}"] for k, v in times.items()))
        print_table(
            ["Files", "Bytes a page"], ([k, f"{v / everyone:,.0f}"] for k, v in sizes.items())
        )
        print_history(lake, print_deciding(lake, last.name, pages))
    print_requests()


if __name__ == "__main__":
    main()
