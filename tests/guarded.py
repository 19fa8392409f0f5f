"""A small lake to mistreat, and ways to compare what is left with a clean one."""

import shutil
from pathlib import Path

import duckdb
import oracle
from lakes import decisions, similar_texts, write_crawl

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import blobs

TEXTS = {name: similar_texts(seed, 24, families=3) for seed, name in enumerate("abc")}
SURE = oracle.SURE_BANDING
NO_GRACE = SURE | {"grace_hours": 0}


def write_crawls(folder, names="ab", shards=2):
    return [write_crawl(Path(folder, name), TEXTS[name], shards) for name in names]


def expected(names, **settings):
    return oracle.decide_crawls({name: TEXTS[name] for name in names}, **settings)


def snapshot(folder):
    """Differs if any file below was written, even with the same bytes."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): (p.stat().st_ino, p.stat().st_mtime_ns) for p in files}


def census(lake):
    """The lake's files, less the parts of names that depend on its history."""
    kinds = ("data/shards/", "data/runs/", "manifests/")
    # How many files trimming stores depends on the run that did it. No other may be left.
    trims = [entry.trim for entry in Lake.open(lake).state().published.crawls if entry.trim]
    paths = snapshot(lake).keys() - {file.path for file in blobs(trims)}
    return sorted(next(filter(path.startswith, kinds), path) for path in paths)


def contents(lake):
    """All that the views show."""
    views = ("documents", "signatures", "clusters", "crawls", "overlap", "novelty")
    views += ("cuts", "trimmed")
    with crawlsift.connect(lake) as connection:
        there = {name for (name,) in connection.sql("SHOW TABLES").fetchall()}
        rows = {v: connection.sql(f"FROM {v} ORDER BY ALL").fetchall() for v in views if v in there}
    return rows | {"decisions": decisions(lake)}


def stock_outcomes(lake):
    """As a DuckDB with no crawlsift sees them."""
    with duckdb.connect() as connection:
        connection.execute("SET VARIABLE crawlsift_lake = ?", [str(lake)])
        connection.execute(Path(lake, "views.sql").read_text())
        rows = connection.sql("SELECT id, status, kept_id FROM decisions").fetchall()
        texts = connection.sql("SELECT text FROM documents").fetchall()
    assert len(texts) == len(rows)
    return {name: (status, witness) for name, status, witness in rows}


def copy(lake, to):
    return Path(shutil.copytree(lake, to))


def delete(path):
    path.unlink()


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip(path, where=0.3):
    data = bytearray(path.read_bytes())
    data[int(len(data) * where)] ^= 1
    path.write_bytes(data)
