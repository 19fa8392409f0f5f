"""A lake in S3 with several writers, and on a network that fails: on moto and on SeaweedFS."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import buckets
import pytest
import seaweed
from buckets import refusal
from guarded import expected
from lakes import cli, decisions, outcomes, similar_texts, write_crawl
from turns import stall_once

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.storage.s3.folder import S3Folder

on_seaweed = pytest.mark.parametrize("s3_endpoint", ["seaweed"], indirect=True)


@pytest.fixture(scope="module")
def seaweed_endpoint(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        buckets.point_at("http://127.0.0.1:0", patch)
        with seaweed.server(tmp_path_factory.mktemp("seaweed")) as endpoint:
            yield endpoint


@pytest.fixture(params=["moto", "seaweed"])
def s3_endpoint(request):
    if request.param == "seaweed":
        yield request.getfixturevalue("seaweed_endpoint")
    else:
        with buckets.server() as endpoint:
            yield endpoint


@pytest.fixture
def tapped_server(s3_endpoint):
    wire = buckets.Wire()
    with buckets.server(wire, behind=s3_endpoint) as endpoint:
        yield wire, endpoint


def test_two_runs_on_one_lake_both_end_well(s3, tmp_path):
    crawls = [write_crawl(tmp_path / name, similar_texts(n, 40)) for n, name in enumerate("ab")]
    crawlsift.ingest(tmp_path / "lake", crawls)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda c: crawlsift.ingest(s3, [c], settings={"grace_hours": 0}), crawls))
    assert decisions(s3) == decisions(tmp_path / "lake")
    assert crawlsift.check(s3)["faults"] == []


@on_seaweed
def test_a_stalled_cleaner_spares_what_another_run_has_published_since(s3, original, monkeypatch):
    buckets.upload(original / "lake", s3)
    again = partial(crawlsift.ingest, s3, original / "b")
    stalled = stall_once(monkeypatch, S3Folder, "delete_once", "data/documents", again)
    crawlsift.remove(s3, "b")
    assert stalled and crawlsift.check(s3)["faults"] == [] and outcomes(s3) == expected("ab")


@on_seaweed
def test_edits_of_the_settings_at_once_all_hold(s3):
    edits = {"threshold": 0.7, "seed": 5, "keep": "longest", "scope": "crawl", "sketch_size": 9}
    for attempt in range(2):
        lakes = [f"{s3}/{attempt}"] * len(edits)
        with ThreadPoolExecutor(len(edits)) as pool:
            list(pool.map(Lake.create, lakes, [dict([edit]) for edit in edits.items()]))
        assert Lake.open(lakes[0]).settings().model_dump(include=set(edits)) == edits


@on_seaweed
def test_rights_to_the_lake_and_the_export_alone_are_enough(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "narrow")
    crawlsift.init("s3://shared/lake")
    crawlsift.ingest("s3://shared/lake", write_crawl(tmp_path / "a", ["oak", "oak", "elm"]))
    assert crawlsift.export("s3://shared/lake", "s3://shared/out")["crawls"][0]["exported"] == 2
    ran = cli("export", "s3://shared/lake", "s3://shared/other")
    assert ran.code == 1 and "No access to" in ran.err


def test_a_network_error_is_never_damage_to_the_lake(s3, tmp_path, wire, narrow_reads):
    """Each kind of request for each kind of file fails once; run again, the lake is whole."""
    crawls = [write_crawl(tmp_path / name, similar_texts(n, 40)) for n, name in enumerate("ab")]
    crawlsift.ingest(tmp_path / "lake", crawls)
    failed = set()

    def first_of_its_kind(request, real):
        name = re.sub(r"[0-9a-f]{32}|\d+", "", request.path)
        kind = name, "If-Match" in request.headers
        if request.method == "GET" and name.endswith(".parquet") and kind not in failed:
            failed.add(kind)
            return refusal(503, "ServiceUnavailable")
        return None

    wire.answer = first_of_its_kind
    while (ran := cli("ingest", s3, *crawls)).code:
        assert "S3 failed" in ran.err and "damaged" not in ran.err
    assert len(failed) > 8
    failed.clear()
    assert "S3 failed" in cli("sql", s3, "FROM decisions").err
    wire.answer = lambda request, real: None
    assert not [r for r in wire.requests if r.method == "PUT" and "/damaged/" in r.path]
    assert decisions(s3) == decisions(tmp_path / "lake")
