"""Looking for text in every file of a lake, with no product code."""

import io
import re
from pathlib import Path

import pyarrow.parquet as pq


def files_of(lake):
    """Of a local lake or one on S3."""
    from crawlsift.storage.opening import open_folder

    folder = open_folder(lake)
    return {file.path: folder.read(file.path) for file in folder.walk()}


def holders(lake, pattern):
    """The files in whose bytes, or in any value of which, `pattern` is found."""
    return sorted(p for p, data in files_of(lake).items() if re.search(pattern, _spelled(p, data)))


def _spelled(path, data):
    text = data.decode(errors="replace")
    if Path(path).suffix != ".parquet":
        return text
    table = pq.ParquetFile(io.BytesIO(data)).read(use_threads=False)
    worded = [c for c in table.columns if re.search("string|binary|json", str(c.type))]
    return text + "".join(str(value) for column in worded for value in column.to_pylist())
