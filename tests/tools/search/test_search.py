"""Search against brute force over Python sets."""

import io
import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import oracle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import cli, decisions, similar_texts, words, write_crawl

import crawlsift
from crawlsift.presets import PRESETS
from crawlsift.settings import Settings, with_preset
from crawlsift.text import reference
from crawlsift.tools.search import index as search_index
from crawlsift.tools.search import searchable

CRAWLS = {"a": similar_texts(1, 150), "b": similar_texts(2, 150)}
TEXTS = {f"{name}-{n}": text for name, texts in CRAWLS.items() for n, text in enumerate(texts)}
QUERIES = [words(100 + n, 1000 * (n % 8) + 5 * n) for n in range(16)]


def lake_of(folder, texts, **options):
    crawlsift.ingest(folder / "lake", write_crawl(folder / "a", texts), **options)
    return folder / "lake"


def scores(hits, name="jaccard"):
    return [(hit["id"], hit[name]) for hit in hits]


def best_first(scored):
    return sorted((pair for pair in scored if pair[1]), key=lambda pair: -pair[1])


def signed(text_options=reference.DEFAULT):
    return {k: reference.signature(t, text_options) for k, t in TEXTS.items() if t and t.strip()}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    write_crawl(folder / "a", CRAWLS["a"], shards=3, Title=[f"t{n}" for n in range(150)])
    write_crawl(folder / "b", CRAWLS["b"], shards=2, status=[200] * 150, estimate=[0.5] * 150)
    crawlsift.ingest(folder / "lake", folder / "a", folder / "b")
    return folder / "lake"


def test_exact_hits_are_those_of_brute_force(lake):
    for query in QUERIES:
        expected = best_first((k, oracle.jaccard(query, t)) for k, t in TEXTS.items() if t)
        assert scores(crawlsift.search(lake, query)) == expected[:10]


@pytest.mark.parametrize("threshold", [0.001, 0.7, 1])
def test_a_threshold_gives_all_that_brute_force_finds(lake, monkeypatch, threshold):
    monkeypatch.setattr(search_index, "_MOST_TEXTS", 64)
    monkeypatch.setattr(searchable, "_recent", {})
    queries = [*QUERIES[:4], "", *filter(None, CRAWLS["b"][:6]), words(100, 50_000)]
    hits = crawlsift.search(lake, queries, threshold=threshold)
    expected = [
        (at, name, score)
        for at, query in enumerate(queries)
        for name, score in best_first((k, oracle.jaccard(query, t)) for k, t in TEXTS.items() if t)
        if score >= threshold and query
    ]
    assert [(hit["query"], hit["id"], hit["jaccard"]) for hit in hits] == expected != []


def test_a_threshold_is_met_exactly_in_a_crowd_and_takes_no_limit(tmp_path):
    crowd = [f"{words(96)} {words(8, 1000 + 8 * n)}" for n in range(700)]
    lake = lake_of(tmp_path, crowd)
    assert len(crawlsift.search(lake, crowd[0], threshold=92 / 108)) == 700
    assert scores(crawlsift.search(lake, crowd[0], threshold=0.852)) == [("a-0", 1)]
    assert "similarity of 0.9 or more" in cli("search", lake, words(104), "--threshold", 0.9).out
    for wrong in (["0"], ["70"], ["nan"], ["0.7", "--limit", 3], ["0.7", "--refine", "none"]):
        ran = cli("search", lake, "oak", "--threshold", *wrong)
        assert (ran.code, "threshold" in ran.err) == (2, True)


def test_among_equal_hits_the_winner_comes_first_under_any_ranking(tmp_path):
    crawls = [write_crawl(tmp_path / name, [words(9, ord(name) * 9), words(50)]) for name in "abc"]
    for settings, ranked in ({"order": "newest"}, "cba"), ({"priority": "b"}, "bca"):
        crawlsift.ingest(tmp_path / "lake", crawls, settings=settings)
        hits = crawlsift.search(tmp_path / "lake", words(50))
        assert [(hit["crawl"], hit["row"], hit["kept_crawl"]) for hit in hits] == [
            (name, 1, None if name == ranked[0] else ranked[0]) for name in ranked
        ]
        assert scores(crawlsift.search(tmp_path / "lake", words(50), threshold=1)) == scores(hits)


