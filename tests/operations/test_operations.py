"""ingest, remove and status as their users meet them, with good input and bad."""

import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from guarded import TEXTS, cut, expected, snapshot, write_crawls
from lakes import cli, outcomes, words, write_crawl

import crawlsift
from crawlsift.lake.records import require_crawl
from crawlsift.pipeline.ingest import admit, sign


def names(lake):
    return [crawl["crawl"] for crawl in crawlsift.status(lake)["crawls"]]


def test_a_repeated_ingest_redoes_and_writes_nothing(lake, original):
    before, changed = snapshot(lake), lake.stat().st_mtime_ns
    result = crawlsift.ingest(lake, original / "a", f"{original}/a/../b/")
    assert (result["signed"], result["decided"], result["warnings"]) == ({}, [], [])
    assert snapshot(lake) == before and lake.stat().st_mtime_ns == changed


def test_each_bad_crawl_gets_one_message_and_the_good_one_goes_through(lake, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "textless").mkdir()
    pq.write_table(pa.table({"prose": ["x"], "title": ["y"]}), tmp_path / "textless/0.parquet")
    cut(write_crawl(tmp_path / "torn", TEXTS["c"], 3) / "part-0001.parquet")
    crawlsift.init(tmp_path / "pond")
    causes = {
        "absent": "no folder or file",
        "empty": "no shards",
        "textless": "prose",
        "torn": "part-0001.parquet",
        "pond": "is a lake",
    }
    ran = cli("ingest", lake, *(tmp_path / name for name in causes), *write_crawls(tmp_path, "c"))
    errors = [line for line in ran.err.splitlines() if line.startswith("Error")]
    assert ran.code == 1 and len(errors) == len(causes)
    for name, cause in causes.items():
        assert any(f"{name} failed" in line and cause in line for line in errors), name
    assert outcomes(lake) == expected("abc")


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("ingest {a} {lake}", 2, "is not a lake"),
        ("ingest {a} {new}", 2, "the lake comes before the crawls"),
        ("ingest {a}/part-0000.parquet {new}", 2, "is not a lake"),
        ("ingest {a}/lake {a}", 2, "one inside the other"),
        ("ingest {lake} {lake}/data", 2, "one inside the other"),
        ("ingest {new}", 1, "no lake at"),
        ("ingest {new} {new}-crawl", 1, "no folder or file"),
        ("ingest {new} --dry-run", 1, "no lake at"),
        ("ingest {new} {a} --set threshold=2", 2, "threshold"),
        ("ingest {lake} {a} --set treshold=0.5", 2, "Did you mean threshold"),
        ("ingest {lake} {a} --on-bad-file maybe", 2, "on_bad_file"),
        ("ingest {lake} --text-column body", 2, "--set"),
        ("ingest {lake} {a} --name ../up", 2, "cannot name a crawl"),
        ("ingest {lake} {a} {b} --name c", 2, "exactly one"),
        ("ingest {lake} {a} {new}/a", 2, "both be called a"),
        ("ingest {lake} {a} --each", 2, "no subfolders"),
        ("ingest {lake} {b} --name a", 1, "--replace"),
        ("ingest {lake} {new}\udcff", 2, "not UTF-8"),
        ("remove {lake} z", 2, "The crawls are: a, b"),
        ("remove {new} a", 1, "no lake at"),
        ("status {a}", 1, "no lake at"),
        ("check {a}", 1, "no lake at"),
    ],
)
def test_a_slip_is_explained_and_changes_nothing(lake, original, tmp_path, arguments, code, cause):
    places = {"lake": lake, "new": tmp_path / "new", "a": original / "a", "b": original / "b"}
    before = snapshot(tmp_path), snapshot(original)
    ran = cli(*(word.format(**places) for word in arguments.split()))
    assert ran.code == code and cause in ran.err and ran.err.count("Error:") == 1
    assert (snapshot(tmp_path), snapshot(original)) == before


