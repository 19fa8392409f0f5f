"""Time `trim` beside `dolma dedupe`, and on ten times the corpus.

Each mode is set on a lake that is already decided, so all that its run does is added by
trimming. Dolma marks the repeated lines of the same crawls, in one process. The tenfold corpus
has every page ten times, with the alphabet turned one step further each time, so that it repeats
itself as the corpus does. That needs about 12 GB of disk. Exits with 1 if a bound is not met.
"""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from bench import product
from bench.environments import environment
from bench.measure import GB, MB, Cost, folder_bytes, measure, median, pin_cores, print_table, warm
from bench.run import default_corpus
from bench.tenfold import tenfold_of
from bench.workspace import argument_parser, progress, scratch

# Left to choose a boto3 that suits Dolma's s3fs, pip tries a thousand releases.
DOLMA = ["dolma==1.2.1", "boto3==1.28.17"]
MOST_OF_DOLMA = {"lines": 0.5, "passages": 1.0}
MOST_PER_BYTE, MOST_PEAK = 1.25, 2 * GB


class Trimmed(NamedTuple):
    cost: Cost
    kept_bytes: int
    cut_bytes: int
    stored_bytes: int


def write_for_dolma(corpus: Path, folder: Path) -> None:
    """As zstd JSON Lines, in a folder called documents."""
    (folder / "documents").mkdir()
    for number, shard in enumerate(sorted(corpus.glob("*/*.parquet"))):
        with pa.output_stream(folder / f"documents/{number:04d}.jsonl.zst") as file:
            for batch in pq.ParquetFile(shard).iter_batches(500, columns=["id", "text"]):
                file.write("".join(f"{json.dumps(row)}\n" for row in batch.to_pylist()).encode())


def run_dolma(documents: Path) -> Cost:
    python = environment("dolma", DOLMA).python
    with scratch() as folder:
        (folder / "documents").symlink_to(documents / "documents")
        # Without this folder, importing Dolma downloads NLTK's data, which marking does not use.
        (folder / "nltk/tokenizers/punkt/PY3").mkdir(parents=True)
        os.environ["NLTK_DATA"] = str(folder / "nltk")
        options = {
            "documents": f"{folder}/documents/*.jsonl.zst",
            "dedupe.name": "lines",
            "dedupe.paragraphs.attribute_name": "repeated",
            "bloom_filter.file": folder / "filter.bin",
            "bloom_filter.estimated_doc_count": 6_000_000,
            "bloom_filter.desired_false_positive_rate": 0.0001,
            "processes": 1,
        }
        words = [word for name, value in options.items() for word in (f"--{name}", value)]
        cost, _ = measure(
            [python.with_name("dolma"), "dedupe", *words, "--no-bloom_filter.read_only"]
        )
        marked = {file.name for file in folder.glob("attributes/lines/*")}
        assert marked == {file.name for file in folder.glob("documents/*")}, "Dolma skipped files"
    return cost


def trim(lake: Path, mode: str) -> Trimmed:
    """Set the mode on a decided lake, and then take it off again."""
    before = folder_bytes(lake / "data")
    cost, summary = product.ingest(lake, "--set", f"trim={mode}")
    assert summary["trimmed"] and not summary["signed"] and not summary["decided"]
    sizes = [sum(c[name] for c in summary["crawls"]) for name in ("kept_bytes", "trimmed_bytes")]
    stored = folder_bytes(lake / "data") - before
    product.ingest(lake, "--set", "trim=none")
    progress(f"trim={mode}: {cost.cpu:.1f} CPU-seconds")
    return Trimmed(cost, *sizes, stored)


def decided(folder: Path, corpus: Path) -> Path:
    product.ingest(folder / "lake", "--each", corpus, "--set", "grace_hours=0")
    return folder / "lake"


def compile_kernels() -> None:
    product.compile_kernels()
    shared = "\n".join(f"line {number} of what all the pages hold" for number in range(20))
    with scratch() as folder:
        for crawl in "ab":
            own = [" ".join(f"{crawl}{page}-{n}" for n in range(200)) for page in range(2)]
            (folder / "crawls" / crawl).mkdir(parents=True)
            texts = pa.table({"text": [f"{text}\n{shared}" for text in own]})
            pq.write_table(texts, folder / "crawls" / crawl / "0.parquet")
        lake = decided(folder, folder / "crawls")
        for mode in MOST_OF_DOLMA:
            trim(lake, mode)


def in_parallel(corpus: Path, runs: int) -> tuple[Cost, dict[str, Trimmed]]:
    theirs, ours = [], {mode: [] for mode in MOST_OF_DOLMA}
    with scratch() as folder:
        write_for_dolma(corpus, folder)
        lake = decided(folder, corpus)
        for _ in range(runs):
            theirs.append(run_dolma(folder))
            progress(f"dolma: {theirs[-1].cpu:.1f} CPU-seconds")
            for mode, results in ours.items():
                results.append(trim(lake, mode))
    return median(theirs), {
        mode: results[0]._replace(cost=median([result.cost for result in results]))
        for mode, results in ours.items()
    }


def at_tenfold(corpus: Path) -> dict[str, Trimmed]:
    crawls = tenfold_of(corpus)
    warm(crawls)
    with scratch() as folder:
        lake = decided(folder, crawls)
        return {mode: trim(lake, mode) for mode in MOST_OF_DOLMA}


def report(dolma: Cost, usual: dict[str, Trimmed], tenfold: dict[str, Trimmed]) -> bool:
    def costs(cost: Cost) -> list[str]:
        return [f"{cost.cpu:.1f}", f"{cost.wall:.1f}", f"{cost.peak / MB:,.0f}"]

    rows = [["dolma dedupe", *costs(dolma), "", "", ""]]
    for label, results in (("", usual), (", tenfold", tenfold)):
        rows += [
            [f"trim={mode}{label}", *costs(cost), *(f"{size / MB:,.0f}" for size in sizes)]
            for mode, (cost, *sizes) in results.items()
        ]
    print_table(["Run", "CPU s", "Wall s", "Peak MB", "Kept MB", "Cut MB", "Stored MB"], rows)
    checks = []
    for mode, small in usual.items():
        share = small.cost.cpu / dolma.cpu
        checks.append(
            (f"{mode}: CPU time, to Dolma's", f"{share:.2f}", share <= MOST_OF_DOLMA[mode])
        )
        if large := tenfold.get(mode):
            growth = large.cost.cpu / large.kept_bytes / (small.cost.cpu / small.kept_bytes)
            peak = large.cost.peak
            checks += [
                (f"{mode}: time per byte, tenfold", f"{growth:.2f}", growth <= MOST_PER_BYTE),
                (f"{mode}: peak MB, tenfold", f"{peak / MB:,.0f}", peak < MOST_PEAK),
            ]
    verdicts = [(*row, "yes" if holds else "NO") for *row, holds in checks]
    print_table(["Check", "Value", "Holds"], verdicts)
    return all(holds for *_, holds in checks)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--corpus", type=Path, help="folder of crawls with columns id and text")
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--no-tenfold", action="store_true", help="only run beside Dolma")
    args = parser.parse_args()
    if args.corpus and not any(args.corpus.glob("*/*.parquet")):
        parser.error(f"{args.corpus} holds no folder of Parquet shards")
    pin_cores()
    compile_kernels()
    corpus = args.corpus.resolve() if args.corpus else default_corpus()
    dolma, usual = in_parallel(corpus, args.runs)
    return 0 if report(dolma, usual, {} if args.no_tenfold else at_tenfold(corpus)) else 1


if __name__ == "__main__":
    sys.exit(main())
