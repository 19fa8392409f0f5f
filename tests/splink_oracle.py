"""What Splink itself makes of a model."""

import json

import duckdb
import pyarrow as pa
from splink import DuckDBAPI, Linker


def by_splink(model, rows):
    """The probability of each pair that it scores, by row numbers, the earlier first."""
    table = pa.Table.from_pylist([row | {"unique_id": n} for n, row in enumerate(rows)])
    connection = duckdb.connect()
    connection.execute("SET lambda_syntax = 'ENABLE_SINGLE_ARROW'")
    linker = Linker(DuckDBAPI(connection).register(table), model, log_level=None)
    found = linker.inference.predict().as_pyarrow_table()
    pairs = zip(found["unique_id_l"].to_pylist(), found["unique_id_r"].to_pylist(), strict=True)
    return dict(zip(pairs, found["match_probability"].to_pylist(), strict=True))


def saved(path, model):
    path.write_text(json.dumps(model))
    return path
