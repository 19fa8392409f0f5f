import json
import random

import numpy as np
import oracle
import pytest
from lakes import cli, similar_texts, words, write_crawl

import crawlsift
from crawlsift.sketches.shares import share_interval
from crawlsift.tools.tune import forecast as forecasting


def test_the_default_banding_and_its_curve():
    result = json.loads(cli("tune", "--json").out)
    assert (result["bands"], result["rows"], result["warnings"]) == (21, 6, [])
    assert result["probability"] == pytest.approx(1 - (1 - 0.8**6) ** 21)
    assert 1 - (1 - result["halfway"] ** 6) ** 21 == pytest.approx(0.5)
    for point in result["curve"]:
        assert point["probability"] == pytest.approx(1 - (1 - point["jaccard"] ** 6) ** 21)


def test_the_curve_is_drawn_with_the_threshold_marked():
    lines = cli("tune", "--bands", 4, "--rows", 5, "--threshold", 0.7).out.splitlines()
    upper_half = next(line for line in lines if "50% │" in line)
    axis = next(line for line in lines if "└" in line)
    assert upper_half.index("█") == axis.index("▲")


def test_swapped_bands_and_rows_are_warned_of_by_every_command_that_takes_them(tmp_path):
    swapped = ["--set", "num_hashes=780", "--set", "bands=13", "--set", "rows=60"]
    crawl = write_crawl(tmp_path / "a", ["oak"])
    (text := tmp_path / "oak.txt").write_text("oak")
    for arguments in (
        ["tune", "--num-hashes", 780, "--bands", 13, "--rows", 60],
        ["tune", "--bands", 13, "--rows", 60],
        ["compare", text, text, *swapped],
        ["init", tmp_path / "lake", *swapped],
        ["ingest", tmp_path / "lake", crawl],
    ):
        ran = cli(*arguments)
        assert ran.code == 0
        assert "a pair at 0.8 is found 0.002% of the time" in ran.err, arguments


@pytest.mark.parametrize(
    ("preset", "chance"), [("gpt3", "10.7%"), ("FineWeb", "92.4%"), ("curator", "67.7%")]
)
def test_a_preset_prints_its_chance(preset, chance):
    assert f"at 0.8 is found {chance}" in cli("tune", "--preset", preset).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--threshold", 80], "threshold"),
        (["--threshold", "nan"], "threshold"),
        (["--num-hashes", 128, "--bands", 20, "--rows", 13], "need 260 hashes"),
        (["--bands", 0], "bands"),
        (["--bands", 60000, "--rows", 60000], "num_hashes"),
        (["--sample", 0], "sample"),
        (["--pairs", -1], "pairs"),
        (["--lake", "x", "--preset", "gpt3"], "one or the other"),
    ],
)
def test_wrong_usage_is_named(arguments, message):
    ran = cli("tune", *arguments)
    assert ran.code == 2
    assert message in ran.err


def dropped_by_oracle(crawls, threshold):
    """The sizes of the texts that are dropped, with the crawls ranked as they are given."""
    outcomes = oracle.decide_crawls(
        {f"{at}": crawls[name] for at, name in enumerate(crawls)}, threshold=threshold
    )
    texts = {f"{at}-{n}": t for at, name in enumerate(crawls) for n, t in enumerate(crawls[name])}
    return [
        len(texts[name]) for name, (status, _) in outcomes.items() if status in ("exact", "near")
    ]


@pytest.mark.parametrize(
    ("settings", "ranking"),
    [({}, "abc"), ({"scope": "crawl"}, "abc"), ({"order": "newest", "keep": "longest"}, "cba")],
)
def test_a_small_lake_is_forecast_as_brute_force_decides(tmp_path, settings, ranking):
    crawls = {"a": similar_texts(1, 60), "b": [], "c": similar_texts(2, 60)}
    folders = [write_crawl(tmp_path / name, texts, shards=2) for name, texts in crawls.items()]
    crawlsift.ingest(tmp_path / "lake", folders, preset="plain", settings=settings)
    forecast = crawlsift.tune(tmp_path / "lake", threshold=0.85)["forecast"]

    assert (forecast["documents"], forecast["sampled"]) == (120, 120)
    assert [row["threshold"] for row in forecast["thresholds"]] == [
        0.5,
        0.6,
        0.7,
        0.8,
        0.85,
        0.9,
        0.95,
    ]
    assert forecast["bytes"] == sum(len(text or "") for some in crawls.values() for text in some)
    order = (lambda text: -len(text or "")) if "keep" in settings else (lambda text: 0)
    ranked = {name: sorted(crawls[name], key=order) for name in ranking}
    groups = [{name: ranked[name]} for name in ranked] if "scope" in settings else [ranked]
    for row in forecast["thresholds"]:
        sizes = [size for group in groups for size in dropped_by_oracle(group, row["threshold"])]
        assert row["low"] == row["dropped"] == row["high"] == len(sizes)
        assert row["bytes_low"] == row["bytes"] == row["bytes_high"] == sum(sizes)
        for side, sign in ("above", 1), ("below", -1):
            pairs = row[f"pairs_{side}"]
            assert len({pair["earlier"]["id"] for pair in pairs}) == len(pairs)
            assert len(pairs) == 3 or row["threshold"] < 0.7
            assert [row[side]] == (pairs[:1] or [None])
            assert pairs == sorted(pairs, key=lambda pair: sign * pair["jaccard"])
            for pair in pairs:
                both = pair["earlier"], pair["document"]
                texts = [crawls[each["crawl"]][int(each["id"][2:])] for each in both]
                assert pair["jaccard"] == oracle.jaccard(*texts)
                assert (pair["jaccard"] >= row["threshold"]) == (side == "above")
                assert pair["differing_words"] == len(set(texts[0].split()) ^ set(texts[1].split()))


