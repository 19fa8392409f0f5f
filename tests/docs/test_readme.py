"""The commands that a newcomer meets first work."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
from lakes import cli, words, write_crawl

ROOT = Path(__file__).parents[2]


def test_the_readmes_commands_keep_one_of_three_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_crawl("crawls/2026-01-01", [words(50), words(50)])
    write_crawl("crawls/2026-02-01", [words(50), words(50, 100)], id=["2026-02-01-000007", "other"])
    shutil.copytree("crawls", "pages")
    lines = re.findall(
        r"^crawlsift (\w+ (?:lake|pages).*)", (ROOT / "README.md").read_text(), re.MULTILINE
    )

    assert len(lines) >= 5
    for line in lines:
        ran = cli(*shlex.split(line, comments=True))
        assert ran.code == 0, (line, ran.err)
    exported = [pq.read_table(file) for file in sorted(Path("clean").glob("*/*.parquet"))]
    assert [table["id"].to_pylist() for table in exported] == [["2026-01-01-0"], ["other"]]
    assert list(map(pq.read_table, sorted(Path("deduped").glob("*/*.parquet")))) == exported


def test_the_first_run_of_the_manual(tmp_path):
    script = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/start.md").read_text(), re.DOTALL)[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    kept, dropped = (
        list(map(json.loads, (tmp_path / name / "pages.jsonl").read_text().splitlines()))
        for name in ("first", "first-dropped")
    )
    assert [row["id"] for row in kept] == ["a", "c"]
    assert [(row["id"], row["kept_id"]) for row in dropped] == [("b", "a")]
