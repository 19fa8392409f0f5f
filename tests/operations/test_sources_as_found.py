"""Sources that are replaced, narrowed, or saved in another way than crawlsift would."""

import errno
import os

import pyarrow.parquet as pq
import pytest
from lakes import cli, outcomes, words, write_crawl
from people import FIELDS, people

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.pipeline.update import bring_up_to_date
from crawlsift.runner.context import Context


def scheduled(lake, source):
    """As a run of the ingest DAG takes a crawl."""
    request = Request(source.name, str(source), keep_missing=True, revive=False)
    assert not bring_up_to_date(Context(Lake.open(lake)), [request]).failed
    return [row["text"] for row in crawlsift.sql(lake, "SELECT text FROM documents ORDER BY 1")]


@pytest.mark.parametrize(
    ("names", "then", "texts"),
    [
        ("jsonl", {"part-9.jsonl": "new"}, ["new"]),
        ("jsonl", {"part-0.jsonl": "new"}, ["new"]),
        ("jsonl", {"part-0.jsonl": "oak"}, ["elm", "oak"]),
        ("txt", {"part-9.txt": "new"}, ['{"text": "new"}']),
    ],
    ids=["other names", "fewer files", "retention", "text files"],
)
def test_a_schedule_tells_a_replaced_source_from_one_that_is_being_deleted(
    tmp_path, names, then, texts
):
    def write(files):
        for name, text in files.items():
            (source / name).write_text(f'{{"text": "{text}"}}')

    (source := tmp_path / "a").mkdir()
    write({f"part-0.{names}": "oak", f"part-1.{names}": "elm"})
    crawlsift.ingest(tmp_path / "lake", source, format="text" if names == "txt" else None)
    for file in source.iterdir():
        file.unlink()
    write(then)
    assert scheduled(tmp_path / "lake", source) == texts


@pytest.mark.parametrize("how", ["--include", "--set"])
def test_shards_that_a_new_glob_leaves_out_are_named(tmp_path, how):
    source = write_crawl(tmp_path / "a", ["oak", "elm"], 2)
    crawlsift.ingest(lake := tmp_path / "lake", source)
    narrowing = [source, how, "*0.parquet"] if how == "--include" else [how, "include=*0.parquet"]
    for dry_run in ["--dry-run"], []:
        said = cli("ingest", lake, *narrowing, *dry_run).err
        assert "taken out of the lake" in said and "part-0001.parquet" in said
    assert list(outcomes(lake)) == ["a-0"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_csv_in_another_encoding_is_refused_until_that_is_named(tmp_path, encoding):
    lines = ["id;text\r\n", "1;plain\r\n", "2;Müller €\r\n", "3;Müller €\r\n"]
    (source := tmp_path / "a.csv").write_bytes("".join(lines).encode(encoding))
    ran = cli("dedupe", source, "-o", tmp_path / "out")
    assert ran.code == 1 and "--encoding" in ran.err and not (tmp_path / "out").exists()
    assert cli("dedupe", source, "-o", tmp_path / "out", "--encoding", encoding).code == 0
    assert (tmp_path / "out/a.csv").read_bytes() == "".join(lines[:3]).encode(encoding)
    assert cli("ingest", tmp_path / "lake", source, "--encoding", encoding.upper()).code == 0
    assert crawlsift.sql(tmp_path / "lake", "FROM kept WHERE id = '2'")[0]["text"] == "Müller €"
    assert "Name an encoding" in cli("init", tmp_path / "lake", "--set", "encoding=hex").err


def test_a_rejected_text_file_is_named_and_its_encoding_can_be_given(tmp_path):
    (source := tmp_path / "a").mkdir()
    (source / "menu.txt").write_bytes("café".encode("cp1252"))
    command = "dedupe", source, "-o", tmp_path / "out", "--format", "text"
    said = " ".join(cli(*command).out.split())
    assert "a/menu.txt: line 1" in said and "--encoding" in said
    assert cli(*command, "--encoding", "cp1252").code == 0
    assert (tmp_path / "out/menu.txt").read_bytes() == "café".encode("cp1252")


@pytest.mark.parametrize("setting", ["include=\udcff", "priority=a,\udcff"])
def test_a_setting_that_is_not_utf8(tmp_path, setting):
    ran = cli("init", tmp_path / "lake", "--set", setting)
    assert ran.code == 2 and "is not UTF-8" in ran.err


def test_a_full_disk_names_its_folder(tmp_path, monkeypatch):
    def write(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    source = write_crawl(tmp_path / "a", [words(9)])
    monkeypatch.setattr(pq.ParquetWriter, "write_batch", write)
    monkeypatch.setattr("crawlsift.storage.local._free_bytes", lambda at: not at.endswith("lake"))
    ran = cli("ingest", tmp_path / "lake", source)
    assert ran.code == 1 and f"{tmp_path}/lake: No space" in ran.err


@pytest.mark.slow
def test_blanks_around_a_header_do_not_hide_its_column(tmp_path):
    rows = [[row[name] or "" for name in FIELDS] for row in people(1, 90)]
    for name, header in ("clean", FIELDS), ("typed", [f"{field} " for field in FIELDS]):
        (tmp_path / f"{name}.csv").write_text("\n".join(map(",".join, [header, *rows])))
    clean, typed = (
        crawlsift.dedupe(
            tmp_path / f"{name}.csv", output=tmp_path / name, fields=FIELDS, keep="town desc"
        )["crawls"][0]
        for name in ("clean", "typed")
    )
    assert typed["near"] == clean["near"] > 50
