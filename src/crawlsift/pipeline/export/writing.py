"""Writes the files of one shard. It is read once, however many exports take rows of it."""

import codecs
import shutil
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from crawlsift.formats import strings
from crawlsift.formats.copying import Copier, Edit
from crawlsift.formats.pandas_index import named_range_index
from crawlsift.formats.rebatching import filtered
from crawlsift.formats.registry import FORMATS, copier
from crawlsift.formats.rows import SourceFile, bounded
from crawlsift.formats.shard import naming_errors, open_shard
from crawlsift.formats.writing import compressing, writing
from crawlsift.lake.columns import decode_schema, stored_name
from crawlsift.lake.places import inner_place
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.pipeline.export.annotations import ANNOTATIONS
from crawlsift.pipeline.export.files import (
    Batches,
    documents_of,
    field_at,
    is_spooled_whole,
    signatures_of,
    wanted_places,
)
from crawlsift.pipeline.export.json_schema import widened
from crawlsift.pipeline.export.naming import type_of
from crawlsift.pipeline.export.placing import Placing
from crawlsift.pipeline.export.sources import changed
from crawlsift.pipeline.export.targets import Target
from crawlsift.runner.context import Context

T = TypeVar("T", pa.RecordBatch, list[bytes])
# Spark goes by this and not by the file's own schema, and would miss the change.
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


class Output(NamedTuple):
    target: Target
    placing: Placing

    def opened(self, stack: ExitStack) -> Any:
        (path,) = self.target.files
        return stack.enter_context(self.placing.file(path))


class ShardWriter:
    def __init__(
        self,
        ctx: Context,
        outputs: Sequence[Output],
        source: SourceFile | None,
        advance: Callable[[int], None],
    ) -> None:
        """The outputs are of one shard and one format. `advance` is told of the rows written."""
        self._ctx, self._outputs, self._source, self._advance = ctx, outputs, source, advance
        self._target, self._masks = outputs[0].target, [each.target.mask() for each in outputs]
        self._wanted: Flags = np.logical_or.reduce(self._masks)

    def write(self) -> None:
        format = self._target.style.format
        with ExitStack() as stack:
            if format == "text":
                self._text_files()
            elif self._source and FORMATS[format].copier and not self._picks_paths():
                self._copy(self._source, stack)
            else:
                self._encode(stack)

    def _picks_paths(self) -> bool:
        if not (wanted := self._target.job.options.columns):
            return False
        others = decode_schema(self._target.shard.documents.columns)
        return any(not stored_name(others, name) and inner_place(others, name) for name in wanted)

    def _numbered(self, pieces: Iterator[T], rows: Numbers) -> Generator[tuple[Numbers, T]]:
        """Each piece with its rows' numbers."""
        done = 0
        with closing(self._ctx.ahead(pieces)) as coming:
            for piece in self._ctx.until_stopped(coming):
                if (done := done + len(piece)) > len(rows):
                    break
                yield rows[done - len(piece) : done], piece
        if done != len(rows):
            assert self._source
            raise changed(self._source)

    def _encode(self, stack: ExitStack) -> None:
        schema, batches, rows = self._batches(stack)
        writers = []
        for output in self._outputs:
            shape, style = _Shape(output.target, schema), output.target.style
            if self._source and (not self._source.composition or self._source.composition.files):
                style = style._replace(like=self._source)
            write = stack.enter_context(writing(output.opened(stack), shape.schema, style))
            writers.append((write, shape))
        for own, batch in stack.enter_context(closing(self._numbered(batches, rows))):
            for (write, shape), mask in zip(writers, self._masks, strict=True):
                if (keep := mask[own]).any():
                    write(shape.of(filtered(batch, keep), own[keep]))
                    self._advance(int(keep.sum()))

    def _batches(self, stack: ExitStack) -> tuple[pa.Schema, Batches, Numbers]:
        ctx, target, file = self._ctx, self._target, self._source
        if file and not (target.cuts or target.schema or is_spooled_whole(ctx.lake, target.shard)):
            opened = open_shard(
                file.folder, file.path, file.options, file.allowance, file.composition
            )
            shard = stack.enter_context(opened)
            batches = shard.source_batches()
            if target.shard.documents.rejected:  # whose invalid UTF-8 no reader would take
                batches = (batch.source for batch in shard.batches())
            return shard.schema, batches, np.arange(len(self._wanted))
        if target.job.options.signatures:
            own = signatures_of(ctx, target.crawl, target.shard, self._wanted)
        else:
            own = documents_of(ctx, target.shard, self._wanted, target.cuts)
        return *widened(*own, target.schema), np.flatnonzero(self._wanted)

    def _copy(self, file: SourceFile, stack: ExitStack) -> None:
        as_lines = self._target.job.options.format != "same"
        with naming_errors(file.folder, file.path):
            source: Copier = stack.enter_context(copier(file.format)(file, as_lines))
        edits = [Edit(o.target.job.options.columns, o.target.job.added) for o in self._outputs]
        sinks = [
            stack.enter_context(compressing(output.opened(stack), output.target.style.codec))
            for output in self._outputs
        ]
        if file.encoding:
            sinks = [_encoding(sink, file.encoding) for sink in sinks]
        for sink, edit in zip(sinks, edits, strict=True):
            sink.write(source.head(edit))
        trimmed, started = _Trimmed(self._ctx, self._target, source, self._wanted), set[int]()
        pieces = self._numbered(
            _named(file, bounded(source.rows(), len)), np.arange(len(self._wanted))
        )
        for own, rows in stack.enter_context(closing(pieces)):
            cut = trimmed.up_to(int(own[-1]))
            for at, (target, _) in enumerate(self._outputs):
                keep = self._masks[at][own]
                if picked := list(compress(rows, keep.tolist())):
                    if cut or any(edits[at]):
                        picked = _edited(source, target, edits[at], picked, own[keep], cut)
                    sinks[at].write(source.between.join([b""] * (at in started) + picked))
                    started.add(at)
                    self._advance(len(picked))
        for sink in sinks:
            sink.write(source.tail)

    def _text_files(self) -> None:
        for (target, placing), mask in zip(self._outputs, self._masks, strict=True):
            source, texts = self._source, iter(())
            names = (
                compress(source.composition.files, mask) if source and source.composition else None
            )
            if not names or target.cuts:
                batches = documents_of(self._ctx, target.shard, mask, target.cuts)[1]
                texts = (text for batch in batches for text in batch["text"].to_pylist())
            spans = target.cuts and target.cuts.of(target.shard.path)
            encoding = target.reading.encoding or "utf-8"
            cut = set(spans.rows.tolist() if spans else ())
            for path, row in zip(target.files, np.flatnonzero(mask).tolist(), strict=True):
                self._ctx.checkpoint()
                name, text = names and next(names), next(texts, "")
                with placing.file(path) as sink:
                    if source and name and row not in cut:
                        with source.folder.open(str(name)) as original:
                            shutil.copyfileobj(original, sink)
                    else:
                        with compressing(sink, type_of(path, target.reading).codec) as packed:
                            packed.write(text.encode(encoding))
            self._advance(len(target.files))


