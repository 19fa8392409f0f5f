"""A document that lies inside an earlier kept one is dropped for it."""

import random

import oracle
import pytest
import rule
from forging import forge_decisions
from lakes import cli, decisions, hosts_of, outcomes, templated_texts, words, write_crawl

import crawlsift
from crawlsift.measures import containment

CONTAINED = {"containment": 0.9} | oracle.PLAIN


def share(text, container):
    own = oracle.shingles(text)
    return len(own & oracle.shingles(container)) / len(own)


def test_sections_are_found_in_a_hundred_times_their_size(tmp_path, monkeypatch):
    """Each has a tenth of its shingles outside, or one shingle more than that."""
    monkeypatch.setattr(containment, "_TABLE_WORDS", 1)  # so that tables are put out and back
    books = [words(5000, 10_000 * n) for n in range(3)]
    parts = [
        f"{words(49 - n % 2, 10_000 * (n % 3) + 15 * n)} {words(5 + n % 2, 100_000 + 10 * n)}"
        for n in range(300)
    ]
    write_crawl(tmp_path / "a", [words(60, 100), *books])
    write_crawl(tmp_path / "b", parts)
    lake = tmp_path / "lake"
    crawlsift.ingest(lake, tmp_path / "a", tmp_path / "b", settings=CONTAINED)

    drops = {row["row"]: row for row in decisions(lake) if row["kept_id"]}
    assert {row["crawl"] for row in drops.values()} == {"b"}  # what a later page holds stays
    assert len(drops) >= 148 and not any(n % 2 for n in drops)
    texts = [words(60, 100), *books]
    for n, drop in drops.items():
        pair = parts[n], texts[drop["kept_row"]]
        assert (drop["measure"], drop["score"]) == ("containment", share(*pair))
        assert drop["jaccard"] == oracle.jaccard(*pair)
    shown = cli("explain", lake, "b", "b-0").out
    assert "at containment 0.900 (threshold 0.9; Jaccard 0.009)" in shown
    assert crawlsift.check(lake, all=True)["faults"] == []
    forge_decisions(lake, "UPDATE d SET score = 0.91 WHERE doc = 0")
    assert "do not bear out" in crawlsift.check(lake)["faults"][0]["problem"]


def test_crowds_follow_the_rule_however_the_work_is_cut(tmp_path, in_many_tasks):
    """Stretches of one long text under one menu, which hold each other in chains."""
    chance = random.Random(0)

    def page():
        size = chance.choice([6, 7, 12, 20, 40, 120])
        return f"{words(40, 90_000)} {words(size, chance.randrange(5000))}"

    crawls = {name: [page() for _ in range(330)] for name in "ab"}
    folders = [write_crawl(tmp_path / name, texts, 2) for name, texts in crawls.items()]
    for folder in reversed(folders):
        crawlsift.ingest(tmp_path / "lake", folder, settings=CONTAINED)

    signed = {r["id"]: r["signature"] for r in crawlsift.sql(tmp_path / "lake", "FROM signatures")}
    ranked = [[(f"{name}-{n}", text) for n, text in enumerate(crawls[name])] for name in crawls]
    assert outcomes(tmp_path / "lake") == rule.decide(ranked, signed, 21, 6, containment=0.9)
    rows = decisions(tmp_path / "lake")
    assert decisions(in_many_tasks(folders, CONTAINED, 150, 400_000)) == rows
    for measure, least in (None, 200), ("jaccard", 10), ("containment", 50):
        assert sum(row["measure"] == measure for row in rows) > least


def test_what_is_ignored_contains_nothing_and_the_longest_can_come_first(tmp_path, in_many_tasks):
    texts = templated_texts(0, 60, families=60)
    menu = texts[0].rpartition("\nw")[0]
    texts += [f"{menu}\n{words(count, 200_000)}" for count in (20, 300)]
    texts += [f"{menu}\n{words(20, 300_000)}"]
    settings = CONTAINED | {"boilerplate": "ignore", "keep": "longest"}
    lake = in_many_tasks([write_crawl(tmp_path / "a", texts)], settings, 40)

    assert share(texts[62], texts[61]) >= 0.9
    assert [outcomes(lake)[f"a-{n}"][1] for n in (60, 61, 62)] == ["a-61", None, None]
    contents = oracle.contents(texts, hosts_of(texts))
    for drop in (row for row in decisions(lake) if row["measure"] == "containment"):
        assert drop["score"] == share(contents[drop["row"]], contents[drop["kept_row"]])
    assert crawlsift.check(lake, all=True)["faults"] == []


def test_compare_says_what_a_lake_would(tmp_path):
    book, section = words(900), words(50, 300)
    inside = crawlsift.compare(book, section, settings=CONTAINED)
    assert (inside["status"], inside["measure"], inside["score"]) == ("near", "containment", 1)
    around = crawlsift.compare(section, book, settings=CONTAINED)
    assert (around["status"], around["measure"]) == ("kept", None)
    assert around["further_measures"][0]["score"] == share(book, section)
    lost = crawlsift.compare(words(50_000), words(5, 7), settings=CONTAINED)
    assert lost["status"] == "kept" and "reaches 0.9, but" in lost["reason"]
    (tmp_path / "a").write_text(book), (tmp_path / "b").write_text(section)
    ran = cli("compare", tmp_path / "a", tmp_path / "b", "--set", "containment=0.9")
    assert "Containment 1.000 exactly" in ran.out


@pytest.mark.parametrize("value", ["0", "90", "true", "most", True])
def test_a_wrong_share_is_refused(tmp_path, value):
    with pytest.raises(crawlsift.UsageError, match=r'containment = .*, or "off"'):
        crawlsift.init(tmp_path / "lake", settings={"containment": value})
