"""Errors that users of other deduplication tools have met, under the default settings."""

import re
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest
from lakes import decisions, outcomes, similar_texts, words, write_crawl

import crawlsift


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


@pytest.fixture
def sift(tmp_path, lake):
    """Each text's status and its witness's position, once the export is seen to agree."""

    def run(texts, **options):
        crawlsift.ingest(lake, write_crawl(tmp_path / "a", texts), **options)
        rows = decisions(lake)
        kept = [text for text, row in zip(texts, rows, strict=True) if row["status"] == "kept"]
        assert exported(lake, tmp_path / "out", "text") == kept
        return [(row["status"], row["kept_row"]) for row in rows]

    return run


def exported(lake, out, column):
    crawlsift.export(lake, out)
    tables = (pq.ParquetFile(path).read() for path in sorted(out.rglob("*.parquet")))
    return [value for table in tables for value in table[column].to_pylist()]


KEPT = ("kept", None)


def test_matches_are_not_chained(sift):
    found = sift([words(104, 8 * n) for n in range(20)])
    assert found == [("near", n - 1) if n % 2 else KEPT for n in range(20)]


@pytest.mark.parametrize(("shift", "outcome"), [(10, ("near", 0)), (11, KEPT)])
def test_the_threshold_is_exact(sift, lake, shift, outcome):
    assert sift([words(94, 100), words(94, 100 + shift)]) == [KEPT, outcome]
    assert decisions(lake)[1]["jaccard"] == (0.8 if shift == 10 else None)


def test_digits_count_but_case_and_spacing_do_not(sift):
    one, other = (" | ".join(f"Item price {first + n}" for n in range(60)) for first in (100, 500))
    assert sift([one, other, one.upper().replace(" ", " \t\n")]) == [KEPT, KEPT, ("near", 0)]


def test_short_texts_are_neither_merged_nor_skipped(sift):
    empty = ("empty", None)
    assert sift(["oak", "elm", "oak", "", None]) == [KEPT, KEPT, ("exact", 0), empty, empty]


def test_text_without_spaces(sift, lake):
    one, other = ("".join(map(chr, range(first, first + 300))) for first in (0x4E00, 0x5E00))
    assert sift([one, f"{one[:150]}龍{one[151:]}", other]) == [KEPT, ("near", 0), KEPT]
    assert decisions(lake)[1]["jaccard"] == 291 / 301


def test_a_drop_names_its_witness_by_the_users_own_id(tmp_path, lake):
    ids = ["007", "7", "https://example.org/a?b=c#d"]
    a = write_crawl(tmp_path / "A", [words(104, 1000 * n) for n in range(3)], id=ids)
    b = write_crawl(tmp_path / "B", [words(104, 1000 * n + 8) for n in range(3)])
    crawlsift.ingest(lake, [a, b])

    drops = [row for row in decisions(lake) if row["status"] != "kept"]
    assert [(row["id"], row["kept_crawl"], row["kept_id"], row["jaccard"]) for row in drops] == [
        (f"B-{n}", "A", ids[n], 92 / 108) for n in range(3)
    ]
    assert exported(lake, tmp_path / "out", "id") == ids


def test_a_new_crawl_loses_its_duplicates_and_the_old_one_is_untouched(tmp_path, lake):
    def files():
        paths = [*(lake / "data").rglob("*.parquet"), *tmp_path.glob("**/A/*.parquet")]
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}

    x, y, z = (words(104, start) for start in (0, 1000, 2000))
    crawlsift.ingest(lake, write_crawl(tmp_path / "A", [x, y]))
    assert exported(lake, tmp_path / "out", "id") == ["A-0", "A-1"]
    before = files()
    write_crawl(tmp_path / "B", [words(104, 4), z, z])
    for _ in range(2):
        crawlsift.ingest(lake, tmp_path / "B")
        assert exported(lake, tmp_path / "out", "id") == ["A-0", "A-1", "B-1"]
        assert (outcomes(lake)["B-0"], outcomes(lake)["B-2"]) == (("near", "A-0"), ("exact", "B-1"))
        assert files().items() >= before.items()


def test_shards_and_threads_do_not_choose_the_survivor(tmp_path):
    texts = similar_texts(11, 200)
    results = []
    for shards, threads in [(1, 1), (1, 4), (7, 1), (7, 4)]:
        place = tmp_path / f"{shards}-{threads}"
        crawlsift.ingest(place / "lake", write_crawl(place / "a", texts, shards), threads=threads)
        results.append((outcomes(place / "lake"), exported(place / "lake", place / "out", "id")))
    assert results == results[:1] * 4
    assert 8 <= len(results[0][1]) < 100


def test_a_sentence_has_a_pinned_signature(sift, lake):
    sift(["The quick brown fox jumps over the lazy dog."])
    (row,) = crawlsift.sql(lake, "FROM signatures")
    assert (row["signature"][:3], sum(row["signature"])) == (
        [898191888, 915494512, 157126740],
        76756869723,
    )


def test_no_sql_calls_the_hash_that_duckdb_may_change():
    sources = [p for p in Path(crawlsift.__file__).parent.rglob("*") if p.suffix in (".py", ".sql")]
    assert len(sources) > 20
    assert [
        p.name for p in sources if re.search(r"(?<![\w.`])(?<!return )hash\(", p.read_text(), re.I)
    ] == []


def test_no_duplicates_and_a_shard_of_no_rows(tmp_path, lake):
    def views():
        with duckdb.connect() as stock:
            stock.execute("SET VARIABLE crawlsift_lake = ?", [str(lake)])
            stock.execute((lake / "views.sql").read_text())
            names = "documents kept decisions clusters signatures rejected crawls overlap novelty"
            return {name: stock.sql(f"DESCRIBE {name}").fetchall() for name in names.split()}

    crawlsift.init(lake)
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", []))
    of_no_rows = views()
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", ["oak", "elm", "ash"], shards=4))

    assert exported(lake, tmp_path / "out", "text") == ["oak", "elm", "ash"]
    assert len(list((tmp_path / "out/a").iterdir())) == 4
    assert views() == of_no_rows
    assert {"reason", "crawl", "file", "row"} <= {column[0] for column in of_no_rows["rejected"]}
