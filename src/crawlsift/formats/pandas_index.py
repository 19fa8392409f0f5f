"""pandas saves a RangeIndex as its start and step, which no longer hold once a row is gone."""

import json
from typing import NamedTuple

import pyarrow as pa


class RangeIndex(NamedTuple):
    name: str
    start: int
    step: int
    metadata: bytes
    """What pandas is to read once the index is a column."""


def named_range_index(schema: pa.Schema, rows: int) -> RangeIndex | None:
    try:
        described = json.loads(schema.metadata[b"pandas"])
        (index,) = described["index_columns"]
        name, labels = index["name"], range(index["start"], index["stop"], index["step"])
        if not isinstance(name, str) or name in schema.names or len(labels) != rows:
            return None
        column = dict(name=name, field_name=name, pandas_type="int64", numpy_type="int64")
        columns = [*described["columns"], column | {"metadata": None}]
    except (TypeError, LookupError, ValueError):  # it is not from pandas, or has another index
        return None
    described |= {"index_columns": [name], "columns": columns}
    return RangeIndex(name, labels.start, labels.step, json.dumps(described).encode())
