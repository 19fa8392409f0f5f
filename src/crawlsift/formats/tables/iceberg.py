"""The current files of an Iceberg table, by the package pyiceberg, with no catalog."""

import gzip
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NoReturn, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyiceberg import manifest
from pyiceberg.io import FileIO, InputFile, InputStream
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.table import DataScan, FileScanTask
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform

from crawlsift.formats.data_types import (
    with_inner_fields,
)
from crawlsift.formats.reshaping import FIELD_ID, STORED_AS
from crawlsift.formats.rows import Unreadable
from crawlsift.formats.tables.data_files import DataFile, Snapshot, packed
from crawlsift.formats.tables.finding import ICEBERG_METADATA
from crawlsift.storage.folder import Folder

_HINT = "metadata/version-hint.text"
_SCHEME = re.compile(r"^[A-Za-z0-9]+:/*|^/+")


class _Input(InputFile):
    def __init__(self, root: Folder, path: str) -> None:
        super().__init__(path)
        self._root = root

    def __len__(self) -> int:
        return len(self._root.read(self.location))

    def exists(self) -> bool:
        return self._root.info(self.location) is not None

    def open(self, seekable: bool = True) -> InputStream:
        return cast(InputStream, self._root.open(self.location))


class _Files(FileIO):
    """Reads within the table's folder alone, wherever that was when the table was written."""

    def __init__(self, root: Folder, metadata: TableMetadata) -> None:
        super().__init__()
        self._root = root
        self._prefix = _SCHEME.sub("", metadata.location).rstrip("/") + "/"

    def path(self, location: str) -> str:
        whole = _SCHEME.sub("", location)
        path = whole.removeprefix(self._prefix).lstrip("/")
        if not whole.startswith(self._prefix) or ".." in path.split("/"):
            raise Unreadable(f"it lists {location}, which is not in the table's folder")
        return path

    def new_input(self, location: str) -> InputFile:
        return _Input(self._root, self.path(location))

    def new_output(self, location: Any) -> NoReturn:
        raise PermissionError("Sources are only read")

    delete = new_output


def snapshot(root: Folder) -> Snapshot:
    metadata = _current_metadata(root)
    files = _Files(root, metadata)
    current = metadata.current_snapshot()
    for listed in current.manifests(files) if current else ():
        if listed.content == manifest.ManifestContent.DELETES:
            kinds = {entry.data_file.content for entry in listed.fetch_manifest_entry(files)}
            if manifest.DataFileContent.EQUALITY_DELETES in kinds:
                raise Unreadable(
                    "it has equality deletes, which crawlsift cannot apply. Compact the table, "
                    "as rewrite_data_files does"
                )
    tasks = list(DataScan(metadata, files).plan_files())
    deleted = _deleted(root, files, tasks)
    names = dict(_mapped_names(metadata.name_mapping() or ()))
    schema = pa.schema(_marked(field, names) for field in schema_to_pyarrow(metadata.schema()))
    data = []
    for task in tasks:
        path = files.path(task.file.file_path)
        if task.file.file_format != manifest.FileFormat.PARQUET:
            raise Unreadable(f"{path} is {task.file.file_format.name}, and only Parquet is read")
        rows = np.concatenate([np.empty(0, np.int64), *deleted[task.file.file_path]])
        data.append(DataFile(path, _constants(metadata, task), packed(rows)))
    return Snapshot(schema, data)


def _current_metadata(root: Folder) -> TableMetadata:
    """A catalog knows which is current. Without one it is the newest, unless that is in doubt."""
    files = {f: m for f in root.walk("metadata") if (m := ICEBERG_METADATA.fullmatch(f.path))}
    versions = {file.path: int(match["version"]) for file, match in files.items()}
    if hinted := _hinted(root):  # it settles the doubts of its time, and later commits count too
        metadata = _parsed(root, hinted)
        later = (path for path in versions if versions[path] > versions.get(hinted, math.inf))
        own = (path for path in later if _parsed(root, path).table_uuid == metadata.table_uuid)
        versions = {path: versions[path] for path in own} or {hinted: 0}
    last = max(versions.values())
    newest, *rivals = sorted(path for path, version in versions.items() if version == last)
    metadata = _parsed(root, newest)
    # A table that was dropped and made again counts its versions anew.
    latest = max(files, key=lambda file: file.modified)
    is_settled = hinted and (hint := root.info(_HINT)) and latest.modified <= hint.modified
    is_other = latest.path != newest and not is_settled
    if is_other and _parsed(root, latest.path).table_uuid != metadata.table_uuid:
        rivals.append(latest.path)
    if rivals:
        raise Unreadable(
            f"its current state could be {newest} or {rivals[0]}. Write the name of the file "
            f"that your catalog gives into {_HINT}"
        )
    return metadata


