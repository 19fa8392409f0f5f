import json

import oracle
import pytest
from lakes import cli, outcomes, words, write_crawl

import crawlsift
from crawlsift.text import reference


def files(folder, *contents):
    paths = [folder / f"{n}.txt" for n in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return paths


def test_every_step_is_shown(tmp_path):
    a, b = "ＴＨＥ  " + words(93), words(94, 9)
    result = json.loads(cli("compare", *files(tmp_path, a, b), "--json").out)
    assert (result["shared_shingles"], result["all_shingles"]) == (80, 100)
    assert result["jaccard"] == 0.8
    first = result["texts"][0]
    assert first["normalized_start"].startswith("the w0 w1")
    assert (first["tokens"], first["first_shingles"][0]) == (94, "the w0 w1 w2 w3")
    equal = [x == y for x, y in zip(*map(reference.signature, (a, b)), strict=True)]
    assert first["signature"] == reference.signature(a)
    assert result["low"] < result["estimate"] == sum(equal) / 128 < result["high"]
    assert result["shared_bands"] == sum(all(equal[at : at + 6]) for at in range(0, 126, 6))
    shown = cli("compare", *files(tmp_path, a, b)).out
    assert "0.800 exactly (80 / 100)" in shown
    assert f"Estimate    {result['estimate']:.3f}" in shown


def test_settings_change_the_shingles(tmp_path):
    a, b = words(30), words(30, 5)
    ran = cli("compare", *files(tmp_path, a, b), "--json", "--set", "Shingle_Size=2")
    assert json.loads(ran.out)["jaccard"] == oracle.jaccard(a, b, 2)
    by_character = {"token_level": "character", "shingle_size": 2}
    assert crawlsift.compare("abcd", "bcde", settings=by_character)["jaccard"] == 0.5


@pytest.mark.parametrize(
    "settings", [{}, {"bands": 2, "rows": 8}, {"verify": "signature"}, {"verify": "none"}], ids=str
)
def test_the_status_is_what_a_lake_decides(tmp_path, settings):
    pairs = [(words(94, 1000 * n), words(94, 1000 * n + n % 20)) for n in range(40)]
    pairs += [("oak", "Oak"), ("", "elm"), ("ash", " ")]
    crawl = write_crawl(tmp_path / "a", [text for pair in pairs for text in pair])
    crawlsift.ingest(tmp_path / "lake", [crawl], settings=settings)
    decided = outcomes(tmp_path / "lake")
    said = [crawlsift.compare(*pair, settings=settings)["status"] for pair in pairs]
    assert said == [decided[f"a-{2 * n + 1}"][0] for n in range(len(pairs))]
    assert set(said) == {"kept", "exact", "near", "empty"}


def test_blank_texts_are_not_alike(tmp_path):
    result = crawlsift.compare("", " ")
    assert (result["jaccard"], result["estimate"], result["shared_bands"]) == (0, 0, 0)
    assert "empty" in cli("compare", *files(tmp_path, "", " ")).out


def test_a_file_from_windows_compares_as_a_clean_one(tmp_path):
    paths = files(tmp_path, "oak\nelm\n", b"\xef\xbb\xbfoak\r\nelm\r\n")
    assert json.loads(cli("compare", *paths, "--json").out)["jaccard"] == 1


def test_bad_input_is_named(tmp_path):
    good, wide = files(tmp_path, "oak and elm", "oak".encode("utf-16"))
    for arguments, message in (
        ([wide], "1.txt is not UTF-8"),
        ([tmp_path / "none.txt"], "no file at"),
        ([tmp_path], "no file at"),
        ([good, "--set", "max_document_bytes=5"], "over 5 bytes"),
    ):
        ran = cli("compare", good, *arguments)
        assert ran.code == 1
        assert message in ran.err
    for text in None, "\ud800":
        with pytest.raises(crawlsift.UsageError, match="second text"):
            crawlsift.compare("oak", text)
