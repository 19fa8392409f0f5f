"""The first two promises: every drop has a witness, and nothing but the input decides."""

import itertools
import random
from contextlib import nullcontext

import numpy as np
import oracle
import pyarrow as pa
import pytest
import rule
from lakes import decisions, outcomes, similar_texts, words, write_crawl

import crawlsift
from crawlsift.lake.corpus import Corpus
from crawlsift.lake.lake import Lake
from crawlsift.lake.rows import read_whole
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.decide import fetched, job, partition, windows
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.pipeline.update import bring_up_to_date
from crawlsift.runner.context import Context


def write_all(folder, crawls, shards=2):
    return [write_crawl(folder / name, texts, shards) for name, texts in crawls.items()]


def three_crawls(seed):
    return {name: similar_texts(seed * 3 + n, 120) for n, name in enumerate("abc")}


@pytest.mark.parametrize(("seed", "threshold"), [(0, 0.8), (1, 0.65), (2, 0.93), (3, 1.0)])
def test_decisions_and_similarities_equal_brute_force(tmp_path, seed, threshold):
    crawls = three_crawls(seed)
    settings = oracle.SURE_BANDING | {"threshold": threshold}
    crawlsift.ingest(tmp_path / "lake", write_all(tmp_path, crawls), settings=settings)

    assert outcomes(tmp_path / "lake") == oracle.decide_crawls(crawls, threshold=threshold)
    texts = {f"{name}-{n}": text for name in crawls for n, text in enumerate(crawls[name])}
    rows = {row["id"]: row for row in decisions(tmp_path / "lake")}
    drops = [row for row in rows.values() if row["kept_id"]]
    assert len(drops) > 20
    for drop in drops:
        assert drop["jaccard"] == oracle.jaccard(texts[drop["id"]], texts[drop["kept_id"]])
        assert drop["verified"]
        for column in ("crawl", "file", "row", "url"):
            assert drop[f"kept_{column}"] == rows[drop["kept_id"]][column]


def test_every_order_of_arrival_gives_the_same_lake(tmp_path):
    folders = write_all(tmp_path, three_crawls(4), shards=1)
    crawlsift.ingest(tmp_path / "clean", folders, threads=2)
    for number, order in enumerate(itertools.permutations(folders)):
        for folder in order:
            crawlsift.ingest(tmp_path / f"lake{number}", folder, threads=1)
        assert decisions(tmp_path / f"lake{number}") == decisions(tmp_path / "clean")


def crowded_texts(seed, count):
    """Pages of one template, on both sides of the threshold, that overflow every bound."""
    chance = random.Random(seed)
    texts = []
    for number in range(count):
        own = words(
            chance.choice([12, 13, 14, 15, 16] * 6 + [9]), 1000 * (seed * count + number + 1)
        )
        near_copy = texts and chance.random() < 0.1
        texts.append(f"{chance.choice(texts)} {number}" if near_copy else f"{words(100)} {own}")
    return texts


@pytest.mark.parametrize(
    "settings",
    [{}, {"keep": "longest", "bands": 3, "rows": 2}, {"verify": "signature", "bands": 2}],
    ids=str,
)
def test_crowded_buckets_follow_the_rule_however_the_work_is_cut(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(windows, "_BLOCK", 140)
    settings |= oracle.PLAIN
    crawls = {name: crowded_texts(n, 500) + similar_texts(n, 100) for n, name in enumerate("ab")}
    folders = write_all(tmp_path, crawls)
    crawlsift.ingest(tmp_path / "whole", folders, settings=settings)

    run = Context(Lake.create(tmp_path / "cut", settings), partition_documents=250)
    run.array_bytes = 400_000
    bring_up_to_date(run, [Request(folder.name, str(folder)) for folder in folders])

    ranked = [[(f"{name}-{n}", text) for n, text in enumerate(crawls[name])] for name in crawls]
    for crawl in ranked if "keep" in settings else ():
        crawl.sort(key=lambda document: -len(document[1] or ""))
    signed = {r["id"]: r["signature"] for r in crawlsift.sql(tmp_path / "whole", "FROM signatures")}
    banding = run.lake.settings().banding
    modelled = rule.decide(ranked, signed, *banding, verify=settings.get("verify", "exact"))
    assert outcomes(tmp_path / "whole") == modelled
    assert decisions(tmp_path / "cut") == decisions(tmp_path / "whole")
    statuses = [status for status, _ in modelled.values()]
    assert min(statuses.count("kept"), statuses.count("near")) > 100


@pytest.mark.parametrize(("seed", "rounds", "passes"), [(0, 10, 4), (1, 1, 0), (2, 2, 99)])
def test_a_chain_through_many_tasks_follows_the_rule(tmp_path, monkeypatch, seed, rounds, passes):
    """Each page is near its neighbours alone, so that one flip turns all that follow."""
    monkeypatch.setattr(job, "MOST_ROUNDS", rounds)
    monkeypatch.setattr(partition, "_MOST_NARROW_PASSES", passes)
    texts = [words(104, 4 * n) for n in range(150)]
    for start in range(0, 150, 10) if seed else ():
        texts[start : start + 10] = random.Random(seed + start).sample(texts[start:][:10], 10)
    run = Context(Lake.create(tmp_path / "lake"), partition_documents=40)
    run.array_bytes = 20_000
    bring_up_to_date(run, [Request("a", str(write_crawl(tmp_path / "a", texts, 3)))])

    signed = {r["id"]: r["signature"] for r in crawlsift.sql(tmp_path / "lake", "FROM signatures")}
    ranked = [[(f"a-{n}", text) for n, text in enumerate(texts)]]
    assert outcomes(tmp_path / "lake") == rule.decide(ranked, signed, *run.lake.settings().banding)


def test_a_near_copy_is_found_among_thousands_just_under_the_threshold(tmp_path):
    texts = [f"{words(200)} {words(28, 1000 * (n + 1))}" for n in range(2000)]
    planted = {f"a-{2000 + n}": f"a-{20 * n}" for n in range(100)}
    texts += [texts[20 * n].replace("w50 ", "other ") for n in range(100)]
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "a", texts))

    drops = {name: witness for name, (_, witness) in outcomes(tmp_path / "lake").items() if witness}
    assert drops == planted
    decision = Lake.open(tmp_path / "lake").state().published.crawls[0].decision
    assert decision.comparisons <= 2 * 32 * len(texts)  # under jaccard and main_text


