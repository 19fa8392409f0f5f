"""The README's commands work, and the manual's links lead somewhere."""

import re
import shlex
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import typer
from lakes import cli, words, write_crawl

from crawlsift.cli.main import build_app

ROOT = Path(__file__).parents[2]
COMMANDS = sorted(typer.main.get_command(build_app()).commands)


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


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_an_example_and_a_row_in_the_manual(command):
    assert f"Example: crawlsift {command}" in " ".join(cli(command, "--help").out.split())
    assert f"| `{command}" in (ROOT / "docs/commands.md").read_text()


def test_links_between_pages_lead_to_files_and_headings():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, (page.name, path, anchor)
