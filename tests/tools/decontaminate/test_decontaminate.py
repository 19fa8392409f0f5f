"""Decontamination against substring search."""

import csv
import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import cli, words, write_crawl

import crawlsift
from crawlsift.tools.decontaminate import decontaminate

QUESTION = "How many clips did Natalia sell, altogether, in April and May of that year?"
HAN = "".join(chr(0x4E00 + n) for n in range(20))
PAGES = [
    words(3000),
    f"{words(3000, 5000)} {QUESTION.upper().replace(',', ' ').replace(' ', chr(10))} {words(99)}",
    words(3000, 5000),
    None,
    f"前言{HAN}。",
    f"{words(3000)} Which planet lies nearest to our own sun?",
]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decontaminate")
    crawlsift.ingest(folder / "lake", write_crawl(folder / "a", PAGES, shards=2))
    return folder / "lake"


def write(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{json.dumps(x) if isinstance(x, dict) else x}\n" for x in lines))
    return path


def found(lake, tmp_path, *references, **options):
    crawlsift.decontaminate(lake, *references, output=tmp_path / "found.parquet", **options)
    return pq.read_table(tmp_path / "found.parquet").to_pylist()


def exported(lake, out, exclude):
    crawlsift.export(lake, out, exclude=exclude)
    files = sorted(out.glob("*/*.parquet"))
    return [name for file in files for name in pq.read_table(file)["id"].to_pylist()]


def test_it_finds_what_substring_search_finds(tmp_path, monkeypatch):
    chance = random.Random(5)

    def text(most):
        return " ".join(chance.choices("abcd", k=chance.randrange(most)))

    crawls = {name: [text(60) for _ in range(120)] for name in "ab"}
    folders = [write_crawl(tmp_path / name, texts, shards=3) for name, texts in crawls.items()]
    crawlsift.ingest(tmp_path / "lake", folders, preset="curator")
    items = [text(14) for _ in range(60)]
    monkeypatch.setattr(decontaminate, "_DOCUMENTS_AT_ONCE", 50)
    for length, least in ((7, 4), (6, 6), (10**30, 5)):
        owners = {}
        for number, tokens in enumerate(map(str.split, items)):
            for at in range(max(len(tokens) - length, 0) + 1 if len(tokens) >= least else 0):
                owners.setdefault(" ".join(tokens[at : at + length]), f"items.txt#{number}")
        pages = {f"{name}-{n}": f" {t} " for name in crawls for n, t in enumerate(crawls[name])}
        expected = {(k, owners[p]) for k, page in pages.items() for p in owners if f" {p} " in page}
        reference = write(tmp_path / "items.txt", *items)
        rows = found(tmp_path / "lake", tmp_path, reference, tokens=length, min_tokens=least)
        assert len(expected) > 10
        assert sorted((row["id"], row["item"]) for row in rows) == sorted(expected)
        for row in rows:
            assert f" {row['passage']} " in pages[row["id"]]
            assert owners[row["passage"]] == row["item"]


def test_a_planted_question_is_flagged_in_any_case_and_spacing(lake, tmp_path):
    reference = write(tmp_path / "eval.jsonl", {"id": 7, "question": QUESTION, "answer": "72"})
    rows = found(lake, tmp_path, reference)
    assert rows == [
        {
            "lake_state": rows[0]["lake_state"],
            "found_in": "text",
            "crawl": "a",
            "file": "part-0000.parquet",
            "row": 1,
            "id": "a-1",
            "url": "https://site1.example/1",
            "status": "kept",
            "reference": str(reference),
            "column": "question",
            "item": "7",
            "passage": "how many clips did natalia sell, altogether, in april and may of that",
        }
    ]


def test_twelve_tokens_are_no_passage_and_each_han_character_is_a_token(lake, tmp_path):
    lines = [f"x {words(12, 200)} x", f"x {words(13, 5200)} x", f"问{HAN[2:16]}"]
    rows = found(lake, tmp_path, write(tmp_path / "eval.txt", *lines))
    passages = [("a-1", words(13, 5200)), ("a-2", words(13, 5200)), ("a-4", HAN[2:15])]
    assert [(row["id"], row["passage"]) for row in rows] == passages


def test_short_items_are_sought_whole_or_reported(lake, tmp_path):
    lines = ["Which planet lies nearest to our own sun?", "w1 w2 w3", "?!"]
    reference = write(tmp_path / "eval.txt", *lines)
    ran = cli("decontaminate", lake, reference, "-o", tmp_path / "out.jsonl", "--json")
    result = json.loads(ran.out)
    counts = {"file": str(reference), "column": None, "items": 3, "whole": 1, "too_short": 2}
    assert result["references"] == [counts]
    assert (result["contaminated"], result["kept"], result["items_found"]) == (1, 0, 1)
    assert "2 of 3 items have under 8 tokens" in ran.err
    rows = found(lake, tmp_path, reference, min_tokens=3)
    assert [row["id"] for row in rows if row["item"] == "eval.txt#1"] == ["a-0", "a-1", "a-5"]


def test_a_row_that_lacks_the_column_is_reported(lake, tmp_path):
    reference = write(tmp_path / "eval.jsonl", {"question": QUESTION}, {"qestion": words(20)})
    result = crawlsift.decontaminate(lake, reference, output=tmp_path / "list.csv")
    assert "column question, 1 of 2 items" in result["warnings"][0]


def test_globs_folders_and_columns(lake, tmp_path):
    evals = tmp_path / "evals[1]"
    write(evals / "one.jsonl", {"q": QUESTION, "a": HAN})
    write(evals / "two.csv", "q", words(20, 2000))
    (evals / "three.txt.gz").write_bytes(gzip.compress(words(20, 1000).encode()))
    write(evals / "README.md", words(20, 5000))
    rows = found(lake, tmp_path, evals, evals / "one.jsonl", text_columns=["q", "a"])
    assert [(row["id"], row["item"], row["column"]) for row in rows] == [
        ("a-0", "three.txt.gz#0", None),
        ("a-0", "two.csv#0", "q"),
        ("a-1", "one.jsonl#0", "q"),
        ("a-4", "one.jsonl#0", "a"),
        ("a-5", "three.txt.gz#0", None),
        ("a-5", "two.csv#0", "q"),
    ]
    rows = found(lake, tmp_path, f"{tmp_path}/**/o*.jsonl", text_columns="q")
    assert [row["id"] for row in rows] == ["a-1"]


@pytest.mark.parametrize("format", ["parquet", "jsonl", "csv", "tsv"])
def test_export_takes_the_list_and_the_lake_is_unchanged(lake, tmp_path, format):
    before = {path: path.stat().st_mtime_ns for path in lake.rglob("*")}
    listed = tmp_path / "new" / f"list.{format}"
    for line, left in ((QUESTION, ["a-0", "a-4"]), (words(20, 10**6), ["a-0", "a-1", "a-4"])):
        assert cli("decontaminate", lake, write(tmp_path / "eval", line), "-o", listed).code == 0
        assert exported(lake, tmp_path / "out", listed) == left
    assert {path: path.stat().st_mtime_ns for path in lake.rglob("*")} == before


def test_every_text_that_an_export_would_hold_is_scanned(tmp_path):
    line = f"Solve:\n{words(13, 700)}"  # just one passage, whose first word follows an escape
    nothing = [None] * 8
    planted = {
        "output": pa.array([line]),
        "meta": pa.array([{"n": 1, "notes": [None, "see", line]}]),
        "messages": pa.array([[{"role": "system", "content": line}]]),
        "headers": pa.array([[("x", line)]], pa.map_(pa.string(), pa.string())),
        "spelled": pa.array([json.dumps([{"arguments": json.dumps({"q": line})}])]),
        "label": pa.array([line]).dictionary_encode(),
        "status": pa.array([line.encode()]),
    }
    columns = {
        name: one.take(pa.array([*nothing[:at], 0, *nothing[at + 1 :]], pa.int8()))
        for at, (name, one) in enumerate(planted.items())
    }
    pictures = pa.array([b"\xff\xd8"] * 8)
    texts = [words(20, 100 * n) for n in range(7)] + ["innocent"]
    crawl = write_crawl(tmp_path / "a", texts, 2, picture=pictures, size=range(8), **columns)
    crawlsift.ingest(tmp_path / "lake", crawl)
    reference = write(tmp_path / "eval.txt", words(13, 700))

    ran = cli("decontaminate", tmp_path / "lake", reference, "-o", tmp_path / "list.parquet")
    places = ["output", "meta.notes", "messages.content", "headers.value", "spelled", "label"]
    listed = pq.read_table(tmp_path / "list.parquet")
    assert listed["found_in"].to_pylist() == [*places, "status"]
    assert "messages.role, meta.notes (1 found), output (1 found), picture," in ran.out
    assert exported(tmp_path / "lake", tmp_path / "out", tmp_path / "list.parquet") == ["a-7"]


def test_a_list_holds_only_for_the_documents_that_it_was_made_for(tmp_path):
    lake, source = tmp_path / "lake", write(tmp_path / "a/x.jsonl", {"text": "oak"})
    write(source, {"text": "oak"}, {"text": QUESTION}, {"text": "elm"})
    crawlsift.ingest(lake, source.parent)
    lists = []
    for name, item in (("leak", QUESTION), ("none", words(20))):
        for format in ("csv", "parquet", "jsonl"):
            lists.append(output := tmp_path / f"{name}.{format}")
            crawlsift.decontaminate(lake, write(tmp_path / "eval.txt", item), output=output)
    crawlsift.ingest(lake, settings={"threshold": 0.7})
    result = crawlsift.export(lake, tmp_path / "out", exclude=lists)
    assert result["crawls"][0]["excluded"] == 1
    assert ["none.jsonl lists no document" in warning for warning in result["warnings"]] == [True]

    write(source, {"text": QUESTION}, {"text": "elm"}, {"text": words(20)})
    crawlsift.ingest(lake, source.parent)
    for stale in lists[:-1]:
        with pytest.raises(crawlsift.CrawlsiftError, match="made for other documents"):
            crawlsift.export(lake, tmp_path / "out", exclude=stale)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    crawl = write_crawl(tmp_path / "=a", [QUESTION, "oak"], url=["@SUM(A1)", None])
    (crawl / "part-0000.parquet").rename(crawl / "-1+1.parquet")
    crawlsift.ingest(tmp_path / "lake", crawl)
    reference = write(tmp_path / "eval.jsonl", {"id": "+1", "text": QUESTION})
    crawlsift.decontaminate(tmp_path / "lake", reference, output=tmp_path / "list.csv")
    with (tmp_path / "list.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    cells = [row[name] for name in ("crawl", "file", "id", "url", "item")]
    assert cells == ["'=a", "'-1+1.parquet", "'=a-0", "'@SUM(A1)", "'+1"]
    assert exported(tmp_path / "lake", tmp_path / "out", tmp_path / "list.csv") == ["=a-1"]


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["good.txt", "evals/*.jsonl"], 1, "evals/*.jsonl matches no file"),
        (["folder"], 1, "folder holds no shard"),
        (["blank.txt"], 1, "no text in"),
        (["short.txt"], 1, "the longest has 2"),
        (["utf16.txt"], 1, "Save the file as UTF-8"),
        (["broken.jsonl"], 1, "line 2: invalid JSON"),
        (["cut.parquet"], 1, "Cannot read"),
        (["cut.txt.gz"], 1, "Cannot read"),
        (["titled.csv"], 1, "line 2 looks like the header"),
        (["titled.csv", "--text-column", "stem"], 1, "no column 'stem'"),
        (["nulls.jsonl"], 1, "no text in"),
        (["nulls.jsonl", "--id-column", "key"], 1, "no column 'key'"),
        (["other.jsonl"], 1, "Its columns are: 'stem'"),
        (["other.jsonl", "--text-column", "stem", "--text-column", "anser"], 1, "'anser'"),
        (["good.txt", "--tokens", "0"], 2, "tokens is 0"),
        (["good.txt", "--min-tokens", "14"], 2, "min_tokens is 14"),
        (["good.txt", "-o", "list.xlsx"], 2, ".parquet, .jsonl, .csv or .tsv"),
        (["other.jsonl", "-o", "other.jsonl"], 2, "Choose another place"),
    ],
)
def test_it_never_does_nothing_in_silence(lake, tmp_path, monkeypatch, arguments, code, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "good.txt", QUESTION)
    write(tmp_path / "folder" / "notes.md", QUESTION)
    write(tmp_path / "blank.txt", " ")
    write(tmp_path / "short.txt", "an oak")
    write(tmp_path / "broken.jsonl", {"text": QUESTION}, "{")
    write(tmp_path / "titled.csv", "Our benchmark", "id,question", f"1,{words(20)}")
    write(tmp_path / "nulls.jsonl", {"text": None})
    write(tmp_path / "cut.parquet", "PAR1")
    write(tmp_path / "other.jsonl", {"stem": QUESTION})
    (tmp_path / "utf16.txt").write_text(QUESTION, "utf-16")
    (tmp_path / "cut.txt.gz").write_bytes(gzip.compress(QUESTION.encode())[:-12])
    ran = cli("decontaminate", lake, *["-o", "list.csv"] * ("-o" not in arguments), *arguments)
    assert ran.code == code
    assert cause in ran.err
    assert not (tmp_path / "list.csv").exists()


