"""Rows with the same value in a column are duplicates, within the one greedy walk."""

import itertools
import random
from datetime import UTC, datetime

import oracle
import pair_rule
import pyarrow as pa
import pytest
import rule
from forging import forge_decisions
from lakes import cli, decisions, outcomes, similar_texts, words, write_crawl

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.measures.key import Key
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.pipeline.update import bring_up_to_date
from crawlsift.runner.context import Context
from crawlsift.settings import Settings

BY_URL = {"duplicate_key": "url"}


def walk(rows, edition):
    """By brute force, over (id, text, key) in rank order: each one's status, witness, measure."""
    found, kept, every = {}, [], []
    for name, text, key in rows:
        matches = itertools.chain(
            (("exact", n, "jaccard") for n, t, _ in kept if t == text),
            (
                ("near", n, "key")
                for n, _, k in (every if edition > 1 else kept)
                if key and k == key
            ),
            (("near", n, "jaccard") for n, t, _ in kept if oracle.jaccard(t, text) >= 0.8),
        )
        is_blank = not (text or "").strip()
        found[name] = ("empty", None, None) if is_blank else next(matches, ("kept", None, None))
        if found[name][0] == "kept":
            kept.append((name, text, key))
        every += [(name, text, key)] * (not is_blank)
    return found


def measured(lake):
    return {r["id"]: (r["status"], r["kept_id"], r["measure"]) for r in decisions(lake)}


@pytest.mark.parametrize("more", [{"order": "newest"}, {"keep": "longest"}], ids=str)
@pytest.mark.parametrize("edition", [1, 2])
def test_it_equals_brute_force_in_any_order_and_any_tasks(tmp_path, in_many_tasks, more, edition):
    chance, pool = random.Random(1), similar_texts(1, 90, families=25)
    rows = {
        name: [
            (f"{name}-{n}", chance.choice(pool), chance.choice([None, "", *map(str, range(40))]))
            for n in range(60)
        ]
        for name in "abc"
    }
    folders = [
        write_crawl(tmp_path / name, [r[1] for r in own], 2, url=[r[2] for r in own])
        for name, own in rows.items()
    ]
    settings, lake = BY_URL | oracle.SURE_BANDING | more | {"edition": edition}, tmp_path / "lake"
    for at in (1, 2, 0):
        crawlsift.ingest(lake, folders[at], settings=settings)

    ranked = [rows[name] for name in Settings().changed(more).ranking(rows)]
    for own in ranked if "keep" in more else ():
        own.sort(key=lambda row: -len(row[1] or ""))
    for own in ranked if "order" in more and edition > 1 else ():
        own.reverse()
    assert measured(lake) == walk((row for own in ranked for row in own), edition)
    assert crawlsift.check(lake, all=True)["faults"] == []
    assert len({(s, m) for s, _, m in measured(lake).values()}) == 5
    assert decisions(in_many_tasks(folders, settings, 25)) == decisions(lake)
    texts = {name: text for own in ranked for name, text, _ in own}
    for drop in (row for row in decisions(lake) if row["kept_id"]):
        assert drop["jaccard"] == oracle.jaccard(texts[drop["id"]], texts[drop["kept_id"]])
        assert drop["score"] == (1 if drop["measure"] == "key" else drop["jaccard"])
    assert crawlsift.check(lake, all=True)["faults"] == []


def test_crowded_keys_and_copies_follow_the_rule(tmp_path, in_many_tasks):
    first = [(words(20, 100 * n), f"u{n}") for n in range(1, 140)]
    rows = first + [(words(20), url) for _, url in first] + [(words(20), "")] * 140
    rows += [(words(20), "last")] * 2 + [(words(20, 100 * n), "many") for n in range(200, 500)]
    rows[300:300] = [(words(20, 50), "u1")]
    crawl = write_crawl(tmp_path / "a", [r[0] for r in rows], url=[r[1] for r in rows])
    lake = in_many_tasks([crawl], BY_URL, 300)

    signed = {r["id"]: r["signature"] for r in crawlsift.sql(lake, "FROM signatures")}
    ranked = [[(f"a-{n}", text) for n, (text, _) in enumerate(rows)]]
    keys = {f"a-{n}": url for n, (_, url) in enumerate(rows)}
    assert outcomes(lake) == rule.decide(ranked, signed, 21, 6, key_of=keys)
    assert crawlsift.check(lake, all=True)["faults"] == []


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folder, (x, y, z) = tmp_path_factory.mktemp("versions"), (words(30, n) for n in (0, 20, 500))
    write_crawl(folder / "jan", [y, y, z, y], url=["home", "mirror", "gone", "home"])
    write_crawl(folder / "mar", [x], url=["home"])
    settings = BY_URL | {"order": "newest"}
    crawlsift.ingest(folder / "lake", folder / "jan", folder / "mar", settings=settings)
    return folder / "lake"


