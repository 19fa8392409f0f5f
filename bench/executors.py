"""`dedupe` on each executor, with two workers, on the corpus and at ten times its size.

It starts a Ray and a Slurm, so run it as root under tests/e2e/clusters/isolated.sh. CPU is that of
the whole machine, since a cluster's workers are no children of the command. Exits with 1 if the
results differ, or if processes or Ray take over 1.25 times the CPU of threads at the larger size.
"""

import json
import sys

from bench import product
from bench.measure import THREADS, measure, median, pin_cores, print_table, warm
from bench.run import default_corpus
from bench.tenfold import tenfold_of
from bench.workspace import argument_parser, progress, scratch
from tests.e2e.clusters.engines import slurm

EXECUTORS = ("threads", "processes", "ray", "slurm")
MOST_CPU, BOUNDED = 1.25, ("processes", "ray")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--executors", nargs="+", default=EXECUTORS[1:], choices=EXECUTORS[1:])
    given = parser.parse_args()
    pin_cores()
    product.compile_kernels()
    rows, holds = [], True
    for size, crawls in (("Corpus", default_corpus()), ("Tenfold", tenfold_of(default_corpus()))):
        warm(crawls)
        costs, kept = {name: [] for name in ("threads", *given.executors)}, set()
        for name in [*costs] * given.runs:
            options = "--executor", name, "--workers", THREADS, "--preset", product.PRESET, "--json"
            with scratch() as out:
                sources = product.crawls_in(crawls)
                cost, said = measure([product.CRAWLSIFT, "dedupe", *sources, "-o", out, *options])
            progress(f"{size} {name}: {cost} {json.loads(said)['seconds']}")
            costs[name].append(cost)
            kept.add(tuple(crawl["kept"] for crawl in json.loads(said)["crawls"]))
        middle = {name: median(each) for name, each in costs.items()}
        cpu = {name: cost.cpu + cost.other_cpu for name, cost in middle.items()}
        for name, cost in middle.items():
            times = cpu[name] / cpu["threads"]
            rows.append(
                [f"{size}, `{name}`", f"{cost.wall:.1f}", f"{cpu[name]:.1f}", f"{times:.2f}×"]
            )
            holds &= size == "Corpus" or name not in BOUNDED or times <= MOST_CPU
        holds &= len(kept) == 1
    print_table(["`dedupe`", "Wall s", "CPU s", "To threads"], rows)
    return 0 if holds else 1


if __name__ == "__main__":
    with slurm():
        sys.exit(main())