def test_the_list_is_not_written_into_the_lake_or_a_crawl(lake, tmp_path):
    reference = write(tmp_path / "eval.txt", QUESTION)
    for folder in (lake, lake.parent / "a"):
        with pytest.raises(crawlsift.UsageError, match="Choose another place"):
            crawlsift.decontaminate(lake, reference, output=folder / "list.csv")


def test_references_queries_and_the_list_can_be_on_s3(s3, tmp_path):
    from crawlsift.storage.opening import open_folder

    bucket = open_folder(s3)
    table = pa.BufferOutputStream()
    pq.write_table(pa.table({"prompt": [QUESTION]}), table)
    bucket.write("evals/x/test.parquet", table.getvalue().to_pybytes())
    bucket.write("evals/x/train.txt", words(20).encode())
    crawlsift.ingest(f"{s3}/lake", write_crawl(tmp_path / "a", [words(20), QUESTION]))
    crawlsift.decontaminate(f"{s3}/lake", f"{s3}/evals/*/test.*", output=f"{s3}/list.jsonl")
    assert json.loads(bucket.read("list.jsonl"))["id"] == "a-1"
    hits = crawlsift.search(f"{s3}/lake", queries=f"{s3}/evals")
    assert [(hit["query"], hit["id"]) for hit in hits] == [
        ("test.parquet#0", "a-1"),
        ("train.txt#0", "a-0"),
    ]
