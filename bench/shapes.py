"""`dedupe` on the corpus in other shapes, in turns with its usual one, and on a first run.

The floor for JSON Lines decompresses, parses and recompresses each file as a stream, in two
processes. Exits with 1 if a bound is not met.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench import product
from bench.measure import GB, MB, THREADS, Cost, measure, median, pin_cores, print_table, warm
from bench.run import default_corpus
from bench.workspace import WORK, argument_parser, cached, progress, scratch
from crawlsift.formats.frames import zstd

MOST_AS_ONE_FILE, MOST_TO_FLOOR, MOST_COMPILING = 1.2, 2.5, 7


def write_one_file(corpus: Path, folder: Path) -> None:
    """As pyarrow does unasked, in one row group."""
    pages = pa.concat_tables(map(pq.read_table, sorted(corpus.glob("*/*.parquet"))))
    pq.write_table(pages, folder / "all.parquet", compression="zstd")


def write_json_lines(corpus: Path, folder: Path) -> None:
    for shard in corpus.glob("*/*.parquet"):
        (folder / shard.parent.name).mkdir(exist_ok=True)
        with zstd.open(folder / shard.parent.name / f"{shard.stem}.jsonl.zst", "wt") as file:
            rows = pq.read_table(shard).to_pylist()
            file.writelines(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


def recompress(source: Path, target: Path) -> None:
    with zstd.open(source) as lines, zstd.open(target, "w") as out:
        while some := lines.readlines(1 << 20):
            out.write(b"".join(line for line in some if json.loads(line)))


def floor(crawls: Path, out: Path) -> None:
    files = [(file, out / f"{n}.zst") for n, file in enumerate(crawls.glob("*/*.jsonl.zst"))]
    with get_context("fork").Pool(THREADS) as pool:
        pool.starmap(recompress, files, 1)


def deduped(sources: list[Path], is_first: bool = False) -> Cost:
    with scratch() as folder:
        cache = {"NUMBA_CACHE_DIR": folder / "kernels"} if is_first else {}
        return product.dedupe(folder / "out", *sources, **cache)[0]


def floored(crawls: Path) -> Cost:
    with scratch() as folder:
        return measure([sys.executable, "-m", "bench.shapes", "--floor", crawls, folder])[0]


def benchmark(runs: int) -> bool:
    corpus = default_corpus()
    one_file = cached(WORK / "one-file", partial(write_one_file, corpus))
    lines = cached(WORK / "json-lines", partial(write_json_lines, corpus))
    jobs: dict[str, Callable[[], Cost]] = {
        "Parquet shards": partial(deduped, product.crawls_in(corpus)),
        "One Parquet file": partial(deduped, [one_file / "all.parquet"]),
        "`.jsonl.zst`": partial(deduped, product.crawls_in(lines)),
        "Its floor": partial(floored, lines),
        "A first run": partial(deduped, product.crawls_in(corpus), is_first=True),
    }
    pin_cores()
    product.compile_kernels()
    warm(corpus)
    turns = []
    for number in range(1, runs + 1):
        progress(f"Run {number} of {runs}")
        turns.append([job() for job in jobs.values()])
    costs = dict(zip(jobs, map(median, zip(*turns, strict=True)), strict=True))
    usual, single, as_lines, least, first = costs.values()
    bounds = [
        ("One file, to shards", single.wall / usual.wall, MOST_AS_ONE_FILE),
        ("`.jsonl.zst`, to its floor", as_lines.wall / least.wall, MOST_TO_FLOOR),
        ("Seconds more on a first run", first.wall - usual.wall, MOST_COMPILING),
        ("Peak GB", max(cost.peak for cost in (usual, single, as_lines)) / GB, 1),
    ]
    print_table(
        ["`dedupe` of", "Wall s", "CPU s", "Peak MB"],
        (
            [name, f"{c.wall:.2f}", f"{c.cpu:.1f}", f"{c.peak / MB:,.0f}"]
            for name, c in costs.items()
        ),
    )
    print_table(["", "Measured", "Bound"], ([name, f"{n:.2f}", most] for name, n, most in bounds))
    return all(measured <= most for _, measured, most in bounds)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--floor", type=Path, nargs=2, metavar=("CRAWLS", "OUT"), help="only that")
    args = parser.parse_args()
    if args.floor:
        floor(*args.floor)
        return 0
    return 0 if benchmark(args.runs) else 1


if __name__ == "__main__":
    sys.exit(main())
