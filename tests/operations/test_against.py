"""`dedupe --against`. The oracles are one lake of all the crawls, and brute force."""

import oracle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from guarded import SURE, snapshot
from lakes import cli, outcomes, similar_texts, templated_texts, words, write_crawl

import crawlsift


def annotated(folder):
    tables = map(pq.read_table, sorted(folder.rglob("*.parquet")))
    return {
        row["id"]: (row["status"], row["kept_id"]) for table in tables for row in table.to_pylist()
    }


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"settings": {"keep": "longest"}},
        pytest.param({"executor": "processes", "workers": 1}, marks=pytest.mark.slow),
    ],
)
def test_against_a_lake_decides_as_joining_it_would(tmp_path, options):
    a, b, c = (
        write_crawl(
            tmp_path / n,
            [*templated_texts(seed, 70), words(100, 50_000 + seed + 900 * (not seed))],
            2,
        )
        for seed, n in enumerate("abc")
    )
    lake = tmp_path / "lake"
    crawlsift.ingest(lake, a, b, settings={"threshold": 0.7} | options.get("settings", {}))
    before = snapshot(lake)
    done = crawlsift.dedupe(
        c, against=lake, output=tmp_path / "out", rows="all", annotate=True, **options
    )
    assert snapshot(lake) == before and [crawl["crawl"] for crawl in done["crawls"]] == ["c"]
    crawlsift.ingest(lake, c)
    expected = {id: outcome for id, outcome in outcomes(lake).items() if id.startswith("c")}
    assert annotated(tmp_path / "out") == expected
    assert {witness[0] for _, witness in expected.values() if witness} >= {"a", "b"}


@pytest.mark.parametrize("seed", range(3))
def test_every_row_of_a_source_counts_as_kept(tmp_path, seed):
    texts = {name: similar_texts(3 * seed + n, 50) for n, name in enumerate(["x", "y", "new"])}
    x, y, new = (write_crawl(tmp_path / name, own) for name, own in texts.items())
    settings = [each for key, value in SURE.items() for each in ("--set", f"{key}={value}")]
    ran = cli(
        "dedupe",
        new,
        "--against",
        x,
        y,
        "-o",
        tmp_path / "out",
        "--dropped",
        tmp_path / "gone",
        "--preset",
        "plain",
        *settings,
    )
    assert ran.code == 0, ran.err
    kept = {f"{name}-{n}": text for name in "xy" for n, text in enumerate(texts[name]) if text}
    dropped = annotated(tmp_path / "gone")
    for n, text in enumerate(texts["new"]):
        if text and text.strip():
            close = {
                id
                for id, other in kept.items()
                if other.strip() and oracle.jaccard(text, other) >= 0.8
            }
            assert dropped[f"new-{n}"][1] in close if close else f"new-{n}" not in dropped
            kept |= {} if close else {f"new-{n}": text}
    assert pq.read_table(tmp_path / "out/part-0000.parquet")["id"].to_pylist() == [
        id for id in kept if id.startswith("new")
    ]


def test_a_table_and_names_that_clash(tmp_path):
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "table", [words(100, 300)]))
    other = write_crawl(tmp_path / "other/table", [words(100, 500)], id=["theirs"])
    table = pa.table({"text": [words(100, 301), words(100, 501), words(100, 900), words(100, 900)]})
    found = crawlsift.dedupe(table, against=[tmp_path / "lake", other], annotate=True)
    assert found["kept_id"].to_pylist() == ["table-0", "theirs", None, None]
    assert found["kept_row"].to_pylist() == [None, None, None, 2]
    assert crawlsift.dedupe(table, against=other, settings={"trim": "lines"}) == table.take([0, 2])


def test_another_reference_rewrites_the_annotations(tmp_path):
    new = write_crawl(tmp_path / "new", [words(100)])
    for name in "ab":
        crawlsift.ingest(tmp_path / f"{name}-lake", write_crawl(tmp_path / name, [words(100)]))
        crawlsift.dedupe(
            new,
            against=tmp_path / f"{name}-lake",
            output=tmp_path / "out",
            dropped=tmp_path / "gone",
        )
        assert annotated(tmp_path / "gone") == {"new-0": ("exact", f"{name}-0")}


def test_what_is_refused(lake, tmp_path):
    command = ["dedupe", write_crawl(tmp_path / "new", [words(9)]), "--against", lake]
    out = ["-o", tmp_path / "out"]
    assert "signed with another shingle_size" in cli(*command, *out, "--set", "shingle_size=3").err
    assert "takes no --lake" in cli(*command, *out, "--lake", tmp_path / "kept").err
    assert "Keep them apart" in cli(*command, "-o", lake / "out").err
    assert not (tmp_path / "out").exists()
