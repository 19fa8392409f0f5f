"""Run one peer over CRAWLS/*/*.parquet, Parquet in to kept documents out. CORES is 2 unless set.

    python -m bench.peers PEER CRAWLS OUT     writes OUT/kept.parquet (crawl, id) for the referee

It runs in the peer's own environment (see environments.py), so it imports nothing of ours.
Every peer uses 5-word shingles and aims at Jaccard 0.8.
"""

import os
import string
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

WORKERS = int(os.environ.get("CORES", "2"))
BANDS, ROWS = 9, 13  # what the usual optimizer of false positives and negatives picks for 0.8
_BLANKS = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DAFT_ANALYTICS_ENABLED": "0",
    "SCARF_NO_ANALYTICS": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def keys(shards):
    tables = [pq.read_table(s, columns=["id"]) for s in shards]
    return pa.concat_tables(
        t.append_column("crawl", pa.array([s.parent.name] * len(t)))
        for s, t in zip(shards, tables, strict=True)
    )


def rewrite(shards, out, keep=None):
    """Stream each shard's kept rows to a zstd file, on two threads."""
    starts = np.cumsum([0] + [pq.read_metadata(s).num_rows for s in shards])

    def one(number):
        source, start = pq.ParquetFile(shards[number]), starts[number]
        options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
        with pq.ParquetWriter(out / f"{number}.pq", source.schema_arrow, **options) as writer:
            for batch in source.iter_batches(500, use_threads=False):
                end = start + len(batch)
                writer.write_batch(batch if keep is None else batch.filter(keep[start:end]))
                start = end

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(one, range(len(shards))))


def write_kept(shards, out, keep):
    rewrite(shards, out, keep)
    pq.write_table(keys(shards).filter(keep), out / "kept.parquet")


def first_of_each_component(signatures):
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    count = len(signatures)
    weights = np.random.default_rng(0).integers(1, 2**63, signatures.shape[1], dtype=np.uint64)
    band_keys = (signatures.astype(np.uint64) * weights).reshape(count, BANDS, ROWS).sum(2)
    leaders = []
    for column in band_keys.T:
        _, first, inverse = np.unique(column, return_index=True, return_inverse=True)
        leaders.append(first[inverse])
    ends = np.tile(np.arange(count), BANDS), np.concatenate(leaders)
    edges = coo_matrix((np.ones(count * BANDS), ends), (count, count))
    keep = np.zeros(count, bool)
    keep[np.unique(connected_components(edges, directed=False)[1], return_index=True)[1]] = True
    return keep


def copy(shards, out):
    """The floor: read every shard and write it again."""
    rewrite(shards, out)


def _daft_signatures(frame, num_hashes):
    from daft.functions import minhash, normalize

    text = normalize(
        frame["text"], remove_punct=True, lowercase=True, nfd_unicode=True, white_space=True
    )
    signature = minhash(text, num_hashes=num_hashes, ngram_size=5, hash_function="xxhash")
    column = frame.select(signature.alias("signature")).to_arrow()["signature"]
    return column.combine_chunks().flatten().to_numpy().reshape(-1, num_hashes)


def daft(shards, out):
    """Daft's Rust normalize and minhash, components by SciPy, no verification."""
    from daft import read_parquet

    signatures = _daft_signatures(read_parquet([str(s) for s in shards]), BANDS * ROWS)
    write_kept(shards, out, first_of_each_component(signatures))


def daft_signing_seconds(file):
    """The best of seven timings of normalize and minhash alone, on text that is in memory."""
    from daft import from_arrow

    # Given one table, Daft signs on one core.
    batches = pq.read_table(file).to_batches(256)
    frame = from_arrow([pa.Table.from_batches([batch]) for batch in batches])
    frame = frame.collect().into_batches(256)
    timings = []
    for _ in range(7):
        start = time.perf_counter()
        _daft_signatures(frame, 128)
        timings.append(time.perf_counter() - start)
    return min(timings)


def _rensa_shard(shard):
    from rensa import RMinHash

    rows = []
    for batch in pq.ParquetFile(shard).iter_batches(256, columns=["text"]):
        # As bytes, since translating a str that is not ASCII takes longer than all the rest.
        texts = (text.lower().encode().translate(_BLANKS) for text in batch["text"].to_pylist())
        words = [text.decode().split() for text in texts]
        windows = [
            zip(*(w[i:] for i in range(5)), strict=False) if len(w) > 4 else [w] for w in words
        ]
        shingles = [list(map(" ".join, text)) for text in windows]
        digests = RMinHash.digests_from_token_sets(shingles, 128, 42)
        rows.append(np.array(digests, np.uint32)[:, : BANDS * ROWS])
    return np.concatenate(rows)


