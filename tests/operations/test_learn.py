"""Learning a record model without labels."""

import json
import sys

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from lakes import cli
from people import FIELDS, people

import crawlsift
from crawlsift import UsageError
from crawlsift.tools.learn import sample

ROWS = people(2, 120)
TABLE = pa.Table.from_pylist(ROWS)
OPTIONS = [word for name in FIELDS for word in ("--field", name)]


def test_dedupe_by_fields_keeps_one_row_of_each(tmp_path):
    pyarrow.csv.write_csv(TABLE, tmp_path / "people.csv")
    ran = cli("dedupe", tmp_path / "people.csv", "-o", tmp_path / "out", *OPTIONS)
    assert "Learned from" in ran.out
    kept = pyarrow.csv.read_csv(tmp_path / "out/people.csv")["who"].to_pylist()
    assert set(kept) == set(range(120))
    assert len(kept) <= 124 < len(ROWS) - 100


def test_fields_may_be_dotted_paths(tmp_path):
    nested = [{"who": row["who"], "person": row} for row in ROWS]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, nested)))
    paths = [f"person.{name}" for name in FIELDS]
    flat = crawlsift.dedupe(TABLE, fields=FIELDS)["who"].to_pylist()
    assert crawlsift.dedupe(pa.Table.from_pylist(nested), fields=paths)["who"].to_pylist() == flat
    crawlsift.dedupe(tmp_path / "in.jsonl", output=tmp_path / "out", fields=paths)
    kept = map(json.loads, (tmp_path / "out/in.jsonl").read_text().splitlines())
    assert [row["who"] for row in kept] == flat and len(flat) < len(ROWS) - 100
    with pytest.raises(UsageError, match=r"no column 'person\.age'"):
        crawlsift.learn(
            tmp_path / "in.jsonl", fields=[*paths, "person.age"], output=tmp_path / "m.json"
        )


def test_the_model_depends_on_the_records_and_the_seed_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MOST_RECORDS", 110)
    (tmp_path / "in").mkdir()
    pq.write_table(TABLE.slice(100), tmp_path / "in/a.parquet")
    lines = [json.dumps({k: v for k, v in row.items() if v}) for row in reversed(ROWS[:150])]
    (tmp_path / "in/b.jsonl").write_text("\n".join(lines))
    assert cli("learn", tmp_path / "in", *OPTIONS, "-o", tmp_path / "a.json").code == 0
    learned = crawlsift.learn(TABLE, fields=FIELDS, output=tmp_path / "b.json")
    crawlsift.learn(TABLE, fields=FIELDS, output=tmp_path / "c.json", settings={"seed": 1})
    a, b, c = ((tmp_path / f"{name}.json").read_bytes() for name in "abc")
    assert a == b != c
    assert learned["records"] == 110


def test_records_that_are_only_related_all_stay():
    rows = people(3, 250, copies=[0])
    for one, neighbour in zip(rows[:125], rows[125:], strict=True):
        neighbour.update(town=one["town"], note=one["note"])
    table = pa.Table.from_pylist(rows)
    with pytest.warns(UserWarning, match="Hardly any"):
        assert len(crawlsift.dedupe(table, fields=FIELDS)) == 250


def test_a_field_that_adds_nothing_is_left_out(tmp_path):
    whole = [f"{row['first'] or ''} {row['last name'] or ''}" for row in ROWS]
    table = TABLE.append_column("name", [whole]).append_column("kind", [["person"] * len(ROWS)])
    learned = crawlsift.learn(table, fields=["name", "kind", *FIELDS], output=tmp_path / "m.json")
    assert learned["left_out"].keys() == {"name", "kind"}
    assert [each["by"] for each in learned["fields"]] == [*["spelling"] * 4, "words"]


@pytest.mark.parametrize(
    ("table", "fields", "name", "message"),
    [
        (TABLE, ["first", "surname"], "m.json", "no column 'surname'.*'last name'"),
        (TABLE, ["first", "FIRST"], "m.json", "two fields"),
        (TABLE.slice(0, 20), FIELDS, "m.json", "100 different records"),
        (TABLE, FIELDS, "models", "one file"),
        (TABLE, FIELDS, "people.json", "is no model"),
    ],
)
def test_what_cannot_be_learned_is_refused(tmp_path, table, fields, name, message):
    (tmp_path / "people.json").write_text(json.dumps(ROWS))
    with pytest.raises(UsageError, match=message):
        crawlsift.learn(table, fields=fields, output=tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["people.json"]


def test_the_extra_is_named_if_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "splink", None)
    with pytest.raises(UsageError, match="extra `records`"):
        crawlsift.dedupe(TABLE, fields=FIELDS)
