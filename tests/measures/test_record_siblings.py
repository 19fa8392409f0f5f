"""What a learned model must not take for duplicates."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from people import FIELDS, people

import crawlsift


def word(chance):
    return "".join(chance.choices("bdfgklmnprstvzaeiou", k=7))


def kept_for(rows, fields):
    table = pa.Table.from_pylist(rows)
    return crawlsift.dedupe(table, fields=fields, annotate=True)["kept_row"].to_pylist()


def test_placeholders_are_missing_values():
    chance = random.Random(0)
    unknown = [
        dict(zip(FIELDS, ["NA", word(chance), "N/A", "null", "NA"], strict=True)) for _ in range(17)
    ]
    found = kept_for(
        [{name: row[name] for name in FIELDS} for row in people(1, 90)] + unknown, FIELDS
    )
    assert found[-17:] == [None] * 17 and sum(kept is not None for kept in found) > 60


def test_papers_of_a_series_stay_and_their_copies_go():
    chance, rows, expected = random.Random(1), [], []
    for number in range(150):
        title = " ".join(word(chance) for _ in range(9))
        paper = dict(title=f"{title} part 1", author=f"{word(chance)} {word(chance)}")
        paper |= dict(year=str(1970 + number % 50), pages=f"{number + 100}-{number + 120}")
        other, is_copy = [
            ({"title": f"{title} part 2"}, False),
            ({"year": "2024", "pages": "1-9"}, False),
            ({"author": paper["author"] + "x"}, True),
            ({"pages": None}, True),
        ][number % 4]
        expected += [None, len(rows) if is_copy else None]
        rows += [paper, paper | other]
    assert kept_for(rows, list(rows[0])) == expected


def products(chance):
    """Families whose members differ in a model number and a few words."""
    for _ in range(200):
        brand, shared = word(chance), [word(chance) for _ in range(6)]
        for _ in range(4):
            code = f"x{chance.randrange(10_000, 99_999)}"
            yield dict(title=" ".join([*shared, word(chance), code]), brand=brand)


def test_look_alikes_are_refused_within_a_source_and_linked_across_two(tmp_path):
    chance = random.Random(2)
    ours = [row | {"id": f"a{n}"} for n, row in enumerate(products(chance))]
    theirs = [
        row | {"id": f"b{n}", "title": f"{word(chance)} {row['title'][24:]}"}
        for n, row in enumerate(ours)
        if n % 2
    ]
    with pytest.raises(crawlsift.UsageError, match=r"look-alikes.*scope=across"):
        kept_for(ours + theirs, ["title", "brand"])

    sources = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for rows, path in zip((ours, theirs), sources, strict=True):
        pq.write_table(pa.Table.from_pylist(rows), path)
    fields, across = ["title", "brand"], {"scope": "across"}
    crawlsift.dedupe(
        sources, output=tmp_path / "o", lake=tmp_path / "l", fields=fields, settings=across
    )
    drops = crawlsift.sql(
        tmp_path / "l", "SELECT id, kept_id FROM decisions WHERE kept_id NOT NULL"
    )
    assert len(drops) > 0.9 * len(theirs)
    assert all(drop["kept_id"] == drop["id"].replace("b", "a") for drop in drops)
