"""Ingest the inputs that break deduplicators, under --memory 1GB.

    identical   1 million identical pages
    near        200,000 near copies of one 300-word template
    under       200,000 pages that share such a template and stay just under the threshold,
                with 1,000 planted near copies among them
    giant       one 50 MB page among 10,000 small ones
    lines       5 million one-line documents
    threads     64,000 pages of 1,000 words in 64 shards, with --threads 64

Each runs at a quarter of its size and at full size; linear time shows as a growth of 4 or
less. Exits with 1 if a run fails, peaks at 1.5 GB or more, drops under 99% of the planted
duplicates, or drops any other page.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from bench import product, synthetic
from bench.measure import GB, MB, CommandFailed, Cost, pin_cores, print_table, warm
from bench.synthetic import Generated, Outcome, draw
from bench.workspace import argument_parser, progress, scratch

MEMORY, MOST_PEAK, LEAST_RECALL = "1GB", 1.5 * GB, 0.99
TEMPLATE_WORDS = 300
TAIL_WORDS = 40  # two pages share 296 shingles of 376: a Jaccard of 0.787
GIANT_WORDS_PER_PAGE = 650  # 50 MB at full size
SHARED_STREAM, EDIT_STREAMS = 1 << 32, 1 << 33  # beyond those of the pages


@dataclass(frozen=True)
class Case:
    pages: int
    words: int
    template_words: int = 0  # how many of the words all pages share
    planted_share: float = 1.0  # 1: every page duplicates the first
    edits: int = 0  # words changed in a planted duplicate
    giant: bool = False
    shard_rows: int = 50_000
    threads: int | None = None


CASES = {
    "identical": Case(1_000_000, TEMPLATE_WORDS),
    "near": Case(200_000, TEMPLATE_WORDS, edits=2),
    "under": Case(
        200_000, TEMPLATE_WORDS + TAIL_WORDS, TEMPLATE_WORDS, planted_share=0.005, edits=2
    ),
    "giant": Case(10_000, TEMPLATE_WORDS, planted_share=0.01, edits=2, giant=True),
    "lines": Case(5_000_000, 10, planted_share=0.01, shard_rows=1_000_000),
    "threads": Case(64_000, 1000, planted_share=0.01, edits=2, shard_rows=1000, threads=64),
}


def plant(case: Case, count: int) -> np.ndarray:
    """For each page, the page whose text it has: itself, or an earlier original."""
    if case.planted_share == 1:
        return np.zeros(count, np.int64)
    rng = np.random.default_rng(synthetic.SEED)
    origins = np.arange(count)
    ordinary = np.delete(origins, count // 2)  # the middle one may be the giant
    planted = rng.choice(ordinary[1:], max(1, round(count * case.planted_share)), replace=False)
    originals = np.setdiff1d(ordinary, planted)
    origins[planted] = originals[rng.integers(np.searchsorted(originals, planted))]
    return origins


def text_maker(case: Case, origins: np.ndarray) -> Callable[[np.ndarray], pa.Array]:
    def texts(group: np.ndarray) -> pa.Array:
        lengths = np.full(len(group), case.words)
        if case.giant:
            lengths[group == len(origins) // 2] = GIANT_WORDS_PER_PAGE * len(origins)
        positions = synthetic.positions_within(lengths)
        streams = np.repeat(origins[group], lengths)
        streams[positions < case.template_words] = SHARED_STREAM
        planted = origins[group] != group
        starts = (np.cumsum(lengths) - lengths)[planted, None]
        places = draw(EDIT_STREAMS + group[planted, None], np.arange(case.edits)) % case.words
        streams[starts + places] = group[planted, None]
        return synthetic.join(synthetic.words(), draw(streams, positions), lengths)

    return texts


def corpus(name: str, scale: float) -> Generated:
    case = CASES[name]
    count = max(10, round(case.pages * scale))

    def write(folder: Path) -> None:
        origins = plant(case, count)
        texts = text_maker(case, origins)
        synthetic.write_crawl(folder / name, np.arange(count), origins, texts, case.shard_rows)

    return synthetic.generated(f"stress-{name}-{count}", write)


def run(case: Case, data: Generated, timeout: float) -> tuple[Cost, Outcome]:
    warm(data.folder)
    with scratch() as folder:
        lake = folder / "lake"
        options = "--each", data.folder, "--memory", MEMORY
        threads = ["--threads", str(case.threads)] if case.threads else []
        cost, summary = product.ingest(lake, *options, *threads, timeout=timeout)
        stages = ", ".join(f"{stage} {took:.1f}" for stage, took in summary["seconds"].items())
        progress(f"{data.folder.name}: {cost.wall:.1f} s ({stages}), {cost.peak / MB:,.0f} MB")
        return cost, Outcome.of(lake)


def broken_bounds(cost: Cost, outcome: Outcome) -> list[str]:
    bounds = {
        f"peaked at {cost.peak / MB:,.0f} MB": cost.peak < MOST_PEAK,
        f"dropped {outcome.recall:.2%} of the planted pages": outcome.recall >= LEAST_RECALL,
        f"lost {outcome.others_lost:,} pages that duplicate nothing": outcome.others_lost == 0,
    }
    return [error for error, holds in bounds.items() if not holds]


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the full size")
    parser.add_argument("--timeout", type=float, default=900, help="seconds for one ingest")
    parser.add_argument("--prepare", action="store_true", help="only generate the data")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no case {', '.join(sorted(unknown))}; choose from {', '.join(CASES)}")
    sizes = args.scale / 4, args.scale
    corpora = {name: [corpus(name, size) for size in sizes] for name in args.cases or CASES}
    if args.prepare:
        return 0
    pin_cores()
    product.compile_kernels()
    rows, errors = [], []
    for name, both in corpora.items():
        quarter = None
        for data in both:
            try:
                cost, outcome = run(CASES[name], data, args.timeout)
            except CommandFailed as error:
                errors.append(f"{data.folder.name}: {error}")
                break
            errors += [f"{data.folder.name}: {error}" for error in broken_bounds(cost, outcome)]
            rows.append(
                [
                    name,
                    f"{outcome.documents:,}",
                    f"{data.text_bytes / MB:,.0f}",
                    f"{cost.wall:.1f}",
                    f"{cost.cpu:.1f}",
                    f"{cost.wall / quarter.wall:.1f}×" if quarter else "",
                    f"{cost.peak / MB:,.0f}",
                    f"{outcome.kept:,}",
                    f"{outcome.planted_dropped:,} of {outcome.planted:,}",
                ]
            )
            quarter = cost
    header = ["Case", "Pages", "Text MB", "Wall s", "CPU s", "Growth", "Peak MB", "Kept"]
    print_table([*header, "Planted dropped"], rows)
    for error in errors:
        progress(f"FAILED {error}")
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
