"""Decide with one task a stage and with many, and compare with the decisions of one process.

The inputs are the corpus, the same with each crawl's pages shuffled, and the hard case `under`.
Tasks run one after another on one thread, so that each one's CPU time and bytes read are known.
Exits with 1 if a decision differs or a bound is not met.
"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import product, stress
from bench.measure import MB, print_table
from bench.run import default_corpus
from bench.tasks import Costs, decide_again
from bench.workspace import WORK, argument_parser, cached, progress, scratch

COMPARED = ["crawl", "file", "row", "status", "kept_crawl", "kept_file", "kept_row", "jaccard"]
MOST_TO_MEAN, MOST_TO_ONE, MOST_SHUFFLED = 3, 2, 1.5


def write_shuffled(corpus: Path, folder: Path) -> None:
    for crawl in sorted(path for path in corpus.iterdir() if path.is_dir()):
        shards = sorted(crawl.glob("*.parquet"))
        pages = pa.concat_tables(map(pq.read_table, shards))
        order = np.random.default_rng(0).permutation(len(pages))
        (folder / crawl.name).mkdir()
        for shard, rows in zip(shards, np.array_split(order, len(shards)), strict=True):
            pq.write_table(pages.take(rows), folder / crawl.name / shard.name, 1000)


def in_order(decisions: pa.Table) -> pa.Table:
    return decisions.sort_by([(name, "ascending") for name in COMPARED[:3]])


def measured(name: str, crawls: Path, counts: list[int]) -> dict[int, tuple[Costs, bool]]:
    results = {}
    with scratch() as lake:
        product.ingest(lake, "--each", crawls)
        expected = in_order(pq.read_table(lake / "data/decisions", columns=COMPARED))
        decide_again(lake, 2, Costs())  # loads libraries and kernels
        for count in counts:
            costs = Costs()
            decided = decide_again(lake, count, costs)
            files = [str(lake / file.path) for entry in decided for file in entry.decision.files]
            found = in_order(pq.read_table(files, columns=COMPARED))
            results[count] = costs, found.cast(expected.schema).equals(expected)
            progress(f"{name}, {count} tasks: {costs.total('cpu'):.1f} CPU-seconds")
    return results


def unevenness(costs: Costs, kind: str) -> dict[str, float]:
    """For each mapped stage, its most expensive task to the mean, in the crawl where that is most.

    The rounds of `verify` count as one stage, since the later ones leave most tasks idle.
    """
    by_stage = defaultdict(list)
    for task in costs.tasks:
        by_stage[task.stage, task.crawl].append(getattr(task, kind))
    tasks, rounds = max(map(len, by_stage.values())), defaultdict(float)
    for (stage, crawl), each in by_stage.items():
        if len(each) == tasks:
            rounds[stage.rstrip("_0123456789"), crawl] += np.array(each)
    worst = defaultdict(float)
    for (stage, _), each in rounds.items():
        worst[stage] = max(worst[stage], each.max() / max(each.mean(), 1e-9))
    return worst


def print_stages(name: str, one: Costs, many: Costs) -> None:
    uneven = {kind: unevenness(many, kind) for kind in ("cpu", "read")}
    rows = [
        [
            stage,
            *(f"{costs.total('cpu', stage):.2f}" for costs in (one, many)),
            *(f"{costs.total('read', stage) / MB:,.1f}" for costs in (one, many)),
            *(f"{each[stage]:.1f}" if stage in each else "" for each in uneven.values()),
        ]
        for stage in dict.fromkeys(task.stage for task in many.tasks)
    ]
    header = ["CPU s, one", "many", "MB read, one", "many", "Most to mean, CPU", "read"]
    print_table([name, *header], rows)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("inputs", nargs="*", help="corpus, shuffled or under; default: all")
    parser.add_argument("--tasks", type=int, nargs="+", default=[7, 64], help="besides one")
    parser.add_argument("--stages", action="store_true", help="print each stage's costs too")
    args = parser.parse_args()
    inputs = {
        "corpus": default_corpus,
        "shuffled": lambda: cached(WORK / "shuffled", partial(write_shuffled, default_corpus())),
        "under": lambda: stress.corpus("under", 1).folder,
    }
    product.compile_kernels()
    results = {n: measured(n, inputs[n](), [1, *args.tasks]) for n in args.inputs or inputs}
    rows, errors = [], []
    for name, by_count in results.items():
        one = by_count[1][0]
        if args.stages:
            print_stages(name, one, by_count[args.tasks[-1]][0])
        for count, (costs, is_equal) in by_count.items():
            label, cells = f"{name}, {count}", []
            errors += [f"{label}: decisions differ"] * (not is_equal)
            for kind, unit in (("cpu", 1), ("read", MB)):
                total = costs.total(kind)
                stage, most = max(unevenness(costs, kind).items(), key=lambda pair: pair[1])
                ratio = total / one.total(kind)
                cells += [
                    f"{total / unit:,.1f}",
                    f"{ratio:.2f}×",
                    f"{most:.1f}× {stage}" * (count > 1),
                ]
                if name != "shuffled" and (ratio > MOST_TO_ONE or most > MOST_TO_MEAN):
                    errors.append(f"{label}: {kind} is past its bound")
            if name == "shuffled" and "corpus" in results:
                ratio = costs.total("read") / results["corpus"][count][0].total("read")
                errors += [f"{label}: reads {ratio:.2f} times the bytes"] * (ratio > MOST_SHUFFLED)
            rows.append([label, "yes" if is_equal else "NO", *cells])
    costs = [
        "CPU s",
        "To one",
        "Most expensive task to mean",
        "MB read",
        "To one",
        "Most expensive task to mean",
    ]
    print_table(["Input, tasks", "Same decisions", *costs], rows)
    for error in errors:
        progress(f"FAILED {error}")
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
