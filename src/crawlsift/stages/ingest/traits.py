"""What the measures other than Jaccard note of each row."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from crawlsift.engine.run import Run
from crawlsift.lake.records import Documents
from crawlsift.lake.values import ColumnReader
from crawlsift.measures.measures import Measures
from crawlsift.measures.registry import COPY, further_measures
from crawlsift.settings import Settings

_ROWS_AT_ONCE = 16_384


def traits_schema(settings: Settings) -> pa.Schema:
    return pa.schema([(entry.name, pa.large_binary()) for entry in further_measures(settings)])


def traits_of(
    run: Run,
    settings: Settings,
    shards: Sequence[tuple[str, Documents]],
    compared: Iterable[pa.Array],
) -> Iterator[pa.RecordBatch]:
    """For the rows of these shards. Their `compared` texts are read only if a measure asks."""
    entries, measures = further_measures(settings), Measures(settings).further
    # Copies are found by the text as given, which is what no columns stand for.
    columns = {e.name: names for e in entries if (names := e.columns(settings)) or e.name == COPY}
    reader, count = ColumnReader(run.lake, shards), sum(copy.rows for _, copy in shards)
    if len(columns) == len(entries):
        starts = range(0, count, _ROWS_AT_ONCE)
        compared = (pa.nulls(min(_ROWS_AT_ONCE, count - start)) for start in starts)
    done = 0
    for texts in run.until_stopped(filter(len, compared)):
        rows, traits = np.arange(done, done := done + len(texts)), []
        for name, measure in measures.items():
            if name in columns:
                values = map(measure.values, reader.tables(rows, columns[name]))
                traits.append(pa.concat_arrays(list(map(measure.traits, values))))
            else:
                traits.append(measure.traits(texts))
        yield pa.record_batch(traits, schema=traits_schema(settings))
