"""What the manual links to and names exists, and what exists is in the manual."""

import re
import runpy
from pathlib import Path

import pytest
import typer
from lakes import cli

from crawlsift.cli.main import build_app

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *DOCS.glob("*.md")]}
COMMANDS = typer.main.get_command(build_app()).commands


def found(pattern):
    return [(page, hit) for page, text in PAGES.items() for hit in re.findall(pattern, text)]


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", PAGES[page])
    headings = re.findall(r"(?m)^#+ (.+)", prose)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def options_of(command):
    return {name for each in COMMANDS[command].params for name in each.opts + each.secondary_opts}


def test_links_lead_to_files_and_headings():
    for page, (path, anchor) in found(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)"):
        target = (page.parent / path).resolve() if path else page
        assert target.exists(), (page.name, path)
        assert not anchor or anchor in anchors(target), (page.name, path, anchor)


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[ROOT / "README.md"].split("## Doc")[1])
    assert sorted(listed) == sorted(page.name for page in DOCS.glob("*.md"))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_an_example(command):
    assert f"Example: crawlsift {command}" in " ".join(cli(command, "--help").out.split())


def test_the_reference_is_what_make_docs_writes():
    assert PAGES[DOCS / "reference.md"] == runpy.run_path(ROOT / "scripts/reference.py")["page"]()


def test_examples_use_options_that_their_command_has():
    for page, (command, rest) in found(r"(?m)(?:^|\$ |`)crawlsift ([a-z]+) ([^`#\n]*)"):
        if command in COMMANDS:
            used = set(re.findall(r"(?<!\S)--?[a-z][\w-]*", rest))
            assert used <= options_of(command), (page.name, command)


def test_source_files_and_benchmarks_that_are_named_exist():
    for page, path in found(r"`((?:\w+/)+[a-z_0-9]+\.py)`"):
        assert (ROOT / path).exists() or (ROOT / "src/crawlsift" / path).exists(), (page.name, path)
    for page, name in found(r"(?:-m |`)bench\.(\w+)"):
        assert (ROOT / f"bench/{name}.py").exists(), (page.name, name)
