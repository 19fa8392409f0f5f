"""Count the S3 requests of each command on the crawls in FOLDER, against moto on loopback."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import crawlsift
from bench.measure import MB, print_table
from bench.product import PRESET
from bench.workspace import argument_parser
from tests import buckets

KINDS = ("GET", "HEAD", "LIST", "PUT", "DELETE")


@contextmanager
def counted_bucket() -> Iterator[tuple[str, list[tuple[str, int]]]]:
    """Its URL, and a list that gains the kind of each request and the size of its answer."""
    seen: list[tuple[str, int]] = []

    def count(request: Any, real: Any) -> Any:
        answer = real()
        wire.requests.clear()
        kind = "LIST" if "list-type" in request.args else request.method
        seen.append(("PUT" if kind == "POST" else kind, len(answer.data)))
        return answer

    wire = buckets.Wire()
    wire.answer = count
    with buckets.server(wire) as endpoint:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(buckets.environment(endpoint))
        yield buckets.new_bucket(endpoint), seen


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with counted_bucket() as (bucket, seen):
        crawls, lake = buckets.upload(folder, f"{bucket}/crawls"), f"{bucket}/lake"
        commands: dict[str, Callable[[], object]] = {
            "ingest": lambda: crawlsift.ingest(lake, [crawls], each=True, preset=PRESET),
            "ingest, with nothing new": lambda: crawlsift.ingest(
                lake, [crawls], each=True, preset=PRESET
            ),
            "status": lambda: crawlsift.status(lake),
            "overlap": lambda: crawlsift.overlap(lake),
            "export": lambda: crawlsift.export(lake, f"{bucket}/out"),
            "check": lambda: crawlsift.check(lake),
        }
        rows = []
        for name, command in commands.items():
            seen.clear()
            command()
            counts, read = Counter(kind for kind, _ in seen), sum(size for _, size in seen)
            rows.append([name, *(f"{counts[kind]:,}" for kind in KINDS), f"{read / MB:,.0f}"])
    print_table(["Command", *KINDS, "MB read"], rows)


if __name__ == "__main__":
    main()