def _encoding(sink: Any, encoding: str) -> Any:
    """Takes whole characters of UTF-8. An annotation may have some that the encoding lacks."""
    return codecs.EncodedFile(sink, "utf-8", encoding, "backslashreplace")


def _named(file: SourceFile, pieces: Iterable[T]) -> Iterator[T]:
    with naming_errors(file.folder, file.path):
        yield from pieces


class _Shape:
    """The columns of one file: those of the source that are wanted, and the annotations."""

    def __init__(self, target: Target, source: pa.Schema) -> None:
        self._target, wanted = target, target.job.options.columns
        self._places = wanted_places(source, wanted) if wanted else list(range(len(source)))
        fields = [field_at(source, at) for at in self._places]
        metadata = {k: v for k, v in (source.metadata or {}).items() if k != _SPARK_SCHEMA}
        self._index = None if wanted else named_range_index(source, target.shard.documents.rows)
        if self._index:
            fields.append(pa.field(self._index.name, pa.int64()))
            metadata[b"pandas"] = self._index.metadata
        fields += map(pa.field, target.job.added, ANNOTATIONS.types)
        # DuckDB cannot read a Parquet file of no columns.
        self._filler = [] if fields or not wanted else [pa.field(wanted[0], pa.null())]
        self._is_changed = bool(wanted or target.job.added or self._index)
        self.schema = pa.schema(fields + self._filler, metadata) if self._is_changed else source

    def of(self, batch: pa.RecordBatch, rows: Numbers) -> pa.RecordBatch:
        if not self._is_changed:
            return batch
        target = self._target
        columns = [
            batch.column(at) if isinstance(at, int) else strings.column(batch, at)
            for at in self._places
        ]
        if self._index:
            columns.append(pa.array(self._index.start + self._index.step * rows))
        if target.annotations:
            columns += target.annotations.of(target.crawl, target.number, rows)
        return pa.record_batch(columns or [pa.nulls(len(batch))], schema=self.schema)


class _Trimmed:
    """What the cuts leave of the text columns, from the lake's copy, for the rows that have any."""

    def __init__(self, ctx: Context, target: Target, source: Copier, wanted: Flags) -> None:
        self._rows: Numbers = np.empty(0, np.int64)
        self._values: Iterator[dict[str, Any]] = iter(())
        if target.cuts and (spans := target.cuts.of(target.shard.path)):
            self._rows, is_cut = spans.among(wanted).rows, np.zeros_like(wanted)
            is_cut[self._rows] = True
            schema, batches = documents_of(ctx, target.shard, is_cut, target.cuts)
            texts = target.cuts.text_columns(schema)
            self._values = (row for some in batches for row in source.values(some.select(texts)))

    def up_to(self, last: int) -> dict[int, dict[str, Any]]:
        rows, self._rows = np.split(self._rows, [self._rows.searchsorted(last, "right")])
        return dict(zip(rows.tolist(), self._values, strict=False))


def _edited(
    source: Copier,
    target: Target,
    edit: Edit,
    rows: list[bytes],
    numbers: Numbers,
    cut: dict[int, dict[str, Any]],
) -> list[bytes]:
    added: list[tuple[Any, ...]] = [()] * len(rows)
    if target.annotations:
        columns = target.annotations.of(target.crawl, target.number, numbers)
        added = list(zip(*(column.to_pylist() for column in columns), strict=True))
    return [
        source.edited(row, edit, more, cut.get(number, {}), "rejected" in more[:1])
        if any(edit) or number in cut
        else row
        for row, number, more in zip(rows, numbers.tolist(), added, strict=True)
    ]
