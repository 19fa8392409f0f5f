"""An edit redoes just what it affects, and no published state mixes settings."""

import pytest
from guarded import cut, expected, snapshot, stock_outcomes, write_crawls
from lakes import cli, outcomes, write_crawl

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.pipeline import update
from crawlsift.pipeline.publish.publish import publish
from crawlsift.runner.context import Context

OF_SHARDS = {"documents", "index", "signatures", "keys"}


@pytest.mark.parametrize(
    ("edit", "rewritten", "decided"),
    [
        ({"threshold": 0.9}, set(), "ab"),
        ({"scope": "crawl"}, set(), "b"),
        ({"bands": 50}, {"keys"}, "ab"),
        ({"shingle_size": 3}, {"signatures", "keys"}, "ab"),
        ({"sketch_size": 5, "grace_hours": 1}, set(), ""),
    ],
)
def test_an_edit_needs_no_source(lake, sources_gone, edit, rewritten, decided):
    before = snapshot(lake)
    foreseen = crawlsift.ingest(lake, settings=edit, dry_run=True)
    assert snapshot(lake) == before
    result = crawlsift.ingest(lake, settings=edit)
    written = {p.split("/")[1] for p, _ in snapshot(lake).items() - before.items() if "/" in p}
    assert written & OF_SHARDS == rewritten
    assert result["decided"] == foreseen["would_decide"] == list(decided)
    assert bool(result["signed"]) == bool(foreseen["would_sign"]) == ("signatures" in rewritten)
    how = {"threshold": edit.get("threshold", 0.8), "size": edit.get("shingle_size", 5)}
    parts = "ab" if "scope" in edit else ["ab"]
    assert outcomes(lake) == {k: v for part in parts for k, v in expected(part, **how).items()}


def test_readers_see_the_old_state_until_every_crawl_is_decided(lake, monkeypatch):
    toml = lake / "crawlsift.toml"
    toml.write_text(toml.read_text().replace("threshold = 0.8", "threshold = 0.6"))
    assert crawlsift.status(lake)["pending"] == {"a": "decide", "b": "decide"}
    assert "decide a" in cli("status", lake).out
    real, seen = update.decide, []

    def decide_then_publish(run, job):
        real(run, job)
        if len(seen) == 0:  # an edit during the run, too
            toml.write_text(toml.read_text().replace("threshold = 0.6", "threshold = 0.9"))
        publish(run)
        seen.append(stock_outcomes(lake))

    monkeypatch.setattr(update, "decide", decide_then_publish)
    crawlsift.ingest(lake)
    assert seen == [expected("ab"), expected("ab"), expected("ab", threshold=0.9)]
    assert seen[0] != seen[-1]


def test_nothing_is_published_while_a_crawl_is_yet_to_be_read_again(lake):
    crawlsift.init(lake, settings={"id_column": "url"})
    assert crawlsift.status(lake)["pending"] == {"a": "read", "b": "read"}
    outcome = publish(Context(Lake.open(lake)))
    assert outcome.pending and outcome.published.settings.id_column == ""
    crawlsift.ingest(lake)
    assert all(name.startswith("https://") for name in outcomes(lake))


def test_a_crawl_that_cannot_be_read_again_keeps_its_version_and_says_so(lake, sources_gone):
    result = crawlsift.ingest(lake, settings={"id_column": "url", "threshold": 0.9})
    assert outcomes(lake) == expected("ab", threshold=0.9)
    now = crawlsift.status(lake)
    assert now["pending"] == {} and now["warnings"] == result["warnings"]
    assert "a stays as it was read" in now["warnings"][0]
    before = snapshot(lake)
    crawlsift.ingest(lake)
    assert snapshot(lake) == before


def test_a_crawl_whose_new_version_fails_is_signed_again_from_the_lake(lake, tmp_path):
    (crawl,) = write_crawls(tmp_path, "b")
    cut(crawl / "part-0000.parquet")
    ran = cli("ingest", lake, crawl, "--replace", "--set=shingle_size=3", "--set=include=part-*")
    assert ran.code == 1 and outcomes(lake) == expected("ab", size=3)


def test_a_changed_shard_and_a_changed_setting_sign_each_shard_once(tmp_path):
    lake, crawl = tmp_path / "lake", write_crawl(tmp_path / "a", ["oak", "elm"], 2)
    crawlsift.ingest(lake, crawl)
    write_crawl(crawl, ["oak", "oak"], 2)
    assert crawlsift.ingest(lake, crawl, settings={"seed": 1})["signed"] == {"a": 2}
    assert outcomes(lake)["a-1"] == ("exact", "a-0")


def test_a_deleted_settings_file_comes_back_as_last_published(lake):
    toml = lake / "crawlsift.toml"
    was = toml.read_text()
    toml.unlink()
    assert outcomes(lake) == expected("ab") and "was deleted" in cli("status", lake).err
    assert [error["file"] for error in crawlsift.check(lake)["faults"]] == ["crawlsift.toml"]
    result = crawlsift.ingest(lake)
    assert result["decided"] == [] and "was deleted" in result["warnings"][0]
    assert toml.read_text() == was


def test_a_broken_settings_file_stops_writers_and_no_reader(lake):
    (lake / "crawlsift.toml").write_text("threshold = ")
    before = snapshot(lake)
    for ran in (cli("ingest", lake), cli("remove", lake, "a")):
        assert ran.code == 2 and "crawlsift.toml is not valid TOML" in ran.err
    assert cli("check", lake).code == 1
    assert snapshot(lake) == before and outcomes(lake) == expected("ab")


@pytest.mark.parametrize("setting", ["include=nothing*", "url_column=nowhere"])
def test_a_reading_setting_that_the_sources_do_not_fit_fails_their_crawls(lake, setting):
    ran = cli("ingest", lake, "--set", setting)
    assert ran.code == 1 and "a failed" in ran.err and outcomes(lake) == expected("ab")
