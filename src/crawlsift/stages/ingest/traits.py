"""What the measures other than Jaccard note of each row."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from crawlsift.engine.run import Run
from crawlsift.engine.writing import GroupedWriter
from crawlsift.lake.records import Documents, Traits
from crawlsift.lake.values import ColumnReader
from crawlsift.measures.measure import FurtherMeasure
from crawlsift.measures.measures import Measures
from crawlsift.measures.registry import COPY, columns_compared, further_measures
from crawlsift.settings import Settings

_ROWS_AT_ONCE = 16_384
_GROUP_ROWS = 1024


class TraitFile:
    """Of one shard."""

    def __init__(self, run: Run, settings: Settings, staged: Path) -> None:
        self._run, self._settings, self._staged = run, settings, staged
        self._is_written = False

    def on_the_way(self, compared: Iterator[pa.Array]) -> Iterator[pa.Array]:
        """Pass the texts on. If they are all that the measures need, that saves reading them."""
        if columns_compared(self._settings):
            yield from compared
            return
        measures, schema = Measures(self._settings).further.values(), _schema(self._settings)
        with self._writer() as writer:
            for texts in compared:
                traits = [_of_texts(self._run, measure, texts) for measure in measures]
                writer.write(pa.record_batch(traits, schema=schema))
                yield texts
        self._is_written = True

    def store(
        self, shard: tuple[str, Documents], compared: Iterable[pa.Array], fingerprint: str
    ) -> Traits:
        if not self._is_written:
            with self._writer() as writer:
                for batch in traits_of(self._run, self._settings, [shard], compared):
                    writer.write(batch)
        return Traits(fingerprint=fingerprint, file=self._run.lake.store(self._staged, "traits"))

    def _writer(self) -> GroupedWriter:
        schema = _schema(self._settings)
        return GroupedWriter(self._staged, schema, _GROUP_ROWS, compression="none")


def _of_texts(run: Run, measure: FurtherMeasure, texts: pa.Array) -> pa.Array:
    if not (step := measure.rows_at_once) or len(texts) <= step:
        return measure.traits(texts)
    lots = [texts[at : at + step] for at in range(0, len(texts), step)]
    return pa.concat_arrays(run.side_by_side(measure.traits, lots))


def _schema(settings: Settings) -> pa.Schema:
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
                traits.append(_of_texts(run, measure, texts))
        yield pa.record_batch(traits, schema=_schema(settings))
