"""A user's own model scores as Splink scores it, or is refused."""

import json
import random
from datetime import date, datetime, timedelta
from itertools import combinations

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import splink.comparison_level_library as levels
import splink.comparison_library as cl
from lakes import cli, outcomes
from splink import SettingsCreator, block_on
from splink_oracle import by_splink, saved

import crawlsift
from crawlsift import UsageError
from crawlsift.measures.record import Record
from crawlsift.settings import Settings

NAMES = ["smith", "smith", "smith", "smyth", "smithe", "belora", "beloro", "mo"]
NOON = datetime(2020, 3, 1, 12)
VALUES = {
    "first": NAMES,
    "last": NAMES,
    "names": [["smith", "mo"], ["smyth"], ["belora", "mo", "smith"], ["mo"]],
    "born": [date(1950, 3, 1), date(1950, 3, 11), date(1950, 11, 3), date(1984, 12, 25)],
    "typed": ["1950-03-01", "1950-03-11", "1951-03-01", "unknown"],
    "seen": [NOON + timedelta(minutes=n) for n in (0, 3, 50, 400, 3000)],
    "email": ["mo@a.example", "mo@b.example", "moe@a.example", "belora@c.example"],
    "postcode": ["AB1 2CD", "AB1 2XY", "AB1 9ZZ", "AB7 1AA", "ZX9 9XX"],
    "lat": [51.5, 51.51, 52.0, -3.0],
    "long": [0.0, 0.01, -1.5],
    "age": [7, 9, 10, 100, 104],
    "vector": [[1.0, 0.0], [0.9, 0.1], [0.6, 0.5], [0.0, 1.0]],
}
_CHANCE = random.Random(0)
ROWS = [{name: _CHANCE.choice([*own, None]) for name, own in VALUES.items()} for _ in range(30)]
TIMES = dict(input_is_string=False, metrics=["minute", "hour"], thresholds=[5, 2])
DATES = dict(input_is_string=True, metrics=["month", "year"], thresholds=[1, 2])
AT_THRESHOLDS = ("Levenshtein", "DamerauLevenshtein", "Jaccard", "Jaro", "JaroWinkler")


def custom(column, *between):
    return cl.CustomComparison([levels.NullLevel(column), *between, levels.ElseLevel()], column)


COMPARISONS = [
    *(getattr(cl, f"{name}AtThresholds")("first") for name in AT_THRESHOLDS),
    cl.ExactMatch("age").configure(term_frequency_adjustments=True),
    cl.DistanceFunctionAtThresholds("last", "levenshtein", [1], higher_is_more_similar=False),
    cl.PairwiseStringDistanceFunctionAtThresholds("names", "jaro_winkler", [0.85]),
    cl.AbsoluteTimeDifferenceAtThresholds("seen", **TIMES),
    cl.AbsoluteDateDifferenceAtThresholds("typed", **DATES),
    cl.ArrayIntersectAtSizes("names", [2, 1]),
    cl.DistanceInKMAtThresholds("lat", "long", [2, 200]),
    cl.DateOfBirthComparison("born", input_is_string=False),
    cl.DateOfBirthComparison("typed", input_is_string=True),
    cl.EmailComparison("email"),
    cl.ForenameSurnameComparison("first", "last"),
    cl.NameComparison("last"),
    cl.PostcodeComparison("postcode"),
    cl.CosineSimilarityAtThresholds("vector"),
    custom("age", levels.PercentageDifferenceLevel("age", 0.15)),
    custom("age", levels.AbsoluteDifferenceLevel("age", 2)),
    custom("age", levels.LiteralMatchLevel("age", "7", "int")),
    custom("names", levels.ArraySubsetLevel("names")),
    custom("first", levels.ColumnsReversedLevel("first", "last")),
    custom(
        "first",
        levels.ExactMatchLevel("first"),
        levels.LevenshteinLevel("first", 1).configure(
            tf_adjustment_column="first", tf_adjustment_weight=0.5, tf_minimum_u_value=0.15
        ),
    ),
]


def model_of(comparisons, rules=(), prior=0.1, link_type="dedupe_only"):
    settings = SettingsCreator(link_type, comparisons, list(rules), prior)
    return settings.get_settings("duckdb").as_dict()


def our_scores(model, rows, folder):
    table, given = pa.Table.from_pylist(rows), saved(folder / "own.json", model)
    frozen = crawlsift.learn(table, model=given, output=folder / "frozen.json")["model"]
    record = Record(settings := Settings().changed({"record_model": frozen}))
    values = record.values(table.select(settings.record_fields))
    pairs = list(combinations(range(len(rows)), 2))
    earlier, later = map(list, zip(*pairs, strict=True))
    return dict(zip(pairs, record.scores(values.take(later), values.take(earlier)), strict=True))


