"""A crawl's sketches, against plain sets and for any number of tasks."""

import random
from collections import Counter

import numpy as np
import pytest
from lakes import decisions, similar_texts, sketch, through_signing, write_crawl
from xxhash import xxh3_64_intdigest

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published
from crawlsift.lake.sketches import read_sketch
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.ingest import sketching
from crawlsift.pipeline.ingest.admit import assemble
from crawlsift.pipeline.ingest.batching import Batching
from crawlsift.pipeline.ingest.plan import Request, plan
from crawlsift.pipeline.publish.cluster_job import sketches_and_jobs
from crawlsift.pipeline.publish.stages import SKETCH_CLUSTERS
from crawlsift.runner.context import Context
from crawlsift.runner.driver import run_job
from crawlsift.runner.stage import UnfinishedError
from crawlsift.sketches import hashing
from crawlsift.sketches.sketch import Sketch

SIZE, ROWS = 64, 500
chance = random.Random(5)
TEXTS = [chance.choice([None, "", *(f"page {n}" for n in range(200))]) for _ in range(ROWS)]
PLACES = [(f"site{chance.randrange(9)}.example", chance.randrange(40)) for _ in range(ROWS)]
URLS = [f"https://{host}/{page}" if page else None for host, page in PLACES]
KEYS = {"url": set(filter(None, URLS)), "host": {host for host, page in PLACES if page}}


def signed_job(folder, rows_each):
    lake = Lake.create(folder / "lake", {"sketch_size": SIZE})
    run = Context(lake, threads=1, partition_documents=rows_each)
    request = Request("a", str(write_crawl(folder / "a", TEXTS, shards=3, url=URLS)))
    (job,) = plan(lake, [request], lake.settings(), Batching()).jobs
    work = Workspace.start(lake, job)
    through_signing(run, work)
    return run, work


def sketched(folder, rows_each):
    run, work = signed_job(folder, rows_each)
    sketch(run, work)
    files = assemble(run, work).sketches
    return files, {key: read_sketch(run.lake, file) for key, file in files.items()}


def test_any_number_of_tasks_stores_the_sketches_of_the_plain_sets(tmp_path):
    files, sketches = sketched(tmp_path, ROWS)
    assert sketches["text"].count == len(set(filter(None, TEXTS)))
    for key, values in KEYS.items():
        hashes = sorted(xxh3_64_intdigest(value.encode()) for value in values)
        assert sketches[key].count == len(values)
        assert sketches[key].bottom_k.tolist() == hashes[:SIZE]
        assert sketches[key].hll == Sketch.merge([Sketch.of(np.uint64(hashes), SIZE, key)]).hll
    for rows_each in (200, 30):  # 17 ranges, so that some have no host
        assert sketched(tmp_path, rows_each)[0] == files


def test_keys_that_share_a_hash_are_counted_apart(tmp_path, monkeypatch):
    real = hashing.of_strings
    few = np.uint64(0xF << 60)
    monkeypatch.setattr(
        hashing, "of_strings", lambda k, seed: real(k, seed) & (~few if seed else few)
    )
    _, sketches = sketched(tmp_path, 200)
    assert {key: sketches[key].count for key in KEYS} == {k: len(v) for k, v in KEYS.items()}


def test_no_sketch_is_made_of_some_of_the_rows(tmp_path):
    run, work = signed_job(tmp_path, 250)
    sketching.plan_sketches(run, work, 0)
    sketching.hash_keys(run, work, 0)
    with pytest.raises(UnfinishedError):
        sketching.sketch_keys(run, work, 0)
    sketching.hash_keys(run, work, 1)
    sketching.sketch_keys(run, work, 0)
    with pytest.raises(UnfinishedError):
        assemble(run, work)


def test_any_number_of_tasks_sketches_the_clusters_of_the_decisions(tmp_path):
    crawls = [write_crawl(tmp_path / n, similar_texts(ord(n), 60), shards=2) for n in "abc"]
    crawlsift.ingest(tmp_path / "lake", crawls, settings={"sketch_size": 8})
    lake = Lake.open(tmp_path / "lake")
    published = lake.state().published
    stored = published.summaries.cluster_sketches
    rows = [row for row in decisions(tmp_path / "lake") if row["crawl"] == "c"]
    kept = {(row["crawl"], row["id"]) for row in rows if row["status"] == "kept"}
    clusters = kept | {(row["kept_crawl"], row["kept_id"]) for row in rows if row["kept_id"]}
    origins = Counter(crawl for crawl, _ in clusters)
    made = read_sketch(lake, stored["c"])
    assert (made.count, made.origins) == (len(clusters), origins) and len(origins) == 3

    run = Context(lake, threads=1, partition_documents=9)
    _, jobs = sketches_and_jobs(run, published.settings, published.crawls, Published())
    assert [job.tasks for job in jobs] == [7] * 3
    works = {job.crawl: Workspace.start(lake, job) for job in jobs}
    assert {name: run_job(run, SKETCH_CLUSTERS, work) for name, work in works.items()} == stored
