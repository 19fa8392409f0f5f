"""What a run keeps at hand changes no decision, however little of it there is room for."""

import pytest
from lakes import decisions, similar_texts, templated_texts, write_crawl

import crawlsift
from crawlsift.lake import text_store
from crawlsift.lake.lake import Lake
from crawlsift.lake.stand_ins import Spool


@pytest.mark.parametrize("preset", [None, "web"])
@pytest.mark.parametrize("room", [30_000, 150_000, 10**9])
def test_decisions_are_those_from_the_stored_files(tmp_path, monkeypatch, room, preset):
    texts = [None, "", *(templated_texts if preset else similar_texts)(3, 300)]
    crawls = [write_crawl(tmp_path / name, texts[at::2], 2) for at, name in enumerate("ab")]
    crawlsift.ingest(tmp_path / "stored", crawls, preset=preset)

    spooling, read, asked = Lake.spooling, Spool.texts, []
    monkeypatch.setattr(text_store, "_WORTH_A_SPOOL", 1)
    monkeypatch.setattr("crawlsift.formats.rebatching.BATCH_BYTES", 10_000)
    monkeypatch.setattr(Lake, "spooling", lambda lake, _: spooling(lake, room))
    monkeypatch.setattr(Spool, "texts", lambda *given: asked.append(1) or read(*given))
    crawlsift.ingest(tmp_path / "spooled", crawls, preset=preset, threads=1)
    assert asked and decisions(tmp_path / "spooled") == decisions(tmp_path / "stored")
    assert not crawlsift.check(tmp_path / "spooled")["faults"]