def test_signature_hits_are_those_with_the_most_equal_minima(lake):
    signatures = signed()
    for query in QUERIES:
        own = reference.signature(query)
        shares = {k: sum(map(int.__eq__, own, s)) / 128 for k, s in signatures.items()}
        hits = scores(crawlsift.search(lake, query, refine="signature"), "estimate")
        assert [share for _, share in hits] == [s for _, s in best_first(shares.items())[:10]]
        assert all(shares[name] == share for name, share in hits)


def test_unrefined_hits_share_a_band_unless_too_few_do(lake):
    signatures, widened = signed(), 0
    for query in QUERIES:
        own = reference.signature(query)
        bands = [slice(6 * band, 6 * band + 6) for band in range(21)]
        sharing = {k for k, s in signatures.items() if any(own[b] == s[b] for b in bands)}
        found = {hit["id"] for hit in crawlsift.search(lake, query, refine="none")}
        assert len(found) == 10
        assert found <= sharing if len({TEXTS[k] for k in sharing}) >= 10 else found >= sharing
        widened += not found <= sharing
    assert 0 < widened < len(QUERIES)


def test_a_hit_has_its_decision_and_witness(lake):
    by_id = {row["id"]: row for row in decisions(lake)}
    hits = crawlsift.search(lake, QUERIES, limit=40)
    assert {hit["status"] for hit in hits} == {"kept", "exact", "near"}
    for hit in hits:
        row = by_id[hit["id"]]
        assert hit["kept_jaccard"] == row["jaccard"]
        assert all(hit[name] == row[name] for name in hit.keys() & row.keys() - {"jaccard"})


def test_a_hit_says_which_measure_dropped_it(tmp_path):
    crawl = write_crawl(tmp_path / "a", [words(50), words(50, 500)], url=["u", "u"], score=[7, 8])
    crawlsift.ingest(tmp_path / "lake", crawl, settings={"duplicate_key": "url"})
    (hit,) = crawlsift.search(tmp_path / "lake", words(50, 500), columns="score")
    wanted = {"score": 8, "kept_jaccard": 0, "kept_measure": "key", "kept_score": 1}
    assert wanted.items() <= hit.items()
    shown = cli("search", tmp_path / "lake", words(50, 500)).out.splitlines()[-1]
    assert shown.split() == ["1.000", "a", "a-1", "near", "a", "a-0", "key", "u"]


def test_no_score_misleads(tmp_path):
    lake = lake_of(tmp_path, [words(104), words(104, 8), words(104, 5000)])
    assert scores(crawlsift.search(lake, words(104))) == [("a-0", 1), ("a-1", 92 / 108)]
    for refine in ("signature", "none"):
        same, near = crawlsift.search(lake, words(104), refine=refine)
        assert "jaccard" not in same
        assert same["estimate"] == 1
        assert 0.75 < near["estimate"] < 0.95
        shown = cli("search", lake, words(104), "--refine", refine).out
        assert "estimate" in shown and "~1.000" in shown and "jaccard" not in shown
    shown = cli("search", lake, words(104)).out.splitlines()
    assert shown[-1].split()[:6] == ["0.852", "a", "a-1", "near", "a", "a-0"]
    assert crawlsift.search(lake, words(104, 9000)) == []
    assert "No similar document" in cli("search", lake, "oak").out


def test_copies_cannot_fill_the_pool(tmp_path):
    """The copied text has the better signature, and the other the better Jaccard."""
    query = words(104)
    own = reference.signature(query)
    pairs = ((words(104 - n), words(103 - n, n + 1)) for n in range(5, 40))
    better, copied = next(
        (x, y)
        for x, y in pairs
        if sum(map(int.__eq__, own, reference.signature(x)))
        < sum(map(int.__eq__, own, reference.signature(y)))
    )
    lake = lake_of(tmp_path, [copied, copied.upper()] * 1000 + [better])
    found = {k: crawlsift.search(lake, query, limit=1, refine_k=k)[0]["id"] for k in (1, 2)}
    assert found == {1: "a-0", 2: "a-2000"}
    hits = crawlsift.search(lake, query, limit=3, refine_k=1)
    assert [hit["id"] for hit in hits] == ["a-2000", "a-0", "a-1"]


