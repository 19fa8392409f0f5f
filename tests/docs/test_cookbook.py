import gzip
import re
import shlex
from pathlib import Path

import duckdb
import oracle
import pyarrow.parquet as pq
import pytest
from hub import loaded
from lakes import cli, outcomes, similar_texts, words, write_crawl
from months import FEBRUARY, JANUARY, MARCH, PAGES, write_month
from trapping import files_in

import crawlsift
from crawlsift.lake.sql import literal

PAGE = (Path(__file__).parents[2] / "docs/cookbook.md").read_text()
RECIPES = dict(re.findall(r"^### ([^\n]+)\n.*?```sql\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))
JOBS = dict(
    re.findall(r"^## ([^\n]+)\n(?:(?!\n#).)*?```sh\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE)
)
HOME, NEWS = "https://a.example/home", "https://a.example/news"
NEEDS_CRAWLSIFT = "Check a sample of drops yourself"
ANSWERS = {
    "Where the duplicates come from": [(JANUARY, 4, 1, 0), (FEBRUARY, 3, 0, 1), (MARCH, 3, 1, 1)],
    "Most duplicated hosts": [
        ("a.example", 5, 2, 0.4),
        ("b.example", 2, 1, 0.5),
        ("c.example", 3, 1, 0.333),
    ],
    "Hosts that mirror each other": [("b.example", "a.example", 1)],
    "Largest clusters": [
        ("007", HOME, 4, JANUARY, MARCH),
        ("twice", "https://c.example/1", 2, MARCH, MARCH),
        ("7", NEWS, 1, JANUARY, JANUARY),
        ("gone", "https://B.example:8080/gone", 1, JANUARY, JANUARY),
        ("news", NEWS, 1, FEBRUARY, FEBRUARY),
    ],
    "Pages that changed under one URL": [(NEWS, 2, [JANUARY, FEBRUARY])],
    "Drops close to the threshold": [
        (FEBRUARY, "home", "007", 0.852, HOME, HOME),
        (MARCH, "home", "007", 1.0, HOME, HOME),
    ],
    "How similar the drops are": [(0.85, 1), (1.0, 3)],
    "What a crawl adds": [
        ("cluster", 2, 1, 1, 1, 5),
        ("host", 2, 0, 0, 0, 3),
        ("text", 2, 1, 1, 1, 6),
        ("url", 3, 2, 2, 2, 7),
    ],
    "The overlap of one host": [(JANUARY, FEBRUARY, 1), (JANUARY, MARCH, 1), (FEBRUARY, MARCH, 1)],
    "The overlap of one language": [(JANUARY, MARCH, 1)],
    "URLs in all of the last six crawls": [(1, 1, 1)],
    "What deleting a crawl would lose": [(JANUARY, 2, 2, 2), (FEBRUARY, 1, 1, 1), (MARCH, 1, 1, 1)],
    "Join decisions to your own table": [("kept", 1, 0.25)],
    "Write the kept documents with their number of copies": [(5,)],
    NEEDS_CRAWLSIFT: [("home", 92 / 108, 92 / 108), ("home", 1.0, 1.0)],
}


def test_every_query_of_the_cookbook_has_an_answer_here():
    assert list(RECIPES) == list(ANSWERS)
    assert PAGE.count("```sql") == len(RECIPES)


@pytest.mark.parametrize("title", ANSWERS)
def test_recipe(months, tmp_path, monkeypatch, title):
    monkeypatch.chdir(tmp_path)
    Path("scores.csv").write_text(f"crawl,id,quality\n{JANUARY},007,0.25\n")
    if "language" in title:
        for name, language in zip(PAGES, ["en", "de", "en"], strict=True):
            write_month(Path(name, f"language={language}"), name)
        crawlsift.ingest(months := tmp_path / "lake", list(PAGES))
    if title == NEEDS_CRAWLSIFT:
        connection = crawlsift.connect(months)
    else:
        connection = duckdb.connect()
        connection.execute(f"SET VARIABLE crawlsift_lake = {literal(str(months))}")
        connection.execute((months / "views.sql").read_text())
    assert connection.execute(RECIPES[title]).fetchall() == ANSWERS[title]


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Runs the commands under a title, in an empty folder, and gives what the last one printed."""
    monkeypatch.chdir(tmp_path)

    def run(title, host=""):
        for line in JOBS[title].splitlines():
            command, _, target = line.replace("https://data.commoncrawl.org", host).partition(" > ")
            if command.startswith("mkdir -p "):
                Path(command.split()[-1]).mkdir(parents=True)
                continue
            ran = cli(*shlex.split(command)[1:])
            assert ran.code == 0, ran.err
            if target:
                Path(target).write_text(ran.out)
        return ran.out

    return run


def exported(folder, column="id"):
    files = sorted(Path(folder).rglob("*.parquet"))
    return [value for file in files for value in pq.read_table(file)[column].to_pylist()]


def test_every_job_has_a_test_here():
    assert PAGE.count("```sh") == len(JOBS)
    assert all(f'job("{title}"' in Path(__file__).read_text() for title in JOBS)


def test_curated_beats_web(job):
    write_crawl("common-crawl", [words(104)])
    write_crawl("curated", [words(104, 8)])
    job("Curated text beats the web")
    assert outcomes("lake") == {
        "curated-0": ("kept", None),
        "common-crawl-0": ("near", "curated-0"),
    }


def test_newest_wins(job):
    for shift, name in enumerate([JANUARY, FEBRUARY, MARCH]):
        write_crawl(f"crawls/{name}", [words(104, shift)])
    job("The newest copy wins")
    assert [witness for _, witness in outcomes("lake").values()] == [f"{MARCH}-0"] * 2 + [None]


def test_latest_version_of_each_url(job):
    for name in PAGES:
        write_month(Path("crawls"), name)
    job("The latest version of each URL")
    kept = crawlsift.sql("lake", "SELECT url, crawl FROM kept WHERE url LIKE '%a.example%'")
    assert {row["url"]: row["crawl"] for row in kept} == {HOME: MARCH, NEWS: FEBRUARY}
    assert len(kept) == 2


def test_takedown_by_host(job):
    crawlsift.ingest("lake", [write_month(Path(), name) for name in PAGES])
    crawlsift.export("lake", "clean")
    assert any("a.example" in url for url in exported("clean", "url"))
    job("Take down a host")
    urls = exported("clean", "url")
    assert "https://b.example/home" in urls and not any("a.example" in url for url in urls)
    crawlsift.ingest("lake", write_crawl("later", [words(9)], url=["http://www.a.example/"]))
    assert outcomes("lake")["later-0"] == ("rejected", None)


def test_leak_list_and_takedown(job):
    question, urls = words(20, 5000), [f"https://example.org/{n}" for n in range(3)]
    texts = [words(100), f"{words(100, 200)} {question}", words(100, 400)]
    crawlsift.ingest("lake", write_crawl("a", texts, url=urls))
    Path("benchmarks").mkdir()
    Path("benchmarks/questions.txt").write_text(question)
    Path("takedowns.txt").write_text(urls[2])
    job("Leave out benchmarks and a list of takedowns")
    assert exported("clean") == ["a-0"]
    assert [status for status, _ in outcomes("lake").values()] == ["kept", "kept", "rejected"]


def test_losses_by_source(job):
    curated, own = [words(104), words(50, 500)], words(30, 900)
    web = [words(104, 8), curated[1], own, own]
    crawlsift.ingest("lake", write_crawl("curated", curated), write_crawl("web", web))
    assert job("What each source lost, in bytes").split() == [
        "crawl,kept_crawl,documents,bytes",
        f"web,curated,2,{len(web[0]) + len(web[1])}",
        f"web,web,1,{len(own)}",
    ]


def test_a_split_has_no_leak_and_loses_nothing_else(job):
    # In each family, all are at 0.72 to each other: too many for a search's usual limit.
    texts = [f"{words(46, n // 20 * 100)} {words(8, 10_000 + 8 * n)}" for n in range(400)]
    crawlsift.ingest("lake", write_crawl("a", texts))
    job("A validation set with no leak")
    held_out = pq.read_table("split/validation/0.parquet")["text"].to_pylist()
    apart = [text for text in texts if all(oracle.jaccard(text, t) < 0.7 for t in held_out)]
    assert exported("split/train", "text") == apart
    assert loaded("split") == {"default": {"train": apart, "validation": held_out}}
    assert 0 < len(apart) < len(texts) - 10 * len(held_out) < len(texts)
    crawlsift.ingest("lake", write_crawl("b", held_out))
    assert (
        "Make the list again"
        in cli("export", "lake", "split/train", "--exclude", "neighbours.json").err
    )


def test_a_paths_list_over_http(job, server, narrow_reads):
    paths = [f"crawl-data/CC-MAIN-2026-05/segments/{n}/wet/part.warc.wet.gz" for n in range(3)]
    for seed, path in enumerate(paths):
        pages = (f"{text or ''}".encode() for text in similar_texts(seed, 40))
        head = b"WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: %d\r\n\r\n"
        records = (gzip.compress(head % len(page) + page + b"\r\n\r\n") for page in pages)
        (server.folder / path).parent.mkdir(parents=True)
        (server.folder / path).write_bytes(b"".join(records))
    crawlsift.dedupe(server.folder, output="local")
    listed = server.folder / "crawl-data/CC-MAIN-2026-05/wet.paths.gz"
    listed.write_bytes(gzip.compress("\n".join(paths).encode()))
    server.faults = [503, None, "cut", 503, 503, None, "cut"]
    job("Common Crawl, where it is published", server.url)
    assert files_in("clean") == files_in("local") and 0 < len(exported("clean", "text")) < 100
    assert server.met >= {503, "cut"}


def test_a_hub_data_set_by_language(job, server):
    root, texts = server.folder / "team/corpus/v1", [words(100, 500), words(100, 501), words(100)]
    for language, scores in {"en": [0.1, 0.9, 0.5], "de": [0.8, 0.2, 0.5]}.items():
        metadata = [{"language": language, "score": score} for score in scores]
        write_crawl(root / "data" / language, texts, metadata=metadata)
    configs = "".join(
        f"- config_name: {name}\n  data_files: data/{name}/*\n" for name in ("de", "en")
    )
    (root / "README.md").write_text(f"---\nconfigs:\n{configs}---\n")
    job("A data set on the Hub, within each language")
    assert loaded("clean", "id") == {
        "de": {"train": ["de-0", "de-2"]},
        "en": {"train": ["en-1", "en-2"]},
    }


def test_only_what_a_lake_lacks(job):
    crawlsift.ingest("lake", write_crawl("old", [words(100, 200 * n) for n in range(200)]))
    write_crawl("new", [words(100, 201), words(100, 90_000)])
    job("Only what a big corpus lacks")
    assert (exported("clean"), exported("known", "kept_id")) == (["new-1"], ["old-1"])


def test_two_teams(job):
    for name, numbers in {"crawls/a": range(5), "crawls/b": range(3, 8), "c": range(6, 20)}.items():
        write_crawl(name, [words(9, 10 * n) for n in numbers])
    crawlsift.sketch("c", output="theirs.parquet")
    assert job("What two teams' crawls share") == "2 distinct texts (exact)\n"
