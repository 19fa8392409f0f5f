"""Run crawlsift beside its peers on real crawls, on two cores, and have the referee judge all.

The tools take turns, and each figure is a median. The corpus, the peers' environments and
the referee's index are made on first use and kept in .bench. Exits with 1 if crawlsift drops
a page without cause, or its export is not its sources less the dropped rows.
"""

import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench import product
from bench.environments import REQUIREMENTS, environment
from bench.exports import export_errors
from bench.measure import (
    MB,
    THREADS,
    CommandFailed,
    Cost,
    folder_bytes,
    measure,
    median,
    pin_cores,
    print_table,
    warm,
)
from bench.workspace import ROOT, WORK, argument_parser, progress, scratch

DEFAULT_PEERS = ("copy", "daft", "rensa", "rensa_tuned")
OURS = {
    "dedupe": "crawlsift `dedupe`",
    "lake": "crawlsift `ingest`, `export`",
    "defaults": "crawlsift `dedupe`, no preset",
}
UNJUDGED = ("copy", "defaults")  # since the referee's measure is that of `plain`
START_UP_RUNS = 5


@dataclass
class Tool:
    name: str
    label: str
    python: Path = Path(sys.executable)
    costs: list[Cost] = field(default_factory=list)


def peer(name: str) -> Tool:
    if name == "copy":
        return Tool(name, "copy floor")
    installed = environment(name)
    measure([installed.python, "-m", "bench.peers", "warm-up", name])
    return Tool(name, f"{name} {installed.version}", installed.python)


def default_corpus() -> Path:
    corpus = WORK / "corpus"
    if not (corpus / "SOURCES.txt").exists():
        progress(f"Building {corpus}")
        subprocess.run([sys.executable, "-m", "bench.build_crawls", corpus], check=True, cwd=ROOT)
    return corpus


def race(tools: list[Tool], corpus: Path, folder: Path, runs: int) -> dict[str, list[float]]:
    """Time the tools in turns, each into folder/NAME; return crawlsift's seconds by stage."""
    stages = defaultdict(list)
    for number in range(1, runs + 1):
        for tool in tools:
            out = folder / tool.name
            if out.exists():
                shutil.rmtree(out)
            if tool.name == "dedupe":
                cost, _ = product.dedupe(out / "kept", *product.crawls_in(corpus))
            elif tool.name == "defaults":
                cost, _ = product.dedupe(out / "kept", *product.crawls_in(corpus), "--preset=web")
            elif tool.name == "lake":
                ingest, summary = product.ingest(out / "lake", "--each", corpus)
                export = product.export(out / "lake", out / "kept")
                parts = {f"Stage {name}, all tasks": s for name, s in summary["seconds"].items()}
                parts |= {"`ingest`": ingest.wall, "`export`": export.wall}
                for stage, seconds in parts.items():
                    stages[stage].append(seconds)
                cost = ingest + export
            else:
                cost, _ = measure([tool.python, "-m", "bench.peers", tool.name, corpus, out])
            tool.costs.append(cost)
            progress(f"Run {number} of {runs}, {tool.label}: {cost.wall:.2f} s")
    return stages


def start_up_times(corpus: Path, lake: Path) -> list[tuple[str, str]]:
    commands = {
        "`--help`": lambda: measure([product.CRAWLSIFT, "--help"]),
        "`status`": lambda: measure([product.CRAWLSIFT, "status", lake]),
        "`ingest` with nothing new": lambda: product.ingest(lake, "--each", corpus),
    }
    return [
        (label, f"{median([run()[0] for _ in range(START_UP_RUNS)]).wall:.2f} s")
        for label, run in commands.items()
    ]


def signing_speeds(corpus: Path, folder: Path, with_daft: bool) -> list[tuple[str, str]]:
    """Text to 128-hash signatures, from memory to memory."""
    from bench import kernel

    samples = kernel.samples(corpus)
    ours = {
        name: kernel.speed(samples[name], THREADS) for name in ("English", "Chinese", "Russian")
    }
    rows = [(f"Signing {name}", f"{speed:,.0f} MB/s") for name, speed in ours.items()]
    if with_daft:
        english, file = samples["English"], folder / "english.parquet"
        pq.write_table(pa.table({"text": english}), file)
        _, seconds = measure(
            [environment("daft").python, "-m", "bench.peers", "daft-signing", file]
        )
        theirs = pc.sum(pc.binary_length(english)).as_py() / MB / float(seconds)
        rows.append(("Signing English in Daft", f"{theirs:,.0f} MB/s"))
        rows.append(("Signing English, crawlsift to Daft", f"{ours['English'] / theirs:.1f}×"))
    return rows


