"""Write a file, and read it back as the normalize stage would."""

import io
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.formats.allowance import UNLIMITED
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.shard import open_shard
from crawlsift.storage.opening import open_folder


def read(path, content=None, allowance=UNLIMITED, **options):
    """Also checks what every reader promises of its batches."""
    if isinstance(content, pa.Table):
        pq.write_table(content, path)
    elif content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    with open_shard(
        open_folder(path.parent), path.name, ReadOptions(**options), allowance
    ) as shard:
        batches = list(shard.batches())
    for batch in batches:
        assert batch.source.schema.equals(shard.schema)
        for part in batch[:5]:
            assert len(part) == len(batch.source) > 0
            part.validate(full=True)
        assert {part.type for part in batch[1:5]} == {pa.string()}
        assert batch.text.filter(batch.reason.is_valid()).drop_null().to_pylist() == []
    source = pa.Table.from_batches([batch.source for batch in batches], shard.schema)
    stored = io.BytesIO()
    pq.write_table(source, stored)
    assert pq.ParquetFile(stored).read().num_rows == len(source)
    values = {
        name: [value for batch in batches for value in getattr(batch, name).to_pylist()]
        for name in ("text", "id", "url", "reason")
    }
    return SimpleNamespace(source=source, columns=shard.columns, batches=batches, **values)


@contextmanager
def traced(tmp_path):
    """Gives a function for the bytes that Python holds, now and at most. Imports do not count."""
    read(tmp_path / "first.csv", "text\na\n")
    read(tmp_path / "first.jsonl", '{"text": "a"}')
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()


def compressed(data, codec):
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, codec) as stream:
        stream.write(data)
    return sink.getvalue().to_pybytes()


def warc_record(kind, body, url="https://example.org/", number=0, media="text/plain"):
    head = (
        f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\n"
        f"WARC-Date: 2026-01-02T03:04:05Z\r\nWARC-Record-ID: <urn:test:{number}>\r\n"
        f"Content-Type: {media}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body + b"\r\n\r\n"
