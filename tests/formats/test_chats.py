import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import cli, outcomes, words
from shard_helpers import read

import crawlsift
from crawlsift.errors import CrawlError

TURNS = [("system", "Be brief."), ("user", "Who?"), ("assistant", "She."), ("user", "When?")]
OPENAI = [{"role": role, "content": said} for role, said in TURNS]
SHAREGPT = [
    {"from": {"user": "human", "assistant": "gpt"}.get(role, role), "value": said, "weight": 1}
    for role, said in TURNS
]
PARTS = [{"role": role, "content": [{"type": "text", "text": said}]} for role, said in TURNS]
GEMINI = [{"role": r.replace("assistant", "model"), "parts": [{"text": s}]} for r, s in TURNS]
BY_KEY = {"from": [role for role, _ in TURNS], "value": [said for _, said in TURNS]}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("chat", [OPENAI, SHAREGPT, PARTS, GEMINI, BY_KEY])
@pytest.mark.parametrize("name", ["messages", "Conversations", "conversation"])
def test_every_spelling_of_a_chat_gives_one_text(tmp_path, chat, name):
    with (tmp_path / "a.csv").open("w") as file:
        csv.writer(file).writerows([[name], [json.dumps(chat)]])
    for file, content in (
        ("a.jsonl", lines({name: chat})),
        ("a.parquet", pa.table({name: [chat]})),
        ("a.csv", None),
    ):
        assert read(tmp_path / file, content).text == ["Who?\nShe.\nWhen?"]
        assert read(tmp_path / file, roles=("user",)).text == ["Who?\nWhen?"]
        assert read(tmp_path / file, roles=("system", "gpt")).text == ["Be brief.\nShe."]


def test_spellings_may_mix_in_one_file_and_a_row_that_is_no_chat_is_rejected(tmp_path):
    chats = [OPENAI, PARTS, SHAREGPT, ["a", None, "b"], "plain", [], None, [{"says": "x"}]]
    shard = read(tmp_path / "a.jsonl", lines(*({"messages": chat} for chat in chats)))
    assert shard.text == ["Who?\nShe.\nWhen?"] * 3 + ["a\nb", "plain"] + [None] * 3
    assert [bool(reason) for reason in shard.reason] == [False] * 7 + [True]
    assert "messages has a turn that is neither" in shard.reason[7]


def test_turns_may_be_maps_and_carry_what_python_cannot_hold(tmp_path):
    maps = pa.array([OPENAI], pa.list_(pa.map_(pa.string(), pa.string())))
    kind = pa.struct({"content": pa.large_string(), "at": pa.timestamp("us"), "role": pa.string()})
    timed = pa.array([[turn | {"at": 2**62} for turn in OPENAI]], pa.large_list(kind))
    for chats in (maps, timed):
        shard = read(tmp_path / "a.parquet", pa.table({"messages": chats}))
        assert shard.text == ["Who?\nShe.\nWhen?"]


def test_calls_and_pictures_tell_chats_apart_whatever_else_the_shard_holds(tmp_path):
    def call(number, **arguments):
        made = {"id": f"c{number}", "function": {"name": "weather", "arguments": arguments}}
        return {"messages": [{"role": "assistant", "content": None, "tool_calls": [made]}]}

    def picture(url):
        parts = [
            {"type": "text", "text": "What?"},
            {"type": "image_url", "image_url": {"url": url}},
        ]
        return {"messages": [{"role": "user", "content": parts}]}

    rows = [call(1, city="Oslo"), call(2, city="Oslo"), call(3, day=2), picture("a"), picture("b")]
    texts = read(tmp_path / "a.jsonl", lines(*rows)).text
    assert texts[:3] == ['weather {"city": "Oslo"}'] * 2 + ['weather {"day": 2}']
    assert texts[3] != texts[4] and texts[3].startswith("What?\n[image_url ")
    assert texts == [read(tmp_path / "b.jsonl", lines(row)).text[0] for row in rows]


