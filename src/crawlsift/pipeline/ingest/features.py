"""What the measures other than Jaccard note of each row."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from crawlsift.lake.records import Documents, Features
from crawlsift.lake.rows import RowReader, array_of, read_whole
from crawlsift.lake.values import ColumnReader
from crawlsift.measures.measure import FurtherMeasure, Page
from crawlsift.measures.measures import Measures
from crawlsift.measures.registry import COPY, further_measures
from crawlsift.pipeline.ingest.segment import Segment, SegmentRows
from crawlsift.runner.context import Context
from crawlsift.runner.writing import GroupedWriter
from crawlsift.settings import Settings

_ROWS_AT_ONCE = 16_384
_GROUP_ROWS = 1024
Shards = Sequence[tuple[str, Documents]]


class FeatureFile:
    """Of one segment."""

    def __init__(self, ctx: Context, settings: Settings, staged: Path) -> None:
        self._ctx, self._settings, self._staged = ctx, settings, staged
        self._written: SegmentRows | None = None

    def note(self, segment: Segment | None, pages: Iterator[Page]) -> None:
        """From pages that are at hand, which saves reading them. There is no `segment` while its
        shard is being copied, and features that need more of it than its texts then have to
        wait."""
        measures = Measures(self._settings).further
        needs_copy = COPY in measures or any(m.needs_urls for m in measures.values())
        if needs_copy and not segment:
            return
        paths = [shard.path for shard in segment.shards.values()] if segment else []
        shards = list(zip(paths, segment.copies if segment else [], strict=True))
        rows = SegmentRows(segment, _schema(self._settings))
        with GroupedWriter(self._staged, rows.schema, _GROUP_ROWS, compression="none") as writer:
            for batch in features_of(self._ctx, self._settings, shards, pages):
                writer.write(rows.labelled(batch))
        self._written = rows

    def store(
        self, segment: Segment, pages: Iterator[Page], fingerprints: list[str]
    ) -> list[Features]:
        if not self._written:
            self.note(segment, pages)
        assert self._written
        files = self._written.blobs(self._ctx.lake.store(self._staged, "features"))
        return [
            Features(fingerprint=f, file=own) for f, own in zip(fingerprints, files, strict=True)
        ]


def _of_texts(ctx: Context, measure: FurtherMeasure, page: Page) -> pa.Array:
    if not (step := measure.rows_at_once) or len(page.text) <= step:
        return measure.features_of(page)
    batches = [page.rows(slice(at, at + step)) for at in range(0, len(page.text), step)]
    return pa.concat_arrays(ctx.in_parallel(measure.features_of, batches))


def _schema(settings: Settings) -> pa.Schema:
    features = [(entry.name, pa.large_binary()) for entry in further_measures(settings)]
    return pa.schema(features + [("reason", pa.string())] * settings.measures_may_reject)


def features_of(
    ctx: Context, settings: Settings, shards: Shards, pages: Iterable[Page]
) -> Iterator[pa.RecordBatch]:
    """For the rows of these shards. Their `pages` are read only if a measure asks."""
    entries, measures = further_measures(settings), Measures(settings).further
    # Copies are found by the text as given, which is what no columns stand for.
    columns = {e.name: names for e in entries if (names := e.reads(settings)) or e.name == COPY}
    reader, count = ColumnReader(ctx.lake, shards), sum(copy.rows for _, copy in shards)
    index = RowReader(ctx.lake, [(copy.index, copy.rows) for _, copy in shards])
    if len(columns) == len(entries):
        nulls = (pa.nulls(min(_ROWS_AT_ONCE, count - at)) for at in range(0, count, _ROWS_AT_ONCE))
        pages = (Page(each, each) for each in nulls)
    done = 0
    for page in ctx.until_stopped(page for page in pages if len(page.text)):
        rows, features = np.arange(done, done := done + len(page.text)), []
        reasons: dict[int, str] = {}
        if any(measure.needs_urls for measure in measures.values()):
            page = page._replace(urls=array_of(read_whole(index.pieces(rows, ["url"])), "url"))
        for name, measure in measures.items():
            if name in columns:
                features.append(_of_columns(measure, reader.tables(rows, columns[name]), reasons))
            else:
                features.append(_of_texts(ctx, measure, page))
        if settings.measures_may_reject:
            features.append(pa.array(map(reasons.get, range(len(rows))), pa.string()))
        yield pa.record_batch(features, schema=_schema(settings))


def _of_columns(
    measure: FurtherMeasure, tables: Iterable[pa.Table], reasons: dict[int, str]
) -> pa.Array:
    """Adds to `reasons`."""
    features, first = [], 0
    for table in tables:
        features.append(measure.features(values := measure.values(table)))
        reasons |= {first + row: why for row, why in measure.rejections(table, values).items()}
        first += len(table)
    return pa.concat_arrays(features)
