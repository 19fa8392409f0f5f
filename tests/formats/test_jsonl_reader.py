import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shard_helpers import compressed, read

from crawlsift.errors import BadFileError
from crawlsift.formats import rows
from crawlsift.formats.jsonl.writing import json_lines


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.jsonl"


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def restored(got):
    written = b"".join(json_lines(got.source.schema, got.source.to_batches()))
    return list(map(json.loads, written.splitlines()))


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.json.gz", "gzip"),
        ("a.jsonl.zst", "zstd"),
        ("a.ndjson.bz2", "bz2"),
        ("a.json.lz4", "lz4"),
    ],
)
def test_every_member_of_a_compressed_file_is_read_and_a_cut_is_noticed(tmp_path, name, codec):
    data = b"".join(compressed(lines({"text": text}).encode(), codec) for text in "ab")
    assert read(tmp_path / name, data).text == ["a", "b"]
    with pytest.raises(BadFileError, match=name):
        read(tmp_path / name, data[:-6])


def test_as_windows_saves_it(path):
    got = read(path, '\ufeff{"text": "a\u2028b"}\r\n\r\n  \r\n\ufeff{"text": "é"}')
    assert (got.text, got.reason) == (["a\u2028b", "é"], [None, None])


def test_late_fields_and_changed_types_lose_nothing(path, monkeypatch):
    monkeypatch.setattr(rows, "BATCH_ROWS", 2)
    objects = [
        {"id": 7, "text": "a", "day": "2026-01-02", "n": 2**53 + 1, "m": {"url": "u"}, "e": {}},
        {"id": 2**70, "text": None, "n": 1, "m": {"url": "v", "x": [1]}},
        {"id": "007", "text": "c", "late": True, "m": {"url": None, "x": ["1", None]}},
    ]
    got = read(path, lines(*objects), url_column="m.url")
    assert restored(got) == objects
    assert (got.id, got.url) == (["7", str(2**70), "007"], ["u", "v", None])
    types = [got.source.schema.field(name).type for name in ("day", "n", "late")]
    assert types == [pa.string(), pa.int64(), pa.bool_()]


def test_a_column_inside_an_irregular_object_can_be_named(path):
    objects = [{"text": "a", "metadata": {"url": "u"}}, {"text": "b", "metadata": "none"}]
    assert read(path, lines(*objects)).url == ["u", None]


KEYS = st.sampled_from(["a", "A", "b", "", "a.b"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return list(map(without_nulls, value))
    return (value, isinstance(value, bool))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=3), min_size=1, max_size=4))
def test_any_json_comes_back(tmp_path_factory, fields):
    objects = [each | {"text": "t"} for each in fields]
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    got = read(path, lines(*objects))
    assert without_nulls(restored(got)) == without_nulls(objects)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"text": "cut', "line 3: invalid JSON: Unterminated string starting at column 10"),
        (b'{"text": "caf\xe9"}', "line 3: invalid UTF-8"),
        (b'{"text": "a"} {"text": "b"}', "line 3: invalid JSON: Extra data at column 15"),
        (b"[1]", "line 3: an array, not a JSON object"),
        (b'{"text": 12}', "text is a number, not a string"),
        (b'{"a":' * 100_000, "line 3: invalid JSON: nested too deeply"),
        (b'{"text": "elevenbytes"}', "larger than max_document_bytes (10)"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_rejected_alone(path, line, reason):
    content = b'{"text": "a", "score": NaN}\n\n' + line + b'\n{"text": "b"}\n'
    got = read(path, content, max_document_bytes=10)
    assert got.text == ["a", None, "b"]
    assert got.reason[::2] == [None, None]
    assert got.reason[1].startswith(reason)


def test_half_a_surrogate_pair_is_replaced_wherever_it_stands(path):
    line = r'{"text": "Hi \ud83d", "\udc00": ["\ude00\ud83d\ude00", "\\ud83d"]}'
    got = read(path, line)
    assert got.reason == [None]
    assert restored(got) == [{"text": "Hi \ufffd", "\ufffd": ["\ufffd😀", r"\ud83d"]}]


def test_an_endless_line_is_passed_without_being_held(path, monkeypatch):
    monkeypatch.setattr(rows.SourceFile, "max_record_bytes", 100)
    got = read(path, lines({"text": "x" * 500}, {"text": "b"}))
    assert got.text == [None, "b"]
    assert got.reason[0].startswith("line 1: larger than")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps({"text": "a"}, indent=2), "indented"),
        ('{"text": "a"}\r{"text": "b"}\r', "carriage return"),
        (lines({"text": "a"}).encode("utf-16"), "UTF-8"),
        (lines({"text": "a", **dict.fromkeys(map(str, range(2000)))}), "2,000 different fields"),
    ],
    ids=range(4),
)
def test_what_is_not_json_lines_is_refused_with_the_cause(path, content, cause):
    with pytest.raises(BadFileError, match=cause):
        read(path, content)


def test_an_empty_file_has_no_rows(path):
    assert read(path, "\n", text_columns=("body",)).text == []
