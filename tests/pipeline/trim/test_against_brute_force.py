"""Cuts equal brute force, name where their text stays, and depend on nothing but the crawls."""

import json
import shutil
from itertools import pairwise
from xml.etree import ElementTree

import cutting
import oracle
import pyarrow as pa
import pytest
from lakes import hosts_of, outcomes, templated_texts, words, write_crawl

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.pipeline.trim import cut_files, following, job, match

CUTS = 'FROM cuts ORDER BY crawl, file, row, "start"'
MODES = [
    {"trim": "lines", "trim_min_bytes": 0},
    {"trim": "lines", "trim_min_bytes": 9},
    {"trim": "lines"},
    {"trim": "passages", "trim_min_tokens": 1},
    {"trim": "passages", "trim_min_tokens": 4},
    {"trim": "passages", "trim_min_tokens": 15},
]


def make_crawls(folder, seed):
    texts = cutting.patchwork(seed, 120)
    crawls = {"a": texts[:50], "b": [None, *texts[50:80], texts[3], " "], "c": texts[80:]}
    return crawls, [write_crawl(folder / name, own, shards=2) for name, own in crawls.items()]


def kept_in_rank_order(lake, crawls, keep="first", scope="lake"):
    """The groups of documents that are compared."""
    outcome, groups = outcomes(lake), []
    for name, texts in crawls.items():
        own = [
            (f"{name}-{n}", t) for n, t in enumerate(texts) if outcome[f"{name}-{n}"][0] == "kept"
        ]
        groups.append(sorted(own, key=lambda d: -len(d[1])) if keep == "longest" else own)
    return [[d for own in groups for d in own]] if scope == "lake" else groups


def assert_as_brute_force(lake, groups, mode):
    cuts = crawlsift.sql(lake, CUTS)
    trimmed = {row["id"]: row["text"] for row in crawlsift.sql(lake, "FROM trimmed")}
    assert len(cuts) > 20 and len(trimmed) == sum(map(len, groups))
    for documents in groups:
        texts, gone = dict(documents), cutting.gone_from(documents, **mode)
        for rank, (name, text) in enumerate(documents):
            own = [cut for cut in cuts if cut["id"] == name]
            spans = [range(cut["start"], cut["end"]) for cut in own]
            assert all(spans) and [at for span in spans for at in span] == sorted(gone[name])
            assert trimmed[name] == cutting.without(text, gone[name])
            for cut in own:
                piece, witness = text[cut["start"] : cut["end"]], cut["kept_id"]
                assert witness in list(texts)[:rank]
                assert stays_in(piece, texts[witness], gone[witness], mode["trim"])
            if mode["trim"] == "lines":
                for a, b in pairwise(own):
                    assert a["end"] < b["start"] or a["kept_id"] != b["kept_id"]


def stays_in(piece, text, gone, trim):
    uncut = "".join("\uffff" if at in gone and c != "\n" else c for at, c in enumerate(text))
    if trim == "passages":
        return piece in "".join("\uffff" if at in gone else c for at, c in enumerate(text))
    lines = set(map(cutting.bare, cutting.lines_of(piece)))
    with_words = {line for line in lines if line.strip(" \r")}
    there = set(map(cutting.bare, cutting.lines_of(uncut)))
    return with_words <= there if with_words else bool(lines & there)


@pytest.mark.parametrize(
    ("seed", "ranking", "modes"),
    [(1, {}, MODES), (2, {"keep": "longest"}, MODES[::4]), (3, {"scope": "crawl"}, MODES[4:5])],
)
def test_cuts_equal_brute_force(tmp_path, seed, ranking, modes):
    crawls, sources = make_crawls(tmp_path, seed)
    lake = tmp_path / "lake"
    crawlsift.ingest(lake, sources, settings=ranking)
    groups = kept_in_rank_order(lake, crawls, **ranking)
    for mode in modes:
        done = crawlsift.ingest(lake, settings={"trim_min_bytes": 100} | mode)
        assert (done["signed"], done["decided"], done["trimmed"]) == ({}, [], ["a", "b", "c"])
        assert_as_brute_force(lake, groups, mode)


