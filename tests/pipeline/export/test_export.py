"""An export rewrites only what changed, and touches only what is its own."""

import json
import struct

import pyarrow.parquet as pq
import pytest
import yaml
from lakes import cli, words, write_crawl

import crawlsift
from crawlsift.formats.parquet import writing
from crawlsift.storage.local import STAGING_PREFIX


@pytest.fixture
def lake(tmp_path):
    write_crawl(tmp_path / "b", ["oak", "elm", "oak", ""], shards=2)
    write_crawl(tmp_path / "c", ["elm", "ash"])
    crawlsift.ingest(tmp_path / "lake", [tmp_path / "b", tmp_path / "c"])
    return tmp_path / "lake"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def ids(out):
    return {
        str(path.relative_to(out)): pq.ParquetFile(path).read()["id"].to_pylist()
        for path in out.rglob("part-*.parquet")
    }


def work(result):
    return result["written"], result["unchanged"], result["deleted"]


def manifest(out):
    return json.loads((out / "_manifest.json").read_text())


def test_one_file_a_shard_and_a_manifest(lake, out):
    ran = cli("export", lake, out, "--json")

    assert ids(out) == {
        "b/part-0000.parquet": ["b-0", "b-1"],
        "b/part-0001.parquet": [],
        "c/part-0000.parquet": ["c-1"],
    }
    counts = {"kept": 2, "exact": 1, "near": 0, "empty": 1, "rejected": 0}
    assert manifest(out)["crawls"][0] == {
        "crawl": "b",
        "documents": 4,
        **counts,
        **{f"{status}_bytes": 3 * count * (status != "empty") for status, count in counts.items()},
        "bytes": 9,
        "exported_bytes": 6,
        "excluded": 0,
        "exported": 2,
    }
    assert manifest(out)["crawls"] == json.loads(ran.out)["crawls"]
    assert manifest(out)["settings"]["threshold"] == 0.8
    assert manifest(out)["analyzer_version"] == ""


def test_only_what_changed_is_written_again(tmp_path, lake, out):
    assert work(crawlsift.export(lake, out)) == (3, 0, 0)
    before = {path: path.stat().st_ino for path in out.rglob("*")}
    assert work(crawlsift.export(lake, out)) == (0, 3, 0)
    assert {path: path.stat().st_ino for path in out.rglob("*")} == before

    crawlsift.ingest(lake, write_crawl(tmp_path / "a", ["ash"]))
    assert work(crawlsift.export(lake, out)) == (2, 2, 0)
    assert ids(out)["c/part-0000.parquet"] == []
    (out / "b/part-0001.parquet").unlink()
    crawlsift.remove(lake, "a")
    assert work(crawlsift.export(lake, out)) == (2, 1, 1)
    assert work(crawlsift.export(lake, out, format="jsonl")) == (3, 0, 3)
    crawlsift.export(lake, tmp_path / "clean", format="jsonl")
    assert contents(out) == contents(tmp_path / "clean")
    assert not (out / "a").exists()


def test_one_crawl_leaves_the_others_with_their_own_settings(lake, out):
    crawlsift.export(lake, out)
    crawlsift.ingest(lake, settings={"scope": "crawl"})
    assert work(crawlsift.export(lake, out, crawl="c")) == (1, 0, 0)

    assert ids(out)["c/part-0000.parquet"] == ["c-0", "c-1"]
    b, c = manifest(out)["crawls"]
    assert (b["settings"]["scope"], manifest(out)["settings"]["scope"]) == ("lake", "crawl")
    assert "settings" not in c


@pytest.mark.parametrize("path", ["c/part-0000.parquet", "_manifest.json", "c"])
def test_a_file_of_the_user_is_never_overwritten(lake, out, path):
    (out / path).parent.mkdir(parents=True)
    (out / path).write_text("{}")
    ran = cli("export", lake, out)
    assert (ran.code, contents(out)) == (1, {path: b"{}"})
    assert f"{path} was not written by an export" in " ".join(ran.err.split())


def test_an_edited_file_is_neither_overwritten_nor_deleted(lake, out):
    crawlsift.export(lake, out, format="jsonl")
    edited = out / "c/part-0000.jsonl"
    edited.write_text(edited.read_text().replace("ash", "fir"))
    (out / "b/notes.txt").write_text("mine")

    crawlsift.remove(lake, "b")
    with pytest.raises(crawlsift.CrawlsiftError, match=r"c/part-0000\.jsonl.*changed since"):
        crawlsift.export(lake, out, format="jsonl")
    assert crawlsift.export(lake, out)["left_alone"] == ["c/part-0000.jsonl"]
    assert contents(out).keys() == {
        ".huggingface.yaml",
        "_manifest.json",
        "b/notes.txt",
        "c/part-0000.jsonl",
        "c/part-0000.parquet",
    }
    assert "fir" in edited.read_text()


