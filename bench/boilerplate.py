"""The defaults beside the preset `plain`: whom each drops a page for, and at what cost.

A drop is judged by the last part of its URL, which the product never looks at. If the witness's
is the same, it is the same page again; if not, it is as a rule a different page.
"""

import shutil
from pathlib import Path

from bench import build_wet, product
from bench.measure import MB, median, pin_cores, print_table, warm
from bench.run import default_corpus
from bench.workspace import WORK, argument_parser, cached, progress, scratch

SETTINGS = {"plain": ["--preset", "plain"], "default": ["--preset", "web"]}
DROPS = """
    SELECT count(*) AS pages, count(*) FILTER (same) AS again, count(*) FILTER (NOT same) AS other
    FROM (SELECT split_part(url, '/', -1) = split_part(kept_url, '/', -1) AS same FROM decisions)"""


def compare(name: str, corpus: Path, runs: int) -> list[list[str]]:
    warm(corpus)
    costs = {label: [] for label in SETTINGS}
    with scratch() as folder:
        for run in range(runs + 1):  # the first may compile
            for label, options in SETTINGS.items():
                shutil.rmtree(folder / label, ignore_errors=True)
                cost, _ = product.ingest(folder / label, "--each", corpus, *options)
                progress(f"{name}, {label}: {cost.wall:.2f} s")
                costs[label] += [cost] * bool(run)
        drops = {label: product.query(folder / label, DROPS)[0] for label in SETTINGS}
    rows, usual = [], median(costs["plain"])
    for label in SETTINGS:
        cost, counts = median(costs[label]), (f"{count:,}" for count in drops[label].values())
        times = f"{cost.wall:.2f}", f"{cost.wall / usual.wall:.2f}×", f"{cost.cpu:.1f}"
        rows.append([f"{name}, {label}", *counts, *times, f"{cost.peak / MB:,.0f}"])
    return rows


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of")
    runs = parser.parse_args().runs
    corpora = {"Corpus": default_corpus(), "WET": cached(WORK / "wet", build_wet.build)}
    pin_cores()
    header = ["Ingest", "Pages", "Same name", "Another", "Wall s", "Relative", "CPU s", "Peak MB"]
    print_table(header, [row for each in corpora.items() for row in compare(*each, runs)])


if __name__ == "__main__":
    main()