@pytest.mark.parametrize("mode", MODES[::4])
def test_order_threads_and_partitions_change_nothing(tmp_path, monkeypatch, mode):
    _, (a, b, c) = make_crawls(tmp_path, 4)
    settings = mode | {"keep": "longest"}
    crawlsift.ingest(tmp_path / "clean", [a, b, c], settings=settings, threads=1)

    # Several partitions, batches that end within a document, and slices of a few dozen units.
    monkeypatch.setattr(job, "_MOST_BATCH_SIZE", 211)
    monkeypatch.setattr(job, "_LEAST_BYTES_FOR_A_THREAD", 1)
    monkeypatch.setattr(match, "_ROW_GROUP_UNITS", 7)
    monkeypatch.setattr(cut_files, "_ROW_GROUP_CUTS", 20)
    monkeypatch.setattr(following, "_LEAST_ROOM", 1)
    lake = tmp_path / "lake"
    assert crawlsift.ingest(lake, c, settings=settings, threads=3)["trimmed"] == ["c"]
    assert crawlsift.ingest(lake, a, threads=2)["trimmed"] == ["a", "c"]
    assert crawlsift.ingest(lake, b, threads=3)["trimmed"] == ["b", "c"]
    for query in (CUTS, "FROM trimmed ORDER BY id"):
        assert crawlsift.sql(lake, query) == crawlsift.sql(tmp_path / "clean", query)
    for each in ("lake", "clean"):
        crawlsift.export(tmp_path / each, tmp_path / f"{each}-out")
    assert len({path.read_text() for path in tmp_path.glob("*-out/_manifest.json")}) == 1
    assert crawlsift.check(lake, all=True)["faults"] == []


def test_a_chain_through_more_ranges_than_the_rounds_reach_is_followed(tmp_path, monkeypatch):
    """Each page has the last one's `xN core` or `core xN`, and a new word on the other side."""
    texts = [f"x{n - n % 2} core x{n + n % 2 - 1}" for n in range(16)]
    crawls = [write_crawl(tmp_path / "a", texts[:3]), write_crawl(tmp_path / "b", texts[3:])]
    monkeypatch.setattr(job, "_LEAST_BYTES_FOR_A_THREAD", 1)
    settings = {"trim": "passages", "trim_min_tokens": 2}
    crawlsift.ingest(tmp_path / "lake", crawls, settings=settings, threads=13, memory="2GB")
    assert len(Lake.open(tmp_path / "lake").state().published.crawls[1].trim.cuts) == 13
    witnesses = {}
    for cut in crawlsift.sql(tmp_path / "lake", CUTS):
        text = texts[cut["row"] + 3 * (cut["crawl"] == "b")]
        for word in text[cut["start"] : cut["end"]].split():
            witnesses.setdefault(word, []).append(cut["kept_id"])
    assert witnesses.pop("core") == ["a-0"] * 15 and len(witnesses) == 15
    assert crawlsift.check(tmp_path / "lake", all=True)["faults"] == []


def test_a_cut_is_followed_past_a_first_copy_that_was_itself_cut(tmp_path):
    texts = ["p q r s  one", "two  p q r s t u v", "r s t u  three"]
    settings = {"trim": "passages", "trim_min_tokens": 4}
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "a", texts), settings=settings)
    cuts = crawlsift.sql(tmp_path / "lake", CUTS)
    found = [(c["id"], texts[c["row"]][c["start"] : c["end"]], c["kept_id"]) for c in cuts]
    assert found == [("a-1", "p q r s", "a-0"), ("a-2", "r s", "a-0"), ("a-2", " t u", "a-1")]


def test_what_a_document_repeats_of_itself_or_of_a_dropped_one_stays(tmp_path):
    story = " ".join(f"w{n}" for n in range(200))
    texts = [f"chorus\n{story}\nchorus\n", f"chorus\n{story}\nfooter\n", "footer\nchorus"]
    settings = {"trim": "lines", "trim_min_bytes": 0}
    crawlsift.ingest(tmp_path / "lake", write_crawl(tmp_path / "a", texts), settings=settings)
    left = crawlsift.sql(tmp_path / "lake", "SELECT text FROM trimmed ORDER BY row")
    assert [row["text"] for row in left] == [texts[0], "footer\n"]


def test_boilerplate_is_cut_everywhere_and_nothing_is_signed_again(tmp_path):
    crawls = {name: templated_texts(seed, 40) for seed, name in enumerate("ab")}
    menu = [words(30, 90_000 + 30 * n) for n in range(8)]
    crawls["a"] += ["\n".join(menu[:3]), f"\n{menu[0]}\r\n\n{menu[5]}\nnaïve\n\n{menu[1]}"]
    lake, templates = tmp_path / "lake", {}
    for name, texts in crawls.items():
        source = write_crawl(tmp_path / name, texts, shards=2)
        crawlsift.ingest(lake, source)
        shutil.rmtree(source)
        lines = oracle.boilerplate(texts, hosts_of(texts))
        templates |= {f"{name}-{n}": lines for n in range(len(texts))}
    foreseen = crawlsift.ingest(lake, settings={"trim": "boilerplate"}, dry_run=True)
    assert [foreseen[f"would_{step}"] for step in ("sign", "decide", "trim")] == [
        {},
        [],
        ["a", "b"],
    ]
    done = crawlsift.ingest(lake, settings={"trim": "boilerplate"})
    assert (done["signed"], done["decided"], done["trimmed"]) == ({}, [], ["a", "b"])

    (kept,) = kept_in_rank_order(lake, crawls)
    gone = cutting.gone_from(kept, "boilerplate", templates=templates)
    cuts = crawlsift.sql(lake, CUTS)
    assert {cut["kept_id"] for cut in cuts} == {None}
    for name, _ in kept:
        own = [at for cut in cuts if cut["id"] == name for at in range(cut["start"], cut["end"])]
        assert own == sorted(gone[name])
    left = {row["id"]: row["text"] for row in crawlsift.sql(lake, "FROM trimmed")}
    assert left == {name: cutting.without(text, gone[name]) for name, text in kept}
    assert (left["a-40"], left["a-41"]) == ("", "naïve\n\n")
    assert crawlsift.check(lake, all=True)["faults"] == []


