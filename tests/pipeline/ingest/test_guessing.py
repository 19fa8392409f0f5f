"""JSON is copied under the schema of its first rows, and again if a later row does not fit."""

import json

import pytest
from lakes import outcomes, words

import crawlsift
from crawlsift.formats import rows
from crawlsift.formats.jsonl import reading

PAGES = [{"id": f"p{n}", "text": words(60, 100 * (n % 5)) + " end" * (n > 7)} for n in range(12)]


@pytest.mark.parametrize("settings", [{}, {"preset": "web"}])
@pytest.mark.parametrize(
    ("first", "last", "readings"),
    [
        ({}, {}, 1),
        ({}, {"lang": "en"}, 3),
        ({}, {"id": 7}, 3),
        ({}, {"text": None}, 3),
        ({}, {"text": 7}, 3),
        ({"text": None}, {}, 3),
    ],
)
def test_the_result_is_that_of_one_batch(tmp_path, monkeypatch, settings, first, last, readings):
    pages = [page | first for page in PAGES[:3]] + PAGES[3:-1] + [PAGES[-1] | last]
    (source := tmp_path / "a.jsonl").write_text("".join(f"{json.dumps(p)}\n" for p in pages))

    def results(name):
        crawlsift.ingest(lake := tmp_path / name, source, **settings)
        crawlsift.export(lake, out := tmp_path / f"{name}-out", format="jsonl", rows="all")
        return outcomes(lake), [path.read_bytes() for path in out.rglob("*.jsonl")]

    whole, read, records = results("whole"), [], reading.records
    monkeypatch.setattr(rows, "BATCH_ROWS", 3)
    monkeypatch.setattr(reading, "records", lambda *given: read.append(1) or records(*given))
    assert results("batched") == whole and len(whole[0]) == len(pages) and whole[1]
    assert 1 <= len(read) <= readings
