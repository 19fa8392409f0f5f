"""The README's commands work."""

import re
import shlex
from pathlib import Path

import pyarrow.parquet as pq
from lakes import cli, words, write_crawl

ROOT = Path(__file__).parents[2]


def test_the_readmes_commands_keep_one_of_three_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_crawl("crawls/2026-01-01", [words(50), words(50)])
    write_crawl("crawls/2026-02-01", [words(50), words(50, 100)], id=["2026-02-01-000007", "other"])
    lines = re.findall(
        r"^crawlsift (\w+ (?:lake|crawls).*)", (ROOT / "README.md").read_text(), re.MULTILINE
    )

    assert len(lines) >= 7
    for line in lines:
        ran = cli(*shlex.split(line, comments=True))
        assert ran.code == 0, (line, ran.err)
    exported = [pq.read_table(file) for file in sorted(Path("clean").glob("*/*.parquet"))]
    assert [table["id"].to_pylist() for table in exported] == [["2026-01-01-0"], ["other"]]
    assert list(map(pq.read_table, sorted(Path("deduped").glob("*/*.parquet")))) == exported