def test_a_page_is_found_in_a_crowd_that_signatures_cannot_tell_apart(tmp_path):
    pages = [f"{words(1500)} {words(3, 10_000 + 3 * n)}" for n in range(300)]
    lake = lake_of(tmp_path, pages)
    queries = [page.replace("w700 ", "other ") for page in pages[-20:]]
    wanted = [f"a-{n}" for n in range(280, 300)]
    assert [hit["id"] for hit in crawlsift.search(lake, queries, limit=1)] == wanted
    assert [hit["id"] for hit in crawlsift.search(lake, queries, limit=1, refine_k=50)] != wanted
    for refine in ("signature", "none"):
        assert crawlsift.search(lake, pages[-1], refine=refine, limit=1)[0]["id"] == "a-299"


_WITHOUT_A_MODEL = [name for name, values in PRESETS.items() if "embedding" not in values]


@pytest.mark.parametrize(
    "options",
    [
        *({"preset": preset} for preset in _WITHOUT_A_MODEL),
        {"settings": {"weights": "count", "hash_function": "sha1", "seed": 7, "keep": "longest"}},
    ],
    ids=[*_WITHOUT_A_MODEL, "others"],
)
def test_the_lakes_settings_are_honoured(tmp_path, options):
    chance = random.Random(3)
    texts = [f"{words(60, 100 * n)}, {words(20, 100 * n)}" for n in range(12)]
    crawls = [write_crawl(tmp_path / name, texts[at::2]) for at, name in enumerate("ab")]
    crawlsift.ingest(tmp_path / "lake", crawls, **options)
    text_options = (
        Settings().changed(with_preset(options.get("preset"), options.get("settings"))).text_options
    )
    for n, text in enumerate(texts):
        query = text.replace(f"w{100 * n + chance.randrange(60)}", "Other", 1)
        name = f"{'ab'[n % 2]}-{n // 2}"
        exact = reference.jaccard(query, text, text_options)
        assert scores(crawlsift.search(tmp_path / "lake", query, limit=1)) == [(name, exact)]
        assert crawlsift.search(tmp_path / "lake", query, refine="none")[0]["id"] == name


def test_a_lake_over_the_budget_streams_to_the_same_hits(lake, monkeypatch):
    ways = [{"refine": refine} for refine in ("exact", "signature", "none")]
    ways.append({"limit": 3, "refine_k": 4})
    expected = [crawlsift.search(lake, QUERIES, **way) for way in ways]
    monkeypatch.setattr(search_index, "_BLOCK_MINIMA", 128 * 37)
    monkeypatch.setattr(searchable, "_DECISIONS_AT_ONCE", 41)
    for budget in (0, 60_000):
        monkeypatch.setattr(searchable, "BUDGET_BYTES", budget)
        monkeypatch.setattr(searchable, "_recent", {})
        assert [crawlsift.search(lake, QUERIES, **way) for way in ways] == expected
        held = searchable.searchable(lake)._held.values()
        assert budget / 2 <= sum(getattr(part, "nbytes", 0) for part in held) <= budget


def test_hits_stay_the_same_while_threads_build_the_index(lake, monkeypatch):
    monkeypatch.setattr(searchable, "_recent", {})
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: crawlsift.search(lake, QUERIES), range(16)))
    state = searchable.searchable(lake)
    assert [block._sorted_places for block in state.blocks(state.readings([])[0].docs)] == [128] * 2
    assert all(run == runs[0] for run in runs)


def test_each_publishing_is_seen_and_an_unapplied_setting_is_not(tmp_path):
    lake = tmp_path / "lake"
    crawlsift.init(lake)
    assert crawlsift.search(lake, words(50)) == []
    crawlsift.ingest(lake, write_crawl(tmp_path / "b", [words(50)]))
    assert scores(crawlsift.search(lake, words(50)), "status") == [("b-0", "kept")]
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", [None, words(50)]))
    crawlsift.init(lake, settings={"shingle_size": 2})
    assert scores(crawlsift.search(lake, words(50)), "status") == [
        ("a-1", "kept"),
        ("b-0", "exact"),
    ]


