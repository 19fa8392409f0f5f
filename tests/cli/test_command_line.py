"""The slips that people make at a shell, and the places that they send output to."""

import errno
import json
import os
import shlex
import subprocess
import sys

import pytest
from lakes import cli, words, write_crawl
from rich.console import Console
from typer.main import get_command

import crawlsift
from crawlsift.cli import output
from crawlsift.cli.main import build_app
from crawlsift.storage.local import STAGING_PREFIX


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    root = tmp_path_factory.mktemp("shell")
    write_crawl(root / "jan", [words(100), words(100) + " 日本", words(5000)])
    ran = cli("ingest", root / "my lake", root / "jan", "--max-document-bytes", 5000)
    assert f'crawlsift sql {shlex.quote(str(root / "my lake"))} "FROM rejected"' in ran.out
    return root / "my lake"


def program(*arguments, stdout=subprocess.PIPE, **variables):
    command = [sys.executable, "-m", "crawlsift", *map(str, arguments)]
    environment = os.environ | {"PYTHONUNBUFFERED": ""} | variables
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=environment)


def test_a_crawls_name_may_end_in_a_slash(lake, tmp_path):
    assert "Would remove jan." in cli("remove", lake, "jan/", "--dry-run").out
    assert "near" in cli("explain", lake, "jan/", "jan-1").out
    assert cli("export", lake, tmp_path, "--crawl", "jan/", "--format", "JSONL").code == 0
    assert [path.suffix for path in (tmp_path / "jan").iterdir()] == [".jsonl"]


@pytest.mark.parametrize("name", get_command(build_app()).commands)
def test_no_second_value_replaces_the_first_in_silence(name):
    for option in get_command(build_app()).commands[name].params:
        is_single = option.opts[0][0] == "-" and not (option.multiple or option.is_flag)
        if is_single and option.name not in ("threads", "memory"):
            ran = cli(name, option.opts[0], 1, f"{option.opts[0]}=2")
            assert ran.code == 2 and "takes one value" in ran.err


def test_a_setting_is_given_once(tmp_path):
    ran = cli("init", tmp_path, "--set", "priority=a", "--set", "priority=b")
    assert ran.code == 2 and "priority=a,b" in ran.err


def test_a_key_ignores_letter_case(lake):
    assert json.loads(cli("overlap", lake, "jan", "--by", "URL", "--json").out)["estimate"] == 3


def test_a_file_given_as_the_text_to_search_for_gets_a_warning(lake, tmp_path):
    (page := tmp_path / "page.txt").write_text(words(100))
    assert f"- < {page}" in cli("search", lake, page).err
    assert cli("search", lake, words(100)).err == ""


def test_a_quoted_glob_is_not_a_crawl(lake):
    ran = cli("ingest", lake, lake.parent / "jan" / "*.parquet", "--dry-run")
    assert ran.code == 1
    assert "--include" in ran.err


def test_settings_as_a_string_are_refused(tmp_path):
    with pytest.raises(crawlsift.UsageError, match="must be a dict"):
        crawlsift.init(tmp_path, settings="threshold=0.9")


@pytest.mark.parametrize("command", [[], ["ingest"]])
def test_help_shows_no_value_for_a_flag(command):
    shown = cli(*command, "--help").out
    assert "Options" in shown
    assert "<bool>" not in shown


@pytest.mark.parametrize("width", [30, 50, 80, 120])
def test_a_narrow_terminal_loses_no_column_and_splits_no_figure(lake, width, monkeypatch):
    monkeypatch.setattr(output, "console", lambda: Console(width=width, markup=False))
    shown = cli("sql", lake, "SELECT *, 1234567 AS n FROM decisions").out.split()
    with crawlsift.connect(lake) as db:
        assert {*db.sql("FROM decisions").columns, "1,234,567", "jan-1"} <= set(shown)
    assert {"documents", "rejected"} <= set(cli("status", lake).out.split())


def test_an_unwritable_folder_is_named(lake, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EACCES, "Permission denied", f"/out/{STAGING_PREFIX}0a1b")

    monkeypatch.setitem(vars(crawlsift), "report", refuse)
    ran = cli("report", lake, "-o", "/out/report.html")
    assert ran.code == 1
    assert ran.err.startswith("Error: Cannot write in /out: Permission denied.")


def test_a_pipe_gets_utf8_in_any_locale(lake):
    ran = program("sql", lake, "FROM documents", "--csv", PYTHONIOENCODING="ascii")
    assert (ran.returncode, ran.stderr) == (0, b"")
    assert "日本" in ran.stdout.decode()


def test_a_closed_pipe_ends_quietly(lake):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert program("status", lake, "--json", stdout=pipe).stderr == b""


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_the_output_is_one_error(lake):
    with open("/dev/full", "wb") as full:
        ran = program("status", lake, "--json", stdout=full)
    assert ran.returncode == 1
    assert ran.stderr.startswith(b"Error: ")
    assert ran.stderr.count(b"\n") == 1
