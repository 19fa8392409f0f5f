"""Drive crawlsift as a user does: through its command line."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bench.measure import THREADS, Cost, measure
from bench.workspace import scratch

CRAWLSIFT = Path(sys.executable).with_name("crawlsift")
PRESET = os.environ.get("PRESET", "plain")


def _with_preset(arguments: tuple[object, ...]) -> tuple[object, ...]:
    has_one = any(str(each).startswith("--preset") for each in arguments)
    return arguments if has_one else (*arguments, "--preset", PRESET)


def ingest(lake: Path, *arguments: object, timeout: float | None = None) -> tuple[Cost, Any]:
    """What an ingest cost, and its JSON summary."""
    command = [CRAWLSIFT, "ingest", lake, *_with_preset(arguments), "--threads", THREADS, "--json"]
    cost, summary = measure(command, timeout)
    return cost, json.loads(summary)


def export(lake: Path, out: Path) -> Cost:
    return measure([CRAWLSIFT, "export", lake, out, "--threads", THREADS])[0]


def dedupe(out: Path, *arguments: object, **variables: object) -> tuple[Cost, Any]:
    """What it cost, and its JSON summary."""
    environment = ["env", *(f"{name}={value}" for name, value in variables.items())]
    command = [
        CRAWLSIFT,
        "dedupe",
        *_with_preset(arguments),
        "-o",
        out,
        "--threads",
        THREADS,
        "--json",
    ]
    cost, summary = measure([*environment, *command])
    return cost, json.loads(summary)


def crawls_in(corpus: Path) -> list[Path]:
    return sorted(path for path in corpus.iterdir() if path.is_dir())


def query(lake: Path, sql: str) -> list[dict[str, Any]]:
    return list(json.loads(measure([CRAWLSIFT, "sql", lake, sql, "--json"])[1]))


def compile_kernels() -> None:
    """Ingest two tiny crawls with near copies, so that no timed run pays for a cold cache."""
    passage = " ".join(f"word{number}" for number in range(100))
    with scratch() as folder:
        for crawl in ("a", "b"):
            texts = [passage, f"{passage} {crawl}", f"{passage} ﬁn {crawl}", f"{crawl} 漢字"]
            pq.write_table(pa.table({"text": texts}), folder / f"{crawl}.parquet")
        ingest(folder / "lake", folder / "a.parquet", folder / "b.parquet")