def test_a_plug_in_cuts_the_query_too_but_only_in_the_lakes_version(tmp_path, monkeypatch):
    package = SimpleNamespace(name="cutter", version="1")
    point = SimpleNamespace(dist=package, load=lambda: lambda text: text.split("x"))
    monkeypatch.setattr("crawlsift.text.options._entry_point", lambda name: point)
    lake = lake_of(tmp_path, ["axbxc"], settings={"analyzer": "at-x", "shingle_size": 1})
    assert scores(crawlsift.search(lake, "cxaxd")) == [("a-0", 0.5)]
    package.version = "2"
    monkeypatch.setattr(searchable, "_recent", {})
    with pytest.raises(crawlsift.CrawlsiftError, match="cutter 1, and this machine has cutter 2"):
        crawlsift.search(lake, "cxaxd")


def test_the_user_picks_columns(lake):
    picked = ["TEXT", "title,source_status", "source_estimate", "id"]
    hits = crawlsift.search(lake, QUERIES[0], limit=40, columns=picked)
    assert {hit["crawl"] for hit in hits} == {"a", "b"}
    for hit in hits:
        own = (f"t{hit['id'][2:]}", None, None) if hit["crawl"] == "a" else (None, 200, 0.5)
        assert (hit["Title"], hit["source_status"], hit["source_estimate"]) == own
        assert hit["text"] == TEXTS[hit["id"]]
        assert "url" not in hit


def test_columns_of_any_type_can_be_shown(tmp_path):
    columns = {
        "seen": pa.array([1, 10**18 + 1], pa.timestamp("ns")),
        "view": pa.array(["x", "\x1b[2J[red]y"], pa.string_view()),
        "meta": [{"n": 1}, {"n": 2}],
    }
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "a", ["elm", "oak"], **columns))
    shown = cli("search", tmp_path / "lake", "oak", "--columns", "seen,view,meta").out
    assert (
        "2001-09-09T01:46:40.000000001" in shown
        and r"\x1b[2J[red]y" in shown
        and "{'n': 2}" in shown
    )


@pytest.mark.parametrize("name", ["q.txt", "q.jsonl", "q.csv", "q.parquet"])
def test_a_file_of_queries_gives_the_hits_of_each(lake, tmp_path, name):
    path, queries = tmp_path / name, [QUERIES[0], " ", QUERIES[1]]
    names = [f"q.txt#{n}" if name == "q.txt" else f"00{n}" for n in range(3)]
    rows = [{"id": n, "question": text} for n, text in zip(names, queries, strict=True)]
    contents = {
        "q.txt": queries,
        "q.jsonl": map(json.dumps, rows),
        "q.csv": ["id;question", *(";".join(row.values()) for row in rows)],
    }
    if name in contents:
        path.write_text("\r\n".join(contents[name]), "utf-8-sig", newline="")
    else:
        pq.write_table(pa.Table.from_pylist(rows), path)
    expected = [
        {"query": names[n], **hit} for n in (0, 2) for hit in crawlsift.search(lake, queries[n])
    ]
    assert json.loads(cli("search", lake, "--queries", path, "--json").out) == expected


def test_a_text_comes_from_standard_input(lake, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(QUERIES[0].encode("utf-8-sig"))))
    assert json.loads(cli("search", lake, "-", "--json").out) == crawlsift.search(lake, QUERIES[0])


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ([], 2, "either a text"),
        (["oak", "--queries", "q.txt"], 2, "either a text"),
        ([" "], 2, "blank"),
        (["caf\udce9"], 2, "not UTF-8"),
        (["oak", "--limit", "0"], 2, "limit is 0"),
        (["oak", "--refine-k", "0"], 2, "refine_k is 0"),
        (["oak", "--refine", "best"], 2, "exact, signature or none"),
        (["oak", "--column", "titel"], 2, "title"),
        (["oak", "--text-column", "text"], 2, "use --column"),
        (["--queries", "missing.txt"], 1, "missing.txt matches no file"),
    ],
)
def test_wrong_use_is_explained(lake, arguments, code, cause):
    ran = cli("search", lake, *arguments)
    assert (ran.code, ran.out) == (code, "")
    assert cause in ran.err


def test_a_limit_beyond_the_lake_gives_all_hits(lake):
    hits = crawlsift.search(lake, QUERIES[0], limit=10**30)
    assert len(hits) == sum(oracle.jaccard(QUERIES[0], t) > 0 for t in TEXTS.values() if t)
