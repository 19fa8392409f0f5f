"""A lake of any release opens whole, and goes on as if this release had written it."""

import json
import re
import tarfile
from pathlib import Path

import pytest
from guarded import snapshot, stock_outcomes
from lakes import cli, decisions, outcomes
from make_lakes import parquet, shown

import crawlsift
from crawlsift.lake import manifests
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import FORMAT
from crawlsift.settings import UNSTATED

FORMAT_1 = Path(__file__).parent / "format1"
ARCHIVES = sorted(Path(__file__).parent.glob("format*/*.tar.xz"))


def named(*paths):
    """Further measures take long to compile."""
    return [
        pytest.param(
            path,
            id=f"{path.parent.name}/{path.name}",
            marks=[pytest.mark.slow] * path.name.startswith("measured"),
        )
        for path in paths
    ]


@pytest.fixture(params=named(*ARCHIVES))
def released(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "lake", json.loads((tmp_path / "shown.json").read_text())


def as_released(now, then):
    """`now` without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict) and then:
        return {name: as_released(now[name], then[name]) for name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_released(*pair) for pair in zip(now, then, strict=True)]
    return now


def signed_again(then):
    """0.1.0 sketched the texts without their boilerplate."""
    ignores = then["status"]["settings"].get("boilerplate") == "ignore"
    return {crawl["crawl"]: crawl["files"] for crawl in then["status"]["crawls"] if ignores}


def test_it_shows_what_it_showed_and_reading_changes_nothing(released):
    lake, then = released
    before = snapshot(lake)
    now = shown(lake)
    now["status"]["lake"] = then["status"]["lake"]
    # A decision that waited to be published is of format 1, and is made again.
    pending = then["status"]["pending"]
    if then["status"].get("format", 1) == 1:
        pending |= {name: "decide" for name, step in pending.items() if step == "publish"}
    if then["status"]["settings"].get("duplicate_key"):  # under which 0.1.0 could miss copies
        pending |= dict.fromkeys(then["status"]["ranking"], "decide")
    if then["status"]["settings"].get("trim", "none") != "none":  # whose cuts could break a text
        pending |= {crawl["crawl"]: "trim" for crawl in then["status"]["crawls"]} | pending
    pending |= dict.fromkeys(signed_again(then), "sign")
    assert as_released(now, then) == then
    assert len(then["views"]) >= 10 and then["views"]["decisions"]
    assert stock_outcomes(lake) == outcomes(lake)
    assert crawlsift.check(lake, all=True)["faults"] == []
    assert snapshot(lake) == before


def explained(lake):
    """The last kept document and the last drop of each kind."""
    last = "SELECT crawl, arg_max(id, (file, row)) AS id FROM decisions GROUP BY crawl, status"
    rows = crawlsift.sql(lake, f"{last} HAVING crawl = 'd' ORDER BY ALL")
    found = [crawlsift.explain(lake, row["crawl"], row["id"]) for row in rows]
    return re.sub(r'"bytes": \w+', "", json.dumps(found))  # which format 1 does not know


@pytest.mark.parametrize("released", named(*sorted(FORMAT_1.iterdir())), indirect=True)
def test_the_next_write_upgrades_it_with_no_source(released):
    lake, then = released
    assert f"again in format {FORMAT}" in cli("status", lake).out
    before = explained(lake), crawlsift.overlap(lake, by="cluster", exact=True)["overlap"]
    result = crawlsift.ingest(lake)
    names = [crawl["crawl"] for crawl in result["crawls"]]
    assert (result["signed"], result["decided"], result["warnings"]) == (
        signed_again(then),
        names,
        [],
    )
    now = shown(lake)
    assert [now["status"][key] for key in ("format", "upgrade", "pending")] == [FORMAT, None, {}]
    if not then["status"]["pending"]:
        for view in then["views"].keys() - {"sketches", "overlap", "novelty"}:
            assert as_released(now["views"][view], then["views"][view]) == then["views"][view]
        after = explained(lake), crawlsift.overlap(lake, by="cluster", exact=True)["overlap"]
        assert after == before
    if (export := lake.parent / "export").exists():
        assert crawlsift.export(lake, export)["written"] == 0


@pytest.mark.parametrize("released", [FORMAT_1 / "plain.tar.xz"], indirect=True, ids=["plain"])
def test_an_upgrade_that_is_stopped_loses_nothing(released, tmp_path, monkeypatch):
    lake, then = released

    def stop(label, done, total):
        if label == "Deciding d":
            raise KeyboardInterrupt

    # The second try commits a new crawl, and so a new manifest with the old decisions.
    for format, crawls in (1, []), (FORMAT, [parquet(tmp_path / "e", 9)]):
        with pytest.raises(KeyboardInterrupt):
            crawlsift.ingest(lake, crawls, progress=stop)
        now = shown(lake)
        assert as_released(now["views"], then["views"]) == then["views"]
        assert (now["status"]["format"], now["status"]["upgrade"]) == (format, FORMAT)
        assert stock_outcomes(lake) == outcomes(lake) and crawlsift.check(lake, all=True)["ok"]
    assert crawlsift.ingest(lake)["decided"] == ["d", "e"]
    old = [row for row in decisions(lake) if row["crawl"] != "e"]
    assert as_released(old, then["views"]["decisions"]) == then["views"]["decisions"]

    monkeypatch.setattr(manifests, "FORMAT", 1)  # as the first release has it
    ran = cli("status", lake)
    assert ran.code == 1 and f"has format {FORMAT}" in ran.err and "Upgrade crawlsift" in ran.err


def test_with_a_late_crawl_it_equals_a_clean_run(released, tmp_path):
    lake, then = released
    late = parquet(tmp_path / "crawls" / "c", 9)
    assert crawlsift.ingest(lake, late)["signed"] == {"c": 2} | signed_again(then)

    crawls = [c for c in late.parent.iterdir() if c.name not in then["status"]["removed"]]
    crawlsift.init(clean := tmp_path / "clean", settings=UNSTATED | then["status"]["settings"])
    for rule in crawlsift.forget(lake)["rules"]:
        crawlsift.forget(clean, **{f"{rule['kind']}s": rule["value"]})
    texts = [crawl for crawl in crawls if any(crawl.glob("*.txt"))]
    crawlsift.ingest(clean, set(crawls).difference(texts))
    crawlsift.ingest(clean, texts, **({"format": "text"} if texts else {}))
    assert shown(lake)["views"] == shown(tmp_path / "clean")["views"]
    assert stock_outcomes(lake) == outcomes(lake)
    assert crawlsift.check(lake, all=True)["faults"] == []


def test_it_is_trimmed_without_its_sources(released, tmp_path):
    lake, then = released
    trim = {"trim": "passages", "trim_min_tokens": 10}
    assert crawlsift.ingest(lake, settings=trim)["signed"] == signed_again(then)
    assert crawlsift.check(lake, all=True)["faults"] == []
    left = crawlsift.sql(lake, "SELECT sum(strlen(text)) AS bytes FROM trimmed")[0]["bytes"]
    whole = crawlsift.sql(lake, "SELECT sum(strlen(text)) AS bytes FROM kept")[0]["bytes"]
    exported = crawlsift.export(lake, tmp_path / "trimmed")["crawls"]
    assert sum(crawl["trimmed_bytes"] for crawl in exported) == whole - left > 0


@pytest.mark.parametrize("released", [FORMAT_1.parent / "format2/packed.tar.xz"], indirect=True)
def test_the_next_write_turns_the_packs_of_format_2_into_segments_with_no_source(released):
    lake, _ = released

    def members():
        opened = Lake.open(lake)
        shards = [s for crawl in opened.state().by_name() for s in opened.shards(crawl)]
        return [
            file.member for s in shards for file in (s.documents.file, s.keys.file) if file.member
        ]

    before = shown(lake)["views"]
    assert members() and not any(member.of for member in members())
    result = crawlsift.ingest(lake)
    assert (result["signed"], result["decided"], result["warnings"]) == ({}, [], [])
    assert members() and all(member.of for member in members())
    assert shown(lake)["views"] == before and crawlsift.check(lake, all=True)["faults"] == []
