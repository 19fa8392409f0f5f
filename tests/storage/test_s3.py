"""Folders in S3, against moto on loopback, with errors put on the wire."""

import gzip
import io
import json
import random
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import buckets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from buckets import refusal
from lakes import cli, decisions, similar_texts, words, write_crawl
from werkzeug.wrappers import Response

import crawlsift
from crawlsift.errors import AccessError, StorageError
from crawlsift.lake.sql import open_duckdb
from crawlsift.storage import credentials
from crawlsift.storage.opening import open_folder


def key_used(request):
    found = re.search(r"Credential=(\w+)/", request.headers.get("Authorization", ""))
    return found and found[1]


def crawl_in(url, tmp_path, seed=0, count=60, shards=1):
    name = url.rpartition("/")[2]
    return buckets.upload(write_crawl(tmp_path / name, similar_texts(seed, count), shards), url)


def contents(location):
    folder = open_folder(location)
    return {file.path: folder.read(file.path) for file in folder.walk()}


def test_a_lake_in_s3_decides_and_exports_as_a_local_one(s3, tmp_path, wire):
    for seed, name in enumerate("ab"):
        crawl_in(f"{s3}/in/{name}", tmp_path / "in", seed, shards=2)
    crawlsift.ingest(tmp_path / "lake", [tmp_path / "in/a", tmp_path / "in/b"])
    crawlsift.export(tmp_path / "lake", tmp_path / "out")
    lake = f"{s3}/dt=1/l[a]ke *?"
    assert cli("ingest", lake, "--each", f"{s3}/in/").code == 0
    assert decisions(lake) == decisions(tmp_path / "lake")
    assert {"near", "exact", "kept"} <= {row["status"] for row in decisions(lake)}
    assert cli("export", lake, f"{s3}/out").code == 0
    here, there = contents(tmp_path / "out"), contents(f"{s3}/out")
    assert here.keys() == there.keys()
    assert all(there[path] == here[path] for path in here if path.endswith(".parquet"))

    with crawlsift.connect(lake) as connection:
        assert connection.sql("SELECT count(text) > 0 FROM kept").fetchall() == [(True,)]
        loaded = "SELECT list(extension_name) FROM duckdb_extensions() WHERE loaded"
        assert connection.sql(loaded).fetchall() == open_duckdb().sql(loaded).fetchall()

    wire.requests.clear()
    assert cli("ingest", lake, "--each", f"{s3}/in").code == 0
    assert {request.method for request in wire.requests} <= {"GET", "HEAD"}
    assert not [
        request
        for request in wire.requests
        if request.method == "GET" and request.path.endswith(".parquet")
    ]


def test_every_command_answers_as_it_does_on_local_files(s3, tmp_path):
    here = tmp_path / "here"
    texts = [words(100), words(101), words(100, 500)]
    write_crawl(here / "in/a", texts)
    write_crawl(here / "in/b", [words(102), words(50, 900)])
    write_crawl(here / "evals", [words(30, 520)])
    for number in (0, 1):
        (here / f"{number}.txt").write_text(texts[number])
    buckets.upload(here, s3)
    for root in (here, s3):
        assert cli("ingest", f"{root}/lake", "--each", f"{root}/in").code == 0

    def answer(command, root):
        ran = cli(*command.replace("@", f"{root}/").split(), "--json")
        assert ran.code == 0, ran.err
        same = ran.out.replace(str(root), "")
        return json.loads(same, object_hook=lambda it: {k: it[k] for k in it if k != "seconds"})

    for command in [
        "overlap @lake",
        "overlap @lake a&b --exact --by cluster",
        "explain @lake b b-0",
        "search @lake --queries @0.txt",
        "compare @0.txt @1.txt",
        "tune --lake @lake",
        "decontaminate @lake @evals/*.parquet -o @leaks.csv",
        "export @lake @out --exclude @leaks.csv --format jsonl",
    ]:
        assert answer(command, s3) == answer(command, here), command
    assert b"a-2" in open_folder(s3).read("leaks.csv")
    assert open_folder(s3).read("out/a/part-0000.jsonl").count(b"\n") == 1
    for command in ("status @lake", "check @lake --all", "report @lake -o @report.html"):
        answer(command, s3)
    assert b"<html" in open_folder(s3).read("report.html")
    answer("remove @lake a", s3)
    assert [row["status"] for row in decisions(f"{s3}/lake")] == ["kept", "kept"]


