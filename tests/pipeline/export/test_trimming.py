"""The cuts in exports and in the view `trimmed`, wherever a source has its text."""

import datetime
import json
import shutil

import cutting
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import cli, write_crawl

import crawlsift
from crawlsift.errors import CrawlsiftError

LINES = {"trim": "lines", "trim_min_bytes": 0}


def exported(folder):
    return [row for f in sorted(folder.glob("*/*.parquet")) for row in pq.read_table(f).to_pylist()]


def json_lines(folder):
    files = sorted(folder.glob("*/*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def in_stock_duckdb(lake, query):
    with duckdb.connect() as connection:
        connection.execute("SET VARIABLE crawlsift_lake = ?", [str(lake)])
        connection.execute((lake / "views.sql").read_text())
        return connection.sql(query).fetchall()


@pytest.mark.parametrize("mode", [LINES, {"trim": "passages", "trim_min_tokens": 3}])
def test_exports_and_views_hold_what_brute_force_leaves(tmp_path, monkeypatch, mode):
    monkeypatch.setattr("crawlsift.pipeline.ingest.copy_files.row_group_bytes", lambda size: 2000)
    monkeypatch.setattr("crawlsift.lake.rows.batches_of.__defaults__", (3000,))
    texts, lake = cutting.patchwork(6, 80), tmp_path / "lake"
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", texts, shards=2))
    shutil.rmtree(tmp_path / "a")
    crawlsift.ingest(lake, settings=mode)
    kept = in_stock_duckdb(lake, "SELECT id, text FROM kept ORDER BY file, row")
    left = cutting.trimmed(kept, **mode)
    assert dict(in_stock_duckdb(lake, "SELECT id, text FROM trimmed")) == left

    wanted = {name: text for name, text in left.items() if text.strip()}
    gone = sum(len(text.encode()) - len(left[name].encode()) for name, text in kept)
    counts = {"trimmed_bytes": gone, "left_blank": len(left) - len(wanted)}
    counts["trimmed"] = sum(left[name] != text for name, text in kept)
    assert all(counts.values())
    assert crawlsift.status(lake)["crawls"][0].items() >= counts.items()
    for format, read in (("parquet", exported), ("jsonl", json_lines)):
        crawlsift.export(lake, tmp_path / format, format=format)
        assert [(row["id"], row["text"]) for row in read(tmp_path / format)] == [*wanted.items()]
        (stated,) = json.loads((tmp_path / format / "_manifest.json").read_text())["crawls"]
        assert stated.items() >= (counts | {"excluded": 0, "exported": len(wanted)}).items()


def test_an_export_rewrites_only_the_files_whose_cuts_changed(tmp_path):
    texts = ["menu\nfirst\n", "second\n", "menu\nthird\n", "second\nfirst\n"]
    lake, out = tmp_path / "lake", tmp_path / "out"
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", texts, shards=2))
    assert crawlsift.export(lake, out)["written"] == 2
    for settings, written, left in [
        (LINES, 1, [*texts[:2], "third\n"]),
        ({"trim_min_bytes": 1}, 0, [*texts[:2], "third\n"]),
        ({"trim_min_bytes": 6}, 1, texts[:3]),
        ({"trim": "none"}, 1, texts),
    ]:
        crawlsift.ingest(lake, settings=settings)
        assert crawlsift.export(lake, out)["written"] == written
        assert [row["text"] for row in exported(out)] == left


def test_excluded_and_blank_documents_are_counted_apart(tmp_path):
    texts = ["menu\nfirst\n", "first\n", "menu\n \u3000", "menu\nlast"]
    lake, listed = tmp_path / "lake", tmp_path / "excluded.csv"
    crawlsift.ingest(lake, write_crawl(tmp_path / "a", texts), settings=LINES)
    listed.write_text("crawl,file,row\na,part-0000.parquet,1\n")
    for signatures in (False, True):
        out = tmp_path / f"out-{signatures}"
        (counts,) = crawlsift.export(lake, out, exclude=listed, signatures=signatures)["crawls"]
        assert [counts[n] for n in ("kept", "excluded", "left_blank", "exported")] == [4, 1, 1, 2]
        assert [row["id"] for row in exported(out)] == ["a-0", "a-3"]
    assert cli("export", lake, tmp_path / "out").out.splitlines()[2].split() == [*"a4", "16", *"22"]


def trimmed_export(tmp_path, source, format="parquet", **settings):
    (tmp_path / "a").mkdir()
    if isinstance(source, pa.Table):
        pq.write_table(source, tmp_path / "a" / "0.parquet")
    else:
        (tmp_path / "a" / "0.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in source))
    crawlsift.ingest(tmp_path / "lake", tmp_path / "a", settings=LINES | settings)
    crawlsift.export(tmp_path / "lake", tmp_path / "out", format=format)
    if format == "jsonl":
        return json_lines(tmp_path / "out")
    return pq.read_table(tmp_path / "out" / "a" / "0.parquet")


TITLES = ["Café", "Café", None, "Other", ""]
BODIES = ["one\nmenu", "twö\nmenu\nend", "menu\nthree", None, "Café\nfour\none"]
TITLES_LEFT = ["Café", "", None, "Other", ""]
BODIES_LEFT = ["one\nmenu", "twö\nend", "three", None, "four\n"]


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.string_view(), pa.binary(), pa.dictionary(pa.int8(), pa.string())]
)
def test_each_of_several_text_columns_is_trimmed_where_it_stands(tmp_path, kind):
    def table(titles, bodies):
        columns = {"Text": pa.array(bodies).cast(kind), "note": BODIES, "title": titles}
        return pa.table(columns | dict.fromkeys(["year", "cut", "span", "own"], [2026] * 5))

    found = trimmed_export(tmp_path, table(TITLES, BODIES), text_columns="year,title,text")
    assert found.schema == table(TITLES, BODIES).schema
    assert found.to_pylist() == table(TITLES_LEFT, BODIES_LEFT).to_pylist()
    if kind != pa.binary():
        query = "SELECT title, source_Text, note FROM trimmed ORDER BY row"
        rows = list(zip(TITLES_LEFT, BODIES_LEFT, BODIES, strict=True))
        assert in_stock_duckdb(tmp_path / "lake", query) == rows


def test_text_within_structs_and_maps(tmp_path):
    def table(titles, bodies):
        times = pa.array([2**62 + n for n in range(5)], pa.timestamp("ns"))
        inner = pa.StructArray.from_arrays([pa.array(bodies), times], ["body", "at"])
        pairs = [[("other", "menu"), ("title", title)] if title else None for title in titles]
        pairs[1] = [("title", titles[1])]
        return pa.table(
            {
                "page": pa.StructArray.from_arrays([inner, pa.array(BODIES)], ["inner", "note"]),
                "meta": pa.array(pairs, pa.map_(pa.string(), pa.string())),
                "day": [datetime.date(2026, 1, 1)] * 5,
            }
        )

    names = "meta.title,page.inner.body"
    found = trimmed_export(tmp_path, table(TITLES, BODIES), text_columns=names)
    assert found.equals(table(TITLES_LEFT, BODIES_LEFT))


def test_text_within_json_of_no_one_type(tmp_path):
    def rows(bodies):
        return [{"doc": {"body": body, "n": [1, "é"]}} for body in bodies] + [{"doc": 7}]

    found = trimmed_export(tmp_path, rows(BODIES), "jsonl", text_columns="doc.body")
    assert found == rows([*BODIES_LEFT[:3], "Café\nfour\n"])[:-1]


def test_a_crawl_that_was_read_from_other_columns_is_not_cut_blindly(tmp_path):
    table = pa.table({"title": TITLES, "body": BODIES})
    trimmed_export(tmp_path, table, text_columns="title,body")
    shutil.rmtree(tmp_path / "a")
    cli("ingest", tmp_path / "lake", "--set", "text_columns=body,title")
    with pytest.raises(CrawlsiftError, match="read from other columns"):
        crawlsift.export(tmp_path / "lake", tmp_path / "again")


def chats(user, answer):
    """Two chats, of which the second has these turns."""
    call = [{"function": {"name": "look", "arguments": "{}"}}]
    return [
        [
            {"role": "system", "content": "hello\nagain"},
            {"role": "user", "content": question},
            {"role": "assistant", "content": "", "tool_calls": call},
            {"role": "assistant", "content": reply},
        ]
        for question, reply in [("hello\nwhy", "bye"), (user, answer)]
    ]


SHAPES = {
    "turns": lambda chat: chat,
    "sharegpt": lambda chat: [{"from": t["role"], "value": t["content"]} for t in chat],
    "parts": lambda chat: [t | {"content": [{"type": "text", "text": t["content"]}]} for t in chat],
    "parts or strings": lambda chat: chat[:3] + SHAPES["parts"](chat[3:]),
    "strings": lambda chat: [turn["content"] for turn in chat[1:]],
    "lists": lambda chat: {key: [turn[key] for turn in chat] for key in ("role", "content")},
    "json": lambda chat: json.dumps(chat, ensure_ascii=False),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_turn_of_a_chat_is_trimmed_where_it_stands(tmp_path, shape):
    given, left = (
        [{"messages": SHAPES[shape](chat)} for chat in chats(*turns)]
        for turns in [("hello\nhöw\nagain", "bye"), ("höw\nagain", "bye")]
    )
    assert trimmed_export(tmp_path, given, "jsonl") == left


def test_only_the_roles_that_are_compared_are_trimmed(tmp_path):
    given, left = (pa.table({"messages": chats(user, "bye")}) for user in ("why\nnot", "not"))
    assert trimmed_export(tmp_path, given, roles="user").to_pylist() == left.to_pylist()
