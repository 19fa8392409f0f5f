"""Ingest one shard of each format at the usual size and at ten times that, under a memory limit.

A shard repeats the same 2,000 pages, so that nearly all the work is reading, copying and signing.
Then come small files that unpack to something far past a limit, and must be refused in time:
one for each thread, so that they are read side by side.
"""

import csv
import gzip
import io
import json
import lzma
import sys
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain, cycle, repeat
from pathlib import Path
from typing import Any, NamedTuple

import brotli
import numpy as np
import pyarrow as pa

from bench import product, synthetic
from bench.measure import GB, MB, THREADS, CommandFailed, Cost, measure, pin_cores, print_table
from bench.workspace import argument_parser, progress, scratch
from crawlsift.formats.frames import zstd

PAGES = 2_000
ROUND_BYTES = 10 * MB
USUAL_ROUNDS = 10
BOMB_BYTES = 3 * GB


class Case(NamedTuple):
    name: str
    """Of the file or folder that `write` makes."""
    write: Callable[[Path, int], None]
    """Writes `pages()` so many times over."""
    options: tuple[str, ...] = ()
    memory_gb: int = 1


@cache
def pages() -> list[str]:
    """About `ROUND_BYTES` of text, with commas, quotes and line breaks."""
    lengths = np.full(PAGES, 600)
    choices = synthetic.draw(np.repeat(np.arange(PAGES), 600), synthetic.positions_within(lengths))
    texts = synthetic.join(synthetic.phrases(), choices, lengths).to_pylist()
    return [f'"{text[: ROUND_BYTES // PAGES - 7]}" end.' for text in texts]