def test_a_bad_version_leaves_the_last_good_one_until_the_file_is_skipped_or_fixed(tmp_path):
    lake, crawl = tmp_path / "lake", write_crawl(tmp_path / "a", ["oak", "elm"], 2)
    crawlsift.ingest(lake, crawl)
    cut(write_crawl(crawl, ["oak", "ash", "fir"], 3) / "part-0001.parquet")
    with pytest.raises(crawlsift.IngestError, match="part-0001"):
        crawlsift.ingest(lake, crawl)
    assert list(outcomes(lake)) == ["a-0", "a-1"]
    assert "part-0001" in crawlsift.ingest(lake, crawl, on_bad_file="skip")["warnings"][0]
    assert list(outcomes(lake)) == ["a-0", "a-2"]
    before = snapshot(lake)
    assert crawlsift.ingest(lake, crawl)["crawls"][0]["skipped_files"] == ["part-0001.parquet"]
    assert snapshot(lake) == before and "part-0001" in cli("status", lake).out
    write_crawl(crawl, ["oak", "ash", "fir"], 3)
    assert crawlsift.ingest(lake, crawl)["signed"] == {"a": 3}  # as its boilerplate may change
    assert list(outcomes(lake)) == ["a-0", "a-1", "a-2"]


def test_reading_options_stay_with_their_crawl_even_when_it_moves(tmp_path):
    lake = tmp_path / "lake"
    a = write_crawl(tmp_path / "a", ["oak", "elm"], body=["same", "same"])
    b = write_crawl(tmp_path / "b", ["ash", "fir"], body=["same", "same"])
    assert cli("ingest", lake, a, "--text-column", "body").code == 0
    moved = shutil.move(a, tmp_path / "elsewhere")
    result = crawlsift.ingest(lake, moved, name="a", replace=True)
    assert (result["signed"], result["decided"]) == ({}, [])
    assert result["crawls"][0]["source"] == str(moved)
    assert [crawl["kept"] for crawl in crawlsift.ingest(lake, b)["crawls"]] == [1, 2]
    assert cli("ingest", lake, moved, "--name", "a", "--text-column", "").code == 0
    assert outcomes(lake)["a-1"] == ("kept", None)


def test_each_and_name_with_odd_names(tmp_path):
    landing = tmp_path / "it's [a] *landing*"
    odd = "dt=é 'b\" [0-9]*"
    write_crawl(landing / odd, [words(50)])
    write_crawl(landing / "_temporary", ["x"])
    write_crawl(landing / "lost+found", ["x"])
    write_crawl(landing / "lake?/lost+found", ["x"])
    one_file = write_crawl(landing, [words(50)]) / "part-0000.parquet"
    lake = landing / "lake?"
    assert "part-0000.parquet" in crawlsift.ingest(lake, landing, each=True)["warnings"][0]
    assert crawlsift.ingest(lake, landing, each=True)["decided"] == []
    assert crawlsift.ingest(lake, one_file, name="A")["decided"] == ["A", odd]
    assert outcomes(lake)[f"{odd}-0"] == ("exact", f"{landing.name}-0")
    assert crawlsift.check(lake)["ok"]