def test_the_forecast_makes_the_second_check(tmp_path):
    lake, crawl = tmp_path / "lake", write_crawl(tmp_path / "a", similar_texts(1, 80))
    crawlsift.ingest(lake, crawl)
    for row in crawlsift.tune(lake)["forecast"]["thresholds"][::3]:
        settings = {"threshold": row["threshold"], "bands": 64, "rows": 2}
        (counts,) = crawlsift.ingest(lake, settings=settings)["crawls"]
        assert row["dropped"] == counts["exact"] + counts["near"]


def test_the_bytes_of_a_few_long_documents_are_not_missed(tmp_path, monkeypatch):
    monkeypatch.setattr(forecasting, "_BYTES_HELD", 1)
    short, long = [words(6, 10 * n) for n in range(2000)], words(20_000, 10**6)
    crawl = write_crawl(tmp_path / "a", [long, *short[:300], long, *short[300:]], shards=3)
    crawlsift.ingest(tmp_path / "lake", crawl)
    for row in crawlsift.tune(tmp_path / "lake", sample=100)["forecast"]["thresholds"]:
        assert row["dropped"] == 0
        assert len(long) / 2 < row["bytes_low"] <= len(long) <= row["bytes_high"]


def test_a_sample_finds_matches_outside_itself_and_does_not_chain_them(tmp_path):
    # In each family neighbours are at 0.85, two apart at 0.72 and three apart at 0.61.
    texts = [words(104, 1000 * family + 8 * i) for family in range(250) for i in range(6)]
    random.Random(1).shuffle(texts)
    crawlsift.ingest(
        tmp_path / "lake",
        [write_crawl(tmp_path / "a", texts)],
        settings=oracle.PLAIN | {"threshold": 0.9},
    )
    families = [[] for _ in range(250)]
    for text in texts:
        families[int(text.split()[0][1:]) // 1000].append(text)
    for row in crawlsift.tune(tmp_path / "lake", sample=400)["forecast"]["thresholds"]:
        expected = sum(
            len(dropped_by_oracle({"a": family}, row["threshold"])) for family in families
        )
        assert row["low"] <= expected <= row["high"]
        assert row["high"] - row["low"] < 0.1 * len(texts)


def test_a_witness_that_comes_later_counts_once(tmp_path):
    crawl = write_crawl(tmp_path / "a", [words(100), words(104), "oak"])
    crawlsift.ingest(tmp_path / "lake", [crawl], settings={"keep": "longest"})
    rows = crawlsift.tune(tmp_path / "lake", threshold=0.99)["forecast"]["thresholds"]
    assert [row["dropped"] for row in rows] == [1, 1, 1, 1, 1, 1, 0]


def test_drops_by_another_measure_count_at_every_threshold_with_a_warning(tmp_path):
    texts, urls = [words(104), words(104, 8), words(104, 500), words(104, 8)], list("xxxy")
    crawl = write_crawl(tmp_path / "a", texts, url=urls)
    crawlsift.ingest(tmp_path / "lake", crawl, settings={"duplicate_key": "url"})
    result = crawlsift.tune(tmp_path / "lake")
    assert [row["dropped"] for row in result["forecast"]["thresholds"]] == [3, 3, 3, 3, 2, 2]
    assert "drops by key" in result["warnings"][0]


def test_examples_are_printed_as_text(tmp_path):
    texts = [words(100), words(100) + " [red]\x1b[2J", words(100, 30), None]
    crawlsift.ingest(tmp_path / "lake", [write_crawl(tmp_path / "a", texts)], preset="plain")
    out = cli("tune", "--lake", tmp_path / "lake").out
    assert "dropped at 0.979  a a-1 https://site1.example/1\n" in out
    assert "kept at 0.523  a a-2" in out
    assert r"1 word  {+[red]\x1b[2J+}" in out


def test_a_lake_with_no_matches_or_no_documents(tmp_path):
    crawlsift.init(tmp_path / "lake")
    assert "no published documents" in cli("tune", "--lake", tmp_path / "lake").err
    crawlsift.ingest(tmp_path / "lake", [write_crawl(tmp_path / "a", ["", None])])
    rows = crawlsift.tune(tmp_path / "lake")["forecast"]["thresholds"]
    assert {(row["dropped"], row["high"], row["above"], row["below"]) for row in rows} == {
        (0, 0, None, None)
    }


@pytest.mark.parametrize("share", [0.01, 0.2, 0.5, 0.9])
def test_the_interval_holds_the_truth_95_times_of_100(share):
    hits = np.random.default_rng(1).hypergeometric(
        int(5000 * share), int(5000 * (1 - share)), 1000, 4000
    )
    intervals = [share_interval(count, 1000, 5000) for count in hits.tolist()]
    assert 0.93 < np.mean([low <= share <= high for low, high in intervals]) < 0.98
