import datetime
import decimal
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from shard_helpers import read

from crawlsift.errors import BadFileError, CrawlError
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.rows import BATCH_BYTES, BATCH_ROWS
from crawlsift.formats.shard import open_shard
from crawlsift.storage.opening import open_folder

TEXT_TYPES = [
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.dictionary(pa.int8(), pa.string()),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.parquet"


def unchecked(*values):
    return pa.array(values, pa.binary()).view(pa.string())


@pytest.mark.parametrize("kind", TEXT_TYPES, ids=str)
def test_text_of_any_type(path, kind):
    texts = ["één", None, "", "two", "één", "x" * 11] * 3
    table = pa.table({"Content": pa.array(texts).cast(kind)}, metadata={"made": "here"})
    got = read(path, table, max_document_bytes=10)
    assert got.text == ["één", None, "", "two", "één", None] * 3
    assert got.reason == ([None] * 5 + ["larger than max_document_bytes (10)"]) * 3
    assert got.columns[:3] == (("Content",), None, None)
    assert got.source.schema.equals(table.schema, check_metadata=True)
    assert got.source.to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    "bad",
    [
        unchecked(b"ok", b"caf\xe9"),
        unchecked(b"ok", b"caf\xe9").dictionary_encode(),
        pa.StructArray.from_arrays(
            [
                unchecked(b"ok", b"\xff"),
                pa.array([float("nan")] * 2),
                pa.array([1, 2], "timestamp[ns]"),
            ],
            ["s", "f", "t"],
        ),
        pa.ListArray.from_arrays([0, 1, 3], unchecked(b"ok", b"ok", b"\xff")),
        pa.MapArray.from_arrays([0, 1, 2], unchecked(b"ok", b"\xff"), pa.array([1, 2])),
    ],
    ids=lambda values: str(values.type),
)
def test_invalid_utf8_anywhere_rejects_its_row_alone(path, bad):
    got = read(path, pa.table({"text": ["a", "b"], "other": bad}))
    assert (got.text, got.reason) == (["a", None], [None, "invalid UTF-8 in other"])


@pytest.mark.parametrize("kind", [pa.string(), pa.binary()], ids=str)
def test_invalid_text_is_rejected_and_other_bytes_are_not(path, kind):
    table = pa.table({"text": unchecked(b"\xed\xa0\x80", b"b").view(kind), "raw": [b"\xff"] * 2})
    got = read(path, table)
    assert (got.text, got.reason) == ([None, "b"], ["invalid UTF-8 in text", None])


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array(["007", "7", "", None]), ["007", "7", None, None]),
        (pa.array([2**64 - 1], pa.uint64()), ["18446744073709551615"]),
        (pa.array([1e15, float("nan"), 0.5]), ["1000000000000000", None, "0.5"]),
        (pa.array([uuid.UUID(int=7).bytes], pa.uuid()), [str(uuid.UUID(int=7))]),
        (pa.array([b"abc", b"\xff\x00"]), ["abc", "ff00"]),
        (pa.array([decimal.Decimal("12.50")]), ["12.50"]),
        (pa.array([datetime.date(2026, 1, 2)]), ["2026-01-02"]),
        (pa.array([{"site": "a", "n": 1}]), ['{"site": "a", "n": 1}']),
        (pa.nulls(1), [None]),
    ],
)
def test_ids_as_text(path, ids, expected):
    assert read(path, pa.table({"ID": ids, "text": ["t"] * len(ids)})).id == expected


def test_nested_columns_and_several_texts(path):
    rows = [
        {"title": "T", "page": {"Body": "B"}, "metadata": {"url": "u"}},
        {"title": None, "page": {"Body": "B"}, "metadata": None},
        {"title": "T", "page": None, "metadata": None},
        {"title": None, "page": None, "metadata": None},
    ]
    tags = pa.array([[("key", "k")], [], None, [("x", "y")]], pa.map_(pa.string(), pa.string()))
    table = pa.Table.from_pylist(rows).append_column("tags", tags)
    got = read(path, table, text_columns=("title", "page.body"), id_column="tags.key")
    assert got.columns[:3] == (("title", "page.Body"), "tags.key", "metadata.url")
    assert got.text == ["T\nB", "B", "T", None]
    assert (got.id, got.url) == (["k", None, None, None], ["u", None, None, None])


def test_the_exact_spelling_wins(path):
    table = pa.table({"Text": ["1"], "text": ["2"], "a.b": ["3"], "a": [{"b": "4"}]})
    assert read(path, table).text == ["2"]
    assert read(path, text_columns=("Text", "a.b")).text == ["1\n3"]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"body": ["a"], "m": [{"x": 1}]}, {}, r"--text-column.*'body', 'm\.x'"),
        ({"text": ["a"], "content": ["b"]}, {}, "'text' or 'content'"),
        ({"Text": ["a"], "TEXT": ["b"]}, {}, "more than one.*'Text', 'TEXT'"),
        ({"text": [[1]]}, {}, "'text' holds list"),
        ({"text": ["a"]}, {"id_column": "key"}, "no column 'key'.*'text'"),
    ],
)
def test_an_unclear_column_is_no_bad_file(path, columns, options, message):
    with pytest.raises(CrawlError, match=rf"a\.parquet.*{message}") as caught:
        read(path, pa.table(columns), **options)
    assert not isinstance(caught.value, BadFileError)


def test_an_empty_shard_needs_no_text_column(path):
    got = read(path, pa.table({"n": pa.array([], pa.int8())}))
    assert (got.text, got.columns.text, got.source.column_names) == ([], (), ["n"])


@pytest.mark.parametrize("kind", [pa.string(), pa.dictionary(pa.int32(), pa.string())], ids=str)
def test_batches_are_bounded_although_a_dictionary_hides_the_size(path, kind):
    texts = ["tiny"] * 70_000 + ["page " * 10_000] * 300 + ["x" * 5_000_000, "last"]
    got = read(path, pa.table({"text": pa.array(texts).cast(kind)}))
    assert got.text == texts
    for batch in got.batches:
        assert len(batch.text) <= BATCH_ROWS
        assert len(batch.text) == 1 or batch.text.nbytes <= 1.1 * BATCH_BYTES
    assert sum(batch.source.nbytes for batch in got.batches) < 25_000_000
    assert len(got.batches) < 80


@pytest.mark.parametrize(("year", "unit"), [(2026, "ns"), (9999, "us"), (1, "us")])
@pytest.mark.parametrize(
    "nest", [lambda time: time, lambda time: {"seen": [time]}], ids=["top", "nested"]
)
def test_the_times_that_spark_writes_keep_their_year(path, year, unit, nest):
    table = pa.table({"text": ["a"], "until": [nest(datetime.datetime(year, 12, 31))]})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    source = read(path).source
    assert f"timestamp[{unit}]" in str(source["until"].type)
    assert source.to_pylist() == table.to_pylist()


def test_damage_is_named(path):
    table = pa.table({"text": ["some words"] * 9})
    pq.write_table(table, path, compression="none", write_page_checksum=True)
    whole = path.read_bytes()
    for damaged in (b"", whole[:-20], whole.replace(b"words", b"wards", 1)):
        with pytest.raises(BadFileError, match=r"a\.parquet.*on_bad_file=skip"):
            read(path, damaged)


def test_a_error_of_the_caller_is_not_blamed_on_the_file(path):
    pq.write_table(pa.table({"text": ["a"]}), path)
    with (
        pytest.raises(OSError, match="disk full"),
        open_shard(open_folder(path.parent), path.name, ReadOptions()) as shard,
    ):
        for _ in shard.batches():
            raise OSError("disk full")
