"""Write the lakes that pin a release's format. Run it with that release, never with a later one.

    git worktree add ../release COMMIT
    PYTHONPATH=../release/src:tests python tests/released/make_lakes.py FOLDER NAME...

Each archive holds `lake`, its sources under `crawls`, and in `shown.json` what that release showed.
"""

import csv
import json
import shutil
import sys
import tarfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from lakes import similar_texts, templated_texts, words, write_crawl
from people import FIELDS, people

import crawlsift

# A lake names its sources by their absolute paths, which are gone by the time it is tested.
PLACE = Path("/tmp/crawlsift-released")
OTHER_SETTINGS = {
    "threshold": 0.7,
    "shingle_size": 3,
    "weights": "count",
    "num_hashes": 32,
    "hash_function": "sha1",
    "seed": 7,
    "keep": "score desc",
    "sketch_size": 8,
    "max_document_bytes": 2000,
    "on_bad_file": "skip",
}


def shown(lake):
    views = crawlsift.sql(lake, "SELECT view_name FROM duckdb_views() WHERE NOT internal")
    names = sorted(row["view_name"] for row in views if row["view_name"] != "runs")
    return {
        "views": {name: crawlsift.sql(lake, f"FROM {name} ORDER BY ALL") for name in names},
        "status": crawlsift.status(lake),
    }


def parquet(folder, seed):
    texts = similar_texts(seed, 16, families=2)
    return write_crawl(folder, texts, 2, score=[n * 7 % 5 for n in range(16)])


def lines_and_table(folder, seed):
    folder.mkdir()
    texts = [*similar_texts(seed, 12, families=2), "too long " * 300]
    rows = [{"id": f"{folder.name}-{n}", "text": t, "score": n} for n, t in enumerate(texts)]
    (folder / "0.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows[6:]) + "{cut")
    with (folder / "1.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows[:6])])
    (folder / "2.parquet").write_bytes(b"PAR1")
    return folder


def plain(lake, crawls):
    crawlsift.ingest(lake, parquet(crawls / "b", 1), parquet(crawls / "d", 2))
    crawlsift.export(lake, lake.parent / "export")


def eventful(lake, crawls):
    first = parquet(crawls / "b", 3), lines_and_table(crawls / "d", 4), parquet(crawls / "e", 5)
    crawlsift.ingest(lake, first, settings=OTHER_SETTINGS)
    crawlsift.remove(lake, "e")


def pending(lake, crawls):
    """Stopped once the first crawl was decided under a new threshold, with a new one signed."""

    def stop(label, done, total):
        if label == "Deciding b":
            raise KeyboardInterrupt

    crawlsift.ingest(lake, parquet(crawls / "b", 6), parquet(crawls / "d", 7))
    with suppress(KeyboardInterrupt):
        crawlsift.ingest(lake, parquet(crawls / "a", 8), settings={"threshold": 0.9}, progress=stop)


def trimmed(lake, crawls):
    """Needs a release that has these settings."""
    sources = [
        write_crawl(crawls / name, templated_texts(2, 50, 16)[at:], 2)
        for name, at in (("b", 14), ("d", 0))
    ]
    settings = {"boilerplate": "ignore", "trim": "lines", "num_hashes": 32, "sketch_size": 8}
    crawlsift.ingest(lake, sources, settings=settings)


SMALL = {"num_hashes": 32, "sketch_size": 8}


def packed(lake, crawls):
    """With rows in its packs that no shard has any more, and text files."""
    source = write_crawl(crawls / "d", similar_texts(3, 70, families=4), 66)
    (texts := crawls / "b").mkdir()
    for number, text in enumerate(filter(None, similar_texts(4, 8, families=2))):
        (texts / f"{number}.txt").write_text(text)
    crawlsift.ingest(lake, source, settings=SMALL | {"grace_hours": 0})
    (source / "part-0007.parquet").unlink()
    crawlsift.ingest(lake, source)
    crawlsift.ingest(lake, texts, format="text")


def passages(lake, crawls):
    settings = SMALL | {"trim": "passages", "trim_min_tokens": 20, "threshold": 0.95}
    crawlsift.ingest(lake, parquet(crawls / "b", 8), parquet(crawls / "d", 9), settings=settings)


def taken_down(lake, crawls):
    crawlsift.ingest(lake, parquet(crawls / "b", 1), parquet(crawls / "d", 2), settings=SMALL)
    crawlsift.forget(lake, ids="b-0")
    crawlsift.forget(lake, hosts="site1.example")


def measured(lake, crawls):
    def source(name, seed):
        texts = [*similar_texts(seed, 14, families=3), words(60, 2010), words(400, 2000)]
        keys = [f"k{(n + seed) % 13}" if n < 5 else None for n in range(16)]
        return write_crawl(crawls / name, texts, 2, key=keys)

    settings = SMALL | {"duplicate_key": "key", "containment": 0.9, "fuzzy": 0.9}
    crawlsift.ingest(lake, source("b", 1), source("d", 2), settings=settings)


def leftovers(lake, crawls):
    """Its takedown left SECRET in a pack of features and in a schema, and missed a spelling."""
    rows = people(1, 90)
    crawlsift.learn(pa.Table.from_pylist(rows), fields=FIELDS, output=lake.parent / "model.json")
    del rows[84:]
    rows[5] |= {"last name": "SECRET"}
    rows[6] |= {"mentions": {"SECRET": 1}}
    rows[7] |= {"note": "SECRET", "url": "https://example.com/caf%C3%A9"}
    (source := crawls / "d").mkdir(parents=True)
    for number, row in enumerate(rows):
        (source / f"{number:02}.jsonl").write_text(json.dumps(row))
    model = {"record_model": lake.parent / "model.json", "threshold": 1.0}
    crawlsift.ingest(lake, source, settings=SMALL | model)
    crawlsift.forget(lake, ids=["r5", "r6"], urls="https://example.com/café")


if __name__ == "__main__":
    for make in map(globals().get, sys.argv[2:]):
        PLACE.mkdir()
        make(PLACE / "lake", PLACE / "crawls")
        (PLACE / "shown.json").write_text(json.dumps(shown(PLACE / "lake")))
        with tarfile.open(Path(sys.argv[1], f"{make.__name__}.tar.xz"), "w:xz") as archive:
            archive.add(PLACE, ".")
        shutil.rmtree(PLACE)
