"""Results rest on the rows that were stored, and only a file's own errors are remembered."""

import errno
import gzip
import json
import shutil
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from guarded import snapshot
from lakes import cli, outcomes, words, write_crawl

import crawlsift
from crawlsift.formats import registry
from crawlsift.formats.jsonl import reading as jsonl
from crawlsift.formats.parquet import reading as parquet
from crawlsift.formats.rows import Chunk, Unreadable
from crawlsift.lake.lake import Lake
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.pipeline.update import bring_up_to_date
from crawlsift.runner.context import Context
from crawlsift.storage.local import LocalFolder

ALIKE = [words(100, 100), words(100, 105)]


def read_differently(monkeypatch):
    """From now on the Parquet reader gives texts that have no word in common."""
    real = parquet.read

    def changed(chunk):
        texts = pa.array([words(100, 1000 * (n + 1)) for n in range(len(chunk.source))])
        return Chunk(chunk.source.set_column(2, "text", texts))

    @contextmanager
    def read(file):
        with real(file) as rows:
            yield rows._replace(chunks=map(changed, rows.chunks))

    monkeypatch.setattr(parquet, "read", read)


def raise_version(monkeypatch, format):
    old = registry.FORMATS[format]
    monkeypatch.setitem(registry.FORMATS, format, old._replace(version=old.version + 1))


@pytest.mark.parametrize("how", ["redo", "rebuild"])
def test_a_copy_with_other_rows_is_signed_and_decided_again(tmp_path, monkeypatch, how):
    lake, crawl = tmp_path / "lake", write_crawl(tmp_path / "a", ALIKE)
    crawlsift.ingest(lake, crawl)
    crawlsift.export(lake, tmp_path / "out")
    assert outcomes(lake)["a-1"] == ("near", "a-0")
    read_differently(monkeypatch)
    if how == "redo":
        bring_up_to_date(Context(Lake.open(lake)), [Request("a", str(crawl), redo=True)])
    else:
        shutil.rmtree(lake / "data/documents")
        crawlsift.ingest(lake)
    assert outcomes(lake)["a-1"] == ("kept", None)
    assert crawlsift.check(lake, all=True)["faults"] == []
    crawlsift.export(lake, tmp_path / "out")
    assert pq.read_table(tmp_path / "out/a")["text"][0].as_py() == words(100, 1000)


def test_a_new_reader_reads_again_only_where_the_source_is_still_there(tmp_path, monkeypatch):
    lake = tmp_path / "lake"
    crawlsift.ingest(lake, [write_crawl(tmp_path / name, ALIKE * 2, 2) for name in "ab"])
    shutil.rmtree(tmp_path / "a")
    (tmp_path / "b/part-0000.parquet").unlink()
    read_differently(monkeypatch)
    raise_version(monkeypatch, "parquet")
    result = crawlsift.ingest(lake)
    assert (result["signed"], result["decided"]) == ({"b": 2}, ["b"])
    statuses = [status for status, _ in outcomes(lake).values()]
    assert statuses == ["kept", "near", "exact", "near", "exact", "near", "kept", "kept"]
    before = snapshot(lake)
    assert crawlsift.ingest(lake)["warnings"] == [] and snapshot(lake) == before
    assert crawlsift.status(lake)["pending"] == {}


def test_a_recompressed_source_decides_nothing_again(tmp_path):
    lake, shard = tmp_path / "lake", tmp_path / "a.jsonl.gz"
    lines = "".join(json.dumps({"text": text}) + "\n" for text in ALIKE).encode()
    shard.write_bytes(gzip.compress(lines, 1))
    crawl = write_crawl(tmp_path / "b", ALIKE * 9)
    crawlsift.ingest(lake, shard, crawl)
    shard.write_bytes(gzip.compress(lines, 9))
    file = crawl / "part-0000.parquet"
    pq.write_table(pq.read_table(file), file, compression="gzip", row_group_size=5)
    assert crawlsift.ingest(lake, shard, crawl)["decided"] == []


def test_a_changed_column_decides_again_only_if_it_ranks(tmp_path):
    lake = tmp_path / "lake"
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", ALIKE, score=[1, 2]))
    assert crawlsift.ingest(lake, write_crawl(tmp_path / "a", ALIKE, score=[1, 3]))["decided"] == []
    crawlsift.ingest(lake, settings={"keep": "score desc"})
    assert outcomes(lake)["a-0"] == ("near", "a-1")
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", ALIKE, score=[4, 3]))
    assert outcomes(lake)["a-1"] == ("near", "a-0")


@pytest.mark.parametrize("method", ["digest", "arrow_file"])
@pytest.mark.parametrize("error", [OSError(errno.EIO, "I/O error"), OSError("Cut short")], ids=str)
def test_a_passing_read_error_loses_no_shard(tmp_path, monkeypatch, method, error):
    lake, crawl = tmp_path / "lake", write_crawl(tmp_path / "a", list("abcdefghij"), 2)
    real, errors = getattr(LocalFolder, method), [error]

    def fail_once(folder, path, *rest):
        if path == "part-0001.parquet" and errors:
            raise errors.pop()
        return real(folder, path, *rest)

    monkeypatch.setattr(LocalFolder, method, fail_once)
    assert "part-0001" in crawlsift.ingest(lake, crawl, on_bad_file="skip")["warnings"][0]
    assert len(outcomes(lake)) == 5
    warned = cli("check", lake).err
    crawlsift.ingest(lake, crawl)
    assert len(outcomes(lake)) == 10 and crawlsift.status(lake)["crawls"][0]["skipped_files"] == []
    assert "part-0001" in warned


def test_a_new_reader_tries_the_files_that_the_old_one_skipped(tmp_path, monkeypatch):
    lake, crawl = tmp_path / "lake", write_crawl(tmp_path / "a", ["oak"])
    (crawl / "more.jsonl").write_text('{"text": "elm"}')

    def refuse(file):
        raise Unreadable("it is beyond this reader")

    with monkeypatch.context() as patch:
        patch.setattr(jsonl, "read", refuse)
        crawlsift.ingest(lake, crawl, on_bad_file="skip")
    assert crawlsift.ingest(lake, crawl)["signed"] == {}
    raise_version(monkeypatch, "jsonl")
    assert crawlsift.ingest(lake)["signed"] == {"a": 2} and len(outcomes(lake)) == 2


@pytest.mark.parametrize("on_bad_file", ["fail", "skip"])
def test_a_file_that_lacks_the_text_hides_no_other_bad_file(tmp_path, on_bad_file):
    (crawl := tmp_path / "a").mkdir()
    (crawl / "1.parquet").write_bytes(b"PAR1 cut short")
    for name in ("2.jsonl", "3.jsonl"):
        (crawl / name).write_text('{"body": "oak"}\n')
    said = cli("ingest", tmp_path / "lake", crawl, "--on-bad-file", on_bad_file, "--threads=1").err
    assert (
        ("1.parquet" in said) == (on_bad_file == "fail") and "2.jsonl" in said and "3.jsonl" in said
    )
    assert said.count("'body'") == 1 and "on_bad_file" not in said
