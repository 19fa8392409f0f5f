"""Records field by field. The oracle is Splink's own score for every pair, and a plain walk."""

import json
import math
import shutil

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from forging import forge_decisions
from lakes import cli, decisions
from people import FIELDS, people
from splink_oracle import by_splink, saved

import crawlsift
from crawlsift import record_models
from crawlsift.tools.learn.blocking import Term

ROWS = people(1, 90)


def outcomes(lake):
    return {row["id"]: (row["kept_id"], row["score"]) for row in decisions(lake)}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Two crawls in different formats, of which the later arrives first."""
    folder = tmp_path_factory.mktemp("records")
    crawlsift.learn(pa.Table.from_pylist(ROWS), fields=FIELDS, output=folder / "model.json")
    # One bucket, which the windows cover, so that all pairs meet.
    unblocked = {"blocking_rules_to_generate_predictions": ["1 = 1"]}
    model = json.loads((folder / "model.json").read_text()) | unblocked
    (folder / "model.json").write_bytes(record_models.as_file(model))
    pq.write_table(pa.Table.from_pylist(ROWS[:100]), folder / "a.parquet")
    pyarrow.csv.write_csv(pa.Table.from_pylist(ROWS[100:]), folder / "b.csv")
    given = shutil.copy(folder / "model.json", folder / "given.json")
    settings = {"record_model": given, "threshold": 1}
    crawlsift.ingest(folder / "lake", folder / "b.csv", settings=settings)
    given.unlink()
    crawlsift.ingest(folder / "lake", folder / "a.parquet")
    return folder


def test_it_equals_a_walk_over_splinks_scores_in_any_order_and_any_tasks(made, in_many_tasks):
    scores, expected = by_splink(json.loads((made / "model.json").read_text()), ROWS), {}
    for n, row in enumerate(ROWS):
        kept = (k for k in range(n) if not expected[ROWS[k]["id"]][0])
        matches = (
            (ROWS[k]["id"], pytest.approx(scores[k, n])) for k in kept if scores[k, n] >= 0.9
        )
        expected[row["id"]] = next(matches, (None, None))
    assert sum(bool(witness) for witness, _ in expected.values()) > 70
    assert outcomes(made / "lake") == expected

    settings = {"record_model": made / "model.json", "threshold": 1}
    cut = in_many_tasks([made / "a.parquet", made / "b.csv"], settings, 40)
    assert outcomes(cut) == outcomes(made / "lake")


def test_explain_shows_weights_that_add_up_to_the_score(made):
    drop = next(row for row in decisions(made / "lake") if row["measure"] == "record")
    (found,) = crawlsift.explain(made / "lake", drop["crawl"], drop["id"])
    assert [term["columns"] for term in found["weights"]] == [[], *([name] for name in FIELDS), []]
    total = sum(term["weight"] for term in found["weights"])
    assert total == pytest.approx(math.log2(drop["score"] / (1 - drop["score"])), abs=1e-3)
    assert f"add up to {total:.1f}" in cli("explain", made / "lake", drop["crawl"], drop["id"]).out


def test_check_recomputes_scores(made, tmp_path):
    lake = shutil.copytree(made / "lake", tmp_path / "lake")
    assert crawlsift.check(lake, all=True)["faults"] == []
    forged = forge_decisions(lake, "UPDATE d SET score = 0.95 WHERE measure = 'record'")
    assert forged in {error["file"] for error in crawlsift.check(lake, all=True)["faults"]}


def test_the_lake_holds_the_model_by_its_checksum(made, tmp_path):
    lake = shutil.copytree(made / "lake", tmp_path / "lake")
    name = crawlsift.status(lake)["settings"]["record_model"]
    assert (lake / name).read_bytes() == (made / "model.json").read_bytes()

    def afresh(*arguments):
        record_models._known.clear()
        record_models._lakes.clear()
        record_models.fields_of.cache_clear()
        return cli(*arguments)

    assert afresh("ingest", lake).code == 0
    (lake / name).write_text("{}")
    assert "missing or damaged" in afresh("ingest", lake).err
    assert name in afresh("check", lake).out
    # The same model, as another editor saves it.
    respelt = tmp_path / "model.json"
    respelt.write_text((made / "model.json").read_text(), "utf-8-sig", newline="\r\n")
    assert afresh("ingest", lake, "--set", f"record_model={respelt}").code == 0
    assert crawlsift.check(lake)["ok"]


def test_a_forgotten_record_leaves_the_features_too(made, tmp_path):
    lake, note = shutil.copytree(made / "lake", tmp_path / "lake"), ROWS[0]["note"]

    def holders():
        files = (lake / "data/features").iterdir()
        features = [
            feature for file in files for feature in pq.read_table(file)["record"].to_pylist()
        ]
        return sum(note.encode() in (feature or b"") for feature in features)

    assert holders()
    crawlsift.forget(lake, ids=[row["id"] for row in ROWS if row["who"] == ROWS[0]["who"]])
    assert not holders()


def test_a_value_in_another_field_is_no_copy(made):
    rows = {
        "first": ["x", None, "x", "x\nlast name: y", "x"],
        "last name": [None, "x"] + [None] * 2,
    }
    rows["last name"].append("y")
    table = pa.table(rows | {name: pa.nulls(5) for name in FIELDS[2:]})
    settings = {"record_model": made / "model.json", "match_probability": 0.999}
    found = crawlsift.dedupe(table, settings=settings, annotate=True)
    assert found["status"].to_pylist()[:4] == ["kept", "kept", "exact", "kept"]
    assert found["status"][4].as_py() != "exact"


def test_a_line_that_many_records_share_is_still_compared(made):
    rows = [
        dict(zip(FIELDS, ["be", f"x{n // 2}", None, "ab"[n % 2], None], strict=True))
        for n in range(200)
    ]
    settings = {"record_model": made / "model.json", "match_probability": 0.999999999}
    assert len(crawlsift.dedupe(pa.Table.from_pylist(rows), settings=settings)) == 200


def test_our_keys_find_what_the_blocking_misses(made, tmp_path):
    model = json.loads((made / "model.json").read_text())
    born = Term("born", "")
    model["blocking_rules_to_generate_predictions"] = [f"{born.sql('l.')} = {born.sql('r.')}"]
    one = ["belora", "kitumazesa", "1950-11-21", "sapuvito", "nade rimo zuka felu bogi tesa"]
    rows = [dict(zip(FIELDS, [value + end for value in one], strict=True)) for end in ("", "a")]
    settings = {"record_model": saved(tmp_path / "model.json", model)}
    assert len(crawlsift.dedupe(pa.Table.from_pylist(rows), settings=settings)) == 1


@pytest.mark.parametrize("part", ["", "the start of ", "the first code in "])
def test_a_condition_added_to_learned_rules_binds(made, tmp_path, part):
    model, born = json.loads((made / "model.json").read_text()), Term("born", part)
    one = ["belora", "kitumazesa", "1950-11-21", "sapuvito", "nade rimo zuka felu bogi tesa"]
    rows = [
        dict(zip(FIELDS, [value + end for value in one], strict=True), tenant=end + "t")
        for end in ("", "a")
    ]
    for added, left in ("", 1), (" AND l.tenant = r.tenant", 2):
        town = Term(FIELDS[3], "")
        rules = [f"{born.sql('l.')} = {born.sql('r.')}", f"{town.sql('l.')} = {town.sql('r.')}"]
        model["blocking_rules_to_generate_predictions"] = [rule + added for rule in rules]
        settings = {"record_model": saved(tmp_path / "model.json", model)}
        assert len(crawlsift.dedupe(pa.Table.from_pylist(rows), settings=settings)) == left
