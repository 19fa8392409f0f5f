"""Takedowns. Whatever is to go holds the word SECRET, which no file of the lake may keep."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import buckets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from forgetting import holders
from guarded import copy, flip, snapshot
from lakes import cli, outcomes, sketch, through_signing, words, write_crawl

import crawlsift
from crawlsift.errors import CrawlsiftError, DamageError, IngestError, UsageError
from crawlsift.lake.lake import Lake
from crawlsift.lake.workspace import JobGoneError, Workspace
from crawlsift.pipeline.ingest.admit import assemble, commit
from crawlsift.pipeline.ingest.batching import Batching
from crawlsift.pipeline.ingest.plan import Request, plan
from crawlsift.runner.context import Context

PAGE = "https://www.gone.example/page"
TEXT = f"SECRET {words(100)}"
OTHERS = [words(50, 1000 * n) for n in range(1, 4)]


def write(folder, pages, shards=1, **columns):
    urls, texts = zip(*pages, strict=True)
    return write_crawl(folder, list(texts), shards, url=list(urls), **columns)


def others(name):
    return [(f"https://notgone.example/{name}{n}", text) for n, text in enumerate(OTHERS)]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """The page is a-0. Its near duplicate is b-0, and nothing in c has to do with it."""
    folder = tmp_path_factory.mktemp("forget")
    titles = ["SECRET title", "x", "y", "z"]
    write(folder / "a", [(PAGE, TEXT), *others("a")], shards=2, title=titles)
    write(folder / "b", [("https://mirror.example/1", words(100)), *others("b")])
    write(folder / "c", [("https://c.example/", words(50, 9000))])
    crawlsift.ingest(folder / "lake", [folder / name for name in "abc"])
    return folder


@pytest.fixture
def lake(scene, tmp_path):
    return copy(scene / "lake", tmp_path / "lake")


def contents(lake):
    query = "FROM decisions JOIN documents USING (crawl, file, row, id, url) ORDER BY ALL"
    return crawlsift.sql(lake, query)


def forgotten(lake):
    rows = crawlsift.sql(lake, "SELECT id FROM rejected WHERE reason = 'forgotten' ORDER BY id")
    return [row["id"] for row in rows]


def assert_gone(lake):
    assert holders(lake, "SECRET") == []
    assert crawlsift.status(lake)["pending"] == {}
    assert crawlsift.check(lake, all=True)["faults"] == []


def test_a_takedown_from_start_to_undo(scene, lake, tmp_path):
    shown, before = contents(lake), snapshot(lake)
    crawlsift.export(lake, out := tmp_path / "out")
    assert holders(lake, "SECRET") and holders(out, "SECRET")
    said = cli("forget", lake, "--host", "GONE.example", "--dry-run").out
    assert "Would forget 1 row (1 in a)." in said and "1 duplicate would stay" in said
    assert snapshot(lake) == before

    ran = cli("forget", lake, "--host", "GONE.example")
    assert ran.code == 0 and "1 duplicate, of which 1 came back" in ran.out and "grace" in ran.out
    assert_gone(lake)
    assert forgotten(lake) == ["a-0"] and outcomes(lake)["b-0"] == ("kept", None)
    copies = {path for path in before if path.startswith(("data/documents", "data/signatures"))}
    assert len(copies - dict(before.items() & snapshot(lake).items()).keys()) == 2
    crawlsift.export(lake, out)
    everything = crawlsift.export(lake, out / "all", rows="all", annotate=True)["crawls"]
    assert holders(out, "SECRET|a-0") == [] and everything[0]["exported"] == 3
    assert "forgotten" in cli("explain", lake, "a", "a-0").out

    # Its source again, and a later crawl with the page under a subdomain.
    later = write(tmp_path / "d", [("http://a.b.gone.example:80/", TEXT), *others("d")])
    assert crawlsift.ingest(lake, scene / "a", later)["signed"] == {"d": 1}
    assert_gone(lake)
    assert forgotten(lake) == ["a-0", "d-0"]
    assert cli("forget", lake).out.split()[-2:] == ["host", "gone.example"]

    crawlsift.remove(lake, "d")
    assert len(list(lake.glob("manifests/*.json"))) > 1  # readers have their grace period again
    assert crawlsift.forget(lake, hosts="gone.example", undo=True)["restored"] == {"a": 1}
    assert contents(lake) == shown and crawlsift.forget(lake)["rules"] == []


def test_duplicates_can_be_forgotten_at_once_or_afterwards(scene, lake, tmp_path):
    at_once = copy(lake, tmp_path / "at-once")
    result = crawlsift.forget(at_once, ids="b-0", with_duplicates=True)
    assert (result["forgotten"], result["duplicates"]) == ({"a": 1, "b": 1}, 0)
    assert crawlsift.forget(lake, urls="http://WWW.gone.example/page/")["came_back"] == 1
    crawlsift.forget(lake, urls=PAGE, with_duplicates=True)
    assert contents(lake) == contents(at_once) and forgotten(lake) == ["a-0", "b-0"]
    crawlsift.ingest(lake, write(tmp_path / "d", [("https://new.example/", TEXT)]))
    assert_gone(lake)
    assert crawlsift.forget(lake, urls=PAGE, undo=True)["restored"] == {"a": 1, "b": 1, "d": 1}


def test_it_needs_no_source_and_undoing_waits_for_it(scene, lake):
    shown = contents(lake)
    (scene / "a").rename(scene / "away")
    try:
        crawlsift.forget(lake, ids="a-0")
        assert_gone(lake)
        result = crawlsift.forget(lake, ids="a-0", undo=True)
        assert (result["restored"], result["unrestored"]) == ({}, {"a": 1})
        assert "awaits the source" in result["warnings"][0] and forgotten(lake) == ["a-0"]
        assert "no rule covers" in crawlsift.check(lake)["notes"][0]
    finally:
        (scene / "away").rename(scene / "a")
    assert crawlsift.ingest(lake)["signed"] == {"a": 2} and contents(lake) == shown


def test_every_column_goes_whatever_its_type(tmp_path):
    inner = pa.struct([pa.field("word", pa.string(), False)])
    vectors = pa.array([[7.0, 7.0], [1.0, 2.0]], pa.list_(pa.float32(), 2))
    pair = ["SECRET", "x"]
    columns = {
        "struct": pa.array([{"word": word} for word in pair], inner),
        "list": [[word] for word in pair],
        "map": pa.array([[("k", word)] for word in pair], pa.map_(pa.string(), pa.string())),
        "category": pa.array(pair).dictionary_encode(),
        "json": pa.array(map(json.dumps, pair), pa.string()).cast(pa.json_()),
        "raw": [word.encode() for word in pair],
        "vector": vectors,
        "nested": pa.StructArray.from_arrays([vectors, pa.array(pair)], ["vector", "word"]),
    }
    source = write(tmp_path / "a", [(PAGE, TEXT), others("a")[0]], **columns)
    crawlsift.ingest(late := tmp_path / "late", source)
    crawlsift.init(early := tmp_path / "early")
    for lake in late, early:
        crawlsift.forget(lake, urls=PAGE)
        crawlsift.ingest(lake, source)
        assert_gone(lake)
    assert contents(late) == contents(early)
    assert crawlsift.sql(late, "SELECT vector[1] AS x FROM documents") == [{"x": 0}, {"x": 1}]
    crawlsift.export(late, tmp_path / "out")
    assert (
        pq.read_table(tmp_path / "out" / "a").to_pylist() == pq.read_table(source).to_pylist()[1:]
    )


def test_a_pack_loses_the_rows_of_shards_that_are_gone_too(tmp_path):
    pages = [(f"https://site.example/{n}", words(9, 10 * n)) for n in range(132)]
    pages[2], pages[11] = (PAGE, TEXT), ("https://left.example/", "SECRET in a shard that goes")
    source, lake = write(tmp_path / "a", pages, shards=66), tmp_path / "lake"
    crawlsift.ingest(lake, source)
    (source / "part-0005.parquet").unlink()
    crawlsift.ingest(lake, source)
    shown = contents(lake)
    assert (
        holders(lake, "shard that goes")
        and crawlsift.forget(lake, hosts="left.example")["finished"]
    )
    assert holders(lake, "shard that goes") == [] and contents(lake) == shown
    crawlsift.forget(lake, urls=PAGE)
    assert_gone(lake)

    crawlsift.init(early := tmp_path / "early")
    crawlsift.forget(early, urls=PAGE)
    crawlsift.ingest(early, source)
    assert_gone(early)
    assert contents(early) == contents(lake)
    crawlsift.forget(lake, urls=PAGE, undo=True)
    assert contents(lake) == shown


def test_lines_of_boilerplate_go_with_their_site(tmp_path):
    pages = [(f"{PAGE}/{n}", f"SECRET menu\n{words(40, 100 * n)}") for n in range(12)]
    source, lake = write(tmp_path / "a", pages + others("a"), shards=2), tmp_path / "lake"
    crawlsift.ingest(lake, source, settings={"boilerplate": "ignore", "trim": "boilerplate"})
    assert any("boilerplate" in path for path in holders(lake, "SECRET"))
    assert crawlsift.forget(lake, hosts="gone.example")["warnings"] == []
    assert_gone(lake)


def signed_job(lake, source):
    """As tasks of a DAG leave it."""
    run = Context(Lake.open(lake))
    requests = [Request(source.name, str(source))]
    (job,) = plan(run.lake, requests, run.lake.settings(), Batching()).jobs
    work = Workspace.start(run.lake, job)
    through_signing(run, work)
    return run, work


def test_a_job_that_began_before_the_rule_ends_but_keeps_its_clean_shards(lake, tmp_path):
    source = write(tmp_path / "d", [(PAGE, f"{TEXT} again"), *others("d")], shards=2)
    run, work = signed_job(lake, source)
    sketch(run, work)
    crawl = assemble(run, work)
    (lake / "work" / work.id / "texts-0.bin").write_text(TEXT)
    (lake / f".crawlsift-staged-{'0' * 32}").write_text(TEXT)
    left = copy(lake, tmp_path / "left")
    crawlsift.forget(lake, urls=PAGE)
    assert_gone(lake)
    with pytest.raises(JobGoneError):
        commit(run, work, crawl)

    # Its last task was still at work, and writes once more.
    for kind in "receipts", "data/documents", "data/index", "work":
        shutil.copytree(left / kind, lake / kind, dirs_exist_ok=True)
    with pytest.raises(DamageError, match="rules of `forget` changed"):
        commit(run, work, crawl)
    assert len(crawlsift.check(lake)["faults"]) == 2 and crawlsift.status(lake)["pending"]
    assert crawlsift.ingest(lake, source)["signed"] == {"d": 2}
    assert_gone(lake)


def test_a_rule_that_comes_during_an_ingest_holds_for_it(lake, tmp_path):
    source, done = write(tmp_path / "d", [(PAGE, f"{TEXT} again"), *others("d")]), []

    def meanwhile(label, finished, total):
        if label == "Reading and signing" and finished and not done:
            done.append(crawlsift.forget(lake, urls=PAGE))

    assert crawlsift.ingest(lake, source, progress=meanwhile)["failed"] == {}
    assert done and forgotten(lake) == ["a-0", "d-0"]
    assert_gone(lake)


def test_an_unfinished_takedown_is_pending_and_a_error(lake):
    def stop(label, done, total):
        if label == "Reading and signing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        crawlsift.forget(lake, urls=PAGE, progress=stop)
    assert "takedown is unfinished" in cli("export", lake, lake.parent / "out").err
    ran = cli("status", lake)
    assert "forget a" in ran.out and "takedown is unfinished" in ran.err
    assert "takedown is unfinished" in crawlsift.check(lake)["faults"][0]["problem"]
    assert crawlsift.ingest(lake, dry_run=True)["would_sign"].keys() == {"a"}
    crawlsift.ingest(lake)
    assert_gone(lake)


def test_a_crawl_that_cannot_be_rebuilt_keeps_it_unfinished(scene, lake):
    opened = Lake.open(lake)
    (lake / opened.shards(opened.state().crawls["a"])[1].documents.file.path).unlink()
    (scene / "a").rename(scene / "away")
    try:
        with pytest.raises(IngestError) as raised:
            crawlsift.forget(lake, urls=PAGE)
    finally:
        (scene / "away").rename(scene / "a")
    result = raised.value.result
    assert not result["finished"] and "remove what is left out: a" in result["warnings"][-1]
    crawlsift.remove(lake, "a")
    assert_gone(lake)


def test_the_rules_outlive_one_of_their_files_and_nothing_is_read_without_both(lake, tmp_path):
    crawlsift.forget(lake, urls=PAGE)
    first, spare = sorted(lake.glob("data/rules*/*"))
    flip(first)
    assert not crawlsift.check(lake)["ok"]
    crawlsift.ingest(lake)
    assert first.read_bytes() == spare.read_bytes()
    first.unlink(), spare.unlink()
    with pytest.raises(CrawlsiftError, match="rules of `forget` are lost"):
        crawlsift.ingest(lake, write(tmp_path / "d", [(PAGE, TEXT)]))
    assert holders(lake, "SECRET") == [] and len(crawlsift.check(lake)["faults"]) == 2


def test_a_row_with_no_id_is_forgotten_by_its_text(tmp_path):
    for name, text in ("a", TEXT), ("b", "another text"):
        write_crawl(tmp_path / name, [text, OTHERS[0]], id=[None, None])
    crawlsift.ingest(lake := tmp_path / "lake", tmp_path / "a", tmp_path / "b")
    with pytest.raises(UsageError, match=r"as in a/part-0000\.parquet#0"):
        crawlsift.forget(lake, ids="part-0000.parquet#0")
    assert crawlsift.forget(lake, ids="a/part-0000.parquet#0")["forgotten"] == {"a": 1}
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", [OTHERS[1], TEXT], id=[None, None]))
    assert forgotten(lake) == ["part-0000.parquet#1"]
    assert_gone(lake)


def test_text_files_and_a_list_of_leaks(tmp_path):
    (source := tmp_path / "a").mkdir()
    for name, text in zip("wxyz", [TEXT, *OTHERS], strict=True):
        (source / f"{name}.txt").write_text(text)
    crawlsift.ingest(lake := tmp_path / "lake", source, format="text")
    questions = write_crawl(tmp_path / "questions", OTHERS[:1])
    crawlsift.decontaminate(lake, questions, output=(leaks := tmp_path / "leaks.parquet"))
    crawlsift.forget(lake, ids="w.txt")
    assert crawlsift.export(lake, tmp_path / "out", exclude=leaks)["crawls"][0]["exported"] == 2
    assert crawlsift.forget(lake, from_files=leaks)["forgotten"] == {"a": 1}
    assert crawlsift.forget(lake, ids="w.txt", undo=True)["restored"] == {"a": 1}
    assert forgotten(lake) == ["x.txt"]


def test_a_list_that_was_written_for_spreadsheets_names_the_ids_as_they_are(tmp_path):
    ids = ["-42", "@b", "'c'", "=d"]
    source = write_crawl(tmp_path / "a", list("abcd"), id=ids)
    crawlsift.ingest(lake := tmp_path / "lake", source)
    written = cli("sql", lake, "SELECT id FROM documents", "--csv").out
    (listed := tmp_path / "ids.csv").write_text(written + "'tis\n-7\n")
    result = crawlsift.forget(lake, from_files=listed, dry_run=True)
    assert result["would_forget"] == {"a": 4}
    assert {rule["value"] for rule in result["rules"]} == {*ids, "'tis", "-7"}


def test_on_s3(scene, s3):
    lake = buckets.upload(scene / "lake", f"{s3}/lake")
    assert crawlsift.forget(lake, urls=PAGE)["finished"]
    assert holders(lake, "SECRET") == [] and forgotten(lake) == ["a-0"]


def test_in_a_lake_of_format_1_without_its_sources(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released/format1/trimmed.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    lake = tmp_path / "lake"
    (row,) = crawlsift.sql(
        lake, "FROM kept WHERE crawl = 'd' ORDER BY length(text) DESC, id LIMIT 1"
    )
    whole = re.escape(row["text"])
    assert holders(lake, whole)
    crawlsift.forget(lake, ids=row["id"], with_duplicates=True)
    assert holders(lake, whole) == [] and row["id"] in forgotten(lake)
    assert_gone(lake)


LISTS = {
    "urls.txt": f"\ufeff# Asked for\r\n\r\n {PAGE} \r\n",
    "hosts": "Hosts\n*.gone.example.\n",
    "ids.list": "id\na-0",
    "rows.csv": f"ID,URL,host\nb-1,{PAGE},notgone.example\n",
    "hosts.tsv": "host\tnote\nhttps://gone.example/\t\n",
    "ids.jsonl": '{"id": "a-0", "url": null}\n',
}


@pytest.mark.parametrize("name", LISTS)
def test_lists(scene, tmp_path, name):
    (tmp_path / name).write_bytes(LISTS[name].encode())
    result = crawlsift.forget(scene / "lake", from_files=tmp_path / name, dry_run=True)
    assert result["would_forget"] == {"a": 1} and len(result["rules"]) == 1


@pytest.mark.parametrize(
    ("arguments", "listed", "said"),
    [
        (["--host", "gone.example/page"], b"", "is not a host"),
        (["--host", ""], b"", "is no host"),
        (["--undo"], b"", "Say which rule"),
        (["--id", "a-0", "--undo", "--with-duplicates"], b"", "Drop --with-duplicates"),
        (["--from", "x.txt"], b"https://a.example/\ngone.example", "line 2: 'gone.example' is not"),
        (["--from", "x.txt"], PAGE.encode("utf-16"), "is not UTF-8"),
        (["--from", "x.csv"], f"{PAGE}\n{PAGE}2\n".encode(), "has no column url, id or host"),
        (["--from", "x.csv"], b"Asked for\n\nid,why\na-0,\n", "line 3 looks like the header"),
        (["--from", "x.jsonl"], b'{"id": 1}\n{"id": \n', "line 2"),
    ],
)
def test_what_is_unclear_is_refused(scene, tmp_path, monkeypatch, arguments, listed, said):
    monkeypatch.chdir(tmp_path)
    if listed:
        Path(arguments[-1]).write_bytes(listed)
    ran = cli("forget", scene / "lake", *arguments)
    assert ran.code == 2 and said in ran.err and not list(scene.glob("lake/data/rules"))


def test_hosts_match_in_any_spelling_and_only_whole_labels(tmp_path):
    urls = ["https://Bücher.example/", "//u:p@x.xn--bcher-kva.example.:8/", "bücher.example/a"]
    urls += ["https://xbücher.example/", "https://bücher.example.org/", "a/bücher.example", None]
    source = write_crawl(tmp_path / "a", list("abcdefg"), url=urls, id=list("1123456"))
    crawlsift.ingest(lake := tmp_path / "lake", source)
    assert crawlsift.forget(lake, hosts="bücher.example", dry_run=True)["would_forget"] == {"a": 3}
    warnings = crawlsift.forget(lake, ids=[1, 9], dry_run=True)["warnings"]
    assert "No row matches id 9" in warnings[0] and "id 1 names 2 different texts" in warnings[1]


def test_a_rule_takes_in_later_duplicates_only_when_asked(tmp_path):
    lake = tmp_path / "lake"
    crawlsift.ingest(lake, write(tmp_path / "a", [(PAGE, words(50))]))
    crawlsift.forget(lake, hosts="gone.example", with_duplicates=True)
    crawlsift.ingest(lake, write(tmp_path / "b", [(PAGE, TEXT), ("https://mirror.example/", TEXT)]))
    crawlsift.forget(lake, hosts="gone.example")
    assert outcomes(lake)["b-1"] == ("kept", None) and crawlsift.check(lake)["faults"] == []
    crawlsift.forget(lake, hosts="gone.example", with_duplicates=True)
    assert holders(lake, "SECRET") == [] and crawlsift.check(lake)["faults"] == []
