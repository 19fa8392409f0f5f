import pytest
from lakes import write_crawl

import crawlsift
from crawlsift.pipeline.ingest.names import misordered
from crawlsift.settings import Settings


@pytest.mark.parametrize(
    ("known", "new", "settings", "named"),
    [
        (["crawl-2"], ["crawl-10"], {}, "crawl-10 sorts before crawl-2"),
        (["2026-10-01", "2026-11-01"], ["2026-9-01"], {"order": "newest"}, "2026-10-01 sorts"),
        ([], ["v1.9", "v1.10", "other-3"], {}, "v1.10 sorts before v1.9"),
        (["crawl-02", "web-10", "7"], ["crawl-10", "wiki-2", "07"], {}, None),
        (["crawl-2", "crawl-10"], ["crawl-0"], {}, None),
        (["crawl-2"], ["crawl-10"], {"priority": ["crawl-?"]}, None),
    ],
)
def test_names_that_sort_against_their_numbers(known, new, settings, named):
    warnings = list(misordered(Settings().changed(settings | {"edition": 1}), known, new))
    assert [named in warning for warning in warnings] == ([True] if named else [])


def test_an_ingest_warns_once_of_a_new_name(tmp_path):
    source, lake = write_crawl(tmp_path / "crawl-2", ["oak", "elm"], shards=2), tmp_path / "lake"
    (tmp_path / "link").symlink_to(source)
    assert crawlsift.ingest(lake, source, settings={"edition": 1})["warnings"] == []
    part = crawlsift.ingest(lake, source, name="part", include="*0.parquet", dry_run=True)
    assert part["warnings"] == []
    twice, order = crawlsift.ingest(lake, tmp_path / "link", name="crawl-10")["warnings"]
    assert "`crawlsift remove LAKE crawl-2`" in twice and "leading zeros" in order
    assert crawlsift.ingest(lake, source, name="crawl-10")["warnings"] == []


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_in_a_new_lake_numbers_rank_as_numbers(tmp_path, order):
    names = ["crawl-2", "crawl-10", "crawl-011"][:: 1 if order == "oldest" else -1]
    sources = [write_crawl(tmp_path / name, ["oak", name]) for name in sorted(names)]
    result = crawlsift.ingest(tmp_path / "lake", sources, settings={"order": order})
    assert [(each["crawl"], each["exact"]) for each in result["crawls"]] == [
        *zip(names, [0, 1, 1], strict=True)
    ]
    assert result["warnings"] == []
