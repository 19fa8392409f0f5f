"""Error and interval coverage of the sketches, against exact counts and two other estimators.

    python -m bench.sketches [--trials 400] [--plot docs/images/sketch-error.png]

Each trial draws fresh random keys, cuts them into disjoint blocks and sketches every block once.
Its sets are unions of blocks, merged as a crawl's shards are, so their true sizes are known. The
trials of one case are independent of each other; the cases of one trial share keys.
"""

import argparse
import sys
import time
from collections import defaultdict, deque
from dataclasses import replace
from functools import reduce

import numpy as np
from datasketches import theta_intersection, theta_union, update_theta_sketch

from bench.measure import print_table
from crawlsift.sketches.estimate import estimate
from crawlsift.sketches.expression import fold, parse
from crawlsift.sketches.sketch import HllUnion, Sketch

LG_K = 16
SIZE = 1 << LG_K
SET_SIZES = (200_000, 2_000_000, 200_000, 500_000, 200_000, 1_000_000, 200_000, 500_000)
# Set `a` is the blocks a0..a6, whose shares of it are these. b0..b6 are as large, and outside it.
SHARES = (0.002, 0.004, 0.0138, 0.04, 0.122, 0.3182, 0.5)
JACCARDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.33)


def sharing(blocks):
    return {f"a{i}" if i in blocks else f"b{i}" for i in range(len(SHARES))}


SETS = {
    "a": sharing(range(7)),
    **{f"j{jaccard}": sharing(range(i + 1)) for i, jaccard in enumerate(JACCARDS)},
    "j0.99": sharing(range(2, 7)),
    "c": sharing({1, 3, 6}),
    "small": {"a0", "a1", "b1"},
}
CASES = {
    "pair, equal sizes": (
        *("a | j0.01", "a | j0.33", "a - j0.33", "a - j0.99"),
        *(f"a & j{jaccard}" for jaccard in JACCARDS),
    ),
    "pair, 100:1": ("a | small", "a & small", "small - a", "a - small"),
    "three, equal sizes": ("a | c | j0.1", "a & c & j0.1", "(a | c) - j0.1", "a & j0.33 - c"),
    "three, 100:1": ("a & c & small", "(a | small) & c", "small & a - c", "a | c | small"),
}
OURS, SUBTRACTED, THETA = "crawlsift", "inclusion-exclusion", "Theta"


def true_size(expression, block_sizes):
    operators = {"|": set.union, "&": set.intersection, "-": set.difference}
    blocks = fold(expression, SETS.get, lambda operator, parts: reduce(operators[operator], parts))
    return sum(block_sizes[block] for block in blocks)


def theta_of(keys):
    sketch = update_theta_sketch(LG_K)
    deque(map(sketch.update, keys.view(np.int64).tolist()), maxlen=0)
    return sketch


def theta_merged(sketches):
    union = theta_union(LG_K)
    for sketch in sketches:
        union.update(sketch)
    merged = union.get_result()
    assert merged.num_retained == SIZE
    return merged


def run_trial(seed, held, errors, stored_bytes):
    rng = np.random.default_rng(seed)
    set_size = SET_SIZES[seed % len(SET_SIZES)]
    sizes = {f"{s}{i}": round(share * set_size) for s in "ab" for i, share in enumerate(SHARES)}
    keys = {block: rng.integers(0, 2**64, n, dtype=np.uint64) for block, n in sizes.items()}
    blocks = {block: Sketch.of(keys[block], SIZE, "bench") for block in keys}
    sketches = {
        name: Sketch.merge(blocks[b] for b in members).with_count(true_size(name, sizes))
        for name, members in SETS.items()
    }
    stored_bytes.append(max(sketch.to_arrow().nbytes for sketch in sketches.values()))

    def record(estimator, text, value):
        truth = true_size(parse(text, list(SETS)), sizes)
        errors[estimator, text].append(value / truth - 1)
        return truth

    for texts in CASES.values():
        for text in texts:
            answer = estimate(parse(text, list(SETS)), sketches)
            held[text].append(answer.low <= record(OURS, text, answer.estimate) <= answer.high)

    theta_blocks = {block: theta_of(keys[block]) for block in keys}
    theta_a = theta_merged(theta_blocks[block] for block in SETS["a"])
    for jaccard in JACCARDS:
        name = f"j{jaccard}"
        a, b = sketches["a"], sketches[name]
        subtracted = HllUnion(a).estimate() + HllUnion(b).estimate() - HllUnion(a, b).estimate()
        record(SUBTRACTED, f"a & {name}", subtracted)
        both = theta_intersection()
        both.update(theta_a)
        both.update(theta_merged(theta_blocks[block] for block in SETS[name]))
        record(THETA, f"a & {name}", both.get_result().get_estimate())