def test_the_whole_library_is_tried():
    assert {type(comparison).__name__ for comparison in COMPARISONS} == set(cl.__all__)


@pytest.mark.parametrize("comparison", COMPARISONS, ids=lambda each: type(each).__name__)
def test_a_comparison_scores_as_in_splink(comparison, tmp_path):
    model = model_of([comparison])
    # Splink needs arrays of a fixed length, which Parquet does not keep.
    expected = by_splink(json.loads(json.dumps(model).replace("array_cos", "list_cos")), ROWS)
    assert len({round(score, 6) for score in expected.values()}) > 2
    assert our_scores(model, ROWS, tmp_path) == pytest.approx(expected)


@pytest.mark.parametrize(
    "rules",
    [
        [block_on("postcode")],
        [block_on("names", arrays_to_explode=["names"]), "l.first = r.last OR l.born = r.born"],
        ["substr(l.email, 1, 2) = substr(r.email, 1, 2) AND l.age + 1 < r.age"],
    ],
)
def test_only_the_pairs_that_a_rule_makes_can_match(rules, tmp_path):
    model = model_of([cl.JaroWinklerAtThresholds("first")], rules)
    found = {pair: s for pair, s in our_scores(model, ROWS, tmp_path).items() if s > 1e-99}
    assert found == pytest.approx(by_splink(model, ROWS)) and 10 < len(found) < 300


def test_people_of_a_common_name_stay_and_so_do_those_of_another_tenant(tmp_path):
    rows = [dict(name="smith", tenant="a", note=f"n{n}") for n in range(49)]
    rows += [dict(name=f"{n}x" * 5, tenant=f"t{n}", note=None) for n in range(400)]
    rows += [dict(name="belora", tenant=tenant, note=f"b{n}") for n, tenant in enumerate("aab")]
    name = cl.ExactMatch("name").configure(
        term_frequency_adjustments=True, m_probabilities=[0.9, 0.1], u_probabilities=[0.001, 0.999]
    )
    note = cl.ExactMatch("note").configure(m_probabilities=[0.5, 0.5], u_probabilities=[0.5, 0.5])
    given = saved(tmp_path / "own.json", model_of([name, note], [block_on("tenant")]))
    table = pa.Table.from_pylist([row | {"id": str(n)} for n, row in enumerate(rows)])
    settings = {"record_model": given, "threshold": 1}
    assert set(table["id"]) - set(crawlsift.dedupe(table, settings=settings)["id"]) == {
        pa.scalar("450")
    }

    pq.write_table(table, source := tmp_path / "people.parquet")
    lake, frozen = tmp_path / "lake", tmp_path / "model.json"
    assert "learn SOURCE --model" in cli("ingest", lake, source, f"--set=record_model={given}").err
    assert cli("learn", source, "--model", given, "-o", frozen).code == 0
    assert "belora" not in frozen.read_text()
    crawlsift.ingest(lake, source, settings=settings | {"record_model": frozen})
    assert {n: kept for n, (_, kept) in outcomes(lake).items() if kept} == {"450": "449"}
    assert crawlsift.check(lake, all=True)["ok"]


def with_condition(sql, **more):
    levels = [{"sql_condition": sql, **more}, {"sql_condition": "ELSE"}]
    return {"comparisons": [{"comparison_levels": levels}]}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ([1], "not a Splink model"),
        (with_condition("a_l = a_r") | {"sql_dialect": "spark"}, "made for spark"),
        (with_condition("a_l = a_r") | {"link_type": "link_only"}, "scope=across"),
        (with_condition("a_l = = a_r"), "cannot read"),
        (with_condition("a_l = a_r", u_probability=0), "cannot read"),
        (with_condition("no_such(a_l, a_r)"), "no_such"),
        (with_condition("a_l = a_r AND random() < 0.5"), "varies"),
        (with_condition("age(a_l) = age(a_r)"), "varies"),
        (with_condition("a_l < get_current_timestamp()"), "varies"),
        (with_condition("a_l < today()"), "varies"),
        (with_condition("a_l IN (SELECT content FROM read_text('model.json'))"), "SQL fails"),
    ],
)
def test_a_bad_model_is_refused_before_a_lake_is_made(tmp_path, monkeypatch, model, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        crawlsift.init("lake", settings={"record_model": saved(tmp_path / "model.json", model)})
    assert not (tmp_path / "lake").exists()
