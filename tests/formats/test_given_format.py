import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import cli, outcomes, words
from shard_helpers import compressed, read

import crawlsift
from crawlsift.errors import IngestError, UsageError
from crawlsift.lake.lake import Lake
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.pipeline.update import bring_up_to_date
from crawlsift.runner.context import Context

LINE = b'{"text": "one"}\n'


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


@pytest.mark.parametrize(
    ("name", "format", "content"),
    [
        ("RC_2020-01.zst", "jsonl", compressed(LINE, "zstd")),
        ("RC_2020-01", "jsonl.zst", compressed(LINE, "zstd")),
        ("000000_0.GZ", "jsonl.zst", gzip.compress(LINE)),
        ("a.csv", "jsonl.zst", "text\none\n"),
        ("a.txt", "tsv", "id\ttext\n1\tone\n"),
        ("20260101_abc_bucket-00000", "parquet", pa.table({"text": ["one"]})),
    ],
    ids=range(6),
)
def test_the_setting_says_what_the_name_does_not(tmp_path, name, format, content):
    assert read(tmp_path / name, content, format=format).text == ["one"]


def test_the_format_is_remembered_and_exports_are_named_and_typed_by_it(tmp_path):
    rows = [{"text": words(9, 100 * n), "score": score} for n, score in enumerate([1, 0.5])]
    files = {f"RC_{n}.zst": compressed(json.dumps(r).encode(), "zstd") for n, r in enumerate(rows)}
    lake, crawl = tmp_path / "lake", write(tmp_path / "c", files | {"README": "", "_SUCCESS": ""})
    assert "--format" in cli("ingest", lake, crawl).err
    assert cli("ingest", lake, crawl, "--format", ".NDJSON.zst").code == 0
    assert crawlsift.ingest(lake, crawl)["warnings"] == ["c: not shards: README"]
    crawlsift.export(lake, tmp_path / "out")
    exported = [pq.read_table(tmp_path / f"out/c/RC_{n}.parquet") for n in (0, 1)]
    assert pa.concat_tables(exported).to_pylist() == rows
    assert crawlsift.ingest(lake, crawl / "RC_0.zst", format="jsonl")["signed"] == {"RC_0": 1}


@pytest.mark.parametrize("format", ["jsnl", "jsonl.rar", "zst", "parquet.gz.gz"])
def test_an_unknown_format_is_refused_before_anything_is_written(tmp_path, format):
    crawl = write(tmp_path / "c", {"a": LINE})
    with pytest.raises(UsageError, match="parquet, jsonl"):
        crawlsift.ingest(tmp_path / "lake", crawl, format=format)
    with pytest.raises(UsageError, match="parquet, jsonl"):
        crawlsift.init(tmp_path / "lake", settings={"format": format})
    assert not (tmp_path / "lake").exists()


def test_each_text_file_is_a_document(tmp_path):
    code, note = f"def f():\r\n    return '{words(30)}'\r\n", f"é {words(30, 100)}"
    files = {
        "README.md": b"\xef\xbb\xbf" + note.encode(),
        "a/__init__.py": code,
        "a/package.json": '{\n "name": "x"\n}',
        "b/copy.py.gz": gzip.compress(code.encode()),
        "b/cut.txt.gz": gzip.compress(code.encode())[:40],
        "blank.txt": "",
        "large.txt": "x" * 1001,
        "latin.txt": b"fine\ncaf\xe9",
        "logo.png": b"\x89PNG\0\0",
        ".git/config": "hidden",
    }
    lake, crawl = tmp_path / "lake", write(tmp_path / "c", files)
    crawlsift.ingest(lake, crawl, format="text", max_document_bytes=1000)
    assert outcomes(lake) == {
        **dict.fromkeys(["README.md", "a/__init__.py", "a/package.json"], ("kept", None)),
        "b/copy.py.gz": ("exact", "a/__init__.py"),
        "blank.txt": ("empty", None),
        **dict.fromkeys(["b/cut.txt.gz", "large.txt", "latin.txt", "logo.png"], ("rejected", None)),
    }
    reasons = {row["id"]: row["reason"] for row in crawlsift.sql(lake, "FROM rejected")}
    assert reasons["latin.txt"] == "line 2: invalid UTF-8" and "binary" in reasons["logo.png"]
    crawlsift.export(lake, tmp_path / "out")
    assert pq.read_table(tmp_path / "out/c").to_pydict() == {
        "id": ["README.md", "a/__init__.py", "a/package.json"],
        "text": [note, code, files["a/package.json"]],
    }
    crawlsift.ingest(tmp_path / "one", crawl / "README.md", format="text")
    assert outcomes(tmp_path / "one") == {"README.md": ("kept", None)}
    (crawl / "link.txt").symlink_to("nowhere")
    with pytest.raises(IngestError, match=r"link\.txt"):
        crawlsift.ingest(lake, crawl)


def test_text_files_rank_by_path_and_an_edit_costs_one_shard(tmp_path, monkeypatch):
    monkeypatch.setattr("crawlsift.formats.text.bundles._USUAL_FILES", 8)
    files = {f"{n % 4}/{n}.txt": words(9, 100 * n) for n in range(40)}
    lake, crawl = tmp_path / "lake", write(tmp_path / "c", files)
    assert 2 < crawlsift.ingest(lake, crawl, format="text", preset="plain")["signed"]["c"] < 12
    assert list(outcomes(lake)) == sorted(files)
    write(crawl, {"1/5.txt": files["0/0.txt"]})
    assert crawlsift.ingest(lake, crawl)["signed"] == {"c": 1}
    assert outcomes(lake)["1/5.txt"] == ("exact", "0/0.txt")
    (crawl / "0/0.txt").unlink()
    crawlsift.ingest(lake, crawl)
    assert list(outcomes(lake)) == sorted(files)[1:]


def test_under_the_schedule_a_text_file_that_is_gone_is_not_lost(tmp_path):
    crawl = write(tmp_path / "c", {"a.txt": words(9), "b.txt": words(9, 100)})
    lake = Lake.create(tmp_path / "lake", {"format": "text"})

    def tick():
        done = bring_up_to_date(Context(lake), [Request("c", str(crawl), keep_missing=True)])
        return list(outcomes(tmp_path / "lake")), done.failed

    assert tick() == (["a.txt", "b.txt"], {})
    write(crawl, {"c.txt": words(9, 200)})
    assert tick() == (["a.txt", "b.txt", "c.txt"], {})
    (crawl / "a.txt").unlink()
    ids, failed = tick()
    assert ids == ["a.txt", "b.txt", "c.txt"] and "a.txt" in failed["c"]
