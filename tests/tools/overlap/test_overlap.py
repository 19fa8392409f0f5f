import json
import shutil
from urllib.parse import urlsplit

import pyarrow.parquet as pq
import pytest
from lakes import cli, decisions, similar_texts, words, write_crawl
from months import FEBRUARY, JANUARY, MARCH, ingest_months

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.lake.sketches import KEYS, read_sketch, sketch_files
from crawlsift.pipeline.publish import overlaps
from crawlsift.sketches.bounds import certain
from crawlsift.sketches.expression import crawls_in, parse

NAMES = ("a", "b", "c")
EXPRESSIONS = ("a", "a & b", "a | b | c", "c - (a | b)", "a & b & c", "b - a & c | a - b")
SMALL = {"sketch_size": 64}


def write_crawls(folder, shards=2):
    for n, name in enumerate(NAMES):
        pages = range(150 * n, 150 * n + 400)
        texts = similar_texts(n, 100) + [words(6, 10_000 + 6 * page) for page in pages[:300]]
        urls = [f"https://Host{page // 3}.example:{80 + page % 2}/{page}" for page in pages]
        write_crawl(folder / name, texts, shards, url=urls)
    return [folder / name for name in NAMES]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlap")
    crawlsift.ingest(folder / "lake", write_crawls(folder), settings=SMALL)
    return folder / "lake"


RANKINGS = {"oldest": {}, "newest": {"order": "newest"}, "b-first": {"priority": "b"}}


@pytest.fixture(scope="module", params=RANKINGS)
def ranked(request, lake, tmp_path_factory):
    """That lake, after an edit of its ranking."""
    copy = shutil.copytree(lake, tmp_path_factory.mktemp("ranked") / "lake")
    crawlsift.ingest(copy, settings=RANKINGS[request.param])
    return copy


def key_sets(lake, key):
    sets = {name: set() for name in NAMES}
    texts = {row["id"]: row["text"] for row in crawlsift.sql(lake, "FROM documents")}
    for row in decisions(lake):
        has_text = row["status"] != "empty"
        keys = {
            "text": has_text and texts[row["id"]],
            "url": row["url"],
            "host": urlsplit(row["url"]).hostname,
            "cluster": has_text and (row["kept_id"] or row["id"]),
        }
        if keys[key]:
            sets[row["crawl"]].add(keys[key])
    return sets


def interval(answer):
    return answer["estimate"], answer["low"], answer["high"]


def test_exact_counts_equal_python_sets_and_estimates_hold_them(lake):
    held, estimated = [], 0
    for key in KEYS:
        sets = key_sets(lake, key)
        for expression in EXPRESSIONS:
            size = len(eval(expression, dict(sets)))
            assert interval(crawlsift.overlap(lake, expression, by=key, exact=True)) == (size,) * 3
            answer = crawlsift.overlap(lake, expression, by=key)
            held.append(answer["low"] <= size <= answer["high"])
            estimated += not answer["exact"]
        counted = crawlsift.overlap(lake, by=key, exact=True)
        assert len(counted["overlap"]) == 6
        for row in counted["overlap"]:
            a, b = sets[row["crawl_a"]], sets[row["crawl_b"]]
            assert (row["size_a"], row["intersection_size"]) == (len(a), len(a & b))
            assert (row["union_size"], row["jaccard"]) == (len(a | b), len(a & b) / len(a | b))
        so_far = set()
        for row, name in zip(counted["novelty"], NAMES, strict=True):
            assert row["new_size"] == len(sets[name] - so_far)
            so_far |= sets[name]
            assert row["running_union"] == len(so_far)
    assert estimated > (len(KEYS) - 1) * (len(EXPRESSIONS) - 1)
    assert sum(held) >= len(held) - 3


@pytest.mark.parametrize("expression", ["a & b", "a & c", "a | c", "a | b | c", "c - a - b"])
def test_clusters_are_counted_exactly_where_their_origins_settle_it(lake, expression):
    size = len(eval(expression, key_sets(lake, "cluster")))
    assert size > 0
    assert interval(crawlsift.overlap(lake, expression, by="cluster")) == (size,) * 3