def test_keep_reorders_within_a_crawl_only(tmp_path):
    early = [words(100, 5000)]
    texts = [words(100), words(104), words(102), words(104), words(105, 5000)]
    scores = pa.array([None, 1.0, float("nan"), 2.0, 9.0])
    as_text = ["9", "10", "", "2", "1"]
    write_crawl(tmp_path / "a", early)
    write_crawl(tmp_path / "b", texts, shards=2, score=scores, status=as_text)
    crawlsift.ingest(tmp_path / "lake", tmp_path / "a", tmp_path / "b")

    winners = {
        "longest": 1,
        "score desc": 3,
        "SCORE": 1,
        "status desc": 1,
        '"status" asc, score': 3,
        "id desc": 3,
        "first": 0,
    }
    for keep, winner in winners.items():
        result = crawlsift.ingest(tmp_path / "lake", settings={"keep": keep})
        assert result["signed"] == {}
        found = outcomes(tmp_path / "lake")
        assert [found[f"b-{n}"][1] for n in range(4)] == [
            None if n == winner else f"b-{winner}" for n in range(4)
        ], keep
        assert found["b-4"] == ("near", "a-0")


def test_keep_by_a_column_that_shards_lack_or_type_differently(tmp_path):
    scores = {"a": {"score": [{"x": 1}]}, "b": {}, "c": {"score": [3]}, "d": {"score": ["20"]}}
    for name, columns in scores.items():
        write_crawl(tmp_path / "crawl" / name, [words(100)], **columns)
    crawlsift.ingest(tmp_path / "lake", tmp_path / "crawl", settings={"keep": "score desc"})

    assert {witness for _, witness in outcomes(tmp_path / "lake").values()} == {None, "d-0"}


def test_keep_by_a_column_that_no_crawl_has_is_refused(tmp_path):
    crawl = write_crawl(tmp_path / "a", ["x"], score=[1])
    with pytest.raises(crawlsift.UsageError, match=r"scroe.*id, score, text, url"):
        crawlsift.ingest(tmp_path / "lake", crawl, settings={"keep": "scroe desc"})


def test_scope_crawl_decides_each_crawl_by_itself(tmp_path):
    crawls = three_crawls(5)
    settings = oracle.SURE_BANDING | {"scope": "crawl"}
    crawlsift.ingest(tmp_path / "lake", write_all(tmp_path, crawls), settings=settings)

    expected = {}
    for name, texts in crawls.items():
        expected |= oracle.decide_crawls({name: texts})
    assert outcomes(tmp_path / "lake") == expected


@pytest.mark.parametrize(("verify", "dropped"), [("exact", 1), ("signature", 1), ("none", 2)])
def test_weaker_verification_says_so(tmp_path, verify, dropped):
    texts = [words(104), words(104, 2), words(104, 30), words(104), words(104, 500)]
    settings = oracle.SURE_BANDING | {"verify": verify}
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "a", texts), settings=settings)

    rows = decisions(tmp_path / "lake")
    near = [row for row in rows if row["status"] == "near"]
    assert [(row["kept_id"], row["verified"]) for row in near] == [
        ("a-0", verify == "exact")
    ] * dropped
    assert (rows[3]["status"], rows[3]["verified"], rows[4]["status"]) == ("exact", True, "kept")


