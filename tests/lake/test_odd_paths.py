import pytest
from guarded import SURE, TEXTS, expected, stock_outcomes
from lakes import outcomes, write_crawl

import crawlsift


@pytest.mark.parametrize("name", [r"a\b[1]", r"a*/b\c?", "a[1]/it's *"])
def test_a_path_is_never_a_pattern(tmp_path, name):
    folder = tmp_path / name
    crawlsift.ingest(folder / "lake", write_crawl(folder / "a", TEXTS["a"]), settings=SURE)
    assert outcomes(folder / "lake") == stock_outcomes(folder / "lake") == expected("a")
    assert crawlsift.check(folder / "lake")["ok"]