def test_the_export_of_another_lake_is_left_alone(tmp_path, lake, out):
    crawlsift.ingest(tmp_path / "other", write_crawl(tmp_path / "z", ["fir"]))
    crawlsift.export(tmp_path / "other", out)
    before = contents(out)
    with pytest.raises(crawlsift.CrawlsiftError, match=r"another lake.*'z'"):
        crawlsift.export(lake, out)
    assert contents(out) == before


def test_a_manifest_cannot_lead_outside_its_folder(tmp_path, lake, out):
    crawlsift.export(lake, out)
    (tmp_path / "mine").write_text("mine")
    files = {"b/../../mine": {"fingerprint": "", "rows": 0}}
    (out / "_manifest.json").write_text(json.dumps(manifest(out) | {"files": files}))
    assert cli("export", lake, out).code == 1
    assert (tmp_path / "mine").exists()


@pytest.mark.parametrize("place", [".", "b", "b/clean", "lake", "lake/clean"])
def test_neither_a_source_nor_the_lake_is_written_into(tmp_path, lake, place):
    before = contents(tmp_path)
    assert cli("export", lake, tmp_path / place).code == 2
    assert contents(tmp_path) == before


def test_an_interrupted_export_has_no_manifest_until_it_is_finished(
    tmp_path, lake, out, monkeypatch
):
    crawlsift.export(lake, out, format="jsonl")
    calls = []

    def fail_second(path, *rows, write=writing.writing):
        calls.append(path)
        if len(calls) >= 2:
            raise OSError(28, "No space left on device")
        return write(path, *rows)

    with monkeypatch.context() as patch:
        patch.setattr(writing, "writing", fail_second)
        assert cli("export", lake, out, "--threads", 1).code == 1
    (out / f"{STAGING_PREFIX}0").write_text("what a killed export leaves")
    assert not (out / "_manifest.json").exists()
    crawlsift.export(lake, out, crawl="c")
    assert not (out / "_manifest.json").exists()

    crawlsift.export(lake, out)
    crawlsift.export(lake, tmp_path / "clean")
    assert contents(out) == contents(tmp_path / "clean")


def test_shards_that_would_share_a_name_stay_apart(tmp_path, out):
    write_crawl(tmp_path / "a" / "p.parquet", ["oak"])
    for name in ("p.csv", "q.csv", "q.tsv", "r.csv"):
        (tmp_path / "a" / name).write_text(f"text\n{name}\n")
    crawlsift.ingest(tmp_path / "lake", tmp_path / "a")
    crawlsift.export(tmp_path / "lake", out)
    stems = ["p.csv", "p.parquet/part-0000", "q.csv", "q.tsv", "r"]
    assert sorted(contents(out / "a")) == [f"{stem}.parquet" for stem in stems]


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("x.csv", "\ufeffCrawl;File;Row\r\nb;part-0000.parquet;1\r\nb;part-0001.parquet;0\r\n"),
        ("x.jsonl", '{"crawl": "b", "file": "part-0000.parquet", "row": 1, "why": "leak"}\n' * 2),
        ("x.csv", "crawl,file,row,id\n'b,part-0000.parquet,1,b-1\nb,part-0000.parquet,1,\n"),
    ],
    ids=["csv", "jsonl", "escaped for a spreadsheet"],
)
def test_excluded_documents_are_left_out_and_counted(tmp_path, lake, out, name, table):
    crawlsift.export(lake, out)
    (tmp_path / name).write_text(table)
    result = crawlsift.export(lake, out, exclude=tmp_path / name)

    assert ids(out)["b/part-0000.parquet"] == ["b-0"]
    assert [crawl["excluded"] for crawl in result["crawls"]] == [1, 0]
    assert work(result) == (1, 2, 0)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("crawl,file,row\nb,part-0000.parquet,2\n", "names no document.*row '2'"),
        ("crawl,file,row\nz,part-0000.parquet,0\n", "names no document.*crawl 'z'"),
        ("crawl,file,row,ID\nb,part-0000.parquet,1,b-0\n", "id 'b-0' for row 1.*is 'b-1'"),
        ("id\nb-0\n", "columns crawl, file and row"),
        (None, "no file"),
    ],
)
def test_a_list_that_excludes_nothing_by_mistake_is_refused(tmp_path, lake, out, table, message):
    if table:
        (tmp_path / "x.csv").write_text(table)
    with pytest.raises(crawlsift.CrawlsiftError, match=message):
        crawlsift.export(lake, out, exclude=tmp_path / "x.csv")
    assert not out.exists()


