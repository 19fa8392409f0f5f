"""Show that a long history does not inflate what a crawl, a late page or a check costs.

Ingests daily crawls one by one. Half of a crawl is new pages of 300 words. The rest repeats pages
scattered evenly over all earlier crawls: half of those exactly, half with two words changed.
Commands run in this process, so start-up hides nothing; bytes read are counted on Linux only.
Exits with 1 if a bound is not met.
"""

import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import crawlsift
from bench import synthetic
from bench.measure import MB, THREADS, folder_bytes, print_table
from bench.product import PRESET
from bench.workspace import argument_parser, progress, scratch

WORDS, LATE_PAGES, FIRST_DAY = 300, 10, date(2026, 1, 1)
MOST_DAILY, MOST_LATE = 2, 5
MOST_ABOVE_LINEAR = 1.25


class Spent(NamedTuple):
    cpu: float
    read: float


def new_pages(rng: np.random.Generator, count: int) -> np.ndarray:
    """Word numbers that roughly follow Zipf's law."""
    return (synthetic.CHOICES ** rng.random((count, WORDS)) - 1).astype(np.uint16)


def write_shard(path: Path, pages: np.ndarray) -> Path:
    """Returns the folder of its crawl."""
    ids = [f"{path.parent.name}-{path.stem}-{row}" for row in range(len(pages))]
    texts = synthetic.join(synthetic.words(), pages.ravel(), np.full(len(pages), WORDS))
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": ids, "text": texts}), path, compression="zstd")
    return path.parent


def crawl_of(folder: Path, day: int) -> Path:
    return folder / "crawls" / str(FIRST_DAY + timedelta(day - 1))


def daily_crawls(folder: Path, days: int, size: int) -> Iterator[Path]:
    rng, half = np.random.default_rng(synthetic.SEED), size // 2
    originals = np.empty((days * half, WORDS), np.uint16)
    for day in range(days):
        fresh = originals[day * half : (day + 1) * half] = new_pages(rng, half)
        repeats = originals[rng.integers(0, day * half, half)] if day else new_pages(rng, half)
        for _ in range(2):
            repeats[np.arange(half // 2), rng.integers(0, WORDS, half // 2)] = day
        pages = rng.permutation(np.concatenate([fresh, repeats]))
        yield write_shard(crawl_of(folder, day + 1) / "part-0.parquet", pages)


def so_far() -> Spent:
    counters = psutil.Process().io_counters() if sys.platform == "linux" else None
    return Spent(time.process_time(), counters.read_chars if counters else float("nan"))


def on_copies(runs: int, lake: Path, command: Callable[..., object], *crawls: Path) -> Spent:
    """The median cost of a command, which leaves `lake` as it was."""
    costs = []
    for _ in range(runs):
        with scratch() as folder:
            # No file of a lake is changed in place, so links will do for copies.
            shutil.copytree(lake, folder / "lake", copy_function=os.link)
            before = so_far()
            command(folder / "lake", *crawls, threads=THREADS)
            costs.append(np.subtract(so_far(), before))
    return Spent(*map(statistics.median, zip(*costs, strict=True)))


def check(lake: Path, threads: int) -> None:
    if errors := crawlsift.check(lake, threads=threads)["faults"]:
        raise SystemExit(f"`check` found: {errors}")


def sizes_of(lake: Path) -> list[str]:
    manifest = max(lake.glob("manifests/*.json"))
    return [
        f"{manifest.stat().st_size / 1000:,.1f}",
        f"{(lake / 'views.sql').stat().st_size / 1000:,.1f}",
        f"{folder_bytes(lake / 'data' / 'summaries') / 1000:,.1f}",
        f"{folder_bytes(lake) / MB:,.1f}",
    ]


class Bound(NamedTuple):
    what: str
    cost: Spent
    against: str
    base: Spent
    most: float

    @property
    def holds(self) -> bool:
        return not any(np.divide(self.cost, self.base) > self.most)

    def row(self) -> list[str]:
        figures = f"{self.cost.cpu:.2f}", f"{self.cost.read / MB:,.1f}"
        ratios = (f"{ratio:.2f}" for ratio in np.divide(self.cost, self.base))
        verdict = "yes" if self.holds else "NO"
        return [self.what, *figures, self.against, *ratios, f"{self.most:g}", verdict]


def run(folder: Path, days: int, size: int, runs: int, with_late: bool) -> bool:
    lake, early, few, many = folder / "lake", days // 10, days // 20, days // 2
    crawlsift.init(lake, preset=PRESET)
    cost = partial(on_copies, runs, lake)
    daily, checks, idle, sizes = {}, {}, {}, []
    for day, crawl in enumerate(daily_crawls(folder, days, size), 1):
        if day in (early, days):
            daily[day] = cost(crawlsift.ingest, crawl)
        crawlsift.ingest(lake, crawl, threads=THREADS)
        if day in (few, many):
            check(lake, THREADS)  # which loads its kernels
            checks[day] = cost(check)
        if day in (early, days):
            idle[day] = cost(crawlsift.ingest, crawl)
            sizes.append([day, *sizes_of(lake)])
            progress(f"Crawl {day}: {daily[day].cpu:.2f} CPU-seconds")

    usual, linear = (f"crawl {early}", daily[early]), many / few * MOST_ABOVE_LINEAR
    bounds = [
        Bound(f"Crawl {days}", daily[days], *usual, MOST_DAILY),
        Bound(f"Nothing new, after {days}", idle[days], *usual, 1),
        Bound(f"`check` of {many}", checks[many], f"`check` of {few}", checks[few], linear),
    ]
    late = new_pages(np.random.default_rng(synthetic.SEED + 1), LATE_PAGES)
    for day, where in ((0, "a first crawl"), (early, f"part of crawl {early}")) * with_late:
        spent = cost(crawlsift.ingest, write_shard(crawl_of(folder, day) / "late.parquet", late))
        bounds.append(Bound(f"{LATE_PAGES} late pages, as {where}", spent, *usual, MOST_LATE))

    bases = {usual[0]: usual[1], f"Nothing new, after {early}": idle[early]}
    bases[f"`check` of {few}"] = checks[few]
    print_table(
        ["At first", "CPU s", "MB read"],
        [[what, f"{spent.cpu:.2f}", f"{spent.read / MB:,.1f}"] for what, spent in bases.items()],
    )
    print_table(
        ["Later", "CPU s", "MB read", "Against", "CPU", "Bytes", "Bound", "Holds"],
        [bound.row() for bound in bounds],
    )
    print_table(["Crawls", "Manifest kB", "views.sql kB", "Overlap tables kB", "Lake MB"], sizes)
    return all(bound.holds for bound in bounds)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--days", type=int, default=100, help="crawls to ingest; 20 or more")
    parser.add_argument("--pages", type=int, default=3000, help="pages in each")
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--no-late", action="store_true", help="leave out the late pages")
    args = parser.parse_args()
    if args.days < 20 or args.pages < 4:
        parser.error("Give 20 or more --days and 4 or more --pages.")
    with scratch() as folder:
        return 0 if run(folder, args.days, args.pages, args.runs, not args.no_late) else 1


if __name__ == "__main__":
    sys.exit(main())