def test_the_tables_go_by_name_under_any_ranking(lake, ranked):
    held = []
    for key in KEYS:
        stored = crawlsift.overlap(ranked, by=key)
        if key != "cluster":
            assert stored == crawlsift.overlap(lake, by=key)
            continue
        sets, counted = key_sets(ranked, key), crawlsift.overlap(ranked, by=key, exact=True)
        files = sketch_files(Lake.open(ranked).state().published, key)
        sketches = {name: read_sketch(Lake.open(ranked), file) for name, file in files.items()}
        assert stored["crawls"] == counted["crawls"] == list(NAMES)
        for expression in ("a", "b - a", "c - b - a", "a | b", "a | b | c", "a & c", "b & c"):
            answer = crawlsift.overlap(ranked, expression, by=key)
            size, parsed = len(eval(expression, dict(sets))), parse(expression, NAMES)
            low, high = certain(parsed, {name: sketches[name] for name in crawls_in(parsed)})
            assert low <= size <= high
            held.append(answer["low"] <= size <= answer["high"])
        for at, (row, exact) in enumerate(zip(stored["novelty"], counted["novelty"], strict=True)):
            new = sets[NAMES[at]].difference(*map(sets.get, NAMES[:at]))
            assert (row["crawl"], exact["new_size"]) == (NAMES[at], len(new))
            held.append(row["low"] <= len(new) <= row["high"])
    assert held.count(False) <= 1  # of ten 95% intervals


def test_stored_views_equal_the_answers_to_expressions(ranked):
    lake = ranked

    def answer(expression, key):
        return interval(crawlsift.overlap(lake, expression, by=key))

    pairs, novelty = crawlsift.sql(lake, "FROM overlap"), crawlsift.sql(lake, "FROM novelty")
    assert (len(pairs), len(novelty)) == (4 * 6, 4 * 3)
    for row in pairs:
        a, b, key = row["crawl_a"], row["crawl_b"], row["key"]
        assert answer(f"{a} & {b}", key) == (row["intersection_size"], row["low"], row["high"])
        assert answer(f"{a} | {b}", key) == (row["union_size"], row["union_low"], row["union_high"])
    for row in novelty:
        so_far, key = NAMES[: NAMES.index(row["crawl"]) + 1], row["key"]
        assert answer(" - ".join(so_far[::-1]), key) == (row["new_size"], row["low"], row["high"])
        union = row["running_union"], row["running_low"], row["running_high"]
        assert answer(" | ".join(so_far), key) == union
    printed = json.loads(cli("overlap", lake, "--by", "url", "--json").out)
    assert printed["overlap"] == [row for row in pairs if row["key"] == "url"]
    assert printed["novelty"] == [row for row in novelty if row["key"] == "url"]


def stored(lake):
    published = Lake.open(lake).state().published
    views = [published.summaries.files_of(view) for view in ("overlap", "novelty")]
    return [sketch_files(published, key) for key in KEYS], views


def test_any_history_and_any_split_store_the_same_sketches_and_tables(lake, tmp_path):
    a, b, c = write_crawls(tmp_path)
    crawlsift.ingest(tmp_path / "split", write_crawls(tmp_path / "five", 5), settings=SMALL)
    # All but the last key: a cluster is known by the file and row of its kept document.
    assert stored(tmp_path / "split")[0][:-1] == stored(lake)[0][:-1]
    other = tmp_path / "lake"
    crawlsift.ingest(other, c, write_crawl(tmp_path / "aa", [words(9)]))
    crawlsift.ingest(other, a, settings=SMALL)
    crawlsift.remove(other, "aa")
    crawlsift.ingest(other, b)
    assert stored(other) == stored(lake)


def test_a_new_crawl_costs_only_its_own_pairs(lake, tmp_path, monkeypatch):
    copy = shutil.copytree(lake, tmp_path / "lake")
    calls, pair = [], overlaps.pair
    monkeypatch.setattr(overlaps, "pair", lambda *both: calls.append(both) or pair(*both))
    crawlsift.ingest(copy, write_crawl(tmp_path / "d", [words(9)]))
    assert len(calls) == len(KEYS) * len(NAMES)
    assert len(crawlsift.sql(copy, "FROM overlap")) == len(KEYS) * 4 * 3
    before, after = (Lake.open(each).state().published.summaries.overlaps for each in (lake, copy))
    assert after == before | {"d": after["d"]}
    assert pq.read_metadata(copy / after["d"].path).num_rows == len(KEYS) * 2 * len(NAMES)