def test_the_latest_version_wins_and_a_copy_of_an_older_one_has_its_own_outcome(versions):
    assert measured(versions) == {
        "mar-0": ("kept", None, None),
        "jan-3": ("near", "mar-0", "key"),
        "jan-2": ("kept", None, None),
        "jan-1": ("kept", None, None),
        "jan-0": ("exact", "jan-1", "jaccard"),
    }
    (drop,) = crawlsift.explain(versions, "jan", "jan-3")
    assert (drop["score"], drop["jaccard"], drop["verified"]) == (1, 6 / 46, True)
    assert "the same url: home (Jaccard 0.130)" in cli("explain", versions, "jan", "jan-3").out
    (kept,) = crawlsift.explain(versions, "mar", "mar-0")
    assert [row["crawl"] for row in kept["copies_by_crawl"]] == ["mar", "jan"]
    assert "measure" in cli("explain", versions, "mar", "mar-0").out


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("score = 0.5", "under the threshold"),
        ("measure = 'containment'", "a measure that is not on"),
        ("kept_row = 1, kept_id = 'a-1', kept_url = 'other'", "do not bear out"),
        ("jaccard = 0.5", "do not bear out"),
    ],
)
def test_check_recomputes_a_drop_by_key(tmp_path, change, problem):
    write_crawl(tmp_path / "a", ["oak", "elm"], url=["home", "other"])
    write_crawl(tmp_path / "b", ["ash"], url=["home"])
    crawlsift.ingest(tmp_path / "lake", tmp_path / "a", tmp_path / "b", settings=BY_URL)
    forge_decisions(tmp_path / "lake", f"UPDATE d SET {change}")
    (error,) = crawlsift.check(tmp_path / "lake")["faults"]
    assert problem in error["problem"]


def test_a_changed_value_decides_later_crawls_again(tmp_path):
    lake = tmp_path / "lake"
    early = write_crawl(tmp_path / "a", ["oak"], doi=[7])
    late = write_crawl(tmp_path / "b", ["elm", "ash"], DOI=["8", "7"])
    lacking = write_crawl(tmp_path / "c", ["fir", "yew"])
    crawlsift.ingest(lake, early, late, lacking, settings={"duplicate_key": "Doi"})
    assert {n for n, (_, witness) in outcomes(lake).items() if witness} == {"b-1"}
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", ["oak"], doi=[8.0]))
    assert {n for n, (_, witness) in outcomes(lake).items() if witness} == {"b-0"}
    with pytest.raises(crawlsift.UsageError, match=r"duplicate_key names dio.*doi"):
        crawlsift.ingest(lake, settings={"duplicate_key": "dio"})
    assert crawlsift.ingest(lake, settings={"duplicate_key": ""})["signed"] == {}
    assert not any(witness for _, witness in outcomes(lake).values())


def test_documents_that_a_late_crawl_leaves_alone_are_still_found(tmp_path):
    lake = tmp_path / "lake"
    crawlsift.ingest(lake, write_crawl(tmp_path / "b", ["oak", "elm", "ash"]), settings=BY_URL)
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", ["elm"], url=["elsewhere"]))
    crawlsift.ingest(lake, write_crawl(tmp_path / "c", ["fir", "yew", "box"]))
    drops = {name: witness for name, (_, witness) in outcomes(lake).items() if witness}
    assert drops == {"b-1": "a-0", "c-0": "b-0", "c-1": "b-1", "c-2": "b-2"}


def test_a_folder_gives_the_key_of_packed_shards(tmp_path):
    for n in range(70):
        folder = tmp_path / "a" / f"book={n % 7}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{n:02}.jsonl").write_text(f'{{"id": "{n}", "text": "{words(9, 9 * n)}"}}\n')
    crawlsift.ingest(tmp_path / "lake", tmp_path / "a", settings={"duplicate_key": "book"})
    assert outcomes(tmp_path / "lake") == {
        str(n): ("kept", None) if n < 7 else ("near", str(n % 7)) for n in range(70)
    }
    assert len(list((tmp_path / "lake/data/features").iterdir())) == 1
    assert crawlsift.check(tmp_path / "lake", all=True)["faults"] == []


