"""Records field by field. The oracle is Splink's own score for every pair, and a plain walk."""

import json
import math
import shutil
from datetime import date

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import splink.comparison_library as cl
from forging import forge_decisions
from lakes import cli, decisions
from people import FIELDS, people
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

import crawlsift
from crawlsift import UsageError, record_models
from crawlsift.measures.record import Record
from crawlsift.settings import Settings

ROWS = people(1, 90)


def by_splink(model, rows):
    """For each pair of row numbers, the earlier first."""
    table = pa.Table.from_pylist([row | {"unique_id": n} for n, row in enumerate(rows)])
    model = model | {"blocking_rules_to_generate_predictions": []}
    linker = Linker(DuckDBAPI().register(table), model, log_level=None)
    found = linker.inference.predict().as_pyarrow_table()
    pairs = zip(found["unique_id_l"].to_pylist(), found["unique_id_r"].to_pylist(), strict=True)
    return dict(zip(pairs, found["match_probability"].to_pylist(), strict=True))


def outcomes(lake):
    return {row["id"]: (row["kept_id"], row["score"]) for row in decisions(lake)}


def saved(path, model):
    path.write_text(json.dumps(model))
    return path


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
    assert [term["columns"] for term in found["weights"]] == [[], *([name] for name in FIELDS)]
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


@pytest.fixture(scope="module")
def own_model():
    """As a user makes one, with dates, numbers, lists, and weights left to Splink's defaults."""
    near = {"sql_condition": "abs(age_l - age_r) <= 2", "m_probability": 0.9, "u_probability": 0.1}
    null = {"sql_condition": "age_l IS NULL OR age_r IS NULL", "is_null_level": True}
    comparisons = [
        cl.JaroWinklerAtThresholds("name"),
        cl.DateOfBirthComparison("born", input_is_string=False),
        cl.ArrayIntersectAtSizes("tags", [2, 1]),
        {"comparison_levels": [null, near, {"sql_condition": "ELSE"}]},
    ]
    rules = [block_on("tags", arrays_to_explode=["tags"]), "l.name = r.alias OR l.born = r.born"]
    settings = SettingsCreator("dedupe_only", comparisons, rules, 0.001)
    return settings.get_settings("duckdb").as_dict()


OWN = [
    dict(name="belora", born=date(1950, 3, 1), tags=["a", "b"], age=40, alias=None),
    dict(name="beloro", born=date(1950, 3, 11), tags=["b", "a", "c"], age=41, alias=None),
    dict(name="kitumaz", born=date(1950, 3, 1), tags=None, age=None, alias=None),
    dict(name="sapuvi", born=date(1984, 12, 25), tags=["z"], age=7, alias="belora"),
    dict(name="mo", born=None, tags=["q"], age=93, alias=None),
]


def test_a_users_own_model_scores_as_in_splink(own_model, tmp_path):
    settings = {"record_model": saved(tmp_path / "own.json", own_model)}
    record = Record(Settings().changed(settings))
    table = pa.Table.from_pylist(OWN)
    values, expected = record.values(table), by_splink(own_model, OWN)
    earlier, later = map(list, zip(*expected, strict=True))
    found = record.scores(values.take(later), values.take(earlier))
    assert found.tolist() == pytest.approx(list(expected.values()))

    keys, counts, _ = record.keys(values)
    each = [
        set(keys[end - count : end]) for end, count in zip(counts.cumsum(), counts, strict=True)
    ]
    assert [bool(each[0] & other) for other in each[1:]] == [True, True, True, False]
    kept_for = crawlsift.dedupe(table, settings=settings, annotate=True)["kept_row"]
    assert kept_for.to_pylist() == [None, 0, None, None, None]


def test_our_keys_find_what_the_blocking_misses(made, tmp_path):
    model = json.loads((made / "model.json").read_text())
    model["blocking_rules_to_generate_predictions"] = ["l.born = r.born"]
    one = ["belora", "kitumazesa", "1950-11-21", "sapuvito", "nade rimo zuka felu bogi tesa"]
    rows = [dict(zip(FIELDS, [value + end for value in one], strict=True)) for end in ("", "a")]
    settings = {"record_model": saved(tmp_path / "model.json", model)}
    assert len(crawlsift.dedupe(pa.Table.from_pylist(rows), settings=settings)) == 1


def with_condition(sql, **more):
    levels = [{"sql_condition": sql, **more}, {"sql_condition": "ELSE"}]
    return {"comparisons": [{"comparison_levels": levels}]}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ([1], "not a Splink model"),
        (with_condition("a_l = a_r") | {"sql_dialect": "spark"}, "made for spark"),
        (with_condition("a_l = = a_r"), "cannot read"),
        (with_condition("a_l = a_r", u_probability=0), "cannot read"),
        (with_condition("no_such(a_l, a_r)"), "no_such"),
        (with_condition("a_l = a_r AND random() < 0.5"), "varies"),
        (with_condition("a_l IN (SELECT content FROM read_text('model.json'))"), "SQL fails"),
    ],
)
def test_a_bad_model_is_refused_before_a_lake_is_made(tmp_path, monkeypatch, model, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        crawlsift.init("lake", settings={"record_model": saved(tmp_path / "model.json", model)})
    assert not (tmp_path / "lake").exists()


def test_term_frequencies_are_said_to_be_unused(tmp_path):
    model = saved(tmp_path / "model.json", with_condition("a_l = a_r", tf_adjustment_column="a"))
    (warning,) = crawlsift.init(tmp_path / "lake", settings={"record_model": model})["warnings"]
    assert "term frequency" in warning