def test_a_text_column_comes_before_a_chat_and_any_list_can_be_named(tmp_path):
    row = {"content": "own", "text": ["x", "y"], "messages": OPENAI, "doc": {"chosen": OPENAI}}
    assert read(tmp_path / "a.jsonl", lines(row)).text == ["own"]
    named = read(tmp_path / "a.jsonl", text_columns=("text", "doc.chosen"), roles=("assistant",))
    assert named.text == ["x\ny\nShe."]
    assert read(tmp_path / "a.jsonl", lines({"text": ["x", "y"]})).text == ["x\ny"]


@pytest.mark.parametrize(
    ("row", "error"),
    [
        ({"messages": OPENAI, "conversations": SHAREGPT}, "'messages' or 'conversations'"),
        ({"messages": [{"who": "a", "says": "b"}]}, "'messages' holds list.*says.*not text"),
        ({"messages": [1, 2]}, "not text"),
        ({"messages": 12}, "no column is called text"),
    ],
)
def test_an_unclear_chat_is_a_error(tmp_path, row, error):
    with pytest.raises(CrawlError, match=error):
        read(tmp_path / "a.jsonl", lines(row))


def test_a_named_column_of_strings_stays_as_it_is_until_roles_are_given(tmp_path):
    table = pa.table({"messages": [json.dumps(OPENAI), str(OPENAI), "[ citation needed ]"]})
    named = read(tmp_path / "a.parquet", table, text_columns=("messages",))
    assert named.text == table["messages"].to_pylist()
    picked = read(tmp_path / "a.parquet", text_columns=("messages",), roles=("user",))
    assert picked.text == ["Who?\nWhen?", None, "[ citation needed ]"]
    assert "not JSON: Expecting property name enclosed in double quotes" in picked.reason[1]


def test_a_line_break_typed_into_a_cell_is_text(tmp_path):
    assert read(tmp_path / "a.csv", 'messages\n"[""one\ntwo\tthree""]"\n').text == [
        "one\ntwo\tthree"
    ]


def chat(number, asked, answered):
    turns = [("system", words(400)), ("user", asked), ("assistant", answered)]
    return {"id": str(number), "messages": [{"role": r, "content": c} for r, c in turns]}


CHATS = [
    chat(0, words(12, 1000), words(12, 2000)),
    chat(1, words(12, 3000), words(12, 4000)),
    chat(2, words(12, 1000), words(12, 5000)),
]


def test_a_shared_system_prompt_makes_no_duplicates_and_exports_are_whole(tmp_path):
    lake, source = tmp_path / "lake", tmp_path / "a.jsonl"
    source.write_text(lines(*CHATS))
    crawlsift.ingest(lake, source)
    assert {status for status, _ in outcomes(lake).values()} == {"kept"}
    assert cli("ingest", lake, "--set", "roles=system, User,assistant").code == 0
    assert {status for status, _ in outcomes(lake).values()} == {"kept"}
    assert cli("ingest", lake, "--set", "roles=system,user", "--preset", "plain").code == 0
    assert [outcomes(lake)[n][0] for n in "012"] == ["kept", "near", "exact"]
    assert cli("ingest", lake, source, "--roles", "user").code == 0
    assert outcomes(lake) == {"0": ("kept", None), "1": ("kept", None), "2": ("exact", "0")}
    crawlsift.export(lake, tmp_path / "json", format="jsonl")
    crawlsift.export(lake, tmp_path / "parquet")
    exported = (tmp_path / "json/a/a.jsonl").read_text().splitlines()
    assert list(map(json.loads, exported)) == CHATS[:2]
    assert pq.read_table(tmp_path / "parquet/a").to_pylist() == CHATS[:2]


def test_a_chat_in_a_string_is_exported_as_that_string(tmp_path):
    table = pa.table({"messages": [json.dumps(row["messages"]) for row in CHATS]})
    pq.write_table(table, tmp_path / "a.parquet")
    crawlsift.ingest(tmp_path / "lake", tmp_path / "a.parquet")
    crawlsift.export(tmp_path / "lake", tmp_path / "out")
    assert pq.read_table(tmp_path / "out/a").equals(table)


def test_a_table_in_memory_may_hold_chats():
    kept = crawlsift.dedupe(pa.Table.from_pylist(CHATS), settings={"roles": "user"})
    assert kept.to_pylist() == CHATS[:2]
