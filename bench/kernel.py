"""How fast one core turns text into signatures and into exact shingle sets, by kind of text.

    python bench/kernel.py CRAWLS [--set token_level=char] [--json]

CRAWLS holds one folder of Parquet shards for each crawl, with a column `text`. English is whole
pages that are at least 99% ASCII. Real pages in other languages are full of ASCII code, which
would flatter the kernel, so those kinds are made of the lines that are really in the script.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from crawlsift.minhash.sets import shingle_sets
from crawlsift.minhash.signing import sign
from crawlsift.text.options import TextOptions

DEFAULT = TextOptions()
SAMPLE_BYTES = 24_000_000
PAGE_BYTES = 6_000
ROWS_PER_CALL = 500
REPEATS = 7
# The characters of each kind, and the least share of a line that they make up.
SCRIPTS = {
    "Chinese": (r"\p{Han}", 0.6),
    "Russian": (r"\p{Cyrillic}", 0.6),
    "accented": ("[À-ÖØ-öø-ž]", 0.02),
}


def samples(crawls):
    """About SAMPLE_BYTES of each kind of text that the corpus has, repeated where it has less."""
    english, lines = [], {name: [] for name in SCRIPTS}
    for shard in sorted(crawls.glob("*/*.parquet")):
        texts = pq.read_table(shard, columns=["text"])["text"].drop_null()
        size = pc.binary_length(texts)
        plain = pc.greater(pc.utf8_length(texts), pc.multiply(size, 0.99))
        english += texts.filter(plain)[::20].to_pylist()
        shard_lines = pc.list_flatten(pc.split_pattern(texts.filter(pc.invert(plain)), "\n"))
        for name, (script, share) in SCRIPTS.items():
            found = shard_lines.filter(pc.match_substring_regex(shard_lines, script))
            least = pc.multiply(pc.utf8_length(found), share)
            dense = pc.greater_equal(pc.count_substring_regex(found, script), least)
            lines[name] += found.filter(dense).to_pylist()
    kinds = {"English": english} | {name: as_pages(found) for name, found in lines.items()}
    kinds["one-line"] = [line[:80] for page in english for line in page.splitlines()[:40]]
    return {name: to_size(pages) for name, pages in kinds.items() if pages}


def as_pages(lines):
    step = max(PAGE_BYTES * len(lines) // max(sum(len(line.encode()) for line in lines), 1), 1)
    return ["\n".join(lines[i : i + step]) for i in range(0, len(lines), step)]


def to_size(pages):
    count = SAMPLE_BYTES * len(pages) // sum(len(page.encode()) for page in pages)
    return pa.array([pages[i % len(pages)] for i in range(count)], pa.string())


def speed(texts, threads=1, work=sign, text_options=DEFAULT):
    """MB/s in the best of several runs: by CPU time on one thread, by wall time on more."""
    size = pc.sum(pc.binary_length(texts)).as_py()
    step = ROWS_PER_CALL * max(PAGE_BYTES * len(texts) // size, 1)
    calls = [texts.slice(first, step) for first in range(0, len(texts), step)]
    clock = time.process_time if threads == 1 else time.perf_counter

    def call(part):
        work(part, text_options)

    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(REPEATS):
            start = clock()
            list(pool.map(call, calls))
            seconds.append(clock() - start)
    return size / 1e6 / min(seconds)


def measure(kinds, text_options):
    return {
        name: {
            "signatures": round(speed(texts, 1, sign, text_options)),
            "sets": round(speed(texts, 1, shingle_sets, text_options)),
        }
        for name, texts in kinds.items()
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("crawls", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    pairs = (setting.split("=", 1) for setting in args.set)
    text_options = TextOptions(
        **{key: int(value) if value.isdigit() else value for key, value in pairs}
    )
    text_options.check()
    speeds = measure(samples(args.crawls), text_options)
    if args.json:
        print(json.dumps(speeds))
        return
    print("| Text | Signatures, MB/s | Shingle sets, MB/s |\n| --- | ---: | ---: |")
    for name, row in speeds.items():
        print(f"| {name} | {row['signatures']:,} | {row['sets']:,} |")


if __name__ == "__main__":
    main()