def _tuned_shard(shard):
    from rensa import RMinHash

    from bench.flat_shingles import shingle_hashes

    rows = []
    for batch in pq.ParquetFile(shard).iter_batches(500, columns=["text"], use_threads=False):
        _, offsets, data = batch["text"].cast(pa.string()).buffers()
        bounds = np.frombuffer(offsets, np.int32)[: len(batch) + 1]
        hashes = shingle_hashes(np.frombuffer(data, np.uint8), bounds)
        digests = RMinHash.digest_matrix_from_flat_token_hashes(*hashes, 128, 42).to_rows()
        rows.append(np.array(digests, np.uint32)[:, : BANDS * ROWS])
    return np.concatenate(rows)


def rensa(shards, out, sign=_rensa_shard):
    """rensa's R-MinHash over shingles made in Python, two processes, no verification."""
    with get_context("spawn").Pool(WORKERS) as pool:
        signatures = np.concatenate(pool.map(sign, shards, 1))
    write_kept(shards, out, first_of_each_component(signatures))


def rensa_tuned(shards, out):
    """The same, fed by a compiled shingler that folds only ASCII."""
    rensa(shards, out, _tuned_shard)


def warm_up(peer):
    """So that no timed run reads the libraries from disk, or compiles."""
    import_module(PEERS[peer].__name__.removesuffix("_tuned"))
    if peer == "rensa_tuned":
        from bench.flat_shingles import shingle_hashes

        _, offsets, data = pa.array(["a page"]).buffers()
        shingle_hashes(np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int32))


def datatrove(shards, out):
    """datatrove's four MinHash stages with its defaults: 14 bands of 8, its own normalizer."""
    from datatrove.executor import LocalPipelineExecutor as Context
    from datatrove.pipeline.dedup import minhash as m
    from datatrove.pipeline.readers import ParquetReader
    from datatrove.pipeline.writers import ParquetWriter

    def read():
        return ParquetReader(str(shards[0].parent.parent), glob_pattern="*/*.parquet")

    write = ParquetWriter(f"{out}/docs", compression="zstd")
    # A task for each shard keeps both workers busy although shards differ in size.
    stages = [
        ([read(), m.MinhashDedupSignature(f"{out}/sig")], len(shards)),
        ([m.MinhashDedupBuckets(f"{out}/sig", f"{out}/buckets")], 14),
        ([m.MinhashDedupCluster(f"{out}/buckets", f"{out}/remove")], 1),
        ([read(), m.MinhashDedupFilter(f"{out}/remove"), write], len(shards)),
    ]
    for number, (steps, tasks) in enumerate(stages):
        Context(
            steps, tasks=tasks, workers=min(WORKERS, tasks), logging_dir=f"{out}/logs{number}"
        ).run()
    kept = pa.concat_tables(
        pq.read_table(f, columns=["id", "metadata"]) for f in (out / "docs").iterdir()
    )
    paths = pc.struct_field(kept["metadata"], "file_path").to_pylist()
    crawls = [Path(path).parent.name for path in paths]
    pq.write_table(pa.table({"crawl": crawls, "id": kept["id"]}), out / "kept.parquet")


def text_dedup(shards, out):
    """text-dedup 0.4.1 with 128 hashes and its default of no verification."""
    os.environ["HF_DATASETS_CACHE"] = f"{out}/cache"
    from datasets import load_from_disk
    from text_dedup.config.base import load_config_from_toml
    from text_dedup.minhash import main

    (out / "config.toml").write_text(f"""
[input]
input_type = "local_files"
read_arguments = {{ path = "parquet", data_files = {[str(s) for s in shards]}, split = "train" }}
[algorithm]
algorithm_name = "minhash"
text_column = "text"
num_perm = 128
ngram_size = 5
threshold = 0.8
min_length = 1
[output]
output_dir = "{out}/docs"
keep_index_column = true
[debug]
""")
    main(load_config_from_toml(out / "config.toml"))
    kept = list(load_from_disk(out / "docs")["__INDEX__"])
    pq.write_table(keys(shards).take(kept), out / "kept.parquet")


PEERS = {
    "copy": copy,
    "daft": daft,
    "rensa": rensa,
    "rensa_tuned": rensa_tuned,
    "datatrove": datatrove,
    "text-dedup": text_dedup,
}

if __name__ == "__main__":
    os.environ.update(NO_TELEMETRY)
    if sys.argv[1] == "warm-up":
        warm_up(sys.argv[2])
    elif sys.argv[1] == "daft-signing":
        print(daft_signing_seconds(Path(sys.argv[2])))
    else:
        peer, crawls, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
        out.mkdir(parents=True, exist_ok=True)
        PEERS[peer](sorted(crawls.glob("*/*.parquet")), out)
