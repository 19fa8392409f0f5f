import gzip
import io
import random

import polars as pl
import pyarrow as pa
import pytest
from lakes import words
from shard_helpers import read

from crawlsift.errors import BadFileError
from crawlsift.formats.rows import BATCH_BYTES

TABLE = pa.table(
    {
        "id": range(300),
        "text": [None if n % 50 == 7 else words(n % 40, n) for n in range(300)],
        "lang": pa.array(["en", "fr", None] * 100).dictionary_encode(),
        "tags": [[{"name": f"t{n}"}] * (n % 3) for n in range(300)],
        "nothing": pa.nulls(300),
    }
)


def ipc(table, new=pa.ipc.new_stream, rows=128, **options):
    sink = io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return sink.getvalue()


@pytest.fixture(params=["held", "mapped"])
def either_way(request, monkeypatch):
    if request.param == "mapped":
        monkeypatch.setattr("crawlsift.formats.arrow.reading._HELD_BYTES", 0)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize(
    "options", [{}, {"compression": "lz4"}, {"compression": "zstd"}, {"use_legacy_format": True}]
)
def test_files_and_streams_give_their_rows(tmp_path, either_way, new, options):
    data = ipc(TABLE, new, **options)
    for name, content in {"a.arrow": data, "a.FEATHER.gz": gzip.compress(data)}.items():
        shard = read(tmp_path / name, content)
        assert shard.source.schema == TABLE.schema
        assert shard.source.to_pylist() == TABLE.to_pylist()
        assert shard.text == TABLE["text"].to_pylist()


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream"])
@pytest.mark.parametrize("compression", ["uncompressed", "zstd"])
def test_what_polars_writes_is_read(tmp_path, either_way, write, compression):
    getattr(pl.DataFrame(TABLE), write)(tmp_path / "a.ipc", compression=compression)
    assert read(tmp_path / "a.ipc").source.to_pylist() == TABLE.to_pylist()


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view()])
def test_one_large_batch_is_handed_on_in_small_ones(tmp_path, kind):
    table = pa.table({"text": pa.array([f"{n:05}" * 2_000 for n in range(4_000)], kind)})
    shard = read(tmp_path / "a.arrow", ipc(table, pa.ipc.new_file, None, compression="lz4"))
    assert shard.text == table["text"].to_pylist()
    assert max(batch.source.get_total_buffer_size() for batch in shard.batches) <= BATCH_BYTES
    assert len(shard.batches) < 30


def test_invalid_utf8_costs_its_row(tmp_path):
    table = pa.table({"text": pa.array([b"fine", b"caf\xe9"]).view(pa.string())})
    shard = read(tmp_path / "a.arrow", ipc(table))
    assert (shard.text, shard.reason) == (["fine", None], [None, "invalid UTF-8 in text"])


def test_a_file_of_no_rows_needs_no_text(tmp_path):
    assert read(tmp_path / "a.arrow", ipc(pa.table({"n": pa.array([], pa.int8())}))).text == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ipc(TABLE)[:-100], "cut short"),
        (ipc(TABLE, pa.ipc.new_file)[:-1], "cut short"),
        (b'{"text": "no Arrow"}', "not Arrow IPC"),
        (b"", "length 0"),
        (b"FEA1" + bytes(40), "version 1"),
        (ipc(pa.table({"text": ["a"], "odd": [{}]})), "'odd' holds struct<>"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, cause):
    with pytest.raises(BadFileError, match=rf"a\.arrow.*{cause}"):
        read(tmp_path / "a.arrow", content)


def test_damage_is_a_bad_file_and_never_a_crash(tmp_path, either_way):
    chance, refused = random.Random(1), 0
    table = TABLE.slice(0, 6).rename_columns({"id": "number"})
    for _ in range(150):
        new = chance.choice([pa.ipc.new_file, pa.ipc.new_stream])
        data = bytearray(ipc(table, new, compression=chance.choice([None, "lz4"])))
        data[chance.randrange(len(data) // 3, len(data))] = chance.randrange(256)
        try:
            read(tmp_path / "a.arrow", bytes(data))
        except BadFileError:
            refused += 1
    assert refused > 20
