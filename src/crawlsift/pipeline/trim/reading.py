"""The kept documents of one partition of a trim job, a few megabytes at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.lake.corpus import Corpus
from crawlsift.lake.groups import Groups, groups_of
from crawlsift.lake.rows import array_of
from crawlsift.native.machine import Array
from crawlsift.pipeline.trim.job import TrimJob
from crawlsift.runner.context import Context


class Kept(NamedTuple):
    """Some kept documents of one shard, in its order."""

    docs: Array
    """Their numbers in the crawl."""
    file: str
    rows: Array
    ranks: Array
    texts: pa.Array
    groups: Groups


def corpus_of(ctx: Context, job: TrimJob) -> Corpus:
    return Corpus(ctx.lake, job.settings, [job.crawl], [job.decision])


def kept_texts(ctx: Context, job: TrimJob, partition: int) -> Iterator[Kept]:
    corpus, wanted = corpus_of(ctx, job), job.rows_of(partition)
    index = ctx.lake.shard_index(job.crawl)
    firsts = np.array(index.starts)
    for piece in corpus.decisions(np.arange(wanted.start, wanted.stop), ["status", "rank"]):
        decisions = piece.read()
        is_kept = pc.equal(decisions["status"], "kept").to_numpy()
        docs = wanted.start + piece.start + np.flatnonzero(is_kept)
        ranks = job.first_rank + decisions["rank"].filter(is_kept).to_numpy()
        groups = groups_of(corpus, docs)
        for start, stop, read in ctx.until_stopped(corpus.texts(docs)):
            texts = array_of(read(), "text").fill_null("")
            job.require_room_for(pc.max(pc.binary_length(texts)).as_py())
            in_shard = firsts.searchsorted(docs[start:stop], "right") - 1  # a segment has several
            shards, begins = np.unique(in_shard, return_index=True)
            for shard, (a, b) in zip(shards, pairwise([*begins, len(texts)]), strict=True):
                own, path = slice(start + a, start + b), index.paths[shard]
                rows = docs[own] - firsts[shard]
                yield Kept(docs[own], path, rows, ranks[own], texts[a:b], groups[own])
