import json
import shutil
import struct
import sys
import zlib
from pathlib import Path
from unittest import mock

import buckets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import manifest
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.typedef import Record
from pyiceberg.types import LongType
from pyroaring import BitMap64
from table_helpers import by_id, exported, ids, pages

import crawlsift
from crawlsift.errors import IngestError


@pytest.fixture
def catalog(tmp_path):
    with InMemoryCatalog("test", warehouse=str(tmp_path)) as catalog:
        catalog.create_namespace("db")
        yield catalog


@pytest.fixture
def table(catalog):
    return catalog.create_table("db.t", pages(0).schema)


def live(table):
    return by_id(table.scan().to_arrow())


def add_deletes(table, path, content, format="PARQUET"):
    """As Spark commits a delete file; pyiceberg itself rewrites the data."""
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent[content],
        file_path=str(path),
        file_format=manifest.FileFormat[format],
        partition=Record(),
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
    )
    file.spec_id = 0
    deletes = mock.patch.object(
        manifest.ManifestWriterV2, "content", lambda _: manifest.ManifestContent.DELETES
    )
    with deletes, table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(file)


@pytest.mark.parametrize("partitioned", [False, True])
def test_an_export_holds_the_live_rows_under_the_columns_of_today(tmp_path, table, partitioned):
    if partitioned:
        table.update_spec().add_identity("lang").commit()
    table.append(pages(*range(9)))
    table.delete("id = 1")
    table.overwrite(pages(2).set_column(1, "text", [["brought up to date"]]), "id = 2")
    assert exported(tmp_path, table.location()) == live(table)
    with table.update_schema() as change:
        change.rename_column("text", "content").rename_column("meta.links.to", "target")
        change.delete_column("meta.score")
    table.update_schema().add_column(("meta", "score"), LongType()).commit()
    wanted = live(table)
    assert len(wanted) == 8 and wanted[0]["meta"] == {"links": [{"target": "u0"}], "score": None}
    assert exported(tmp_path, Path(table.location()).rename(tmp_path / "moved")) == wanted


def test_files_that_joined_without_ids_are_read_by_their_old_names(tmp_path, table):
    pq.write_table(pages(1, 2), f"{table.location()}/added.parquet")
    table.add_files([f"{table.location()}/added.parquet"])
    table.update_schema().rename_column("lang", "language").commit()
    assert exported(tmp_path, table.location()) == live(table)
    assert live(table)[0]["language"] == "fr/ca %"


def test_position_deletes_and_deletion_vectors_are_applied(tmp_path, table):
    table.append(pages(*range(30)))
    table.append(pages(*range(30, 60)))
    first, second = (task.file.file_path for task in table.scan().plan_files())
    data = Path(table.location(), "data")
    deletes = pa.table({"file_path": [first, first, second], "pos": [0, 17, 29]})
    pq.write_table(deletes, data / "deletes.parquet")
    add_deletes(table, data / "deletes.parquet", "POSITION_DELETES")
    assert len(live(table)) == 57
    assert exported(tmp_path, table.location()) == live(table)

    vector = b"\xd1\xd3\x39\x64" + BitMap64([5, 6, 29]).serialize()
    blob = struct.pack(">i", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    described = {"type": "deletion-vector-v1", "fields": [], "offset": 4, "length": len(blob)}
    described |= {"snapshot-id": -1, "sequence-number": -1}
    footer = json.dumps({"blobs": [described | {"properties": {"referenced-data-file": second}}]})
    tail = footer.encode() + struct.pack("<ii", len(footer), 0)
    (data / "v.puffin").write_bytes(b"PFA1".join([b"", blob, tail, b""]))
    add_deletes(table, data / "v.puffin", "POSITION_DELETES", "PUFFIN")
    assert len(live(table)) == 55
    assert exported(tmp_path, table.location()) == live(table)


def test_a_table_on_s3_and_its_data_folder(tmp_path, table, s3):
    table.append(pages(1, 2))
    table.delete("id = 1")
    url = buckets.upload(table.location(), f"{s3}/table")
    assert exported(tmp_path, url) == exported(tmp_path, f"{url}/data") == by_id(pages(2))


def test_a_newest_state_that_is_in_doubt_is_refused_until_a_hint_names_it(tmp_path, catalog, table):
    table.append(pages(1))
    table.append(pages(2))
    catalog.drop_table("db.t")
    table = catalog.create_table("db.t", pages(0).schema)
    table.append(pages(3))
    with pytest.raises(IngestError, match=r"could be .*00002.* or .*00001.*version-hint"):
        crawlsift.ingest(tmp_path / "lake", table.location())
    current = Path(table.metadata_location)
    (current.parent / "version-hint.text").write_text(f"{current.name}\r\n")
    crawlsift.ingest(tmp_path / "lake", table.location())
    assert ids(tmp_path / "lake") == [3]
    for number in 4, 5:  # the first has the version at which the dropped table ended
        table.append(pages(number))
        crawlsift.ingest(tmp_path / "lake", table.location())
        assert ids(tmp_path / "lake") == list(range(3, number + 1))


def test_the_output_of_a_partitioned_table_reads_as_the_table_does(tmp_path, table):
    with table.update_spec() as spec:
        spec.add_identity("lang")
    table.append(pages(*range(6)))
    crawlsift.dedupe(table.location(), output=tmp_path / "out")
    assert by_id(pq.read_table(tmp_path / "out")) == live(table)


def equality_deletes(table, monkeypatch):
    pq.write_table(pa.table({"id": [1]}), path := Path(table.location(), "data/deletes.parquet"))
    add_deletes(table, path, "EQUALITY_DELETES")


def file_elsewhere(table, monkeypatch):
    pq.write_table(pages(5), f"{table.location()}-other.parquet")
    table.add_files([f"{table.location()}-other.parquet"])


def failed_commit(table, monkeypatch):
    shutil.copy(table.metadata_location, f"{table.location()}/metadata/00001-rival.metadata.json")


def no_extra(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyiceberg", None)
    monkeypatch.delitem(sys.modules, "crawlsift.formats.tables.iceberg", raising=False)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (equality_deletes, "equality deletes.*Compact"),
        (file_elsewhere, r"other\.parquet, which is not in the table's folder"),
        (failed_commit, "rival"),
        (no_extra, r"install crawlsift\[iceberg\]"),
    ],
)
def test_what_cannot_be_applied_is_refused(tmp_path, table, monkeypatch, spoil, cause):
    table.append(pages(1, 2))
    spoil(table, monkeypatch)
    with pytest.raises(IngestError, match=f"Iceberg table.*{cause}"):
        crawlsift.ingest(tmp_path / "lake", table.location())
