from datetime import date

import duckdb
import pyarrow.parquet as pq
from lakes import outcomes, words, write_crawl

import crawlsift


def test_folders_are_the_columns_that_duckdb_makes_of_them(tmp_path):
    folders = [
        "lang=en/year=2019/day=2019-12-31",
        "lang=it%27s%20a%2Fb/year=2020/day=__HIVE_DEFAULT_PARTITION__",
        "lang=é/year=-5/day=2021-01-02",
    ]
    for number, folder in enumerate(folders):
        write_crawl(tmp_path / "c" / folder, [words(9, 100 * number)] * 2, shards=2)
    crawlsift.ingest(tmp_path / "lake", tmp_path / "c")
    query = "SELECT text, lang, year, day FROM {} ORDER BY ALL"
    wanted = duckdb.sql(query.format(f"'{tmp_path}/c/**/*.parquet'")).fetchall()
    assert wanted[0][1:] == ("en", 2019, date(2019, 12, 31)) and wanted[2][1] == "it's a/b"
    (tmp_path / "c").rename(tmp_path / "gone")
    with duckdb.connect() as stock:
        stock.execute("SET VARIABLE crawlsift_lake = ?", [str(tmp_path / "lake")])
        stock.execute((tmp_path / "lake/views.sql").read_text())
        assert stock.sql(query.format("documents")).fetchall() == wanted
        assert stock.sql("SELECT lang FROM kept WHERE year > 2019").fetchall() == [("it's a/b",)]
    crawlsift.export(tmp_path / "lake", tmp_path / "out")
    exported = pq.read_schema(tmp_path / "out/c" / folders[0] / "part-0000.parquet")
    assert exported.names == ["id", "url", "text"]


def test_a_files_own_column_wins_and_names_and_values_stay_as_written(tmp_path):
    write_crawl(tmp_path / "a/month=01/status=new/Lang=folder", [words(9)], lang=["own"])
    write_crawl(tmp_path / 'a/month=11/a"b=/=x/lang=fr', [words(9, 100)])
    write_crawl(tmp_path / "b/month=12", [words(9, 200)])
    write_crawl(tmp_path / "b", [words(9, 300)])
    crawlsift.ingest(tmp_path / "lake", tmp_path / "a", tmp_path / "b")
    query = "SELECT * EXCLUDE (crawl, file, row, id, url, text) FROM documents ORDER BY crawl, file"
    nothing = dict.fromkeys(["lang", "month", "source_status", 'a"b'])
    assert crawlsift.sql(tmp_path / "lake", query) == [
        nothing | {"lang": "own", "month": "01", "source_status": "new"},
        nothing | {"lang": "fr", "month": "11"},
        nothing | {"month": "12"},
        nothing,
    ]


def test_keep_ranks_by_a_folder(tmp_path):
    for folder in ("day=2026-01-02/v=9", "day=2026-01-02/v=10", "day=2026-01-03/v=2", "plain"):
        write_crawl(tmp_path / "c" / folder, [words(9)])

    def winner(keep):
        crawlsift.ingest(tmp_path / "lake", tmp_path / "c", settings={"keep": keep})
        return [
            name for name, (status, _) in outcomes(tmp_path / "lake").items() if status == "kept"
        ]

    assert winner("day, V") == ["v=9-0"]
    assert winner("day desc") == ["v=2-0"]
    (found,) = crawlsift.search(tmp_path / "lake", words(9), columns=["v", "day"], limit=1)
    assert (found["v"], found["day"]) == ("10", "2026-01-02")
