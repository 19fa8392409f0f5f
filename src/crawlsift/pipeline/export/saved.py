"""What `datasets.load_from_disk` needs beside the files of a data set that `save_to_disk` wrote."""

import json
from collections.abc import Iterator, Mapping
from posixpath import basename, dirname, join
from typing import Any

from crawlsift.formats.tables.saved_datasets import INFO, STATE
from crawlsift.lake.records import fingerprint

# They describe the rows as they were.
_COUNTS = "splits", "dataset_size", "size_in_bytes", "download_size", "download_checksums"


def saved_files(
    records: Mapping[str, Any], checksums: Mapping[str, str | None], has_same_columns: bool
) -> Iterator[tuple[str, bytes]]:
    """`records` are the sources', by their paths in the export. None if a data file is missing."""
    data = {
        path: [join(dirname(path), each["filename"]) for each in record["_data_files"]]
        for path, record in records.items()
        if basename(path) == STATE
    }
    if not all(file in checksums for files in data.values() for file in files):
        return
    for path, record in records.items():
        if path in data:  # `datasets` caches by the fingerprint
            record = record | {"_fingerprint": fingerprint([checksums[p] for p in data[path]])[:16]}
            record |= {} if has_same_columns else {"_format_columns": None}
        elif basename(path) == INFO:
            gone = _COUNTS if has_same_columns else (*_COUNTS, "features")
            record = {key: value for key, value in record.items() if key not in gone}
        yield path, json.dumps(record, indent=2).encode()
