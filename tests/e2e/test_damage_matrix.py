"""Every file of a lake deleted, cut and flipped, with the sources there and gone."""

import pytest
from guarded import NO_GRACE, census, contents, copy, cut, delete, expected, flip, write_crawls
from lakes import cli, outcomes

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import blobs

pytestmark = pytest.mark.apart

IRREPLACEABLE = ("data/documents", "data/index", "data/shards")
KINDS = (*IRREPLACEABLE, "data/signatures", "data/keys", "data/decisions", "data/sketches")
KINDS += ("data/hashes", "data/kept")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    crawlsift.ingest(folder / "lake", write_crawls(folder / "crawls"), settings=NO_GRACE)
    return folder, contents(folder / "lake")


@pytest.fixture(params=["sources there", "sources gone"])
def sources_gone(request, built):
    crawls, away = built[0] / "crawls", built[0] / "away"
    if request.param == "sources there":
        yield False
        return
    crawls.rename(away)
    yield True
    away.rename(crawls)


def one_file_of_each_kind_and_crawl(lake):
    opened = Lake.open(lake)
    published = opened.state().published
    owned = [(e.crawl.name, [e, opened.shards(e.crawl)]) for e in published.crawls]
    chosen = {
        (name, blob.path.rpartition("/")[0]): blob.path
        for name, records in [*owned, (None, published.summaries)]
        for blob in blobs(records)
    }
    assert {kind for _, kind in chosen} >= set(KINDS)
    others = ["views.sql", *(f"manifests/{p.name}" for p in (lake / "manifests").iterdir())]
    return [(name, path) for (name, _), path in chosen.items()] + [(None, p) for p in others]


@pytest.mark.parametrize("harm", [delete, cut, flip])
def test_check_names_the_file_and_ingest_rebuilds_it(built, sources_gone, harm, tmp_path):
    folder, clean = built
    for number, (crawl, path) in enumerate(one_file_of_each_kind_and_crawl(folder / "lake")):
        lake = copy(folder / "lake", tmp_path / str(number))
        harm(lake / path)
        checked = cli("check", lake)
        if harm is not delete or not path.endswith(".spare"):  # as if a run had been stopped
            assert checked.code == 1 and path in checked.out, path
        fixed = cli("ingest", lake)
        if sources_gone and path.startswith(IRREPLACEABLE):
            assert fixed.code == 1 and f"{crawl} failed" in fixed.err, path
            assert outcomes(lake) == expected({"a", "b"} - {crawl}), path
            (lake / path).write_bytes((folder / "lake" / path).read_bytes())
            fixed = cli("ingest", lake)
        assert fixed.code == 0, (path, fixed.err)
        assert contents(lake) == clean, path
        assert crawlsift.check(lake, all=True)["faults"] == [], path
        assert census(lake) == census(folder / "lake"), path


@pytest.mark.parametrize("where", [0.02, 0.6, 0.95])
def test_work_built_on_an_unnoticed_flip_is_redone(built, where, tmp_path):
    folder, _ = built
    late = write_crawls(tmp_path, "c")
    whole = copy(folder / "lake", tmp_path / "whole")
    crawlsift.ingest(whole, late)
    clean = contents(whole)
    for number, (crawl, path) in enumerate(one_file_of_each_kind_and_crawl(folder / "lake")):
        if crawl == "a":
            lake = copy(folder / "lake", tmp_path / str(number))
            flip(lake / path, where)
            assert cli("ingest", lake, *late).code == 0, path
            cli("check", lake)
            assert cli("ingest", lake).code == 0, path
            assert contents(lake) == clean, path


def test_a_lake_on_s3_is_checked_rebuilt_and_cleaned(s3, tmp_path):
    crawlsift.ingest(s3, write_crawls(tmp_path), settings=NO_GRACE)
    folder = Lake.open(s3).folder
    keys, decisions = (min(folder.walk(f"data/{kind}")).path for kind in ("keys", "decisions"))
    folder.write(keys, folder.read(keys)[::-1])
    folder.delete(decisions)
    assert {error["file"] for error in crawlsift.check(s3)["faults"]} == {keys, decisions}
    crawlsift.ingest(s3)
    assert crawlsift.check(s3, all=True)["ok"] and outcomes(s3) == expected("ab")
    crawlsift.remove(s3, "a")
    paths = [file.path for file in folder.walk()]
    assert {path.partition("/")[0] for path in paths if "/" in path} == {"data", "manifests"}
    assert sum(path.startswith("data/") for path in paths) == crawlsift.check(s3)["files"]