def judge(tool: Tool, corpus: Path, folder: Path) -> dict[str, int]:
    progress(f"Judging {tool.label}")
    kept = folder / tool.name / ("kept" if tool.name in OURS else "kept.parquet")
    return dict(json.loads(measure([sys.executable, "-m", "bench.referee", corpus, kept])[1]))


def print_comparison(tools: list[Tool], verdicts: dict[str, dict[str, int]]) -> None:
    ours = median(tools[0].costs)
    rows = []
    for tool in tools:
        cost, verdict = median(tool.costs), verdicts.get(tool.name)
        counts = (
            f"{verdict[k]:,}" if verdict else "" for k in ("dropped", "unjustified", "missed")
        )
        times = f"{cost.wall:.2f}", f"{cost.wall / ours.wall:.2f}×", f"{cost.cpu:.1f}"
        rows.append([tool.label, *times, f"{cost.peak / MB:,.0f}", *counts])
    header = ["Tool", "Wall s", "Relative", "CPU s", "Peak MB", "Dropped", "Unjustified", "Missed"]
    print_table(header, rows)
    costs = [cost for tool in tools for cost in tool.costs]
    others = sum(cost.other_cpu for cost in costs) / sum(cost.wall for cost in costs)
    exact = verdicts["lake"]
    print(
        f"{exact['documents']:,} pages that are not blank; an exact pass drops "
        f"{exact['should_drop']:,}.\nMedians of {len(tools[0].costs)} on {THREADS} "
        f"{platform.machine()} cores, Python {platform.python_version()}. Other processes used "
        f"{others:.2f} cores meanwhile.\n"
    )


def benchmark(corpus: Path, peers: list[str], runs: int, folder: Path) -> list[str]:
    """Print the figures, and return the errors of crawlsift's result."""
    tools = [*starmap(Tool, OURS.items()), *map(peer, peers)]
    pin_cores()
    product.compile_kernels()
    warm(corpus)
    stages = race(tools, corpus, folder, runs)
    lake, out = folder / "lake" / "lake", folder / "lake" / "kept"
    lake_bytes, source_bytes = folder_bytes(lake), folder_bytes(corpus, "*.parquet")
    details = [
        *((name, f"{statistics.median(took):.2f} s") for name, took in stages.items()),
        *start_up_times(corpus, lake),
        *signing_speeds(corpus, folder, with_daft="daft" in peers),
        ("Sources", f"{source_bytes / MB:,.0f} MB"),
        ("Lake", f"{lake_bytes / MB:,.0f} MB"),
        ("Lake to sources", f"{lake_bytes / source_bytes:.2f}×"),
    ]
    progress("The timed part is over")
    errors = export_errors(corpus, lake, out) + export_errors(corpus, lake, folder / "dedupe/kept")
    details.append(("Both outputs are the sources less the drops", "NO" if errors else "yes"))
    verdicts = {
        tool.name: judge(tool, corpus, folder) for tool in tools if tool.name not in UNJUDGED
    }
    print_comparison(tools, verdicts)
    print_table(["crawlsift in detail", "Value"], details)
    if unjustified := verdicts["lake"]["unjustified"]:
        errors.append(f"{unjustified:,} drops have no kept page at the threshold")
    return errors


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--corpus", type=Path, help="folder of crawls with columns id, url, text")
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=["copy", *REQUIREMENTS],
        default=DEFAULT_PEERS,
        help=f"default: {' '.join(DEFAULT_PEERS)}; give none to run crawlsift alone",
    )
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--cores", type=int, default=THREADS, help="for every tool")
    args = parser.parse_args()
    if args.cores != THREADS:  # which every module and every peer reads as it starts
        if not 0 < args.cores <= (os.cpu_count() or 1):
            parser.error(f"this machine has {os.cpu_count()} cores")
        os.execve(sys.executable, sys.orig_argv, os.environ | {"CORES": str(args.cores)})
    if args.corpus and not any(args.corpus.glob("*/*.parquet")):
        parser.error(f"{args.corpus} holds no folder of Parquet shards")
    if "text-dedup" in args.peers and sys.version_info < (3, 12):
        parser.error("text-dedup needs Python 3.12 or later")
    try:
        corpus = args.corpus.resolve() if args.corpus else default_corpus()
        with scratch() as folder:
            errors = benchmark(corpus, args.peers, args.runs, folder)
    except (CommandFailed, subprocess.CalledProcessError) as error:
        errors = [str(error)]
    for error in errors:
        progress(f"FAILED {error}")
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