def test_a_new_crawl_that_wins_costs_only_the_pairs_whose_clusters_it_takes(tmp_path, monkeypatch):
    crawls = [write_crawl(tmp_path / name, [words(9, ord(name) * 9)]) for name in "abcd"]
    crawlsift.ingest(tmp_path / "lake", crawls, settings={"order": "newest"})
    calls, pair = [], overlaps.pair
    monkeypatch.setattr(overlaps, "pair", lambda *both: calls.append(both) or pair(*both))
    crawls.append(write_crawl(tmp_path / "e", [words(9, ord("b") * 9)]))
    crawlsift.ingest(tmp_path / "lake", crawls[-1])
    assert len(calls) == len(KEYS) * 4 + 3
    novelty = crawlsift.overlap(tmp_path / "lake", by="cluster")["novelty"]
    assert [row["new_size"] for row in novelty] == [1, 1, 1, 1, 0]
    # Another ranking with the same decisions, reached by another history.
    crawlsift.ingest(tmp_path / "other", crawls, settings={"priority": "e"})
    assert stored(tmp_path / "other") == stored(tmp_path / "lake")


def test_answers_need_only_the_sketches(lake, tmp_path):
    copy = shutil.copytree(lake, tmp_path / "lake")
    gone = [
        path for path in (copy / "data").iterdir() if path.name not in ("sketches", "summaries")
    ]
    assert len(gone) >= 4
    for path in gone:
        shutil.rmtree(path)
    for expression in ("* - b", None):
        assert crawlsift.overlap(copy, expression) == crawlsift.overlap(lake, expression)
    assert "missing or damaged" in cli("overlap", copy, "a", "--exact").err


@pytest.mark.parametrize("which", ["text", "cluster", "table"])
def test_a_damaged_sketch_or_table_is_named_and_made_again(lake, tmp_path, which):
    copy = shutil.copytree(lake, tmp_path / "lake")
    published = Lake.open(copy).state().published
    is_table = which == "table"
    blob = (published.summaries.overlaps if is_table else sketch_files(published, which))["b"]
    data = bytearray((copy / blob.path).read_bytes())
    data[500] ^= 0xFF
    (copy / blob.path).write_bytes(data)
    ran = cli("overlap", copy, *([] if is_table else ["a & b", "--by", which]))
    assert (ran.code, blob.path in ran.err) == (1, True)
    crawlsift.ingest(copy)
    assert (copy / blob.path).read_bytes() == (lake / blob.path).read_bytes()
    assert stored(copy) == stored(lake)


def test_three_hosts_over_two_shards_are_three(tmp_path):
    urls = ["http://a.org/", "http://B.org:81/1", "https://user@b.org/2", "//c.org"]
    crawl = write_crawl(tmp_path / "a", list("wxyz"), shards=2, url=urls)
    crawlsift.ingest(tmp_path / "lake", crawl)
    assert interval(crawlsift.overlap(tmp_path / "lake", "a", by="host")) == (3, 3, 3)


def test_text_is_counted_as_normalized(months):
    assert crawlsift.overlap(months, f"{JANUARY} & {MARCH}")["estimate"] == 1
    assert crawlsift.overlap(months, f"{JANUARY} & {FEBRUARY}")["estimate"] == 0
    assert crawlsift.overlap(months, f"{JANUARY} & {FEBRUARY}", by="cluster")["estimate"] == 1


