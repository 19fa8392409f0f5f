"""`group_by`. The oracle is a lake of its own for each group."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from guarded import SURE, contents
from lakes import cli, outcomes, similar_texts, words, write_crawl

import crawlsift
from crawlsift.runner import context

LANGUAGES = ["en", "de", None]
SHAPES = {
    "struct": lambda rows: pa.array(rows),
    "map": lambda rows: pa.array(
        [[(k, v and str(v)) for k, v in row.items()] for row in rows],
        pa.map_(pa.string(), pa.string()),
    ),
    "json": lambda rows: pa.array(map(json.dumps, rows)),
}


def rows_of(seed):
    chance = random.Random(seed)
    return [
        {
            "id": f"{seed}-{n}",
            "text": text and text.replace("0 ", "0\n"),
            "metadata": {
                "language": chance.choice(LANGUAGES),
                "score": chance.randrange(1, 20),
                "key": f"k{chance.randrange(60)}",
            },
        }
        for n, text in enumerate(similar_texts(seed, 60, families=4))
    ]


def write(folder, rows, shape=None):
    metadata = [row["metadata"] for row in rows]
    flat = {name: [each[name] for each in metadata] for name in ("score", "key")}
    columns = {"metadata": SHAPES[shape](metadata)} if shape else flat
    return write_crawl(
        folder, [row["text"] for row in rows], 2, id=[r["id"] for r in rows], **columns
    )


def trimmed(lake):
    return {row["id"]: row["text"] for row in crawlsift.sql(lake, "SELECT id, text FROM trimmed")}


@pytest.mark.parametrize(
    ("shape", "more"),
    [
        ("struct", {"trim": "lines", "trim_min_bytes": 20, "keep": "{}score desc"}),
        ("map", {"trim": "passages", "trim_min_tokens": 12, "keep": "{}score"}),
        pytest.param(
            "json", {"keep": "{}score desc", "duplicate_key": "{}key"}, marks=pytest.mark.slow
        ),
    ],
)
def test_each_group_is_as_if_it_were_alone(tmp_path, monkeypatch, shape, more):
    def settings(prefix):
        return SURE | {
            key: value.format(prefix) if isinstance(value, str) else value
            for key, value in more.items()
        }

    crawls, expected, texts = {name: rows_of(seed) for seed, name in enumerate("ab")}, {}, {}
    for language in LANGUAGES:
        own = {
            n: [r for r in rows if r["metadata"]["language"] == language]
            for n, rows in crawls.items()
        }
        sources = [write(tmp_path / str(language) / name, rows) for name, rows in own.items()]
        crawlsift.ingest(
            tmp_path / f"{language}-lake", sources, preset="plain", settings=settings("")
        )
        expected |= outcomes(tmp_path / f"{language}-lake")
        texts |= trimmed(tmp_path / f"{language}-lake")

    monkeypatch.setattr(context, "_PARTITION_DOCUMENTS", 25)
    lake, sources = (
        tmp_path / "lake",
        [write(tmp_path / n, rows, shape) for n, rows in crawls.items()],
    )
    grouped = settings("metadata.") | {"group_by": "metadata.language"}
    for source in reversed(sources):
        crawlsift.ingest(lake, source, preset="plain", settings=grouped)
    assert outcomes(lake) == expected and trimmed(lake) == texts
    assert crawlsift.check(lake, all=True)["faults"] == []
    crawlsift.dedupe(
        sources,
        output=tmp_path / "out",
        preset="plain",
        settings=grouped,
        columns=["id", "metadata.key"],
    )
    kept = pq.read_table(sorted(tmp_path.glob("out/*/*.parquet"))).to_pylist()
    keys = {row["id"]: row["metadata"]["key"] for rows in crawls.values() for row in rows}
    assert kept == [
        {"id": id, "metadata.key": keys[id]} for id in keys if texts.get(id, "").strip()
    ]


def test_a_row_that_moves_to_another_group_is_decided_again(tmp_path):
    texts, settings = [words(100), words(100, 500)], {"group_by": "language"}
    a, b = (write_crawl(tmp_path / name, texts, language=["en", "de"]) for name in "ab")
    crawlsift.ingest(tmp_path / "lake", a, b, settings=settings)
    assert outcomes(tmp_path / "lake")["b-0"] == ("exact", "a-0")
    crawlsift.ingest(tmp_path / "lake", write_crawl(a, texts, language=["fr", "de"]))
    assert outcomes(tmp_path / "lake")["b-0"] == ("kept", None)
    crawlsift.ingest(tmp_path / "clean", a, b, settings=settings)
    assert contents(tmp_path / "lake") == contents(tmp_path / "clean")


def test_it_needs_no_source_and_a_blank_row_stays_empty(lake, sources_gone):
    before = outcomes(lake)
    crawlsift.ingest(lake, settings={"group_by": "id"})
    assert outcomes(lake) == {
        id: ("empty" if was == "empty" else "kept", None) for id, (was, _) in before.items()
    }


def test_search_and_hive_folders(tmp_path):
    for folder in ("language=en", "language=de"):
        write_crawl(tmp_path / "a" / folder, [words(100)], metadata=[{"year": 2026}])
    lake = tmp_path / "lake"
    crawlsift.ingest(lake, tmp_path / "a", settings={"group_by": "language,metadata.year"})
    assert [hit["status"] for hit in crawlsift.search(lake, words(100))] == ["kept", "kept"]
    group = ["--group", "language=en", "--group", "metadata.year=2026", "--column", "metadata.year"]
    for how in ([], ["--threshold", "0.5"]):
        (hit,) = json.loads(cli("search", lake, words(100), *group, *how, "--json").out)
        assert (hit["id"], hit["metadata.year"]) == ("language=en-0", 2026)
    queries = write_crawl(
        tmp_path / "q", [words(100)] * 2, language=["de", "fr"], metadata=[{"year": 2026}] * 2
    )
    assert [(hit["query"], hit["id"]) for hit in crawlsift.search(lake, queries=queries)] == [
        ("q-0", "language=de-0")
    ]
    assert "each column of group_by" in cli("search", lake, "a", *group[:2]).err


@pytest.mark.parametrize("name", ["langauge", "metadata.langauge"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_mistyped_column_is_refused(tmp_path, shape, name):
    ran = cli(
        "dedupe",
        write(tmp_path / "a", rows_of(1), shape),
        "-o",
        tmp_path / "out",
        "--set",
        f"group_by={name}",
    )
    assert ran.code and f"group_by names {name}, which no crawl has" in ran.err


@pytest.mark.parametrize("by", ["folder", "column"])
def test_fineweb_compares_within_each_dump(tmp_path, by):
    for number, dump in enumerate(["CC-MAIN-2024-10", "CC-MAIN-2024-18"]):
        folder, more = (dump, {}) if by == "folder" else (str(number), {"dump": [dump] * 2})
        write_crawl(tmp_path / "fineweb/data" / folder, [words(100), words(100, 1)], **more)
    done = crawlsift.dedupe(tmp_path / "fineweb", output=tmp_path / "out", preset="fineweb")
    assert [(crawl["kept"], crawl["near"]) for crawl in done["crawls"]] == [(2, 2)]