def test_a_lake_on_s3_has_the_same_cuts(tmp_path, s3):
    _, (a, b, _) = make_crawls(tmp_path, 4)
    for lake in (f"{s3}/lake", tmp_path / "lake"):
        crawlsift.ingest(lake, [a, b], settings=MODES[4])
    assert crawlsift.sql(f"{s3}/lake", CUTS) == crawlsift.sql(tmp_path / "lake", CUTS) != []


@pytest.mark.parametrize("mode", MODES[::4])
def test_a_lake_whose_ranks_take_bits_from_the_offsets_has_the_same_cuts(
    tmp_path, monkeypatch, mode
):
    """As one of over four billion rows does. Each later crawl has fewer bits than the last."""
    crawls, folders = make_crawls(tmp_path, 1)
    longest = max(len(text.encode()) for texts in crawls.values() for text in texts if text)
    monkeypatch.setattr(job, "_PLACE_BITS", 7 + longest.bit_length())
    crawlsift.ingest(lake := tmp_path / "lake", folders, settings=mode)
    assert_as_brute_force(lake, kept_in_rank_order(lake, crawls), mode)
    monkeypatch.setattr(job, "_PLACE_BITS", 9)
    with pytest.raises(crawlsift.CrawlsiftError, match="Lower max_document_bytes"):
        crawlsift.ingest(tmp_path / "full", folders, settings=mode)


@pytest.mark.parametrize("mode", [MODES[0], MODES[4]])
def test_no_cut_parts_a_pair_of_delimiters_or_a_letter_from_its_marks(tmp_path, mode):
    syntax = ["\n```", "\n~~~", "\n//", "\n #", *'()[]{}"', '"""', "/*", "*/", "<!--", "-->"]
    crawls = {"a": cutting.patchwork(5, 120, [*syntax, "漢\u0301", "字\u3099\u0301"])}
    lake = tmp_path / "lake"
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", crawls["a"]), settings=mode)
    (kept,) = kept_in_rank_order(lake, crawls)
    left = {row["id"]: row["text"] for row in crawlsift.sql(lake, "FROM trimmed")}
    assert left == cutting.trimmed(kept, **mode) != dict(kept)
    assert crawlsift.check(lake, all=True)["faults"] == []


def test_a_licence_goes_and_leaves_its_comment_closed(tmp_path):
    licence = f" * {words(30)}\n */\n```c\n"
    texts = [f"/* By {n}\n{licence}{words(90, 1000 * n)}\n```\nEnd {n}" for n in (1, 2)]
    left = crawlsift.dedupe(pa.table({"text": texts}), settings={"trim": "lines"})["text"]
    assert left.to_pylist() == [texts[0], texts[1].replace(f" * {words(30)}\n", "")]


@pytest.mark.parametrize("trim", ["lines", "passages"])
def test_json_and_xml_are_cut_only_where_they_still_parse(trim):
    shared = words(60)
    forms = [
        '{{\n"own": "{own}",\n"shared": "{shared} a"\n}}',  # would end in a comma
        '\ufeff [\n"{own}",\n"{shared} b"\n]',
        '<?xml version="1.0" encoding="utf-16"?><a>{own}\n<b>{shared} c\n{own}</b></a>',
        "<a>{own}\n{shared} d\n{own}</a>",
        "[Not JSON] {own}\n{shared} e\n{own}",
    ]
    texts = [
        form.format(
            own=words(200, 10_000 * at + 1000 * n), shared=f"{at}x{shared}".replace(" ", f" {at}")
        )
        for at, form in enumerate(forms)
        for n in (1, 2)
    ]
    left = crawlsift.dedupe(pa.table({"text": texts}), settings={"trim": trim})["text"].to_pylist()
    assert len(left) == len(texts)
    for text in left[:4]:
        json.loads(text.encode())
    for text in left[4:8]:
        ElementTree.fromstring(text)
    assert len(left[7]) < len(texts[7]) and len(left[9]) < len(texts[9])


def test_a_turn_of_a_chat_is_never_left_empty():
    question, passage = words(40), words(40, 500)
    answers = [f"{words(200, 1000 * n)}\n{passage}" for n in (1, 2)]
    chats = [
        [dict(role="user", content=question), dict(role="assistant", content=a)] for a in answers
    ]
    left = crawlsift.dedupe(pa.table({"messages": chats}), settings={"trim": "lines"})["messages"]
    assert [turn["content"] for turn in left[1].as_py()] == [question, f"{words(200, 2000)}\n"]
