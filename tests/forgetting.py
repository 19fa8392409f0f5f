"""Looking for text in every file of a lake, with no product code."""

import base64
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
    if Path(path).suffix == ".parquet":
        table = pq.ParquetFile(io.BytesIO(data)).read(use_threads=False)
        worded = [c for c in table.columns if re.search("string|binary|json", str(c.type))]
        text += "".join(str(value) for column in worded for value in column.to_pylist())
    return text + _decoded(text)


def _decoded(text):
    """Arrow's schemas are kept in base64, even within each other."""
    runs = re.findall(r"/////[A-Za-z0-9+/]{40,}", text)
    inner = (base64.b64decode(run[: len(run) // 4 * 4]).decode(errors="replace") for run in runs)
    return "".join(each + _decoded(each) for each in inner)
