"""The preset `paraphrase`, with the real model, which this downloads once."""

from lakes import cli, outcomes, write_crawl


def test_it_finds_a_reworded_instruction(tmp_path):
    texts = ["How do I undo my last Git commit?", "How can I undo the last commit in Git?"]
    crawl = write_crawl(tmp_path / "a", [*texts, "How do I bake bread?", "สวัสดีครับ", "ขอบคุณมาก"])
    assert cli("ingest", tmp_path / "lake", crawl, "--preset", "paraphrase").code == 0
    assert {n: witness for n, (_, witness) in outcomes(tmp_path / "lake").items() if witness} == {
        "a-1": "a-0"
    }