def test_a_copy_is_found_whatever_the_banding_misses(tmp_path):
    crawls = {"a": [words(100), words(101)], "b": [words(101), words(100)]}
    settings = {"num_hashes": 2048, "bands": 1, "rows": 2048}
    crawlsift.ingest(tmp_path / "lake", write_all(tmp_path, crawls, 1), settings=settings)

    assert outcomes(tmp_path / "lake") == {
        "a-0": ("kept", None),
        "a-1": ("kept", None),
        "b-0": ("exact", "a-1"),
        "b-1": ("exact", "a-0"),
    }


def test_the_same_shard_in_two_crawls_is_stored_once_and_counted_twice(tmp_path):
    for name in "abc":
        write_crawl(tmp_path / name, [words(100), words(101)] * 2, 2, id=[*"xyxy"], url=[*"uuuu"])
    result = crawlsift.ingest(tmp_path / "lake", [tmp_path / name for name in "abc"])

    counts = [(crawl["kept"], crawl["exact"], crawl["near"]) for crawl in result["crawls"]]
    assert counts == [(1, 1, 2), (0, 2, 2), (0, 2, 2)]
    assert len(list((tmp_path / "lake/data/documents").iterdir())) == 1
    places = crawlsift.sql(tmp_path / "lake", "SELECT DISTINCT crawl, file, row FROM documents")
    assert len(places) == 12


def test_tasks_that_share_only_a_bucket_decide_the_same(s3, tmp_path, monkeypatch):
    """Each home copies its texts to its own disk first, as it does when they are many."""
    monkeypatch.setattr(fetched, "_MOST_REMOTE_READS", -1)
    crawl = write_crawl(tmp_path / "a", similar_texts(1, 60))
    crawlsift.ingest(tmp_path / "whole", crawl)
    monkeypatch.setattr(
        Workspace, "held", lambda lake, job, *_, **__: nullcontext(Workspace.start(lake, job))
    )
    crawlsift.ingest(s3, crawl)
    assert decisions(s3) == decisions(tmp_path / "whole")


def test_a_place_among_the_candidates_that_another_task_frees_is_filled(tmp_path):
    """With one minimum all are equally likely, so the last first meets 32 that do not match."""
    texts = [f"{words(100)} end{n}" for n in range(600)] + [words(100, 20), words(101, 20)]
    settings = {"num_hashes": 1, "bands": 1, "rows": 1, "seed": 1} | oracle.PLAIN
    run = Context(Lake.create(lake := tmp_path / "lake", settings), partition_documents=150)
    bring_up_to_date(run, [Request("a", str(write_crawl(tmp_path / "a", texts)))])
    minima = crawlsift.sql(lake, "SELECT signature FROM signatures ORDER BY row")
    assert minima[0] == minima[-1]
    assert outcomes(lake)["a-601"] == ("near", "a-600")


def test_a_crowd_of_near_copies_is_guessed_at_first_and_then_follows_the_rule(
    tmp_path, monkeypatch
):
    chance, texts = random.Random(0), []
    for number in range(1500):
        own = words(100).split()
        own[chance.randrange(100)], own[chance.randrange(100)] = f"a{number}", f"b{number}"
        texts.append(" ".join(own))
    real, guesses = partition.Partition._is_better_to_guess, []
    monkeypatch.setattr(
        partition.Partition,
        "_is_better_to_guess",
        lambda *given: guesses.append(real(*given)) or guesses[-1],
    )
    run = Context(
        Lake.create(lake := tmp_path / "lake", oracle.PLAIN), threads=1, partition_documents=500
    )
    run.array_bytes = 200_000
    bring_up_to_date(run, [Request("a", str(write_crawl(tmp_path / "a", texts)))])
    signed = {r["id"]: r["signature"] for r in crawlsift.sql(lake, "FROM signatures")}
    ranked = [[(f"a-{n}", text) for n, text in enumerate(texts)]]
    assert any(guesses)
    assert outcomes(lake) == rule.decide(ranked, signed, *run.lake.settings().banding)


def test_a_task_parses_only_the_shards_that_it_reads(tmp_path, monkeypatch):
    for name in "ab":
        write_crawl(
            tmp_path / name, [words(50, 100 * n + ord(name) * 10**5) for n in range(70)], 70
        )
    crawlsift.ingest(tmp_path / "lake", tmp_path / "a", tmp_path / "b")
    lake = Lake.open(tmp_path / "lake")
    published, read = lake.state().published, []
    monkeypatch.setattr(
        lake, "_listed", lambda crawl: read.append(crawl.name) or Lake._listed(lake, crawl)
    )
    monkeypatch.setattr(lake, "shards", None)
    corpus, docs = Corpus.of(lake, published.settings, published.crawls), np.array([73, 139])
    assert read_whole(corpus.index(docs, ["id"]))["id"].to_pylist() == ["b-3", "b-69"]
    assert corpus.places(docs)["file"].to_pylist() == ["part-0003.parquet", "part-0069.parquet"]
    assert read == ["b"]
