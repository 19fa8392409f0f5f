"""Sources on web servers. The oracle is the same command on the same files, on disk."""

import base64
import gzip
import json

import pytest
from forgetting import holders
from lakes import cli, decisions, similar_texts, write_crawl
from trapping import files_in

import crawlsift


def publish(server):
    folder = write_crawl(server.folder / "data", similar_texts(1, 60), shards=2)
    lines = "".join(json.dumps({"text": text}) + "\n" for text in similar_texts(2, 60))
    (folder / "more pages.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    names = sorted(path.name for path in folder.iterdir())
    (server.folder / "data.paths").write_text("\n".join(names))
    return f"{server.url}/data.paths", f"{server.url}/data"


@pytest.mark.parametrize("takes_ranges", [True, False])
@pytest.mark.parametrize("fault", [429, 503, "cut", "short"])
def test_a_failing_server_changes_nothing(server, tmp_path, narrow_reads, takes_ranges, fault):
    listed, base = publish(server)
    server.takes_ranges, server.faults = takes_ranges, [fault, fault, None, fault, None]
    crawlsift.dedupe(listed, base=base, output=tmp_path / "out")
    crawlsift.dedupe(server.folder / "data", output=tmp_path / "local")
    assert files_in(tmp_path / "out") == files_in(tmp_path / "local")


def test_a_server_that_stays_down_is_no_bad_file(server, tmp_path):
    listed, base = publish(server)
    server.faults = ["cut"]
    (tmp_path / "data.paths").write_text("part-0000.parquet")
    ran = cli(
        "dedupe",
        tmp_path / "data.paths",
        "--base",
        base,
        "-o",
        tmp_path / "out",
        "--on-bad-file",
        "skip",
    )
    assert ran.code == 1 and "part-0000.parquet after 10 tries" in ran.err
    server.faults = [503]
    assert "503 Service Unavailable" in cli("ingest", tmp_path / "lake", listed).err


def test_only_a_changed_file_is_downloaded_again(server, tmp_path):
    listed, base = publish(server)
    crawlsift.ingest(tmp_path / "lake", listed, base=base)
    server.sent = 0
    assert not crawlsift.ingest(tmp_path / "lake", listed, base=base)["signed"] and not server.sent
    changed = server.folder / "data/more pages.jsonl.gz"
    changed.write_bytes(gzip.compress(b'{"text": "new"}'))
    crawlsift.ingest(tmp_path / "lake", listed, base=base)
    assert server.sent == changed.stat().st_size
    crawlsift.ingest(tmp_path / "clean", server.folder / "data")
    assert decisions(tmp_path / "lake") == decisions(tmp_path / "clean")


def test_one_file_and_a_list_of_urls(server, tmp_path):
    file = f"{publish(server)[1]}/part-0000.parquet"
    (tmp_path / "urls.paths").write_bytes(f"\ufeff{file}\r\n\r\n".encode())
    done = crawlsift.ingest(tmp_path / "lake", file, tmp_path / "urls.paths")
    assert [(crawl["crawl"], crawl["documents"]) for crawl in done["crawls"]] == [
        ("part-0000", 30),
        ("urls", 30),
    ]


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("gone.parquet", "gone.parquet: There is no such file"),
        ("../secret.parquet", "Path 1 of"),
        ("part-0000.parquet?key=SECRET", "Path 1 of"),
        ("", "holds no shards"),
    ],
)
def test_a_wrong_list(server, tmp_path, lines, said):
    (tmp_path / "a.paths").write_text(lines)
    ran = cli("ingest", tmp_path / "lake", tmp_path / "a.paths", "--base", publish(server)[1])
    assert ran.code == 1 and said in ran.err and "SECRET" not in ran.err


def test_hints(server, tmp_path):
    listed, base = publish(server)
    assert "--base https://" in cli("ingest", tmp_path / "lake", listed).err
    assert "a .paths list" in cli("ingest", tmp_path / "lake", base).err
    assert (
        "can only be read" in cli("dedupe", server.folder / "data", "-o", f"{server.url}/out").err
    )


@pytest.mark.parametrize(
    "url", ["http://me:SECRET@127.0.0.1/a.parquet", "http://127.0.0.1/a?t=SECRET"]
)
def test_a_url_with_a_secret_is_refused_and_not_repeated(tmp_path, url):
    ran = cli("ingest", tmp_path / "lake", url)
    assert ran.code == 2 and ".netrc" in ran.err and "SECRET" not in ran.err


def test_a_password_comes_from_netrc(server, tmp_path, monkeypatch):
    file = f"{publish(server)[1]}/part-0000.parquet"
    server.authorization = f"Basic {base64.b64encode(b'me:SECRET').decode()}"
    assert "403 Forbidden" in cli("ingest", tmp_path / "lake", file).err
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password SECRET")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    ran = cli("ingest", tmp_path / "lake", file)
    assert ran.code == 0 and not holders(tmp_path / "lake", "SECRET")


def test_the_hub_with_a_revision_a_glob_and_a_token(server, tmp_path, monkeypatch, caplog):
    for seed, folder in enumerate(["main/data/en", "v1/data/en", "v1/data/de", "v1/sample"]):
        write_crawl(server.folder / "team/web" / folder, similar_texts(seed, 30), shards=2)
    source, lake = "hf://datasets/team/web@v1/data/*/*0.parquet", tmp_path / "lake"
    server.authorization = "Bearer hf_SECRET"
    monkeypatch.setenv("HF_TOKEN", "hf_WRONG")
    ran = cli("ingest", lake, source)
    assert ran.code == 1 and "HF_TOKEN" in ran.err and "WRONG" not in ran.err
    monkeypatch.setenv("HF_TOKEN", "hf_SECRET")
    server.faults = ["cut", None, "short", None]
    crawlsift.ingest(lake, source)
    crawlsift.ingest(tmp_path / "clean", server.folder / "team/web/v1/data", include="*0.parquet")
    assert decisions(lake) == decisions(tmp_path / "clean") and len(decisions(lake)) == 30
    assert not holders(lake, "SECRET") and "SECRET" not in caplog.text
    server.sent = 0
    assert not crawlsift.ingest(lake, source)["signed"] and not server.sent
    for wrong in ("team/web@v2", "team/other", "team/web/nothing"):
        assert (
            "Check the path and the revision" in cli("ingest", lake, f"hf://datasets/{wrong}").err
        )
