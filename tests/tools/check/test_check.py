"""Each audit can fail, and what it finds is fixed. tests/e2e harms every kind of file."""

import json
import shutil

import pyarrow.parquet as pq
import pytest
from forging import forge_decisions
from guarded import contents, cut, delete, expected, flip, snapshot
from lakes import cli, outcomes

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.tools.check import check as checking


def test_a_sound_lake_passes_and_is_not_written_to(lake, monkeypatch):
    before = snapshot(lake)
    drops = sum(witness is not None for _, witness in expected("ab").values())
    result = json.loads(cli("check", lake, "--all", "--json").out)
    assert result["ok"] and result["drops"] == result["recomputed"] == drops
    assert result["files"] == sum(path.startswith("data/") for path in before)
    monkeypatch.setattr(checking, "SAMPLE", 3)
    assert crawlsift.check(lake)["recomputed"] == 6
    assert snapshot(lake) == before


ONE = "WHERE doc = (SELECT min(doc) FROM d WHERE status = 'near')"
LAST_KEPT = "(SELECT max(doc) FROM d WHERE status = 'kept')"


def naming(table, which):
    """Gives a drop the first such row for its witness."""
    return ", ".join(
        f"kept_{name} = (SELECT arg_min({name}, doc) FROM {table} WHERE {which})"
        for name in ("crawl", "file", "row", "id", "url")
    )


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        (f"DELETE FROM d {ONE}", "rows as near"),
        (f"UPDATE d SET row = row + 1 {ONE}", "each row of part-0000.parquet once"),
        (f"UPDATE d SET kept_row = 99 {ONE}", "no witness"),
        (f"UPDATE d SET {naming('a', 'jaccard < 1')} {ONE}", "not kept"),
        (f"UPDATE d SET {naming('d', f'doc = {LAST_KEPT}')} {ONE}", "not earlier"),
        (f"UPDATE d SET kept_id = 'someone' {ONE}", "named wrongly"),
        (f"UPDATE d SET {naming('a', 'doc = 0')} WHERE doc = {LAST_KEPT}", "no drop"),
        (f"UPDATE d SET jaccard = 0.79 {ONE}", "under the threshold"),
        (f"UPDATE d SET verified = false {ONE}", "unverified"),
        (f"UPDATE d SET jaccard = jaccard + 0.0001 {ONE}", "do not bear out"),
    ],
)
def test_each_audit_can_fail(lake, statement, problem):
    path = forge_decisions(lake, statement)
    faults = crawlsift.check(lake)["faults"]
    assert any(problem in fault["problem"] for fault in faults), faults
    assert {(fault["file"], fault["crawl"]) for fault in faults} == {(path, "b")}
    assert crawlsift.status(lake)["pending"] == {"b": "decide"}


def test_wrong_decisions_are_made_again(lake, original):
    forge_decisions(lake, f"UPDATE d SET jaccard = 1 {ONE}")
    assert cli("check", lake).code == 1
    assert crawlsift.ingest(lake)["decided"] == ["b"]
    assert contents(lake) == contents(original / "lake") and crawlsift.check(lake)["ok"]


def test_a_file_of_too_few_rows_is_named(lake):
    opened = Lake.open(lake)
    crawl = opened.state().crawls["a"]
    first, second = opened.shards(crawl)
    with opened.folder.staging() as staged:
        pq.write_table(pq.read_table(lake / first.signatures.file.path).slice(1), staged)
        short = first.signatures.model_copy(update={"file": opened.store(staged, "signatures")})
    shards = opened.store_shards([first.model_copy(update={"signatures": short}), second])
    crawls = {"a": crawl.model_copy(update={"shard_list": shards})}
    opened.commit(lambda state: state.model_copy(update={"crawls": state.crawls | crawls}))
    (fault,) = crawlsift.check(lake)["faults"]
    assert fault["file"] == short.file.path and "11 rows" in fault["problem"]


def test_files_of_every_kind_harmed_at_once_are_named_and_rebuilt(lake, original):
    opened = Lake.open(lake)
    state = opened.state()
    shard = opened.shards(state.crawls["a"])[0]
    harms = {
        shard.documents.file.path: flip,
        shard.documents.index.path: cut,
        shard.signatures.file.path: delete,
        shard.keys.file.path: flip,
        state.crawls["a"].sketches["text"].path: flip,
        state.crawls["b"].shard_list.path: flip,
        state.published.crawls[0].decision.files[0].path: cut,
        f"manifests/{state.number:010d}.json": flip,
    }
    for path, harm in harms.items():
        harm(lake / path)
    assert {fault["file"] for fault in crawlsift.check(lake)["faults"]} == harms.keys()
    assert crawlsift.status(lake)["pending"] == {"a": "rebuild", "b": "rebuild"}
    crawlsift.ingest(lake)
    assert contents(lake) == contents(original / "lake") and crawlsift.check(lake)["ok"]


def test_a_cut_file_is_never_trusted_even_without_a_check(lake, original, sources_gone):
    for kind in ("signatures", "keys", "decisions"):
        cut(min(lake.glob(f"data/{kind}/*")))
    crawlsift.ingest(lake)
    assert contents(lake) == contents(original / "lake") and crawlsift.check(lake)["ok"]


def test_a_crawl_that_cannot_be_rebuilt_is_left_out_until_it_is_removed(lake, sources_gone):
    opened = Lake.open(lake)
    delete(lake / opened.shards(opened.state().crawls["a"])[0].documents.file.path)
    ran = cli("ingest", lake)
    assert ran.code == 1 and "cannot be rebuilt" in ran.err and outcomes(lake) == expected("b")
    assert list(crawlsift.status(lake)["failed"]) == ["a"]
    assert cli("remove", lake, "a").code == 0 and crawlsift.check(lake)["ok"]


@pytest.mark.parametrize("loss", ["all manifests", "both copies"])
def test_a_lake_without_a_manifest_is_not_taken_for_an_empty_one(lake, loss):
    if loss == "all manifests":
        shutil.rmtree(lake / "manifests")
    for path in lake.glob("manifests/*"):
        flip(path)
    before = snapshot(lake)
    for ran in (cli("ingest", lake), cli("status", lake), cli("check", lake)):
        assert ran.code == 1 and "Restore" in ran.out + ran.err
    assert snapshot(lake) == before


@pytest.mark.parametrize(
    "command",
    [
        "init {lake} --set threshold=0.5",
        "ingest {lake}",
        "ingest {lake} {a}",
        "ingest {lake} {a} --dry-run",
        "remove {lake} a",
        "status {lake}",
        "check {lake}",
        "export {lake} {out}",
        "sql {lake} FROM(kept)",
        "overlap {lake}",
        "explain {lake} a a-0",
        "search {lake} oak",
        "decontaminate {lake} {a} -o {out}.csv",
        "report {lake} -o {out}.html",
    ],
)
def test_every_command_refuses_a_newer_format(lake, original, tmp_path, command):
    (lake / "manifests/0000000099.json").write_text('{"format": 99, "crawls": "another shape"}')
    (lake / "crawlsift.toml").write_text("a_new_setting = 1")
    before = snapshot(tmp_path)
    places = {"lake": lake, "a": original / "a", "out": tmp_path / "out"}
    ran = cli(*(word.format(**places) for word in command.split()))
    assert ran.code == 1 and "Upgrade crawlsift" in ran.err and snapshot(tmp_path) == before
