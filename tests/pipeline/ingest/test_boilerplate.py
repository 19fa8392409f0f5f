"""`boilerplate = ignore`: content is compared, and templates are not."""

import json

import oracle
import pyarrow as pa
import pytest
from guarded import SURE, contents
from lakes import hosts_of, outcomes, templated_texts, words, write_crawl

import crawlsift
from crawlsift.pipeline import update
from crawlsift.pipeline.ingest.batching import Batching
from crawlsift.pipeline.ingest.templates import tally
from crawlsift.text.boilerplate import elect

EACH_ITS_OWN = {"boilerplate": "ignore", "edition": 1}


def menu(number, count=900):
    return "\n".join(words(10, 100_000 * number + n) for n in range(0, count, 10))


def article(number, count=60):
    return words(count, 10_000_000 + 1000 * number)


def site(number, pages=12):
    return [f"{menu(number)}\n{article(100 * number + n)}" for n in range(pages)]


@pytest.fixture
def sift(tmp_path):
    """The drops with their witnesses, once `check` has recomputed them all."""

    def run(preset="web", **crawls):
        for name, given in crawls.items():
            texts, columns = given if isinstance(given, tuple) else (given, {})
            crawl = write_crawl(tmp_path / name, texts, 2, **columns)
            crawlsift.ingest(tmp_path / "lake", crawl, preset=preset)
        assert crawlsift.check(tmp_path / "lake", all=True)["faults"] == []
        return {
            name: outcome
            for name, outcome in outcomes(tmp_path / "lake").items()
            if outcome[0] != "kept"
        }

    return run


@pytest.mark.parametrize("urls", [{}, {"url": pa.nulls(12, pa.string())}], ids=["urls", "none"])
def test_sixty_words_under_a_long_menu_make_a_different_page(sift, urls):
    assert len(sift(preset="plain", a=(site(1), urls))) == 11
    assert sift(a=(site(1), urls)) == {}


def test_ten_thousand_reposts_leave_one(sift):
    story = "\n".join(article(n, 30) for n in range(5))
    dropped = sift(a=[f"{story}\nShared by reader number {n}" for n in range(10_000)])
    assert list(dropped.values()) == [("near", "a-0")] * 9_999


def test_a_story_that_many_sites_have_once_is_no_template(sift):
    story = "\n".join(article(n) for n in range(20))
    texts = [f"{article(50 + n, 15)}\n{story}" for n in range(12)]
    urls = [f"https://paper{n}.example/story" for n in range(12)]
    assert len(sift(a=(texts, {"url": urls}))) == 11


def test_copies_of_two_versions_do_not_make_a_template_of_the_body(sift):
    versions = [f"{menu(1)}\n{article(n, 15)}" for n in range(2)]
    assert len(sift(a=versions * 6)) == 11


def test_an_article_is_found_in_another_template_within_and_across_crawls(sift):
    moved = [f"{menu(number)}\n{article(100)}\n\n" for number in (2, 3)]
    dropped = sift(b=[*site(3), moved[1]], a=[*site(1), *site(2), moved[0]])
    assert dropped == {"a-24": ("near", "a-0"), "b-12": ("near", "a-0")}


def test_pages_with_next_to_nothing_of_their_own_are_compared_whole(sift):
    thin = [menu(1), f"{menu(2)}\nPage 2", f"{menu(3)}\nPage 2", f"\n{menu(1)}\n{chr(0xA0) * 99}"]
    assert sift(a=[*thin, *site(1), *site(2), *site(3)]) == {"a-3": ("near", "a-0")}


def test_copies_are_found_though_their_crawls_have_different_boilerplate(sift):
    kept, dropped = site(1)[0], f"{menu(2)}\n{article(100)}"
    assert sift(a=[*site(1), *site(2), dropped], b=[dropped, kept]) == {
        "a-24": ("near", "a-0"),
        "b-0": ("near", "a-0"),
        "b-1": ("exact", "a-0"),
    }


def test_it_equals_brute_force_however_the_work_is_cut(tmp_path, monkeypatch):
    crawls = {name: templated_texts(seed, 70) for seed, name in enumerate("abc")}
    folders = [write_crawl(tmp_path / name, texts, 3) for name, texts in crawls.items()]
    crawlsift.ingest(tmp_path / "whole", folders, settings=SURE | EACH_ITS_OWN)

    compared, lines = {}, set()
    for name, texts in crawls.items():
        hosts = hosts_of(texts)
        compared |= {f"{name}-{n}": text for n, text in enumerate(oracle.contents(texts, hosts))}
        pages = elect(zip([text or "" for text in texts], hosts, strict=True))
        assert {line.decode() for line in pages} == oracle.boilerplate(texts, hosts)
        lines |= {(name, line.decode(), count) for line, count in pages.items()}
    assert outcomes(tmp_path / "whole") == oracle.decide_crawls(crawls, compared=compared)
    assert outcomes(tmp_path / "whole") != oracle.decide_crawls(crawls)

    monkeypatch.setattr(tally, "_CHUNK_LINES", 50)
    monkeypatch.setattr("crawlsift.formats.rebatching.BATCH_BYTES", 10_000)
    monkeypatch.setattr(update, "Batching", lambda: Batching(shards=1, range_size=1))
    for folder in reversed(folders):
        crawlsift.ingest(tmp_path / "cut", folder, settings=SURE | EACH_ITS_OWN, threads=1)
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")
    for lake in ("whole", "cut"):
        rows = crawlsift.sql(tmp_path / lake, "FROM boilerplate")
        assert sorted(tuple(row.values()) for row in rows) == sorted(lines)


@pytest.mark.parametrize("shards", [3, 4, 5, 9, 10])
def test_a_line_is_common_however_thinly_its_ten_pages_are_spread(tmp_path, shards):
    crawl = write_crawl(tmp_path / "a", site(1, 10), shards)
    assert crawlsift.ingest(tmp_path / "lake", crawl, preset="web")["crawls"][0]["kept"] == 10


def test_a_shard_more_or_less_changes_the_boilerplate_of_the_others(tmp_path):
    lake, crawl = tmp_path / "lake", write_crawl(tmp_path / "a", site(1), 2)
    crawlsift.ingest(lake, crawl, settings={"keep_distinct": False})
    (crawl / "part-0000.parquet").touch()
    assert crawlsift.ingest(lake, crawl)["signed"] == {}
    assert crawlsift.ingest(lake, settings={"shingle_size": 4})["crawls"][0]["kept"] == 12
    (crawl / "part-0001.parquet").unlink()
    assert crawlsift.ingest(lake, crawl)["crawls"][0]["kept"] == 1


def test_the_lines_of_a_file_that_is_given_up_halfway_do_not_count(tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "_CHUNK_LINES", 1)
    monkeypatch.setattr("crawlsift.formats.rows.BATCH_BYTES", 100)
    crawl = write_crawl(tmp_path / "a", site(1, 9))
    rows = "".join([f"{article(100)}\n"] * 12)
    (crawl / "more.csv").write_text(f'text\n{rows}"never\nclosed')
    (crawl / "ninth.jsonl").write_text(json.dumps({"text": f"{menu(1)}\n{article(7)}"}))
    result = crawlsift.ingest(tmp_path / "lake", crawl, preset="web", on_bad_file="skip")
    assert (result["crawls"][0]["skipped_files"], result["crawls"][0]["kept"]) == (["more.csv"], 10)


def test_blank_and_rowless_crawls_have_no_boilerplate(sift):
    assert set(sift(a=[], b=[None, " ", "--"]).values()) == {("empty", None)}