NOON = datetime(2026, 1, 1, 12, 0, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    ("columns", "spelled"),
    [
        ([[7], [7.0], ["7"], [b"7"], pa.array(["7"]).dictionary_encode()], b"7"),
        ([[10**15], [1e15]], b"1000000000000000"),
        ([[0.5]], b"0.5"),
        ([pa.array([NOON], pa.timestamp(u, "CET")) for u in ("s", "ns")], b"2026-01-01 12:00:10"),
        ([[{"b": [1], "a": None}], [{"a": None, "b": [1]}]], b'{"a": null, "b": [1]}'),
        ([[None], [""], [float("nan")], pa.array([None], pa.list_(pa.int8()))], None),
    ],
)
def test_a_value_is_the_same_whatever_its_type(columns, spelled):
    for column in columns:
        assert Key(Settings()).values(pa.table({"key": column})).to_pylist() == [spelled]


@pytest.mark.parametrize("partition_documents", [None, 150])
def test_no_copy_is_missed_in_a_crowd_whose_first_members_go_by_their_keys(
    tmp_path, partition_documents
):
    urls = [f"https://a.example/{n}" for n in range(900)]
    texts = [words(9, 10 * n) for n in range(200)] + ["gone"] * 900 + ["back", "gone", "back"]
    urls = urls[:200] + urls + [urls[800], urls[5], "https://b.example/"]
    source = write_crawl(tmp_path / "a", texts, url=urls)
    lake = Lake.create(tmp_path / "lake", {"duplicate_key": "url"})
    run = Context(lake, partition_documents=partition_documents)
    bring_up_to_date(run, [Request("a", str(source))])
    pages = [pair_rule.Page(f"a-{n}", t, "", urls[n], set(), t) for n, t in enumerate(texts)]
    assert outcomes(tmp_path / "lake") == pair_rule.decide(
        pages, lake.settings().model_dump(), None
    )
    assert crawlsift.check(tmp_path / "lake", all=True)["faults"] == []


@pytest.mark.parametrize(
    "missing", ["NA", " n/a", "NULL", "null", "\\N", "None", "NaN", "#N/A", " "]
)
def test_a_missing_value_joins_nothing_however_it_is_spelt(missing):
    table = pa.table(
        {"text": ["oak", "elm", "ash", "fir"], "doi": [missing, missing, "nab", "nab"]}
    )
    found = crawlsift.dedupe(table, settings={"duplicate_key": "doi"}, annotate=True)
    assert found["kept_row"].to_pylist() == [None, None, None, 2]


@pytest.mark.parametrize("statuses", [{"http_status": [503, 200]}, {"status": ["503", "200 OK"]}])
def test_an_error_page_displaces_no_good_version(tmp_path, statuses):
    write_crawl(tmp_path / "crawl-2", ["oak", "elm"])
    write_crawl(tmp_path / "crawl-10", ["Service unavailable", "ash"], **statuses)
    sources, settings = sorted(tmp_path.iterdir()), BY_URL | {"order": "newest"}
    crawlsift.ingest(tmp_path / "lake", sources, settings=settings)
    drops = {name: witness for name, (_, witness) in outcomes(tmp_path / "lake").items() if witness}
    assert drops == {"crawl-2-1": "crawl-10-1"}


def test_within_a_crawl_the_latest_date_wins_and_then_the_last_row():
    dates = ["2026-03-01T10:00:00+02:00", "2026-03-01T09:00:00Z", "2026-01-01", None, "never"]
    table = pa.table({"text": list("abcde"), "url": list("xxxyy"), "date": dates})
    found = crawlsift.dedupe(table, settings=BY_URL | {"order": "newest"}, annotate=True)
    assert found["kept_row"].to_pylist() == [1, None, 1, 4, None]


@pytest.mark.parametrize("order", [("jan", "mar"), ("mar", "jan")])
def test_older_versions_stay_away_when_the_latest_is_dropped_for_another_page(tmp_path, order):
    write_crawl(tmp_path / "jan", [words(50, 1000)], url=["home"])
    write_crawl(tmp_path / "mar", [words(200), words(200, 2)], url=["home", "mirror"])
    for name in order:
        crawlsift.ingest(tmp_path / "lake", tmp_path / name, settings=BY_URL | {"order": "newest"})
    assert measured(tmp_path / "lake") == {
        "mar-1": ("kept", None, None),
        "mar-0": ("near", "mar-1", "jaccard"),
        "jan-0": ("near", "mar-0", "key"),
    }
    assert crawlsift.check(tmp_path / "lake", all=True)["faults"] == []
    assert "the same url" in cli("explain", tmp_path / "lake", "jan", "jan-0").out
    crawlsift.report(tmp_path / "lake", tmp_path / "report.html")
