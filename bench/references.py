"""`dedupe --against` a lake a hundred times the new set's size, and `sketch` beside the copy floor.

The lake is of the corpus's pages but for a hundredth, which is the new set. Exits with 1 if
comparing takes over a fifth of the time that ingesting took.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import product
from bench.measure import MB, THREADS, measure, median, pin_cores, print_table, warm
from bench.run import default_corpus
from bench.tenfold import tenfold_of
from bench.workspace import argument_parser, scratch

MOST_SHARE = 0.2


def split(corpus: Path, folder: Path) -> None:
    new = []
    for shard in sorted(corpus.glob("*/*.parquet")):
        table = pq.read_table(shard)
        is_new = np.arange(len(table)) % 101 == 100
        (folder / "old" / shard.parent.name).mkdir(parents=True, exist_ok=True)
        pq.write_table(
            table.filter(~is_new),
            folder / "old" / shard.parent.name / shard.name,
            compression="zstd",
            row_group_size=1000,
        )
        new.append(table.filter(is_new))
    pq.write_table(pa.concat_tables(new), folder / "new.parquet", compression="zstd")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--tenfold", action="store_true")
    corpus = tenfold_of(default_corpus()) if parser.parse_args().tenfold else default_corpus()
    pin_cores()
    product.compile_kernels()
    warm(corpus)
    with scratch() as folder:
        split(corpus, folder)
        costs = {
            "`ingest` of the lake": product.ingest(folder / "lake", "--each", folder / "old")[0]
        }
        against = folder / "new.parquet", "--against", folder / "lake"
        runs = [product.dedupe(folder / f"out-{n}", *against) for n in range(3)]
        costs["`dedupe --against` it"] = median([cost for cost, _ in runs])
        sketch = [product.CRAWLSIFT, "sketch", *product.crawls_in(corpus), "--threads", THREADS]
        costs["`sketch` of all"] = median(
            [measure([*sketch, "-o", folder / "s.parquet"])[0] for _ in range(3)]
        )
        copy = [sys.executable, "-m", "bench.peers", "copy", corpus]
        costs["Copy floor"] = median([measure([*copy, folder / f"copy-{n}"])[0] for n in range(3)])
    print({key: runs[0][1]["crawls"][0][key] for key in ("documents", "kept")})
    rows = (
        [name, f"{c.wall:.1f}", f"{c.cpu:.1f}", f"{c.peak / MB:,.0f}"] for name, c in costs.items()
    )
    print_table(["Run", "Wall s", "CPU s", "Peak MB"], rows)
    ingest, compare, *_ = costs.values()
    return int(compare.wall > MOST_SHARE * ingest.wall)


if __name__ == "__main__":
    sys.exit(main())