def _hinted(root: Folder) -> str | None:
    """The file that the hint names. A number is written after the commit, and may lag."""
    with suppress(FileNotFoundError):
        hint = root.read(_HINT).decode("utf-8-sig").strip().removeprefix("metadata/")
        if not hint.isdigit():
            return f"metadata/{hint.removesuffix('.metadata.json')}.metadata.json"
    return None


def _parsed(root: Folder, path: str) -> TableMetadata:
    data = root.read(path)
    is_packed = path.endswith((".gz", ".gz.metadata.json"))
    return TableMetadataUtil.parse_raw((gzip.decompress(data) if is_packed else data).decode())


def _deleted(
    root: Folder, files: _Files, tasks: list[FileScanTask]
) -> dict[str, list[NDArray[np.int64]]]:
    """The positions that are deleted in each data file. A delete file may serve many."""
    applies_to: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for task in tasks:
        for deletes in task.delete_files:
            if deletes.file_format.name not in ("PARQUET", "PUFFIN"):
                raise Unreadable(f"it has delete files in {deletes.file_format.name}, not Parquet")
            is_vector = deletes.file_format == manifest.FileFormat.PUFFIN
            applies_to[files.path(deletes.file_path), is_vector].add(task.file.file_path)
    deleted: dict[str, list[NDArray[np.int64]]] = defaultdict(list)
    for (path, is_vector), data_files in applies_to.items():
        for data_file, positions in (_vectors if is_vector else _positions)(root, path):
            if data_file in data_files:
                deleted[data_file].append(positions)
    return deleted


def _vectors(root: Folder, path: str) -> Iterator[tuple[str, NDArray[np.int64]]]:
    for vector in deletion_vectors_from_puffin_file(PuffinFile(root.read(path))):
        yield vector.referenced_data_file, vector.to_vector().to_numpy()


def _positions(root: Folder, path: str) -> Iterator[tuple[str, NDArray[np.int64]]]:
    with root.arrow_file(path) as raw:
        deletes = pq.ParquetFile(raw, read_dictionary=["file_path"])
        for batch in deletes.iter_batches(columns=["file_path", "pos"], use_threads=False):
            groups = pa.table(batch).group_by("file_path").aggregate([("pos", "list")])
            for name, positions in zip(groups["file_path"], groups["pos_list"], strict=True):
                yield name.as_py(), positions.values.to_numpy()


def _constants(metadata: TableMetadata, task: FileScanTask) -> dict[str, Any]:
    fields = {field.field_id: field for field in metadata.schema().fields}
    constants = {
        f.name: f.initial_default for f in fields.values() if f.initial_default is not None
    }
    for at, part in enumerate(metadata.specs()[task.file.spec_id].fields):
        if isinstance(part.transform, IdentityTransform) and part.source_id in fields:
            constants[fields[part.source_id].name] = task.file.partition[at]
    return constants


def _mapped_names(fields: Iterable[MappedField]) -> Iterator[tuple[bytes, bytes]]:
    """By field id, the names in files that joined the table without ids."""
    for field in fields:
        yield str(field.field_id).encode(), "\n".join(field.names).encode()
        yield from _mapped_names(field.fields)


def _marked(field: pa.Field, names: dict[bytes, bytes]) -> pa.Field:
    kind = with_inner_fields(field.type, lambda inner: _marked(inner, names))
    own_id = field.metadata[FIELD_ID]
    # pyiceberg asks for large strings, where the files have plain ones.
    kind = {"large_string": pa.string(), "large_binary": pa.binary()}.get(str(kind), kind)
    marks = {FIELD_ID: own_id} | ({STORED_AS: names[own_id]} if own_id in names else {})
    return pa.field(field.name, kind, field.nullable, marks)
