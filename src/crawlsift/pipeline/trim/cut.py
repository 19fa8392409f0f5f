"""Cut: work out what goes from each document in one range of the crawl, and what stays."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import count, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.records import TrimPart
from crawlsift.lake.rows import array_of
from crawlsift.lake.spans import SPANS, between, in_blocks, staying
from crawlsift.lake.workspace import Workspace
from crawlsift.native.arrays import bytes_of
from crawlsift.native.machine import Array
from crawlsift.pipeline.trim.covering import Cuts, cut_lines, cut_passages, in_characters
from crawlsift.pipeline.trim.delimiters import well_formed
from crawlsift.pipeline.trim.follow import CUTS_BY_RANK, ranges_of, send_rows
from crawlsift.pipeline.trim.following import NO_CUTS, START
from crawlsift.pipeline.trim.grouping import gathered
from crawlsift.pipeline.trim.job import Stored, TrimJob, batch_name, batches_of
from crawlsift.pipeline.trim.match import FIRST_PLACES
from crawlsift.pipeline.trim.occurrences import UNIT_GROUPS
from crawlsift.pipeline.trim.parsing import still_parsing
from crawlsift.pipeline.trim.places import NOWHERE
from crawlsift.pipeline.trim.reading import Kept, corpus_of, kept_texts
from crawlsift.pipeline.trim.units import lines_of, tokens_of, widen
from crawlsift.runner.context import Context
from crawlsift.runner.writing import GroupedWriter

_ROW_GROUP_DOCUMENTS = 2048


def find_cuts(ctx: Context, work: Workspace, partition: int) -> None:
    """Stores what stays, and hands each cut to the task that has its document's rank."""
    job = work.job(TrimJob)
    places, counts = [NO_CUTS], Counter(kept_bytes=0, trimmed=0, trimmed_bytes=0, left_blank=0)
    with ctx.lake.folder.staging() as staged:
        if job.finds_repeats:
            found = _repeats(ctx, work, job, partition)
        else:
            found = _boilerplate(ctx, job, partition)
        with GroupedWriter(staged, SPANS, _ROW_GROUP_DOCUMENTS) as writer:
            for kept, proposed in found:
                cuts = well_formed(kept.texts, proposed, by_lines=job.tokens is None)
                cuts = still_parsing(kept.texts, cuts)
                data, offsets = bytes_of(kept.texts)
                origins = kept.ranks[cuts.texts] << job.offset_bits
                starts, ends = in_characters(data, offsets, cuts)
                places.append(np.column_stack([origins + starts, origins + ends, cuts.targets]))
                writer.write(spans := _spans(kept, cuts, starts, ends))
                counts.update(
                    kept_bytes=int(offsets[-1] - offsets[0]),
                    trimmed=len(spans),
                    trimmed_bytes=int(spans["bytes"].to_numpy().sum()),
                    left_blank=spans["blank"].true_count,
                )
        part = TrimPart(first=job.rows_of(partition).start, file=ctx.lake.store(staged, "spans"))
        every = np.concatenate(places)
        places.clear()
        send_rows(work, job, CUTS_BY_RANK, partition, every, ranges_of(job, every[:, START]))
    work.save(f"cut-{partition}", Stored(part=part, counts=counts))


def _spans(kept: Kept, cuts: Cuts, starts: Array, ends: Array) -> pa.RecordBatch:
    """`starts` and `ends` are those of the cuts, in characters."""
    lengths = pc.binary_length(kept.texts).to_numpy()
    blocks = in_blocks(between(pc.utf8_length(kept.texts).to_numpy(), cuts.texts, starts, ends))
    stays = between(lengths, cuts.texts, cuts.starts, cuts.ends)
    left = staying(kept.texts, stays)
    gone = (lengths - pc.binary_length(left).to_numpy()).astype(np.int64)
    is_blank = pc.or_(pc.equal(pc.binary_length(left), 0), pc.utf8_is_space(left))
    columns = [pa.repeat(kept.file, len(gone)), kept.rows, stays, blocks, gone, is_blank]
    return pa.record_batch(columns, schema=SPANS).filter(gone > 0)


def _boilerplate(ctx: Context, job: TrimJob, partition: int) -> Iterator[tuple[Kept, Cuts]]:
    corpus = corpus_of(ctx, job)
    for kept in kept_texts(ctx, job, partition):
        spans = array_of(corpus.templates(kept.docs), "spans")
        starts, ends = spans.flatten().to_numpy().reshape(-1, 2).T.astype(np.int64, order="C")
        texts = np.repeat(np.arange(len(spans)), spans.value_lengths().to_numpy() // 2)
        yield kept, Cuts(texts, starts, ends, np.full(len(texts), NOWHERE))


def _repeats(
    ctx: Context, work: Workspace, job: TrimJob, partition: int
) -> Iterator[tuple[Kept, Cuts]]:
    """The texts are split again, which is cheaper than storing where each unit lies."""
    least_bytes = job.settings.trim_min_bytes
    batches, waiting = _first_places(work, job, partition), np.empty(0, np.int64)
    for kept in kept_texts(ctx, job, partition):
        if job.tokens is None:
            units = lines_of(kept.texts)
        else:
            widen(units := tokens_of(kept.texts), job.tokens)
        parts, lacking = [], units.total
        while lacking > len(waiting):
            parts.append(waiting)
            lacking, waiting = lacking - len(waiting), next(batches)
        firsts = np.concatenate([*parts, waiting[:lacking]]) if parts else waiting[:lacking]
        waiting = waiting[lacking:]
        if job.tokens is None:
            yield kept, cut_lines(units, kept.ranks, firsts, job.offset_bits, least_bytes)
        else:
            yield kept, cut_passages(units, kept.ranks, firsts, job.offset_bits)


def _first_places(work: Workspace, job: TrimJob, partition: int) -> Iterator[Array]:
    """For each batch of the partition, the first place of each of its units."""
    numbers = {name: number for number, name in enumerate(batches_of(work, job))}
    for name in takewhile(numbers.__contains__, map(partial(batch_name, partition), count())):
        groups = UNIT_GROUPS.read(work, 0, [name])
        places = FIRST_PLACES.read(work, numbers[name], range(job.slices))
        yield gathered(places, groups)