def test_odd_keys_are_only_names(s3, tmp_path):
    names = ["a b+c%20.jsonl", "*?[x]#.jsonl", "q?versionId=1.jsonl", "文/é&<.jsonl", "d//e.jsonl"]
    source = open_folder(f"{s3}/me@home/crawl")
    for number, name in enumerate(names):
        source.write(name, json.dumps({"text": words(9, 10 * number)}).encode())
    for clutter in ["", "marker/", "old_$folder$", "_SUCCESS", "../../outside.jsonl"]:
        source.write(clutter, b"")
    open_folder(s3).write("me@home/crawl-2/not-ours.jsonl", b'{"text": "no"}')
    source.write("empty.jsonl", b"")
    source.write("z.jsonl.gz", gzip.compress(b'{"text": "packed"}'))
    crawlsift.ingest(tmp_path / "lake", [source.url, f"{source.url}/{names[2]}"])
    found = [(row["crawl"], row["file"]) for row in decisions(tmp_path / "lake")]
    assert found == [
        *(("crawl", name) for name in sorted([*names, "z.jsonl.gz"])),
        ("q?versionId=1", names[2]),
    ]
    for out in (tmp_path / "out", f"{s3}/out"):
        for _ in range(2):
            crawlsift.export(tmp_path / "lake", out, crawl="crawl")
        assert sum(path.endswith(".parquet") for path in contents(out)) == len(names) + 2


def test_a_listing_goes_on_past_its_first_page(s3, wire):
    folder = open_folder(s3)
    for name in ["a/1", "a/2", "b/1", "c/d/1", "e"]:
        folder.write(name, b"")

    def two_to_a_page(request, real):
        request.environ["QUERY_STRING"] += "&max-keys=2"

    wire.answer = two_to_a_page
    wire.requests.clear()
    assert sorted(file.path for file in folder.walk()) == ["a/1", "a/2", "b/1", "c/d/1", "e"]
    assert len(wire.requests) == 3
    assert folder.subfolders() == ["a", "b", "c"]


