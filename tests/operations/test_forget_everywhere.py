"""Takedowns where features meet. Whatever is to go holds the word SECRET."""

import json
import shutil
import tarfile
from pathlib import Path

import buckets
import pyarrow as pa
import pytest
from forgetting import holders
from lakes import cli, decisions, outcomes, words, write_crawl
from people import FIELDS, people

import crawlsift
from crawlsift import IngestError, UsageError

PAGE = "https://gone.example/p"
TEXT = f"SECRET {words(100)}"


def write_lines(folder, *shards):
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(shards):
        (folder / f"{number:03}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in rows))
    return folder


def pair(folder, **columns):
    """The page, and another."""
    urls = [PAGE, f"https://other.example/{folder.name}"]
    return write_crawl(folder, [TEXT, words(50, 500 * ord(folder.name))], url=urls, **columns)


def is_clean(lake):
    assert holders(lake, "(?i)SECRET") == []
    assert crawlsift.check(lake)["faults"] == []
    return True


@pytest.mark.slow
@pytest.mark.parametrize("is_gone_before", [False, True])
def test_the_fields_of_a_record_leave_the_files_that_tiny_shards_share(tmp_path, is_gone_before):
    rows, lake = people(1, 90), tmp_path / "lake"
    crawlsift.learn(pa.Table.from_pylist(rows), fields=FIELDS, output=tmp_path / "model.json")
    rows[5] |= {"last name": "SECRET", "alone in its schema": 1}
    source = write_lines(tmp_path / "a", *([row] for row in rows[:84]))
    crawlsift.ingest(lake, source, settings={"record_model": tmp_path / "model.json"})
    if is_gone_before:
        (source / "005.jsonl").unlink()
        crawlsift.ingest(lake, source)
    assert crawlsift.forget(lake, ids="r5")["finished"] and is_clean(lake)


@pytest.mark.slow
def test_what_an_earlier_release_left_is_found_and_goes_with_the_next_write(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released/leftovers.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    lake = tmp_path / "lake"
    kinds = {path.split("/")[1] for path in holders(lake, "(?i)SECRET") if "/" in path}
    assert kinds >= {"traits", "documents", "shards"}
    problems = " ".join(error["problem"] for error in crawlsift.check(lake)["faults"])
    assert "rows of no shard" in problems and "JSON keys" in problems and "covers" in problems
    assert not crawlsift.ingest(lake)["failed"] and is_clean(lake)
    assert [row["id"] for row in decisions(lake) if row["status"] == "rejected"] == [
        "r5",
        "r6",
        "r7",
    ]


@pytest.mark.parametrize("fillers", [1, 70])
def test_json_keys_go_with_their_row_whether_the_rule_comes_first_or_last(tmp_path, fillers):
    staying = {"id": "x", "text": "oak", "mentions": {}, "tags": [{"a": 1}], "n": {"b": {"c": 2}}}
    going = {"id": "y", "text": "elm", "mentions": {"SECRET": 1}, "SECRET_2": None}
    going |= {"tags": [{"SECRET_3": [1]}], "n": {"b": {"SECRET_4": "z"}}}
    others = ([{"id": str(n), "text": words(9, 10 * n)}] for n in range(fillers))
    source = write_lines(tmp_path / "a", [staying, going], *others)
    first, last = tmp_path / "first", tmp_path / "last"
    crawlsift.init(first)
    crawlsift.forget(first, ids="y")
    for lake in first, last:
        crawlsift.ingest(lake, source)
        crawlsift.export(lake, lake.with_suffix(".out"))
    assert holders(last.with_suffix(".out"), "SECRET")
    shutil.rmtree(source)
    crawlsift.forget(last, ids="y")
    for lake in first, last:
        crawlsift.export(lake, out := lake.with_suffix(".out"))
        assert is_clean(lake) and holders(out, "SECRET") == []
        crawlsift.export(lake, out, format="jsonl")
        assert json.loads((out / "a/000.jsonl").read_text()) == staying
    rows = "FROM documents ORDER BY file, row"
    assert crawlsift.sql(first, rows) == crawlsift.sql(last, rows)


def test_check_knows_a_stray_file_of_any_kind(tmp_path):
    crawlsift.ingest(lake := tmp_path / "lake", pair(tmp_path / "a"))
    (stray := lake / f"data/novel/{'0' * 32}.bin").parent.mkdir()
    stray.write_text(TEXT)
    shutil.copy2(stray, tmp_path / "saved")
    crawlsift.forget(lake, urls=PAGE)
    assert is_clean(lake)
    stray.parent.mkdir(exist_ok=True)
    shutil.copy2(tmp_path / "saved", stray)
    assert [error["file"] for error in crawlsift.check(lake)["faults"]] == [
        str(stray.relative_to(lake))
    ]
    crawlsift.ingest(lake)
    assert is_clean(lake)


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_an_export_of_one_crawl_leaves_no_forgotten_text_in_the_others(tmp_path, format):
    lake, out = tmp_path / "lake", tmp_path / "out"
    crawlsift.ingest(lake, pair(tmp_path / "a"), write_crawl(tmp_path / "b", ["oak"]))
    crawlsift.export(lake, out)
    crawlsift.forget(lake, urls=PAGE)
    result = crawlsift.export(lake, out, crawl="b", format=format)
    assert holders(out, "SECRET") == []
    listed = [each["crawl"] for each in json.loads((out / "_manifest.json").read_text())["crawls"]]
    if format == "parquet":
        assert listed == ["a", "b"] and result["warnings"] == []
    else:  # under other options, a is not this export's to write
        assert listed == ["b"] and "The files of a are deleted" in result["warnings"][0]


def old_versions(endpoint, url):
    client, bucket = buckets.client(endpoint), url.removeprefix("s3://")
    listed = client.list_object_versions(Bucket=bucket)["Versions"]
    return [each["Key"] for each in listed if not each["IsLatest"]]


@pytest.fixture
def versioned(s3, s3_endpoint, tmp_path):
    buckets.client(s3_endpoint).put_bucket_versioning(
        Bucket=s3.removeprefix("s3://"), VersioningConfiguration={"Status": "Enabled"}
    )
    crawlsift.ingest(f"{s3}/lake", pair(tmp_path / "a"))
    return s3


def test_old_versions_in_a_bucket_go_too_but_not_those_of_the_user(versioned, s3_endpoint):
    lake, out = f"{versioned}/lake", f"{versioned}/out"
    crawlsift.export(lake, out)
    for notes in b"one", b"two":
        buckets.client(s3_endpoint).put_object(
            Bucket=versioned.removeprefix("s3://"), Key="lake/notes.txt", Body=notes
        )
    assert crawlsift.forget(lake, urls=PAGE)["finished"] and is_clean(lake)
    crawlsift.export(lake, out)
    left = old_versions(s3_endpoint, versioned)
    assert "lake/notes.txt" in left
    assert [key for key in left if key.startswith(("lake/data/", "out/"))] == []


def test_without_the_right_to_old_versions_a_takedown_says_that_it_is_unfinished(
    versioned, monkeypatch
):
    from crawlsift.errors import AccessError
    from crawlsift.storage.s3.bucket import Bucket

    def refuse(*_):
        raise AccessError("No access.")

    with monkeypatch.context() as patched:
        patched.setattr(Bucket, "old_versions", refuse)
        ran = cli("forget", f"{versioned}/lake", "--url", PAGE)
    assert ran.code == 1 and "s3:DeleteObjectVersion" in ran.err and "unfinished" in ran.err
    crawlsift.ingest(f"{versioned}/lake")
    assert is_clean(f"{versioned}/lake")


def test_a_key_column_that_left_with_its_crawl_holds_nothing_up(tmp_path):
    lake, keyed = tmp_path / "lake", write_crawl(tmp_path / "a", ["oak"], key=["k"])
    crawlsift.ingest(lake, keyed, pair(tmp_path / "b"), settings={"duplicate_key": "key"})
    crawlsift.remove(lake, "a")
    assert crawlsift.forget(lake, urls=PAGE)["finished"] and is_clean(lake)
    assert outcomes(lake) == {"b-0": ("rejected", None), "b-1": ("kept", None)}


@pytest.mark.parametrize("with_duplicates", [False, True])
def test_settings_that_cannot_be_published_do_not_hold_up_the_erasing(tmp_path, with_duplicates):
    crawlsift.ingest(lake := tmp_path / "lake", pair(tmp_path / "a"))
    with pytest.raises(UsageError, match="no crawl has as a column"):
        crawlsift.ingest(lake, settings={"duplicate_key": "mistyped"})
    result = crawlsift.forget(lake, urls=PAGE, with_duplicates=with_duplicates)
    assert result["finished"] and "mistyped" in result["warnings"][0] and is_clean(lake)
    assert outcomes(lake) == {"a-0": ("rejected", None), "a-1": ("kept", None)}


def test_where_nothing_can_be_decided_the_crawl_is_erased_and_withdrawn(tmp_path, monkeypatch):
    lake, out = tmp_path / "lake", tmp_path / "out"
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", ["oak"]), pair(tmp_path / "b"))
    crawlsift.export(lake, out)
    shutil.rmtree(tmp_path / "b")

    def fail(*_):
        raise crawlsift.CrawlsiftError("Out of memory.")

    with monkeypatch.context() as patched:
        patched.setattr("crawlsift.pipeline.update.decide", fail)
        assert crawlsift.forget(lake, urls=PAGE)["finished"]
    assert is_clean(lake) and list(outcomes(lake)) == ["a-0"]
    crawlsift.export(lake, out)
    assert holders(out, "SECRET") == []
    crawlsift.ingest(lake)
    assert outcomes(lake)["b-1"] == ("kept", None) and is_clean(lake)


@pytest.mark.slow
def test_one_bad_vector_rejects_its_row_and_a_column_of_them_keeps_the_last_state(tmp_path):
    lake, out = tmp_path / "lake", tmp_path / "out"
    columns = {"v": ["[1, 2]", "[1, 2]", "oops", None], "junk": list("abcd")}
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", ["oak", "elm", "ash", TEXT], **columns))
    crawlsift.ingest(lake, settings={"embedding": "column:v"})
    statuses = ["kept", "near", "rejected", "kept"]
    assert [row["status"] for row in decisions(lake)] == statuses
    assert "v is not a list of numbers" in crawlsift.sql(lake, "FROM rejected")[0]["reason"]
    assert crawlsift.check(lake, all=True)["faults"] == []

    with pytest.raises(IngestError, match="junk must hold vectors"):
        crawlsift.ingest(lake, settings={"embedding": "column:junk"})
    assert [row["status"] for row in decisions(lake)] == statuses
    assert "readers keep the last published state" in crawlsift.status(lake)["warnings"][0]
    assert crawlsift.export(lake, out)["crawls"][0]["exported"] == 2

    assert cli("forget", lake, "--id", "a-3").code == 1  # for the settings, which still fail
    assert is_clean(lake) and outcomes(lake)["a-1"] == ("near", "a-0")


SPELLINGS = [
    "https://Straße.example:443/a/../caf%c3%a9/?q=%7E1&utm_source=x#top",
    "http://user@xn--strae-oqa.example.:80/café?q=~1",
    " straße.example/./café?q=~1 ",
    "HTTPS://ｓtraße.example\\café?q=~1",
]
OTHER_PAGES = [
    "https://strasse.example/café?q=~1",
    "https://straße.example:8443/café?q=~1",
    "https://straße.example/Café?q=~1",
    "https://straße.example/café?q=~2",
    "https://straße.example/café%3Fq=~1",
    "https://straße.example/café?q=~1#/route",
    "https://straße.example:99999/no browser opens this",
]


def test_a_url_or_a_host_is_known_in_every_spelling_and_no_other(tmp_path):
    urls, lake = SPELLINGS + OTHER_PAGES, tmp_path / "lake"
    texts = [words(9, 10 * n) for n in range(len(urls))]
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", texts, url=urls))

    def count(**rule):
        return crawlsift.forget(lake, dry_run=True, **rule)["would_forget"]["a"]

    assert [count(urls=url) for url in SPELLINGS] == [1, 4, 4, 4]  # a fragment narrows a rule
    assert [count(urls=url) for url in OTHER_PAGES] == [1] * len(OTHER_PAGES)
    assert count(hosts="straße.example") == len(urls) - 1
    assert count(hosts="strasse.example") == 1


@pytest.mark.parametrize("order", ["ab", "ba", "a b", "b a", " ab"])
def test_a_copy_on_the_same_host_is_the_same_page_whenever_it_arrives(tmp_path, order):
    """The rule is given at the blank, or else last."""
    lake, urls = (
        tmp_path / "lake",
        [PAGE, f"{PAGE}?print=1", "https://mirror.example/p", PAGE + "2"],
    )
    crawlsift.init(lake)
    for name in order if " " in order else f"{order} ":
        if name == " ":
            crawlsift.forget(lake, urls=PAGE)
        else:
            texts = [words(50, 100 * ord(name))] * 3 + [f"{name} alone"]
            crawlsift.ingest(lake, write_crawl(tmp_path / name, texts, url=urls))
    statuses = ["rejected", "rejected", "kept", "kept"] * 2
    assert [row["status"] for row in decisions(lake)] == statuses
    assert crawlsift.check(lake)["faults"] == []
    crawlsift.forget(lake, urls=PAGE, undo=True)
    assert "rejected" not in {row["status"] for row in decisions(lake)}


@pytest.mark.parametrize(
    "listed",
    [
        "gone.example\n*.else.example\n",
        "# hosts\r\n0.0.0.0 gone.example # why\r\n127.0.0.1\telse.example",
        "||gone.example^\n||else.example^\n",
    ],
)
def test_a_blocklist_of_domains(original, tmp_path, listed):
    (tmp_path / "list.txt").write_text(listed)
    rules = crawlsift.forget(original / "lake", from_files=tmp_path / "list.txt", dry_run=True)
    assert [(r["kind"], r["value"]) for r in rules["rules"]] == [
        ("host", "else.example"),
        ("host", "gone.example"),
    ]


def test_the_rules_grow_with_a_cluster_and_not_with_its_square(tmp_path):
    lake, urls = tmp_path / "lake", [f"https://gone.example/{n}" for n in range(600)]
    texts = [f"{words(200)} end{n}" for n in range(600)]
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", texts, url=urls))
    for with_duplicates, forgotten in (False, 300), (True, 600):
        done = crawlsift.forget(lake, urls=urls[:300], with_duplicates=with_duplicates)
        assert done["forgotten"] == {"a": forgotten}
        assert sum(file.stat().st_size for file in lake.glob("data/rules/*")) < 600 * 250
