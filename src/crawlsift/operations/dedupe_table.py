"""Deduplicate one table in memory, through the same stages on a temporary lake."""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from crawlsift.errors import CrawlError, UsageError
from crawlsift.formats.chats import USUAL_CHAT
from crawlsift.formats.columns import USUAL_DATE, USUAL_TEXT, USUAL_URL, resolve
from crawlsift.formats.context import NAMES, holds_bytes
from crawlsift.lake.corpus import Corpus, place_columns
from crawlsift.lake.lake import Lake
from crawlsift.lake.results import Recipes
from crawlsift.lake.rows import read_whole
from crawlsift.lake.scratch import Needs, scratch_lake
from crawlsift.measures.registry import further_measures
from crawlsift.operations.against import Against
from crawlsift.operations.frames import Frame, frame_of
from crawlsift.pipeline.export.files import documents_of
from crawlsift.pipeline.export.trimming import CrawlCuts
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.pipeline.ingest.unread_rows import unread_warnings
from crawlsift.pipeline.update import bring_up_to_date
from crawlsift.runner.context import Context
from crawlsift.settings import Settings, sort_terms
from crawlsift.storage.folder import Location
from crawlsift.storage.opening import open_folder

_ADDED = pa.schema({"status": pa.string(), "kept_row": pa.int64(), "jaccard": pa.float64()})
_OF_REFERENCES = pa.schema({"kept_crawl": pa.string(), "kept_id": pa.string()})
_NAME = "table"
_SHARD_BYTES = 32_000_000


def dedupe_table(
    table: Any,
    changes: dict[str, Any],
    annotate: bool,
    running: Mapping[str, Any],
    references: Sequence[Location] = (),
) -> Any:
    against = Against(references)
    (name,) = against.named_apart([_NAME])
    chosen = Settings().changed(changes := against.settings(changes))
    added = pa.schema([*_ADDED, *(_OF_REFERENCES if references else ())])
    frame = frame_of(table)
    if annotate and (taken := [each for each in frame.names if each.lower() in added.names]):
        raise UsageError(f"annotate adds {', '.join(added.names)}. Rename the column {taken[0]!r}.")
    needed = _needed_columns(frame, chosen)
    ctx = Context(Lake(open_folder(tempfile.gettempdir())), **running)
    ctx.workers.choose_for(ctx, needed.nbytes)
    needs = Needs(
        chosen.trim != "none", needed.nbytes, ctx.workers.are_used, ctx.memory, ctx.memory_limit
    )
    with (
        tempfile.TemporaryDirectory(prefix="crawlsift-") as folder,
        scratch_lake(changes, needs) as ctx.lake,
    ):
        _write_shards(needed, source := Path(folder, _NAME))
        lake = ctx.lake
        lake.references = against.references
        work = bring_up_to_date(ctx, [*against.requests, Request(name, str(source))])
        if work.failed:
            raise UsageError(next(iter(work.failed.values())))
        published = lake.references.left_out_of(lake.state().published)
        decisions, reasons = _decisions(
            Corpus.of(lake, published.settings, published.crawls), added
        )
        kept = pc.equal(decisions["status"], "kept").to_numpy()
        if chosen.trim != "none":
            kept &= ~_make_cuts(ctx, frame, needed.schema)
    notes = [*work.warnings, *unread_warnings(entry.crawl for entry in published.crawls)]
    if len(reasons):
        notes.append(f"Rejected rows: {len(reasons):,}, such as: {pc.min(reasons)}.")
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return frame.joined(decisions) if annotate else frame.filtered(kept)


def _decisions(corpus: Corpus, added: pa.Schema) -> tuple[pa.Table, pa.ChunkedArray]:
    """The columns that `annotate` adds, and the reasons for rejections."""
    if not len(corpus):
        return added.empty_table(), pa.chunked_array([], pa.string())
    columns = ["status", "jaccard", "reason", "kept_id", *place_columns("kept_")]
    stored = read_whole(corpus.decisions(np.arange(len(corpus)), columns))
    is_own = pc.equal(stored["kept_crawl"], corpus.crawls[0].name).fill_null(False).to_numpy()
    witnesses = np.zeros(len(corpus), np.int64)
    witnesses[is_own] = corpus.numbers_in(stored.filter(is_own), "kept_")
    found = {name: pc.if_else(is_own, None, stored[name]) for name in _OF_REFERENCES.names}
    found |= {"status": stored["status"], "jaccard": stored["jaccard"]}
    found["kept_row"] = pa.array(witnesses, mask=~is_own)
    return pa.table([found[name] for name in added.names], schema=added), stored[
        "reason"
    ].drop_null()


def _make_cuts(ctx: Context, frame: Frame, schema: pa.Schema) -> NDArray[np.bool_]:
    """Trim the frame's text columns, and say which rows that leaves blank."""
    published = ctx.lake.references.left_out_of(ctx.lake.state().published)
    (entry,) = published.crawls
    assert entry.trim
    cuts = CrawlCuts(ctx.lake, published.settings, entry.crawl, entry.trim)
    batches: list[pa.RecordBatch] = []
    is_cut, is_blank, first = np.zeros(len(frame), np.bool_), np.zeros(len(frame), np.bool_), 0
    for shard in ctx.lake.shards(entry.crawl):
        every = np.ones(shard.documents.rows, np.bool_)
        batches += documents_of(ctx, shard, every, cuts)[1]
        if spans := cuts.of(shard.path):
            is_cut[first + spans.rows], is_blank[first + spans.rows] = True, spans.is_blank
        first += len(every)
    if is_cut.any():
        trimmed = pa.Table.from_batches(batches)
        for at in cuts.text_columns(schema):
            frame.replace(at, trimmed.column(at), np.flatnonzero(is_cut))
    return is_blank


def _needed_columns(frame: Frame, settings: Settings) -> pa.Table:
    """The columns that the settings name, and the others' names only, for messages to list."""
    has_text = any(name.strip().casefold() in USUAL_TEXT for name in frame.names)
    usual = [*USUAL_TEXT, *NAMES] if has_text else [*USUAL_CHAT, *NAMES]
    paths = [*(settings.text_columns or usual), *(n for n, _ in sort_terms(settings.keep))]
    paths += [name for entry in further_measures(settings) for name in entry.reads(settings)]
    paths += settings.group_by
    paths += USUAL_DATE * settings.latest_first
    if settings.ignores_boilerplate or settings.reposts:  # which go by hosts
        paths += [settings.url_column] if settings.url_column else USUAL_URL[:1]
    heads = [f"{path.strip().casefold()}." for path in paths]
    columns = [
        frame.column(at)
        if any(head.startswith(f"{name.strip().casefold()}.") for head in heads)
        or (not settings.text_columns and holds_bytes(pa.field(name, frame.kind(at))))
        else pa.nulls(len(frame))
        for at, name in enumerate(frame.names)
    ]
    table = pa.table(columns, names=frame.names)
    try:
        resolve(table.schema, Recipes(settings).options)
    except CrawlError as error:
        raise UsageError(f"In the table, {error}") from None
    return table


def _write_shards(table: pa.Table, folder: Path) -> None:
    """Several, since threads take a shard each."""
    folder.mkdir()
    rows = max(len(table) * _SHARD_BYTES // max(table.nbytes, 1), 1)
    for first in range(0, max(len(table), 1), rows):
        pq.write_table(
            table.slice(first, rows),
            folder / f"{first:012d}.parquet",
            compression="none",
            use_dictionary=False,
            write_statistics=False,
        )
