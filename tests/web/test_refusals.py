"""What was refused is named, with its cause and since when, for as long as that is true."""

import shutil
from datetime import UTC, datetime

import pytest
from lakes import cli, write_crawl
from pages import text_of
from visitors import Visitor

import crawlsift
from crawlsift.lake import refusals

LONG_AGO = "2020-02-03T04:05:06+00:00"


def refused(lake):
    return [(row["crawl"], row["file"]) for row in crawlsift.status(lake)["refused"]]


def broken(folder):
    folder.mkdir(exist_ok=True)
    (folder / "cut.parquet").write_bytes(b"PAR1")
    return folder


def test_refused_crawls_and_files_are_named_until_they_are_fixed(tmp_path, monkeypatch):
    lake, landing = tmp_path / "lake", tmp_path / "landing"
    old = write_crawl(landing / "old", ["oak"])
    crawlsift.ingest(lake, old)
    visitor = Visitor(a=lake)
    assert visitor.get("/a/").css(".badge.up")
    for name in ("old", "new", "given up", "deleted"):
        broken(landing / name)
    (landing / "notes").mkdir()
    (landing / "notes/a.xlsx").touch()
    with monkeypatch.context() as patched:
        patched.setattr(refusals, "_now", lambda: LONG_AGO)
        assert cli("ingest", lake, "--each", landing).code == 1
    assert cli("ingest", lake, "--each", landing).code == 1
    assert cli("ingest", lake, tmp_path / "typo").code == 1
    assert cli("ingest", lake, write_crawl(tmp_path / "elsewhere/old", ["elm"])).code == 1

    rows = crawlsift.status(lake)["refused"]
    names = ["deleted", "given up", "new", "notes", "old"]
    assert [(row["crawl"], row["since"]) for row in rows] == [(name, LONG_AGO) for name in names]
    assert all("cut.parquet" in row["cause"] for row in rows if row["crawl"] != "notes")
    said = cli("status", lake).out
    assert "old: refused since 2020-02-03 04:05 UTC, and keeps its last good version" in said
    assert all(row["cause"] in said for row in rows)
    for page in (visitor.get("/a/"), visitor.get("/a/report.html")):
        assert not page.css(".badge.up")
        shown = page.css("#refused tr")
        assert [row.attributes["data-refused"] for row in shown] == names
        assert "cut.parquet" in text_of(shown[0]) and "2020-02-03 04:05 UTC" in text_of(shown[0])
    assert text_of(Visitor(a=lake, b=lake).get("/").css_first(".badge")) == "5 crawls refused"
    assert len(visitor.get("/a/crawl", name="new").css("#refused tr")) == 1

    (old / "cut.parquet").unlink()
    shutil.rmtree(landing / "deleted")
    (write_crawl(landing / "notes", ["elm"]) / "a.xlsx").unlink()
    crawlsift.remove(lake, "given up")
    crawlsift.ingest(lake, old, landing / "notes")
    assert refused(lake) == [("new", None)]

    started = datetime.now(UTC).replace(microsecond=0)
    crawlsift.ingest(lake, write_crawl(landing / "new", ["ash"]), on_bad_file="skip")
    (row,) = crawlsift.status(lake)["refused"]
    assert row["file"] == "cut.parquet" and datetime.fromisoformat(row["since"]) >= started
    assert row["cause"] in cli("status", lake).out
    assert row["cause"] in text_of(visitor.get("/a/").css_first("#skipped"))

    (landing / "new/cut.parquet").unlink()
    crawlsift.ingest(lake, landing / "new")
    assert visitor.get("/a/").css(".badge.up") and not list(lake.glob("refusals/*"))


@pytest.mark.parametrize(
    ("name", "contents", "setting"),
    [
        ("a.parquet", "PAR1", "on_bad_file=skip"),
        ("a.xlsx", "", "format"),
        ("a.jsonl", '{"size": 1}\n', "text_columns"),
    ],
)
def test_advice_names_the_setting_since_an_operator_has_no_flags(tmp_path, name, contents, setting):
    (tmp_path / "c").mkdir()
    (tmp_path / "c" / name).write_text(contents)
    with pytest.raises(crawlsift.IngestError) as raised:
        crawlsift.ingest(tmp_path / "lake", tmp_path / "c")
    assert str(raised.value).count(f"the setting {setting}") == 1
