"""The same pages in one shard and in thousands: what an ingest costs, and the files it leaves."""

import statistics
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import crawlsift
from bench import product, synthetic
from bench.measure import MB, THREADS, folder_bytes, pin_cores, print_table
from bench.workspace import argument_parser, scratch

PAGES_EACH, WORDS = 2, 300
OUTCOMES = "SELECT id, status, kept_id, jaccard FROM decisions ORDER BY id"


def pages(count: int) -> pa.Table:
    """A fifth repeat an earlier page, and half of those with a word changed."""
    rng = np.random.default_rng(synthetic.SEED)
    words = rng.integers(synthetic.CHOICES, size=(count, WORDS))
    for page in range(4, count, 5):
        words[page] = words[rng.integers(page)]
        words[page, rng.integers(WORDS)] ^= page % 2
    texts = synthetic.join(synthetic.words(), words.ravel(), np.full(count, WORDS))
    urls = [
        f"https://site{page // synthetic.PAGES_PER_SITE}.example/{page}" for page in range(count)
    ]
    return pa.table([list(map(str, range(count))), urls, texts], synthetic.SCHEMA)


def write(folder: Path, table: pa.Table, rows: int) -> Path:
    folder.mkdir()
    for start in range(0, len(table), rows):
        pq.write_table(table.slice(start, rows), folder / f"{start:07}.parquet", compression="zstd")
    return folder


def warm_cpu(lake: Path, crawl: Path) -> float:
    """With no start-up, which is most of what one shard costs a new process."""
    started = time.process_time()
    crawlsift.ingest(lake, crawl, threads=THREADS, preset=product.PRESET)
    return time.process_time() - started


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--shards", type=int, default=5_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    pin_cores()
    product.compile_kernels()
    table, rows, costs, outcomes = pages(options.shards * PAGES_EACH), [], [], []
    with scratch() as folder:
        warm_cpu(folder / "warm-up", write(folder / "few", pages(200), PAGES_EACH))
        for shards in (1, options.shards):
            crawl = write(folder / f"crawl-{shards}", table, len(table) // shards)
            lakes = [folder / f"lake-{shards}-{run}" for run in range(options.runs)]
            cold = statistics.median(product.ingest(lake, crawl)[0].cpu for lake in lakes)
            warm = statistics.median(warm_cpu(lake.with_suffix(".warm"), crawl) for lake in lakes)
            costs.append((cold, warm))
            outcomes.append(product.query(lakes[0], OUTCOMES))
            figures = [cold, cold / costs[0][0], warm, warm / costs[0][1]]
            files = sum(file.is_file() for file in lakes[0].rglob("*"))
            size = folder_bytes(lakes[0]) / MB
            rows.append([f"{shards:,}", *(f"{n:.1f}" for n in figures), files, f"{size:.1f}"])
    header = ["Shards", "CPU s", "Relative", "Warm CPU s", "Relative", "Files", "Lake MB"]
    print_table(header, rows)
    if outcomes[0] != outcomes[1]:
        raise SystemExit("The decisions differ.")


if __name__ == "__main__":
    main()
