from lakes import cli, write_crawl

import crawlsift


def test_ids_that_name_different_texts_are_noted_and_no_fault(tmp_path):
    lake, ids = tmp_path / "lake", ["same", "changed", None, "blank"]
    a = write_crawl(tmp_path / "a", ["oak", "elm", "ash", "fir"], id=ids)
    b = write_crawl(tmp_path / "b", ["oak", "yew", "box", ""], id=ids)
    crawlsift.ingest(lake, a, b)
    ran = cli("check", lake)
    said = "Note: 1 id names different texts (0 within one crawl), such as 'changed' in a and b."
    assert ran.code == 0 and said in ran.out

    crawlsift.ingest(lake, write_crawl(tmp_path / "c", ["bay", "fig"], id=["twice"] * 2))
    (note,) = crawlsift.check(lake)["notes"]
    assert note.startswith("2 ids name different texts (1 within one crawl), such as 'twice' in c.")


def test_a_lake_whose_ids_differ_has_no_note(lake):
    assert crawlsift.check(lake)["notes"] == []
