"""The files that each shard is to become: their paths, their rows, and what they are made from."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from crawlsift.formats.dataset import Dataset
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.splits import splits_by_name
from crawlsift.formats.writing import Style
from crawlsift.lake.columns import decode_schema
from crawlsift.lake.corpus import Corpus
from crawlsift.lake.records import Decided, Shard, fingerprint
from crawlsift.lake.results import Recipes
from crawlsift.lake.rows import batches_of
from crawlsift.lake.rules import FORGOTTEN
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.pipeline.export.annotations import Annotations
from crawlsift.pipeline.export.card import Labels
from crawlsift.pipeline.export.files import columns_of
from crawlsift.pipeline.export.manifest import ExportedFile
from crawlsift.pipeline.export.naming import harmless, paths_of, style_of
from crawlsift.pipeline.export.options import ExportOptions
from crawlsift.pipeline.export.plan import ExportPlan, Sized, in_partitions
from crawlsift.pipeline.export.trimming import NO_CUTS, CrawlCuts, Spans
from crawlsift.runner.context import Context

_ROWS_AT_ONCE = 500_000
_FIRST_OPTIONS = {"format", "signatures"}


class Target(NamedTuple):
    job: ExportPlan
    crawl: str
    number: int
    shard: Shard
    reading: ReadOptions
    keep: NDArray[np.uint8]
    """A bit for each row."""
    files: dict[str, ExportedFile]
    """By path. There is one, but for text files: one for each of the rows, in their order."""
    style: Style
    schema: pa.Schema | None
    """Where it is wider than the shard's own."""
    cuts: CrawlCuts | None
    annotations: Annotations | None
    counts: Counter[str]

    def mask(self) -> Flags:
        return np.unpackbits(self.keep, count=self.shard.documents.rows).view(np.bool_)


def targets_of(
    ctx: Context,
    job: ExportPlan,
    entry: Decided,
    numbers: Sequence[int],
    annotations: Annotations | None,
) -> Iterator[Target]:
    """For some shards of one crawl. It reads the decisions and cuts of no others."""
    lake, name, shards = ctx.lake, entry.crawl.name, ctx.lake.shards(entry.crawl)
    options, reading = job.options, Recipes(job.published.settings, entry.crawl.overrides).options
    dataset = lake.dataset(entry.crawl)
    paths = paths_of([shard.path for shard in shards], dataset.tables, reading, options)
    labels = _labels(dataset, [shard.path for shard in shards])
    folder, excluded = "" if options.is_flat else f"{name}/", job.excluded.get(name, {})
    schemas = list(map(decode_schema, job.schemas))
    cuts = CrawlCuts(lake, job.published.settings, entry.crawl, entry.trim) if entry.trim else None
    asked = options.model_dump(exclude={*_FIRST_OPTIONS, "mirrors"}, exclude_defaults=True)
    for number, (keep, sizes) in zip(numbers, _wanted(ctx, job, entry, numbers), strict=True):
        shard, wanted = shards[number], int(np.count_nonzero(keep))
        style = style_of(shard.path, reading, options)
        keep[excluded.get(shard.path, [])] = False
        counts = Counter(excluded=wanted - int(np.count_nonzero(keep)))
        if style.format == "parquet" and not (len(keep) or columns_of(lake, shard).source.names):
            # An empty text file has no columns. Another shard's keep the folder one table.
            shard = next((other for other in shards if other.documents.rows), shard)
            keep = np.zeros(shard.documents.rows, np.bool_)
        spans = cuts.of(shard.path) if cuts else None
        spans = spans and spans.among(keep)
        if cuts:
            counts.update(spans.counts() if spans else NO_CUTS)
        if spans and options.rows != "all":
            keep[spans.rows[spans.is_blank]] = False
        counts["exported"] = int(np.count_nonzero(keep))
        if entry.decision.bytes:
            counts["exported_bytes"] = _bytes_left(sizes, keep, spans)
        bits = np.packbits(keep)
        picked = xxhash.xxh3_128_hexdigest(bits.data)
        made_from = fingerprint(_contents(shard, options), options.format, picked)
        wider = job.wider.get(shard.documents.file.path)
        if schema := None if wider is None else schemas[wider]:
            made_from = fingerprint(made_from, str(schema.types), schema.names)
        if spans and not options.signatures:
            made_from = fingerprint(made_from, spans.checksum())
        if asked:
            decisions = annotations and annotations.fingerprint(name, number)
            made_from = fingerprint(
                made_from, asked, job.added, decisions, *filter(None, [options.against])
            )
        if style.format == "text":
            files = {
                folder + harmless(path): ExportedFile(
                    fingerprint=made_from, rows=1, splits=labels(path)
                )
                for path in _text_files(ctx, shard, keep)
            }
        else:
            file = ExportedFile(
                fingerprint=made_from, rows=counts["exported"], splits=labels(shards[number].path)
            )
            files = {folder + paths[number]: file}
        yield Target(
            job, name, number, shard, reading, bits, files, style, schema, cuts, annotations, counts
        )