def test_a_missing_key_is_not_counted_as_none(tmp_path):
    lake = ingest_months(tmp_path, [JANUARY, MARCH], settings={"scope": "crawl"})
    (tmp_path / "bare.jsonl").write_text('{"text": "no address"}\n')
    crawlsift.ingest(lake, tmp_path / "bare.jsonl", write_crawl(tmp_path / "none", []))
    for options in ([], ["--exact"]):
        ran = cli("overlap", lake, f"{JANUARY} & bare", "--by", "url", *options)
        assert ran.code == 2
        assert "url is missing from bare" in ran.err
        assert "host is missing from bare" in cli("overlap", lake, "--by", "host", *options).out
        assert 'scope = "crawl"' in cli("overlap", lake, "--by", "cluster", *options).out
    assert "near" not in cli("overlap", lake).out + cli("overlap", lake, "bare").out
    assert crawlsift.overlap(lake, "none", by="url")["estimate"] == 0
    assert crawlsift.sql(lake, "SELECT key FROM novelty WHERE crawl = 'bare'") == [{"key": "text"}]
    with pytest.raises(crawlsift.UsageError, match="url is missing from bare"):
        crawlsift.sql(lake, "FROM union_size(['bare'], key := 'url')")


def test_the_command_labels_estimates_and_points_at_mistakes(lake, months):
    assert cli("overlap", months, "2026-*", "--by", "host").out == "3 hosts (exact)\n"
    answer = crawlsift.overlap(lake, "a & b", by="url")
    assert cli("overlap", lake, "a & b", "--by", "url").out == (
        "about {} URLs (95% interval: {} to {})\n".format(*interval(answer))
    )
    assert cli("overlap", lake, "a - a").out.startswith("0 to ")
    assert "±" in cli("overlap", lake).out
    rows = [line.split() for line in cli("overlap", months, "--by", "url").out.splitlines()]
    assert [JANUARY, "4", "(100.0%)", "2", "(50.0%)", "1", "(25.0%)"] in rows
    assert [MARCH, "3", "2", "(66.7%)", "7"] in rows
    ran = cli("overlap", lake, "a & d")
    assert (ran.code, ran.err.splitlines()[1:]) == (
        2,
        ["  a & d", "      ^", "The crawls are: a, b, c"],
    )
    assert "text, url, host or cluster" in cli("overlap", lake, "--by", "title").err


def test_near_duplicates_are_printed_beside_equal_texts(months):
    assert cli("overlap", months, f"{JANUARY} & {FEBRUARY}").out == (
        "0 distinct texts (exact)\nUp to near-duplicates: 1 cluster (exact)\n"
    )
    for options in ([], ["--exact"]):
        out = cli("overlap", months, *options).out
        assert [line.split()[1:] for line in out.splitlines() if line.startswith(FEBRUARY)] == [
            ["0", "(0.0%)", "2", "(100.0%)", "0", "(0.0%)"],
            ["1", "(50.0%)", "2", "(100.0%)", "1", "(50.0%)"],
            ["2", "2", "(100.0%)", "5", "1", "(50.0%)"],
        ]


def test_many_crawls_are_printed_as_their_closest_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr("crawlsift.cli.commands.overlap._LONGEST_LIST", 7)
    own = {f"c{n:02d}": [words(50, 100 * n)] for n in range(9)}
    own["c03"].append(words(52, 700))
    own["c05"] += [*own["c08"], "oak", "elm"]
    own["c08"].append("ash")
    crawlsift.ingest(tmp_path / "lake", [write_crawl(tmp_path / n, own[n]) for n in own])
    lines = cli("overlap", tmp_path / "lake").out.splitlines()
    assert lines[0].startswith("The 2 of 36 pairs")
    assert [line.split() for line in lines[4:7]] == [
        ["c07", "c03", "0", "(0.0%)", "1", "(100.0%)"],
        ["c08", "c05", "1", "(50.0%)", "1", "(50.0%)"],
        [],
    ]
    assert [line[:3] for line in lines[11:-2]] == list(own)[2:]
    every = cli("overlap", tmp_path / "lake", "--all").out
    assert every.count("(100.0%)") == 2 * 9 + 1 + 8 + 7  # diagonals, c07 in c03, and novelty


def test_an_empty_lake_has_no_overlap(tmp_path):
    crawlsift.init(tmp_path / "lake")
    assert cli("overlap", tmp_path / "lake", "--exact").out == "No crawl is published yet.\n"
    assert "no crawls yet" in cli("overlap", tmp_path / "lake", "a").err
