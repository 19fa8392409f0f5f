"""The current files of a Delta table, by the package deltalake."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable

from crawlsift.formats.data_types import (
    with_inner_fields,
)
from crawlsift.formats.reshaping import FIELD_ID, STORED_AS
from crawlsift.formats.rows import Unreadable
from crawlsift.formats.tables.data_files import DataFile, Snapshot, packed
from crawlsift.storage.folder import Folder

_LOG = "_delta_log"
# Any other may change what the files mean.
_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}


def snapshot(root: Folder) -> Snapshot:
    # The library reads a copy of the log. Its own S3 client would need credentials of its own,
    # and it takes a % in a folder's name for an escape.
    with tempfile.TemporaryDirectory(prefix="crawlsift-") as temporary:
        copy = Path(temporary).resolve()
        _fetch(root, _needed_log(root), copy)
        table = DeltaTable(copy)
        if unknown := sorted({*(table.protocol().reader_features or ())} - _READER_FEATURES):
            raise Unreadable(f"it uses {', '.join(unknown)}, which crawlsift cannot apply")
        described = table.metadata()
        mode = described.configuration.get("delta.columnMapping.mode", "none").lower()
        schema = pa.schema(_marked(field, mode) for field in pa.schema(table.schema().to_arrow()))
        actions = pa.table(table.get_add_actions())
        wanted = [n for n in ("path", "partition", "deletion_vector") if n in actions.schema.names]
        added = actions.select(wanted).to_pylist()
        vectors = [each["deletion_vector"] for each in added if each.get("deletion_vector")]
        deleted = _deleted(root, table, copy, vectors) if vectors else {}
    files = []
    for each in added:
        path = _inside(root, unquote(each["path"]))
        if each.get("deletion_vector") and unquote(each["path"]) not in deleted:
            raise Unreadable(f"the deletion vector of {path} cannot be applied")
        rows = deleted.get(unquote(each["path"]), "")
        files.append(DataFile(path, each.get("partition") or {}, rows))
    return Snapshot(schema, files)


def _needed_log(root: Folder) -> list[str]:
    """The last checkpoint and all that follows it."""
    first = 0
    with suppress(FileNotFoundError, ValueError, KeyError):  # it is only a hint
        first = int(json.loads(root.read(f"{_LOG}/_last_checkpoint"))["version"])
    paths = [file.path for file in root.walk(_LOG)]
    if not any(path.startswith(f"{_LOG}/{first:020}.checkpoint.") for path in paths):
        first = 0
    # Names start with the version in 20 digits, or with an underscore, which sorts after them.
    return [path for path in paths if path >= f"{_LOG}/{first:020}"]


def _fetch(root: Folder, paths: Iterable[str], copy: Path) -> None:
    for path in paths:
        if not {"", ".."} & {*path.split("/")}:  # which an S3 key may have
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            with root.open(path) as source, (copy / path).open("wb") as target:
                shutil.copyfileobj(source, target)


def _deleted(
    root: Folder, table: DeltaTable, copy: Path, vectors: list[dict[str, object]]
) -> dict[str, str]:
    if any(vector["storageType"] == "p" for vector in vectors):
        raise Unreadable("it has deletion vectors outside its folder, as a shallow clone does")
    paths = (file.path for file in root.walk())
    _fetch(root, (p for p in paths if p.rpartition("/")[2].startswith("deletion_vector_")), copy)
    deleted = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for url, live in zip(batch["filepath"], batch["selection_vector"], strict=True):
            path = unquote(url.as_py()).removeprefix(f"file://{copy}/")
            deleted[path] = packed(np.flatnonzero(~live.values.to_numpy(zero_copy_only=False)))
    return deleted


def _inside(root: Folder, path: str) -> str:
    if path.startswith(("/", "file:")) or "://" in path or ".." in path.split("/"):
        raise Unreadable(f"it lists {path}, by a path that may lead out of {root.url}")
    return path


def _marked(field: pa.Field, mode: str) -> pa.Field:
    kind = with_inner_fields(field.type, lambda inner: _marked(inner, mode))
    given = field.metadata or {}
    marks = {}
    if mode != "none" and b"delta.columnMapping.id" in given:
        marks[STORED_AS] = given[b"delta.columnMapping.physicalName"]
        if mode == "id":
            marks[FIELD_ID] = given[b"delta.columnMapping.id"]
    return pa.field(field.name, kind, field.nullable, marks or None)
