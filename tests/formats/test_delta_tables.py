import base64
import json
import struct
import sys
import uuid
import zlib

import buckets
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from lakes import cli
from pyroaring import BitMap64
from table_helpers import by_id, exported, ids, pages

import crawlsift
from crawlsift.errors import IngestError
from crawlsift.lake.lake import Lake
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.pipeline.update import bring_up_to_date
from crawlsift.runner.context import Context

Z85 = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ!#$%&()*+-;<=>?@^_`{|}~",
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz.-:+=^!/*?&<>()[]{}@%$#",
)


def live(path):
    return by_id(pa.RecordBatchReader.from_stream(DeltaTable(path).scan()).read_all())


def logged(path, kind):
    lines = [line for log in sorted(path.glob("_delta_log/*.json")) for line in log.open()]
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def commit(path, *actions):
    log = path / f"_delta_log/{len(list(path.glob('_delta_log/*.json'))):020}.json"
    log.write_text("".join(json.dumps(action) + "\n" for action in actions))


def delete_by_vector(path, rows, inline=False):
    """As Spark deletes from the last file added; deltalake itself rewrites the file."""
    added, name = logged(path, "add")[-1], uuid.uuid4()
    data = struct.pack("<i", 1681511377) + BitMap64(rows).serialize()
    spelt = base64.b85encode(data if inline else name.bytes, pad=True).decode().translate(Z85)
    vector = dict(pathOrInlineDv=spelt, sizeInBytes=len(data), cardinality=len(rows))
    vector |= {"storageType": "i"} if inline else {"storageType": "u", "offset": 1}
    framed = struct.pack(">bi", 1, len(data)) + data + struct.pack(">I", zlib.crc32(data))
    (path / f"deletion_vector_{name}.bin").write_bytes(framed)
    commit(path, {"remove": added}, {"add": added | {"deletionVector": vector}})


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"partition_by": "lang"},
        {"partition_by": "lang", "configuration": {"delta.columnMapping.mode": "name"}},
        {"configuration": {"delta.columnMapping.mode": "id"}},
    ],
)
def test_an_export_holds_the_live_rows_alone(tmp_path, layout):
    path = tmp_path / "table"
    write_deltalake(path, pages(*range(9)), **layout)
    DeltaTable(path).delete("id = 1")
    DeltaTable(path).create_checkpoint()
    DeltaTable(path).update(new_values={"text": "brought up to date"}, predicate="id = 2")
    wanted = live(path)
    assert len(wanted) == 8
    assert exported(tmp_path, path.rename(tmp_path / "50%20 #é"), hive=True) == wanted


def test_columns_are_those_of_today(tmp_path):
    path = tmp_path / "table"
    write_deltalake(path, pages(1, 2), configuration={"delta.columnMapping.mode": "name"})
    exported(tmp_path, path)
    described = logged(path, "metaData")[-1]
    schema = json.loads(described["schemaString"].replace('"name":"to"', '"name":"target"'))
    schema["fields"][1]["name"] = "content"
    del schema["fields"][2]
    commit(path, {"metaData": described | {"schemaString": json.dumps(schema)}})
    rows = exported(tmp_path, path)
    assert rows == live(path)
    assert list(rows[0]) == ["id", "content", "meta"]
    assert rows[0]["meta"]["links"] == [{"target": "u1"}]


def test_deletion_vectors_are_applied_and_a_new_one_is_noticed(tmp_path):
    path = tmp_path / "table"
    vectors = {"delta.enableDeletionVectors": "true"}
    write_deltalake(path, pages(*range(1, 180, 3)), partition_by="lang", configuration=vectors)
    for deleted, inline in (([0, 3, 4, 30], False), ([0, 3, 4, 30, 59], True)):
        delete_by_vector(path, deleted, inline)
        assert len(live(path)) == 60 - len(deleted)
        assert exported(tmp_path, path, hive=True) == live(path)
    assert crawlsift.ingest(tmp_path / "lake", path, name="t")["signed"] == {}


def test_under_the_schedule_a_file_leaves_the_crawl_when_it_leaves_the_table(tmp_path):
    crawl, lake = tmp_path / "crawl", tmp_path / "lake"
    write_deltalake(crawl / "table", pages(1, 2))
    write_deltalake(crawl / "table", pages(3), mode="append")
    (crawl / "beside.jsonl").write_text('{"id": 9, "text": "no part of the table"}\n')

    def tick():
        request = Request("crawl", str(crawl), keep_missing=True, revive=False)
        assert bring_up_to_date(Context(Lake.create(lake, {})), [request]).failed == {}
        return ids(lake)

    assert tick() == [1, 2, 3, 9]
    (crawl / "beside.jsonl").unlink()
    for predicate, left in (("id = 3", [1, 2, 9]), ("true", [9])):
        DeltaTable(crawl / "table").delete(predicate)
        DeltaTable(crawl / "table").vacuum(0, dry_run=False, enforce_retention_duration=False)
        assert tick() == left


def test_a_table_that_is_emptied_is_a_crawl_of_no_rows(tmp_path):
    write_deltalake(tmp_path / "table", pages(1))
    assert len(exported(tmp_path, tmp_path / "table")) == 1
    DeltaTable(tmp_path / "table").delete()
    assert exported(tmp_path, tmp_path / "table") == []


def test_a_partition_taken_by_itself_is_still_read_through_the_log(tmp_path):
    path = tmp_path / "table"
    write_deltalake(path, pages(*range(6)), partition_by="lang")
    DeltaTable(path).delete("id = 3")
    crawlsift.ingest(tmp_path / "each", path, each=True)
    assert ids(tmp_path / "each") == [0, 1, 2, 4, 5]
    assert exported(tmp_path, path / "lang=en") == live(path)[:1]
    assert exported(tmp_path, path, hive=True, include="lang=en") == live(path)[:1]


def test_a_table_on_s3(tmp_path, s3):
    path = tmp_path / "table"
    write_deltalake(path, pages(1, 2, 3), configuration={"delta.enableDeletionVectors": "true"})
    DeltaTable(path).delete("id = 1")
    delete_by_vector(path, [0])
    assert exported(tmp_path, buckets.upload(path, f"{s3}/table")) == by_id(pages(3))


def test_without_the_extra_a_table_is_refused(tmp_path, monkeypatch):
    write_deltalake(tmp_path / "table", pages(1))
    monkeypatch.setitem(sys.modules, "deltalake", None)
    monkeypatch.delitem(sys.modules, "crawlsift.formats.tables.delta", raising=False)
    ran = cli("ingest", tmp_path / "lake", tmp_path / "table", "--on-bad-file", "skip")
    assert ran.code == 1 and "crawlsift[delta]" in ran.err


def newer_protocol(path):
    features = {"readerFeatures": ["futuristic"], "writerFeatures": ["futuristic"]}
    commit(path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})


def shallow_clone(path):
    commit(path, {"add": logged(path, "add")[0] | {"path": f"file://{path.parent}/a.parquet"}})


def lost_vector(path):
    delete_by_vector(path, [0])
    next(path.glob("*.bin")).unlink()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (newer_protocol, "Delta table.*futuristic"),
        (shallow_clone, r"Delta table.*a\.parquet"),
        (lost_vector, "Delta table.*deletion_vector_"),
        (lambda path: (path / f"_delta_log/{1:020}.json").write_text("{cut"), "Delta table"),
        (lambda path: next(path.glob("*.parquet")).unlink(), r"Cannot read .*\.parquet"),
    ],
)
def test_what_cannot_be_applied_is_refused(tmp_path, spoil, cause):
    path = tmp_path / "table"
    write_deltalake(path, pages(1, 2), configuration={"delta.enableDeletionVectors": "true"})
    spoil(path)
    with pytest.raises(IngestError, match=cause):
        crawlsift.ingest(tmp_path / "lake", path)


def test_a_hudi_table_is_refused(tmp_path):
    (tmp_path / "t/.hoodie").mkdir(parents=True)
    (tmp_path / "t/.hoodie/hoodie.properties").touch()
    (tmp_path / "t/a.parquet").touch()
    with pytest.raises(IngestError, match=r"Hudi table.*Export it as Parquet"):
        crawlsift.ingest(tmp_path / "lake", tmp_path / "t")


def test_a_partition_column_keeps_its_type(tmp_path):
    rows = pa.table({"id": [1, 2, 3], "text": list("abc"), "zip": ["02134", "10001", None]})
    write_deltalake(tmp_path / "t", rows, partition_by="zip")
    crawlsift.dedupe(tmp_path / "t", output=tmp_path / "out")
    assert by_id(pq.read_table(tmp_path / "out")) == by_id(rows)
    by_duckdb = duckdb.sql(f"FROM '{tmp_path}/out/**/*.parquet'").to_arrow_table()
    assert by_id(by_duckdb) == by_id(rows)