def test_a_touched_file_is_not_signed_and_a_disguised_change_is(tmp_path):
    lake, shard = tmp_path / "lake", tmp_path / "a.jsonl"
    shard.write_text('{"text": "oak"}\n{"text": "elm"}\n')
    crawlsift.ingest(lake, shard)
    shard.touch()
    assert crawlsift.ingest(lake, shard, dry_run=True)["would_sign"] == {}
    assert crawlsift.ingest(lake, shard)["signed"] == {}
    was = shard.stat()
    shard.write_text('{"text": "oak"}\n{"text": "oak"}\n')
    os.utime(shard, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert crawlsift.ingest(lake, shard)["crawls"][0]["exact"] == 1


def test_remove_and_bring_back(lake, original):
    before = snapshot(lake)
    assert "Would decide b" in cli("remove", lake, "a", "--dry-run").out
    assert snapshot(lake) == before
    assert json.loads(cli("remove", lake, "a", "--json").out)["decided"] == ["b"]
    assert outcomes(lake) == expected("b") and crawlsift.status(lake)["removed"] == ["a"]
    crawlsift.remove(lake, "b")
    assert outcomes(lake) == {} and not list(lake.glob("data/documents/*"))
    crawlsift.ingest(lake, original / "a")
    assert outcomes(lake) == expected("a") and crawlsift.status(lake)["removed"] == ["b"]


def test_a_dry_run_makes_no_lake(original, tmp_path):
    ran = cli("ingest", tmp_path / "new", original / "a", "--dry-run", "--set", "threshold=0.9")
    assert "Would sign 2 shards of a" in ran.out and not (tmp_path / "new").exists()


@pytest.mark.parametrize("change", ["rewritten", "added", "deleted"])
def test_a_source_that_changes_during_the_run_is_noticed(lake, tmp_path, monkeypatch, change):
    crawl, real = write_crawl(tmp_path / "c", ["oak", "elm"], 2), sign.sign

    def sign_then_change(*arguments):
        real(*arguments)
        if change == "deleted":
            (crawl / "part-0001.parquet").unlink()
        else:
            name = "part-0000.parquet" if change == "rewritten" else "more.parquet"
            pq.write_table(pa.table({"text": ["ash"]}), crawl / name)

    monkeypatch.setattr(sign, "sign", sign_then_change)
    ran = cli("ingest", lake, crawl, "--on-bad-file", "skip")
    assert ran.code == 1 and "changed during the run" in ran.err and names(lake) == ["a", "b"]


def test_of_two_sources_that_race_for_a_name_the_second_is_refused(lake, tmp_path, monkeypatch):
    ours, theirs = (write_crawl(tmp_path / side / "c", [side]) for side in ("ours", "theirs"))
    real = admit.admit

    def lose_the_race(*arguments):
        monkeypatch.undo()
        crawlsift.ingest(lake, theirs)
        real(*arguments)

    monkeypatch.setattr(admit, "admit", lose_the_race)
    with pytest.raises(crawlsift.IngestError, match="--replace"):
        crawlsift.ingest(lake, ours)
    assert crawlsift.status(lake)["crawls"][-1]["source"] == str(theirs)


def test_a_wrong_name_is_not_answered_with_a_year_of_crawls():
    with pytest.raises(crawlsift.UsageError, match="lists all 365") as raised:
        require_crawl("May", {f"day-{n:03}" for n in range(365)})
    assert "day-364" in str(raised.value) and len(str(raised.value)) < 300


def test_remove_takes_a_glob(tmp_path):
    sources = [write_crawl(tmp_path / name, [words(100)]) for name in ("a1", "a2", "a[1]", "b")]
    crawlsift.ingest(lake := tmp_path / "lake", sources)
    assert crawlsift.remove(lake, "a[1]")["removed_crawls"] == ["a[1]"]
    assert "Would remove a1, a2." in cli("remove", lake, "a*", "--dry-run").out
    assert "No crawl is called 'c*'" in cli("remove", lake, "c*").err
    crawlsift.remove(lake, "a*")
    assert outcomes(lake) == {"b-0": ("kept", None)}


@pytest.mark.slow
def test_a_cluster_is_named_for_its_kept_document_even_through_a_key(tmp_path):
    texts, keys = [words(100, 300), words(100, 301), words(100, 500), ""], ["x", "y", "y", "z"]
    crawlsift.ingest(
        tmp_path / "lake",
        write_crawl(tmp_path / "a", texts, key=keys),
        settings={"duplicate_key": "key"},
    )
    rows = crawlsift.sql(tmp_path / "lake", "SELECT kept_id, cluster FROM decisions ORDER BY row")
    first = "a/part-0000.parquet#0"
    assert [tuple(row.values()) for row in rows] == [
        (None, first),
        ("a-0", first),
        ("a-1", first),
        (None, None),
    ]