def test_each_place_has_its_own_credentials_or_none(s3, s3_endpoint, tmp_path, wire, monkeypatch):
    public, private, out = (buckets.new_bucket(s3_endpoint)[5:] for _ in range(3))
    crawl_in(f"s3://{public}/a", tmp_path)
    crawl_in(f"s3://{private}/b", tmp_path)
    client = buckets.client(s3_endpoint)
    client.put_object_acl(Bucket=public, Key="a/part-0000.parquet", ACL="public-read")
    profiles = tmp_path / "credentials"
    profiles.write_text("[partner]\naws_access_key_id=PARTNER\naws_secret_access_key=hush1\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(profiles))
    connections = {"team": credentials.Credentials(key="TEAM", secret="hush2")}
    monkeypatch.setattr(credentials, "_resolvers", [connections.get])
    wire.requests.clear()

    lake = s3.replace("//", "//team@")
    crawlsift.ingest(lake, [f"s3://anonymous@{public}/a", f"s3://partner@{private}/b"])
    profiles.unlink()  # a lake outlives the access to its sources
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    crawlsift.export(lake, f"s3://{out}")
    assert {(request.path.split("/")[1], key_used(request)) for request in wire.requests} == {
        (public, None),
        (private, "PARTNER"),
        (s3[5:], "TEAM"),
        (out, "testing"),
    }
    assert not any(b"hush" in data for data in contents(lake).values())


@pytest.mark.parametrize(
    ("url", "code", "said"),
    [
        ("s3://not-there/lake", 1, "There is no bucket not-there"),
        ("s3://not a bucket/lake", 1, "not the name of a bucket"),
        ("s3://nobody@bucket/lake", 1, "profile (nobody) could not be found"),
        ("s3://KEY:hush@bucket/lake", 2, "never a secret"),
        ("s3://KEY:hush/more@bucket/lake", 2, "never a secret"),
        ("s3://", 2, "s3://BUCKET/PREFIX"),
    ],
)
def test_a_wrong_location_is_explained(s3, url, code, said):
    for command in ("status", "init"):
        ran = cli(command, url)
        assert (ran.code, said in " ".join(ran.err.split())) == (code, True), ran.err
        assert "hush" not in ran.err


def test_missing_credentials_and_a_wrong_endpoint_are_explained(s3, wire, monkeypatch):
    wire.answer = lambda request, real: refusal(403, "InvalidAccessKeyId")
    with pytest.raises(AccessError, match="InvalidAccessKeyId"):
        crawlsift.status(s3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(StorageError, match=r"Could not connect.*AWS_ENDPOINT_URL"):
            crawlsift.status(s3)
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        with pytest.raises(AccessError, match=r"no credentials.*anonymous@"):
            crawlsift.status(s3)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "no scheme")
    with pytest.raises(AccessError, match="Invalid endpoint"):
        crawlsift.status(s3)


def test_a_refused_source_holds_up_no_other_and_is_not_skipped(s3, tmp_path, wire):
    sources = [crawl_in(f"{s3}/{name}", tmp_path, shards=2) for name in "ab"]
    wire.answer = lambda request, real: (
        request.path.endswith("a/part-0001.parquet") and refusal(403, "AccessDenied")
    )
    with pytest.raises(crawlsift.IngestError) as raised:
        crawlsift.ingest(
            tmp_path / "lake", [*sources, "s3://not-there/c"], settings={"on_bad_file": "skip"}
        )
    assert raised.value.result["failed"].keys() == {"a", "c"}
    assert {row["crawl"] for row in decisions(tmp_path / "lake")} == {"b"}


def test_one_of_many_racing_writers_wins(s3):
    folder = open_folder(s3)

    def attempt(number):
        try:
            folder.write("manifest", b"%d" % number, exclusive=True)
        except FileExistsError:
            return None
        return b"%d" % number

    with ThreadPoolExecutor(8) as pool:
        assert list(filter(None, pool.map(attempt, range(8)))) == [folder.read("manifest")]


def test_a_conflict_is_tried_again_until_it_is_won_or_lost(s3, wire):
    folder = open_folder(s3)
    answers = [None, refusal(409, "ConditionalRequestConflict")]
    wire.answer = lambda request, real: answers and answers.pop()
    folder.write("won", b"ours", exclusive=True)
    assert folder.read("won") == b"ours"
    answers[:] = refusal(412, "PreconditionFailed"), refusal(409, "ConditionalRequestConflict")
    with pytest.raises(FileExistsError):
        folder.write("lost", b"ours", exclusive=True)


def test_any_read_of_a_file_gives_its_bytes(s3, narrow_reads):
    chance = random.Random(1)
    folder = open_folder(s3)
    for size in (0, 1, 500, 501, 30_000):
        data = chance.randbytes(size)
        folder.write("file", data)
        with folder.open("file") as file:
            for _ in range(40):
                start, length = chance.randrange(size + 9), chance.choice([0, 1, 700, 5000])
                file.seek(start)
                assert file.read(length) == data[start : start + length]
            file.seek(0)
            assert file.read() == data


def test_a_file_that_is_replaced_while_it_is_read_is_never_mixed(s3, narrow_reads):
    folder = open_folder(s3)
    folder.write("file", b"a" * 9000)
    with folder.open("file") as file:
        folder.write("file", b"b" * 9000)
        with pytest.raises(OSError, match="Replaced"):
            file.read()


def test_an_answer_that_breaks_off_is_asked_for_again(s3, wire):
    def broken_once(request, real):
        wire.answer = lambda request, real: None
        whole = real()
        return Response(iter([whole.data[:10]]), whole.status, whole.headers)

    open_folder(s3).write("file", b"x" * 5000)
    wire.answer = broken_once
    assert open_folder(s3).read("file") == b"x" * 5000
    assert [request.method for request in wire.requests] == ["PUT", "GET", "GET"]


def test_duckdb_threads_share_a_file_in_few_requests(s3, wire):
    numbers = np.random.default_rng(0).integers(2**40, size=600_000)
    file = io.BytesIO()
    pq.write_table(pa.table({"n": numbers}), file, row_group_size=50_000, use_dictionary=False)
    open_folder(s3).write("n.parquet", file.getvalue())
    wire.requests.clear()
    with open_duckdb(threads=4) as connection:
        root = open_folder(s3).attach(connection)
        total = connection.sql(f"SELECT sum(n) FROM '{root}/n.parquet'").fetchall()
    assert total == [(numbers.sum(),)]
    assert len(wire.requests) <= 13


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "jsonl.gz", "csv"])
def test_a_network_error_is_never_a_bad_source_file(s3, tmp_path, wire, narrow_reads, suffix):
    chance = random.Random(0)
    texts = [chance.randbytes(800).hex() for _ in range(30)]
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
    data = {
        "parquet": lambda: (write_crawl(tmp_path, texts) / "part-0000.parquet").read_bytes(),
        "jsonl": lambda: lines,
        "jsonl.gz": lambda: gzip.compress(lines),
        "csv": lambda: "\n".join(["text", *texts]).encode(),
    }[suffix]()
    open_folder(s3).write(f"a/shard.{suffix}", data)
    crawlsift.init(tmp_path / "lake", settings={"on_bad_file": "skip"})
    for failing in range(99):
        wire.requests.clear()
        wire.answer = lambda request, real, failing=failing: (
            sum("/shard." in seen.path for seen in wire.requests) == failing + 1
            and refusal(500, "InternalError")
        )
        ran = cli("ingest", tmp_path / "lake", f"{s3}/a")
        if ran.code == 0:
            break
        assert "S3 failed" in ran.err and "Fix the file" not in ran.err
    assert failing > 3
    assert len(decisions(tmp_path / "lake")) == len(texts)
