"""The preset `paraphrase`, with the real model, which this downloads once."""

from lakes import cli, outcomes, write_crawl


def test_it_finds_a_reworded_instruction(tmp_path):
    texts = ["How do I undo my last Git commit?", "How can I undo the last commit in Git?"]
    crawl = write_crawl(tmp_path / "a", [*texts, "How do I bake bread?", "สวัสดีครับ", "ขอบคุณมาก"])
    assert cli("ingest", tmp_path / "lake", crawl, "--preset", "paraphrase").code == 0
    assert {n: witness for n, (_, witness) in outcomes(tmp_path / "lake").items() if witness} == {
        "a-1": "a-0"
    }


def test_it_matches_no_text_of_a_language_that_it_cannot_read(tmp_path):
    texts = [
        "Поезд опоздал на час, и пассажиры долго ждали его на холодной платформе.",
        "Пирог надо выпекать около часа, пока на нём не появится плотная корочка.",
        "Профессор подробно объяснил, почему далёкие планеты остывают так медленно.",
    ]
    crawl = write_crawl(tmp_path / "a", texts)
    cli("ingest", tmp_path / "lake", crawl, "--preset", "paraphrase", "--set", "cosine=0.7")
    assert list(outcomes(tmp_path / "lake").values()) == [("kept", None)] * 3
