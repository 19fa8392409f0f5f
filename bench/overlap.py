"""The time that questions of overlap take on a lake of 100 crawls with full sketches.

    python -m bench.overlap [--crawls 100]

The lake is ingested from one document a crawl. Its text sketches are then replaced by those of
crawls of 100,000 random keys, half of them shared with the crawl before, and its documents deleted.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import crawlsift
from bench.measure import measure, median, print_table
from bench.product import PRESET
from crawlsift.lake.lake import Lake
from crawlsift.lake.sketches import store_table
from crawlsift.pipeline.publish.summarize import summarize
from crawlsift.runner.context import Context
from crawlsift.sketches.sketch import Sketch

HALF = 50_000
SIZE = 65_536


def with_full_sketches(lake, entries):
    rng = np.random.default_rng(0)

    def half():
        return Sketch.of(rng.integers(0, 2**64, HALF, dtype=np.uint64), SIZE, "bench")

    newer = half()
    for entry in entries:
        older, newer = newer, half()
        sketch = Sketch.merge([older, newer]).with_count(2 * HALF)
        files = {"text": store_table(lake, sketch.to_arrow(), "sketches")}
        yield entry.model_copy(update={"crawl": entry.crawl.model_copy(update={"sketches": files})})


def publish(lake, entries):
    """The CPU seconds that the tables of overlap and novelty took."""
    before = lake.state().published
    started = time.process_time()
    summaries = summarize(Context(lake), before.settings, entries, before)
    seconds = time.process_time() - started
    published = before.model_copy(update={"crawls": entries, "summaries": summaries})
    lake.commit(lambda state: state.model_copy(update={"published": published}))
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--crawls", type=int, default=100)
    count = parser.parse_args().crawls
    names = [f"c{n:04}" for n in range(count)]
    with tempfile.TemporaryDirectory() as scratch:
        sources, place = [Path(scratch, f"{name}.jsonl") for name in names], Path(scratch, "lake")
        for source in sources:
            source.write_text(json.dumps({"text": source.name}))
        crawlsift.ingest(place, sources, preset=PRESET)
        lake = Lake.open(place)
        entries = list(with_full_sketches(lake, lake.state().published.crawls))
        print_table(
            ["Publishing one key's tables", "CPU seconds"],
            [
                [f"{count - 1} crawls at once", f"{publish(lake, entries[:-1]):.2f}"],
                ["One more", f"{publish(lake, entries):.2f}"],
            ],
        )
        shutil.rmtree(place / "data" / "documents")
        questions = {
            "The union of all": ("c*", (count + 1) * HALF),
            "The last less all others": (" - ".join(reversed(names)), HALF),
            "Even ones & odd ones": ("c*[02468] & c*[13579]", (count - 1) * HALF),
        }
        rows = []
        for label, (expression, truth) in questions.items():
            command = [sys.executable, "-m", "crawlsift", "overlap", place, expression, "--json"]
            runs = [measure(command) for _ in range(3)]
            cost, answer = median([cost for cost, _ in runs]), json.loads(runs[0][1])
            interval = f"{answer['low']:,} to {answer['high']:,}"
            rows.append([label, f"{truth:,}", interval, f"{cost.wall:.2f}", f"{cost.cpu:.2f}"])
        print_table(["crawlsift overlap", "Truth", "Interval", "Seconds", "CPU seconds"], rows)


if __name__ == "__main__":
    main()