def test_every_list_counts(tmp_path, lake, out):
    arguments = []
    for crawl in "bc":
        (tmp_path / f"{crawl}.csv").write_text(f"crawl,file,row\n{crawl},part-0000.parquet,1\n")
        arguments += ["--exclude", tmp_path / f"{crawl}.csv"]
    assert cli("export", lake, out, *arguments).code == 0
    assert [name for some in ids(out).values() for name in some] == ["b-0"]


def test_annotations_follow_what_later_crawls_do(tmp_path, lake, out):
    def outcomes(**options):
        crawlsift.export(lake, out, annotate=True, columns="ID", **options)
        return [tuple(row.values()) for row in pq.read_table(out).to_pylist()]

    no_witness = (None,) * 4
    assert outcomes(rows="dropped") == [
        ("b-2", "exact", None, "b", "b-0", "jaccard", 1),
        ("b-3", "empty", None, *no_witness),
        ("c-0", "exact", None, "b", "b-1", "jaccard", 1),
    ]
    kept = [("b-0", "kept", 2), ("b-1", "kept", 2), ("c-1", "kept", 1)]
    assert outcomes() == [(*outcome, *no_witness) for outcome in kept]
    crawlsift.ingest(lake, write_crawl(tmp_path / "d", ["ash", "ash"]))
    assert outcomes()[2][:3] == ("c-1", "kept", 3)


def test_the_card_lists_the_data_and_gives_way_to_the_users(tmp_path, lake, out):
    crawlsift.ingest(lake, write_crawl(tmp_path / 'd: [1]"', ["fir"]))
    crawlsift.export(lake, out, format="jsonl.gz")
    (config,) = yaml.safe_load((out / "README.md").read_text().split("---")[1])["configs"]
    listed = [path for pattern in config["data_files"][0]["path"] for path in out.glob(pattern)]
    assert listed == sorted(out.glob("*/part-0000.jsonl.gz")) and len(listed) == 3

    crawlsift.export(lake, out)
    assert not (out / "README.md").exists() and len(pq.read_table(out)) == 4
    assert "b/part-0000.parquet" in (out / ".huggingface.yaml").read_text()
    crawlsift.export(lake, out, format="jsonl")
    edited = (out / "README.md").read_text() + "Mine."
    (out / "README.md").write_text(edited)
    crawlsift.export(lake, out)
    assert (out / "README.md").read_text() == edited and not (out / ".huggingface.yaml").exists()


def test_the_card_changes_with_the_data_so_that_no_cache_outlives_it(tmp_path, lake, out):
    def config(folder, **options):
        crawlsift.export(lake, folder, **options)
        return yaml.safe_load((folder / ".huggingface.yaml").read_text())["configs"]

    first = config(out)
    assert config(tmp_path / "again") == first
    assert config(out, annotate=True) != first


def test_the_card_keeps_splits_apart_if_every_file_is_named_for_one(tmp_path, out):
    def splits(*names):
        crawls = [write_crawl(tmp_path / name, [f"of {name}"]) for name in names]
        crawlsift.ingest(tmp_path / "lake", crawls)
        crawlsift.export(tmp_path / "lake", out)
        (config,) = yaml.safe_load((out / ".huggingface.yaml").read_text())["configs"]
        return {each["split"]: len(each["path"]) for each in config["data_files"]}

    assert splits("train", "train-2", "en_dev", "test") == {"train": 2, "validation": 1, "test": 1}
    assert splits("latest") == {"train": 5}


def test_packed_signatures_are_those_of_the_view(tmp_path, out):
    crawl = write_crawl(tmp_path / "a", ["", words(20), words(20), "oak"], id=["w", "x", "y", None])
    crawlsift.ingest(tmp_path / "lake", crawl)
    crawlsift.export(tmp_path / "lake", out, signatures=True)
    crawlsift.export(tmp_path / "lake", tmp_path / "lines", signatures=True, format="jsonl")

    expected = crawlsift.sql(tmp_path / "lake", "FROM signatures WHERE row IN (1, 3) ORDER BY row")
    for row in expected:
        row["signature"] = struct.pack("<128I", *row["signature"])
    assert pq.ParquetFile(out / "a/part-0000.parquet").read().to_pylist() == expected
    lines = map(json.loads, (tmp_path / "lines/a/part-0000.jsonl").read_text().splitlines())
    assert [row | {"signature": bytes.fromhex(row["signature"])} for row in lines] == expected