def write_all(path: Path, parts: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(parts)


def repeated(
    one_round: Callable[[], bytes], head: bytes = b"", tail: bytes = b""
) -> Callable[[Path, int], None]:
    return lambda path, rounds: write_all(path, [head, *repeat(one_round(), rounds), tail])


def json_lines() -> bytes:
    return "".join(json.dumps({"text": text}) + "\n" for text in pages()).encode()


def json_items() -> bytes:
    return "".join(json.dumps({"text": text}, indent=2) + ",\n" for text in pages()).encode()


def long_window(path: Path, rounds: int) -> None:
    options = {
        zstd.CompressionParameter.window_log: 31,
        zstd.CompressionParameter.enable_long_distance_matching: 1,
    }
    with zstd.ZstdFile(path, "w", options=options) as file:
        file.writelines(repeat(json_lines(), rounds))


def delimited(**dialect: object) -> bytes:
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(enumerate(pages()))
    return out.getvalue().encode()


def unquoted_tsv() -> bytes:
    return "".join(f"{n}\t{' '.join(text.split())}\n" for n, text in enumerate(pages())).encode()


def response(body: bytes, coding: str) -> bytes:
    block = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Encoding: {coding}\r\n\r\n"
    head = (
        "WARC/1.1\r\nWARC-Type: response\r\nWARC-Target-URI: https://example.org/\r\n"
        f"Content-Length: {len(block) + len(body)}\r\n\r\n"
    )
    return (head + block).encode() + body + b"\r\n\r\n"


def responses() -> bytes:
    bodies = (brotli.compress(f"<p>{text}".encode(), quality=1) for text in pages())
    return b"".join(zstd.compress(response(body, "br")) for body in bodies)


def numbered(rounds: int) -> pa.Table:
    """The rounds share their memory."""
    texts = pa.chunked_array([pa.array(pages())] * rounds)
    return pa.table({"id": np.arange(len(texts)), "text": texts})


def arrow(
    new: Callable[..., Any], rows: int | None, compression: str | None = None
) -> Callable[[Path, int], None]:
    def write(path: Path, rounds: int) -> None:
        table, options = numbered(rounds), pa.ipc.IpcWriteOptions(compression=compression)
        with new(path, table.schema, options=options) as writer:
            for first in range(0, len(table), rows or len(table)):
                writer.write_table(table.slice(first, rows).combine_chunks())

    return write


def chat_lines() -> bytes:
    def chat(text: str) -> str:
        said = (text[start : start + 500] for start in range(0, len(text), 500))
        pairs = zip(cycle(("user", "assistant")), said)
        return json.dumps({"messages": [{"role": role, "content": c} for role, c in pairs]})

    return "".join(chat(text) + "\n" for text in pages()).encode()


def text_files(path: Path, rounds: int) -> None:
    for number in range(rounds):
        (path / str(number)).mkdir(parents=True)
        for page, text in enumerate(pages()):
            (path / f"{number}/{page}.txt").write_text(text)


def delta_table(path: Path, rounds: int) -> None:
    from deltalake import write_deltalake

    mapped = {"delta.columnMapping.mode": "name"}
    write_deltalake(path, numbered(rounds), configuration=mapped, target_file_size=10 * GB)


def iceberg_table(path: Path, rounds: int) -> None:
    from pyiceberg.catalog.memory import InMemoryCatalog

    catalog, rows = InMemoryCatalog("bench", warehouse=str(path.parent)), numbered(rounds)
    catalog.create_namespace("db")
    one_file = {"write.target-file-size-bytes": 10 * GB}
    catalog.create_table("db.t", rows.schema, str(path), properties=one_file).append(rows)


CASES = {
    "JSON Lines": Case("a.jsonl", repeated(json_lines)),
    "JSON array": Case("a.json", repeated(json_items, b"[\n", b"]\n")),
    "xz": Case("a.jsonl.xz", repeated(lambda: lzma.compress(json_lines(), preset=1))),
    "zstd --long=31": Case("a.jsonl.zst", long_window, memory_gb=5),
    "CSV": Case("a.csv", repeated(delimited, b"id,text\n")),
    "Spark's CSV": Case(
        "a.csv", repeated(lambda: delimited(doublequote=False, escapechar="\\"), b"id,text\n")
    ),
    "Unquoted TSV": Case("a.tsv", repeated(unquoted_tsv, b"id\ttext\n")),
    "WARC, br in zstd": Case("a.warc.zst", repeated(responses)),
    "Arrow stream, batches of 1,000 rows": Case("a.arrow", arrow(pa.ipc.new_stream, 1_000)),
    "Arrow file, one lz4 batch": Case("a.feather", arrow(pa.ipc.new_file, None, "lz4")),
    "Chats of ten turns": Case("a.jsonl", repeated(chat_lines)),
    "Text files of 5 kB": Case("texts", text_files, ("--format", "text")),
    "Delta table": Case("delta", delta_table),
    "Iceberg table": Case("iceberg", iceberg_table),
}


def unpacking_to(head: bytes, filler: bytes, tail: bytes = b"") -> Callable[[], bytes]:
    def packed() -> bytes:
        block = gzip.compress(filler * (ROUND_BYTES // len(filler)))
        blocks = repeat(block, BOMB_BYTES // ROUND_BYTES)
        return b"".join(chain([gzip.compress(head)], blocks, [gzip.compress(tail)]))

    return packed


BOMBS = {
    "CSV, one line": ("a.csv.gz", unpacking_to(b"id,text\n1,", b"a")),
    "CSV, an open quote": ("a.csv.gz", unpacking_to(b'id,text\n1,"', b"a\n")),
    "TSV, an open quote on one line": ("a.tsv.gz", unpacking_to(b'id\ttext\n1\t"', b"a")),
    "JSON Lines, one line": ("a.jsonl.gz", unpacking_to(b'{"text":"a"}\n{"text":"', b"a", b'"}')),
    "JSON array, one item": ("a.json.gz", unpacking_to(b'[{"text":"', b"a", b'"}]')),
    "WARC, one header": ("a.warc.gz", unpacking_to(b"WARC/1.1\r\nA: ", b"a")),
    "WARC, one body": ("a.warc", lambda: response(unpacking_to(b"<p>", b"a")(), "gzip")),
}


def ingest(source: Path, memory_gb: int, *options: str) -> tuple[Cost, int, int]:
    """What it cost, the rows, and how many of them were rejected. A refused file has no rows."""
    with scratch() as folder:
        lake = folder / "lake"
        command = [product.CRAWLSIFT, "ingest", lake, source, "--on-bad-file", "skip", *options]
        command += "--preset", product.PRESET
        cost, _ = measure([*command, "--memory", f"{memory_gb}GB", "--threads", THREADS])
        sql = "SELECT count(*) AS rows, count(*) FILTER (status = 'rejected') AS bad FROM decisions"
        (counts,) = product.query(lake, sql)
        return cost, counts["rows"], counts["bad"]


def run_case(label: str, case: Case, rounds: int, errors: list[str]) -> list[str]:
    with scratch() as folder:
        case.write(folder / case.name, rounds)
        cost, rows, rejected = ingest(folder / case.name, case.memory_gb, *case.options)
    if (rows, rejected) != (rounds * PAGES, 0):
        errors.append(f"{label} gave {rows:,} rows of {rounds * PAGES:,}, {rejected:,} rejected")
    if cost.peak > case.memory_gb * GB:
        errors.append(f"{label} peaked at {cost.peak / MB:,.0f} MB")
    progress(f"{label}, {rounds} rounds: {cost.cpu:.1f} CPU s, {cost.peak / MB:,.0f} MB")
    return [f"{cost.cpu:.1f}", f"{cost.peak / MB:,.0f}"]


def run_bomb(label: str, errors: list[str]) -> list[str]:
    name, packed = BOMBS[label]
    with scratch() as folder:
        for thread in range(THREADS):
            (folder / f"{thread}{name}").write_bytes(packed())
        (folder / "sound.csv").write_text("text\nA crawl needs a file that can be read.\n")
        cost, rows, rejected = ingest(folder, 1)
    if rows > 1 and rejected != THREADS:
        errors.append(f"{label} was accepted")
    if cost.peak > GB:
        errors.append(f"{label} peaked at {cost.peak / MB:,.0f} MB")
    outcome = "row rejected" if rejected else "file refused"
    return [label, outcome, f"{cost.cpu:.1f}", f"{cost.peak / MB:,.0f}"]


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="part of a name; default: all")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the full size")
    args = parser.parse_args()

    def picked(labels: Iterable[str]) -> list[str]:
        return [label for label in labels if any(part in label for part in args.cases or [""])]

    if not picked([*CASES, *BOMBS]):
        parser.error(f"no such case; choose from {'; '.join([*CASES, *BOMBS])}")
    usual = max(1, round(USUAL_ROUNDS * args.scale))
    pin_cores()
    product.compile_kernels()
    errors: list[str] = []
    try:
        rows = [
            [label, f"{CASES[label].memory_gb}GB"]
            + [
                cell
                for n in (usual, 10 * usual)
                for cell in run_case(label, CASES[label], n, errors)
            ]
            for label in picked(CASES)
        ]
        sizes = [f"{n * ROUND_BYTES / MB:,.0f} MB" for n in (usual, 10 * usual)]
        figures = [f"{size}: {what}" for size in sizes for what in ("CPU s", "peak MB")]
        print_table(["Shard", "`--memory`", *figures], rows)
        rows = [run_bomb(label, errors) for label in picked(BOMBS)]
        print_table([f"{BOMB_BYTES / GB:.0f} GB in", "Outcome", "CPU s", "Peak MB"], rows)
    except CommandFailed as error:
        errors.append(str(error))
    for error in errors:
        progress(f"FAILED {error}")
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
