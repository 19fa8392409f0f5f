import json
import tomllib

import pytest
from lakes import cli

import crawlsift
from crawlsift.settings import Settings


def test_init_writes_every_default(tmp_path):
    assert cli("init", tmp_path).code == 0
    written = tomllib.loads((tmp_path / "crawlsift.toml").read_text())
    assert written.keys() == Settings.model_fields.keys()
    assert (written["threshold"], written["num_hashes"], written["bands"]) == (0.8, 128, "auto")
    assert Settings().banding == (21, 6)


def test_names_and_words_ignore_letter_case(tmp_path):
    ran = cli("init", tmp_path, "--json", "--set", "Token_Level=CHARACTER", "--set", "ROWS=Auto")
    settings = json.loads(ran.out)["settings"]
    assert (settings["token_level"], settings["rows"]) == ("char", "auto")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("threshold=0", "greater than 0"),
        ("threshold=80", "less than or equal to 1"),
        ("threshold=nan", "threshold"),
        ("threshold=0,8", "valid number"),
        ("treshold=0.9", "Did you mean threshold?"),
        ("threshold", "KEY=VALUE"),
        ("bands=many", 'or "auto"'),
        ("rows=129", "num_hashes"),
        ("verify=maybe", "'exact', 'signature' or 'none'"),
        ("keep=score sideways", "score desc"),
        ("analyzer=nothing", "standard, whitespace"),
        ("max_document_bytes=lots", "max_document_bytes"),
    ],
)
def test_a_wrong_setting_is_named_and_nothing_is_written(tmp_path, assignment, message):
    ran = cli("init", tmp_path / "lake", "--set", assignment)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err
    assert not (tmp_path / "lake").exists()


def test_a_file_saved_on_windows_keeps_its_comments_and_spelling(tmp_path):
    file = tmp_path / "crawlsift.toml"
    file.write_bytes(b'\xef\xbb\xbf# ours\r\nThreshold = 0.9\r\nmax_document_bytes = "1 MB"\r\n')
    settings = crawlsift.init(tmp_path, settings={"threshold": 0.7, "seed": 5})["settings"]

    assert (settings["threshold"], settings["max_document_bytes"]) == (0.7, 1_000_000)
    assert file.read_text().startswith("# ours\nThreshold = 0.7\n")


def test_broken_toml_is_named_with_its_line(tmp_path):
    (tmp_path / "crawlsift.toml").write_text("threshold = 0.9\nkeep = longest\n")
    ran = cli("status", tmp_path)
    assert ran.code == 2
    assert "crawlsift.toml is not valid TOML" in ran.err
    assert "line 2" in ran.err