def seconds_for_100_crawls():
    """The slowest of three expressions over 100 full sketches that share next to no keys."""
    rng = np.random.default_rng(0)
    template = Sketch.of(rng.integers(0, 2**64, SIZE + 1, dtype=np.uint64), SIZE, "bench")
    # Only the time matters here, so the crawls share one HyperLogLog.
    sketches = {
        f"c{i:02}": replace(
            template, count=2 * SIZE, bottom_k=np.sort(rng.integers(0, 2**63, SIZE, np.uint64))
        )
        for i in range(100)
    }
    seconds = []
    for text in ("c*", "c99 - c[0-8]* - c9[0-8]", "c[0-4]* & c[5-9]*"):
        started = time.process_time()
        estimate(parse(text, list(sketches)), sketches)
        seconds.append(time.process_time() - started)
    return max(seconds)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def plot(errors, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), dpi=130, layout="constrained")
    axes = figure.subplots()
    styles = {
        SUBTRACTED: ("Inclusion-exclusion over HyperLogLogs", "s-", "#c2410c"),
        THETA: ("Theta sketch of the same k", "^--", "#6b7280"),
        OURS: ("crawlsift", "o-", "#1d4ed8"),
    }
    for estimator, (label, line, color) in styles.items():
        measured = [100 * rms(errors[estimator, f"a & j{jaccard}"]) for jaccard in JACCARDS]
        axes.loglog(JACCARDS, measured, line, label=label, color=color)
    axes.set_xticks(JACCARDS, [f"{jaccard:g}" for jaccard in JACCARDS])
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.set(xlabel="Jaccard similarity of the two sets", ylabel="Error of the intersection (RMS)")
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=400, help="trials of each case")
    parser.add_argument("--plot", help="write the plot of error against Jaccard to this file")
    options = parser.parse_args()
    held, errors, stored_bytes = defaultdict(list), defaultdict(list), []
    for seed in range(options.trials):
        run_trial(seed, held, errors, stored_bytes)

    largest = slice(SET_SIZES.index(max(SET_SIZES)), None, len(SET_SIZES))

    def error_cells(estimator, text):
        values = errors[estimator, text]
        return [f"{rms(values):.3%}", f"{rms(values[largest]):.3%}"]

    error_headers = ["RMS error", "at 2 million keys"]
    print_table(
        ["Case", "Expression", "Interval holds", *error_headers],
        [
            [case, text, f"{np.mean(held[text]):.1%}", *error_cells(OURS, text)]
            for case, texts in CASES.items()
            for text in texts
        ],
    )
    print_table(
        ["Intersection at Jaccard 0.01", *error_headers],
        [[name, *error_cells(name, "a & j0.01")] for name in (OURS, SUBTRACTED, THETA)],
    )
    coverage = np.mean(list(held.values()))
    worst = min(np.mean(outcomes) for outcomes in held.values())
    union = max(rms(errors[OURS, text]) for text in held if not set(text) & set("&-"))
    ours, subtracted, theta = (rms(errors[name, "a & j0.01"]) for name in (OURS, SUBTRACTED, THETA))
    seconds = seconds_for_100_crawls()
    goals = [
        ("Intervals that hold, 93% to 99%", f"{coverage:.1%}", 0.93 <= coverage <= 0.99),
        ("In the worst case, 90% or more", f"{worst:.1%}", worst >= 0.9),
        ("Bytes a sketch, 1 MB or less", f"{max(stored_bytes):,}", max(stored_bytes) <= 10**6),
        ("Error of the worst union, under 0.5%", f"{union:.2%}", union < 0.005),
        ("Error at Jaccard 0.01, under 4%", f"{ours:.2%}", ours < 0.04),
        (
            "Inclusion-exclusion / ours, 5 or more",
            f"{subtracted / ours:.1f}",
            subtracted >= 5 * ours,
        ),
        ("Ours / Theta, 1.15 or less", f"{ours / theta:.2f}", ours <= 1.15 * theta),
        ("CPU seconds for 100 crawls, under 1", f"{seconds:.2f}", seconds < 1),
    ]
    print_table(
        ["Goal", "Measured", "Met"], [[*goal, "yes" if met else "NO"] for *goal, met in goals]
    )
    if options.plot:
        plot(errors, options.plot)
    return 0 if all(met for *_, met in goals) else 1


if __name__ == "__main__":
    sys.exit(main())
