"""The setting `containment` beside an exact pass: what it finds, and at what cost.

    python -m bench.containment [--corpus CRAWLS] [--share 0.9]

The exact pass is the referee's: it shares no code with the product, and tries every pair by prefix
filtering. A page is *missed* if the lake keeps it though an earlier kept page, at most 100 times
its size, contains it. A drop is *unjustified* if its witness is not kept or does not contain it.
"""

import shutil
from pathlib import Path

import numba
import numpy as np

from bench import product
from bench.measure import MB, folder_bytes, median, pin_cores, print_table, warm
from bench.referee import Corpus
from bench.run import default_corpus
from bench.workspace import argument_parser, progress, scratch

LARGEST_RATIO = 100


@numba.njit(cache=True)
def _least_ratios(values: np.ndarray, starts: np.ndarray, kept: np.ndarray, share: float):
    """For each kept set, how many times its size the smallest earlier kept container is, or 0."""
    sizes, ratios = starts[1:] - starts[:-1], np.zeros(len(kept))
    head, holder = np.full((2, values.max() + 1), -1, np.int32)
    following, owner = np.empty((2, sizes[kept].sum()), np.int32)
    seen, used = np.full(len(kept), -1, np.int32), 0
    for doc in np.flatnonzero(kept):
        own = values[starts[doc] : starts[doc + 1]]
        holder[own] = doc
        for value in own[: len(own) - int(np.ceil(share * len(own) - 1e-9)) + 1]:
            entry = head[value]
            while entry >= 0:
                other, entry = owner[entry], following[entry]
                ratio = sizes[other] / len(own)
                if seen[other] != doc and ratio >= share and not 0 < ratios[doc] <= ratio:
                    seen[other], shared = doc, 0
                    for theirs in values[starts[other] : starts[other + 1]]:
                        shared += holder[theirs] == doc
                    if shared / len(own) >= share:
                        ratios[doc] = ratio
        for value in own:
            following[used], owner[used], head[value] = head[value], doc, used
            used += 1
    return ratios


def judge(corpus: Corpus, lake: Path, share: float) -> dict[str, int]:
    numbers = {key: number for number, key in enumerate(corpus.keys)}
    kept = np.zeros(len(numbers), np.bool_)
    for row in product.query(lake, "SELECT crawl, id FROM decisions WHERE status = 'kept'"):
        kept[numbers[row["crawl"], row["id"]]] = True
    within = unjustified = 0
    drops = product.query(lake, "FROM decisions WHERE measure = 'containment'")
    for drop in drops:
        pair = numbers[drop["crawl"], drop["id"]], numbers[drop["kept_crawl"], drop["kept_id"]]
        own, theirs = (corpus.values[corpus.starts[n] : corpus.starts[n + 1]] for n in pair)
        shared = len(np.intersect1d(own, theirs, assume_unique=True))
        unjustified += not (kept[pair[1]] and shared / len(own) >= share)
        within += len(theirs) <= LARGEST_RATIO * len(own)
    ratios = _least_ratios(corpus.values, corpus.starts, kept, share)
    return {
        "Found": within,
        "Missed": np.count_nonzero((ratios > 0) & (ratios <= LARGEST_RATIO)),
        "Found in larger": len(drops) - within,
        "Missed in larger": np.count_nonzero(ratios > LARGEST_RATIO),
        "Unjustified": unjustified,
    }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--corpus", type=Path, metavar="CRAWLS", help="a folder of crawls")
    parser.add_argument("--share", type=float, default=0.9, help="the setting's value")
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of")
    args = parser.parse_args()
    crawls = args.corpus or default_corpus()
    settings = {"default": [], "containment": ["--set", f"containment={args.share}"]}
    costs = {label: [] for label in settings}
    pin_cores()
    warm(crawls)
    with scratch() as folder:
        for _ in range(args.runs + 1):  # the first may compile
            for label, options in settings.items():
                shutil.rmtree(folder / label, ignore_errors=True)
                costs[label].append(product.ingest(folder / label, "--each", crawls, *options)[0])
                progress(f"{label}: {costs[label][-1].wall:.2f} s")
        rows = [
            [label, f"{c.wall:.1f}", f"{c.cpu:.1f}", f"{c.peak / MB:,.0f}", f"{size / MB:,.0f}"]
            for label in settings
            for c, size in [(median(costs[label][1:]), folder_bytes(folder / label))]
        ]
        print_table(["Ingest", "Wall s", "CPU s", "Peak MB", "Lake MB"], rows)
        found = judge(Corpus.index(crawls), folder / "containment", args.share)
    print_table(["Pages", "Count"], [[name, f"{count:,}"] for name, count in found.items()])


if __name__ == "__main__":
    main()
