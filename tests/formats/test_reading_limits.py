"""What every reader of text owes to the run: its memory, and a stop when it is asked for."""

import json

import pytest
from shard_helpers import compressed, read, traced

import crawlsift
from crawlsift.errors import BadFileError
from crawlsift.formats.jsonl import reading
from crawlsift.formats.rows import SourceFile
from crawlsift.runner.context import Context

SHAPES = {
    "a.jsonl": '{"id": "1", "text": "😀%s"}\n{"id": "2", "text": "b"}\n',
    "a.json": '[{"id": "1", "text": "😀%s"}, {"id": "2", "text": "b"}]',
    "a.csv": 'id,text\n1,"""%s"\n2,b\n',
    "a.tsv": "id\ttext\n1\t%s\n2\tb\n",
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_text_that_is_too_large_is_rejected_without_being_copied(tmp_path, name):
    size = 12_000_000
    content = compressed((SHAPES[name] % ("x" * size)).encode(), "lz4")
    with traced(tmp_path) as memory:
        got = read(tmp_path / f"{name}.lz4", content, max_document_bytes=1000)
        assert memory()[1] < 1.9 * size
    assert (got.id, got.text) == (["1", "2"], [None, "b"])
    assert got.reason[0] == "larger than max_document_bytes (1,000)"


def test_escapes_and_other_columns_do_not_count_toward_the_limit(tmp_path):
    text, other = '"' * 98 + "é", "x" * 500
    for name, content in {
        "a.jsonl": json.dumps({"text": text, "html": other}),
        "a.csv": 'text,html\n"{}",{}\n'.format(text.replace('"', '""'), other),
        "b.csv": 'text,html\n"{}",{}\n'.format(text.replace('"', '\\"'), other),
    }.items():
        assert read(tmp_path / name, content, max_document_bytes=100).text == [text]
        assert read(tmp_path / name, content, max_document_bytes=99).text == [None]


@pytest.mark.parametrize("during", ["checksum", "survey"])
@pytest.mark.parametrize("preset", [None, "web"])  # under which no row is used before the last
def test_an_ingest_stops_within_its_first_passes(tmp_path, monkeypatch, during, preset):
    (tmp_path / "a.jsonl").write_text('{"text": "some words"}\n' * 200_000)
    passes = ["checksum"]
    survey = reading._surveyed

    def noted(*arguments):
        passes.append("survey")
        yield from survey(*arguments)
        passes.append("rows")

    def checkpoint(run):
        polls.append(passes[-1])
        if polls.count(during) == 4:
            raise KeyboardInterrupt

    polls = []
    monkeypatch.setattr(reading, "_surveyed", noted)
    monkeypatch.setattr(Context, "checkpoint", checkpoint)
    with pytest.raises(KeyboardInterrupt):
        crawlsift.ingest(tmp_path / "lake", tmp_path / "a.jsonl", preset=preset)
    assert passes[-1] == during


@pytest.mark.parametrize(("name", "start"), [("a.csv", "text\n"), ("a.json", '[{"text": "')])
def test_a_refusal_does_not_keep_what_was_read(tmp_path, monkeypatch, name, start):
    """The file is tried once more while its error is at hand."""
    monkeypatch.setattr(SourceFile, "max_record_bytes", 12_000_000)
    (tmp_path / name).write_text(start + "x" * 13_000_000)
    with traced(tmp_path) as memory:
        with pytest.raises(BadFileError) as caught:
            read(tmp_path / name)
        assert memory()[0] < 8_000_000
    assert "runs past" in str(caught.value)
