"""Beside the peers on a million ten-word lines, and on ten times the corpus (8 GB of disk).

Exits with 1 if crawlsift takes 1 GB of memory or more.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import product, stress
from bench.measure import GB, MB, Cost, measure, median, pin_cores, print_table, warm
from bench.run import default_corpus, peer
from bench.tenfold import tenfold_of
from bench.workspace import argument_parser, progress, scratch


def dedupe(preset: str, corpus: Path, out: Path) -> Cost:
    return product.dedupe(out, *product.crawls_in(corpus), f"--preset={preset}")[0]


def ingest(preset: str, corpus: Path, out: Path) -> Cost:
    return product.ingest(out, "--each", corpus, f"--preset={preset}")[0]


def of_peer(python: Path, name: str, corpus: Path, out: Path) -> Cost:
    return measure([python, "-m", "bench.peers", name, corpus, out])[0]


def race(title: str, corpus: Path, ours: dict[str, Callable], peers: list[str], runs: int) -> bool:
    jobs = ours | {
        each.label: partial(of_peer, each.python, each.name) for each in map(peer, peers)
    }
    costs: dict[str, list[Cost]] = {name: [] for name in jobs}
    warm(corpus)
    for name in [*jobs] * runs:
        with scratch() as out:
            costs[name].append(jobs[name](corpus, out))
        progress(f"{title}, {name}: {costs[name][-1].wall:.1f} s")
    middle = {name: median(each) for name, each in costs.items()}
    rows = ([n, f"{c.wall:.1f}", f"{c.cpu:.1f}", f"{c.peak / MB:,.0f}"] for n, c in middle.items())
    print_table([title, "Wall s", "CPU s", "Peak MB"], rows)
    return all(middle[name].peak < GB for name in ours)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--runs", type=int, default=3, help="of the lines; the larger input has one"
    )
    runs = parser.parse_args().runs
    pin_cores()
    product.compile_kernels()
    ours = {"`dedupe`": partial(dedupe, "web"), "`dedupe --preset plain`": partial(dedupe, "plain")}
    with_lake = ours | {"`ingest --preset plain`": partial(ingest, "plain")}
    fits = race(
        "Short texts", stress.corpus("lines", 0.2).folder, with_lake, ["daft", "copy"], runs
    )
    fits &= race("Tenfold", tenfold_of(default_corpus()), ours, ["daft", "rensa_tuned", "copy"], 1)
    return 0 if fits else 1


if __name__ == "__main__":
    sys.exit(main())