def _labels(dataset: Dataset, paths: list[str]) -> Callable[[str], Labels]:
    """Gives the splits of a source's file. An earlier release noted none, so names tell them."""
    splits = {name: config.splits for name, config in dataset.configs.items()}
    found: dict[str, list[tuple[str, str]]] = {}
    for config, own in (splits or {"default": splits_by_name(paths)}).items():
        for split, inside in own.items():
            for path in inside:
                found.setdefault(path, []).append((config, split))
    return lambda path: found.get(path, []) if found else None


def _bytes_left(sizes: Numbers, keep: Flags, spans: Spans | None) -> int:
    cut = spans.among(keep).bytes.sum() if spans else 0
    return int(sizes[np.flatnonzero(keep)].sum() - cut)


def _contents(shard: Shard, options: ExportOptions) -> str:
    documents = shard.documents
    if options.signatures:
        return shard.signatures.fingerprint
    if options.mirrors:
        return fingerprint(shard.stamp, documents.fingerprint)
    # The copy's checksum covers every column; the first release went by how it was read.
    return documents.file.identity if documents.content else documents.fingerprint


def _text_files(ctx: Context, shard: Shard, keep: Flags) -> list[str]:
    batches = batches_of(ctx.lake, shard.documents.index, ["id"])
    paths = [path for batch in batches for path in batch["id"].to_pylist()]
    return [paths[row] for row in np.flatnonzero(keep).tolist()]


def _wanted(
    ctx: Context, job: ExportPlan, entry: Decided, numbers: Sequence[int]
) -> Iterator[tuple[Flags, Numbers]]:
    """With each row's bytes. Small shards are read together, since they share row groups."""
    corpus, name = Corpus.of(ctx.lake, job.published.settings, [entry]), entry.crawl.name
    sizes = np.array([shard.documents.rows for shard in corpus.shards], np.int64)
    ends, rows = np.cumsum(sizes), job.options.rows
    has_bytes = bool(entry.decision.bytes)
    columns = ["status", *["reason"] * (rows != "kept"), *["bytes"] * has_bytes]
    for partition in in_partitions([Sized(name, n, int(sizes[n])) for n in numbers], _ROWS_AT_ONCE):
        some = partition[name]
        docs = np.concatenate([np.arange(ends[n] - sizes[n], ends[n]) for n in some])
        keep, text = np.empty(len(docs), np.bool_), np.zeros(len(docs), np.int64)
        for start, stop, read in ctx.until_stopped(corpus.decisions(docs, columns)):
            keep[start:stop] = _among(decisions := read(), rows)
            text[start:stop] = decisions["bytes"] if has_bytes else 0
        bounds = np.cumsum(sizes[some])[:-1]
        yield from zip(np.split(keep, bounds), np.split(text, bounds), strict=True)


def _among(decisions: pa.Table, rows: str) -> Flags:
    is_kept: Flags = pc.equal(decisions["status"], "kept").to_numpy()
    if rows == "kept":
        return is_kept
    # No export holds a forgotten row, though its source may.
    others: Flags = pc.not_equal(decisions["reason"], FORGOTTEN).fill_null(True).to_numpy()
    return others if rows == "all" else others & ~is_kept
