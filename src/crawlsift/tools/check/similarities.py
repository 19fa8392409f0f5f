"""Recomputing the similarities of drops from their texts, and from the columns compared."""

import mmap
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.lake.contexts import are_questions
from crawlsift.lake.corpus import Corpus
from crawlsift.lake.groups import groups_of
from crawlsift.lake.rows import Piece, array_of, read_whole
from crawlsift.lake.values import ColumnReader
from crawlsift.measures.judging import Judge, as_compared
from crawlsift.measures.main_text import hosts_of
from crawlsift.measures.measure import Measure
from crawlsift.measures.measures import Measures
from crawlsift.measures.registry import JACCARD, KEY, MAIN_TEXT, further_measures
from crawlsift.native.arrays import Flags, Numbers, bytes_of, end_to_end
from crawlsift.runner.context import Context
from crawlsift.text.pairing import Pages
from crawlsift.text.reasons import Reason


def not_borne_out(ctx: Context, corpus: Corpus, drops: pa.RecordBatch) -> pa.RecordBatch:
    """Those whose row does not stand to the witness's as recorded. They ascend by place."""
    settings, docs = corpus.settings, corpus.numbers_in(drops)
    measures, witnesses = Measures(settings), corpus.numbers_in(drops, "kept_")
    named, judge = drops["measure"].to_numpy(False), Judge(settings, measures)
    scores, of_columns = np.ones(len(drops)), []
    for entry in further_measures(settings):
        measure, own = measures.further[entry.name], np.flatnonzero(named == entry.name)
        if len(own) and entry.columns(settings):
            read = partial(ColumnReader.of(corpus).values, measure, entry.reads(settings))
            scores[own] = np.concatenate([*_scores(ctx, measure, read, docs[own], witnesses[own])])
            of_columns.append(entry.name)
    contexts = corpus.contexts(docs)
    is_comparable, is_question = contexts == corpus.contexts(witnesses), are_questions(contexts)
    is_allowed, originals = is_comparable | np.isin(named, of_columns), corpus.originals(docs)
    is_allowed &= groups_of(corpus, docs) == groups_of(corpus, witnesses)
    if len(own := np.flatnonzero(named == MAIN_TEXT)):
        is_allowed[own] &= _are_on_two_hosts(corpus, originals[own], witnesses[own])
    distinct, which = np.unique(witnesses, return_inverse=True)
    with tempfile.TemporaryFile() as file:
        kept = _set_aside(ctx, corpus, distinct, file)
    templates = [
        corpus.templates(side) if settings.ignores_boilerplate else None
        for side in (originals, witnesses)
    ]

    def holds(piece: Piece) -> NDArray[np.bool_]:
        rows = slice(piece.start, piece.stop)
        texts = array_of(piece.read(), "text"), kept.take(which[rows]).cast(pa.string())
        is_copy = _are_equal(*texts) & is_comparable[rows]
        some, near, by = drops[rows], np.flatnonzero(~is_copy), named[rows]
        ours, theirs = (
            Pages(own.fill_null(""), ignored and ignored[rows], is_question[rows]).take(near)
            for own, ignored in zip(texts, templates, strict=True)
        )
        compared = as_compared(settings, ours, theirs)
        similarity, score, slack = np.ones(len(by)), scores[rows], np.full((2, len(by)), 1e-12)
        similarity[near] = measures.jaccard.scores(*compared)
        for name in {*by[near]} & {*measures.names}:
            own = np.flatnonzero(by[near] == name)
            if name == JACCARD:
                score[near[own]] = similarity[near[own]]
            elif name not in of_columns:
                measure, pairs = measures.further[name], [side.take(own) for side in compared]
                is_match = [not objection for objection in measure.objections(*pairs)]
                score[near[own]] = measure.scores(*pairs) * is_match
                slack[1, near[own]] += measure.tolerance
            if settings.edition > 1 and judge.has_a_say(name):
                recorded = some["score"].to_numpy(False)[near[own]]
                reasons = judge.verdicts(name, ours.take(own), theirs.take(own), recorded).reasons
                score[near[own]] *= reasons <= Reason.UNLIKE
        is_exact = pc.equal(some["status"], "exact").to_numpy(zero_copy_only=False)
        is_exact |= is_copy & (by == KEY) & settings.supersedes
        agree = np.isclose([similarity, score], [some["jaccard"], some["score"]], 0, slack)
        return np.asarray((is_copy == is_exact) & agree.all(axis=0))

    is_allowed &= np.concatenate(ctx.in_parallel(holds, corpus.texts(docs)))
    return drops.filter(~is_allowed)


def _are_equal(these: pa.Array, those: pa.Array) -> Flags:
    """All blank texts are, since a row with one is known by its context."""
    ours, theirs = (texts.fill_null("") for texts in (these, those))
    are_blank = (pc.or_(pc.utf8_is_space(texts), pc.equal(texts, "")) for texts in (ours, theirs))
    return np.asarray(pc.or_(pc.equal(ours, theirs), pc.and_(*are_blank)))


def _are_on_two_hosts(corpus: Corpus, these: Numbers, those: Numbers) -> Flags:
    docs, which = np.unique([these, those], return_inverse=True)
    hosts = hosts_of(array_of(read_whole(corpus.index(docs, ["url"])), "url"))
    ours, theirs = hosts[which].reshape(2, -1)
    return np.asarray((ours != theirs) & (ours > 0) & (theirs > 0))


def _scores(
    ctx: Context,
    measure: Measure,
    read: Callable[[Numbers], pa.Array],
    these: Numbers,
    those: Numbers,
) -> Iterator[NDArray[np.float64]]:
    """Few pairs at first, since nothing tells how large their values are."""
    done, count = 0, 8
    while done < len(these):
        ours, theirs = (read(side[done : done + count]) for side in (these, those))
        yield measure.scores(ours, theirs)
        fitting = ctx.array_bytes // 4 * count // max(ours.nbytes + theirs.nbytes, 1)
        done, count = done + count, max(min(fitting, 8 * count), 1)


def _set_aside(ctx: Context, corpus: Corpus, docs: Numbers, file: IO[bytes]) -> pa.Array:
    """Witnesses lie scattered, so their texts are read once, into a file that is paged in."""
    lengths = [np.zeros(1, np.int64)]
    for piece in ctx.until_stopped(corpus.texts(docs)):
        texts = array_of(piece.read(), "text")
        file.write(end_to_end(texts))
        lengths.append(np.diff(bytes_of(texts)[1]).astype(np.int64))
    file.write(b"\0")  # an empty file cannot be mapped
    file.flush()
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    buffers = [None, pa.py_buffer(np.concatenate(lengths).cumsum()), pa.py_buffer(mapped)]
    return pa.Array.from_buffers(pa.large_string(), len(docs), buffers)
