"""One crawl of 3 million short documents and one of 30 million, under --memory 1GB.

A fifth are duplicates of pages anywhere before them, half exact and half with a word added. A
tenth share a template that is two thirds of each. It needs about 60 GB of disk. Exits with 1 if
ten times the pages take over twelve times the CPU or the bytes, or a wrong page is dropped.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from bench import product, synthetic
from bench.measure import GB, MB, THREADS, measure, pin_cores, print_table
from bench.synthetic import Generated, Outcome, draw
from bench.workspace import argument_parser, progress, scratch

WORDS, TEMPLATE_WORDS, SHARED_STREAM = 24, 16, 1 << 32
MOST_GROWTH, MOST_PEAK, LEAST_RECALL = 12, 1.5 * GB, 0.99
INGEST = """
import json, sys, psutil, crawlsift
done = crawlsift.ingest(*sys.argv[1:3], preset="plain", memory="1GB", threads=int(sys.argv[3]))
print(json.dumps([psutil.Process().io_counters().read_chars, done["seconds"]]))"""


def corpus(count: int) -> Generated:
    def write(folder: Path) -> None:
        pages = np.arange(count)
        earlier = (np.random.default_rng(synthetic.SEED).random(count) * pages).astype(np.int64)
        origins = np.where(pages % 5 == 4, earlier - (earlier % 5 == 4), pages)

        def texts(group: np.ndarray) -> pa.Array:
            lengths = WORDS + (group % 10 == 9)
            positions = synthetic.positions_within(lengths)
            streams = np.repeat(origins[group], lengths)
            streams[(streams % 10 == 0) & (positions < TEMPLATE_WORDS)] = SHARED_STREAM
            streams[positions == WORDS] = group[lengths > WORDS]
            return synthetic.join(synthetic.words(), draw(streams, positions), lengths)

        synthetic.write_crawl(folder / "crawl", pages, origins, texts, 250_000)

    return synthetic.generated(f"large-{count}", write)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--pages", type=int, default=30_000_000, help="of the larger crawl")
    pages = parser.parse_args().pages
    pin_cores()
    product.compile_kernels()
    rows, costs, holds = [], [], True
    for count in (pages // 10, pages):
        crawl = corpus(count).folder / "crawl"
        with scratch() as lake:
            cost, said = measure([sys.executable, "-c", INGEST, lake, crawl, THREADS])
            outcome, (read, seconds) = Outcome.of(lake), json.loads(said)
        progress(f"{count:,}: {seconds}")
        costs.append(np.array([cost.cpu, read]))
        holds &= cost.peak < MOST_PEAK and outcome.recall >= LEAST_RECALL
        holds &= not outcome.others_lost
        sizes = (f"{size / MB:,.0f}" for size in (read, cost.peak))
        dropped = f"{outcome.recall:.3%}", outcome.others_lost
        rows.append([f"{count:,}", f"{cost.wall:.0f}", f"{cost.cpu:.0f}", *sizes, *dropped])
    growth = costs[1] / costs[0]
    rows.append(["Growth", "", *(f"{times:.1f}×" for times in growth), "", "", ""])
    print_table(
        ["Pages", "Wall s", "CPU s", "MB read", "Peak MB", "Planted dropped", "Others"], rows
    )
    return 0 if holds and growth.max() <= MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
