"""Time `ingest` plus `export` on the corpus beside the first release, in turns."""

import subprocess
import sys
from pathlib import Path

from bench.measure import MB, THREADS, Cost, measure, median, pin_cores, print_table, warm
from bench.run import default_corpus
from bench.workspace import ROOT, WORK, argument_parser, cached, scratch

COMMIT = "c6bc6c2d56f1cb3255c82032684a5f90dfc734bc"


def command(source: Path) -> list[object]:
    return ["env", f"PYTHONPATH={source}", sys.executable, "-m", "crawlsift"]


def first_release() -> list[object]:
    """Its command, which uses the libraries that are installed here."""

    def unpack(folder: Path) -> None:
        archive = subprocess.check_output(["git", "archive", COMMIT, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)

    return command(cached(WORK / "first-release", unpack) / "src")


def job(crawlsift: list[object], corpus: Path) -> Cost:
    with scratch() as folder:
        threads = "--threads", THREADS
        plain = ["--preset", "plain"] * (crawlsift == command(ROOT / "src"))
        options = "--each", corpus, *threads, *plain
        cost, _ = measure([*crawlsift, "ingest", folder / "lake", *options])
        return cost + measure([*crawlsift, "export", folder / "lake", folder / "out", *threads])[0]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=5, help="runs to take the median of")
    runs, corpus = parser.parse_args().runs, default_corpus()
    releases = {"First release": first_release(), "This checkout": command(ROOT / "src")}
    pin_cores()
    warm(corpus)
    # The first turn may compile, and does not count.
    turns = [[job(each, corpus) for each in releases.values()] for _ in range(runs + 1)]
    rows = []
    for name, costs in zip(releases, zip(*turns[1:], strict=True), strict=True):
        cost, walls = median(costs), sorted(each.wall for each in costs)
        spread = f"{walls[0]:.1f} to {walls[-1]:.1f}"
        rows.append([name, f"{cost.wall:.2f}", spread, f"{cost.cpu:.1f}", f"{cost.peak / MB:,.0f}"])
    print_table(["Release", "Wall s", "Range", "CPU s", "Peak MB"], rows)


if __name__ == "__main__":
    main()
