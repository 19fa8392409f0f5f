"""Recomputing the similarities of drops from their texts, and from the columns compared."""

import mmap
import tempfile
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.engine.run import Run
from crawlsift.lake.corpus import Corpus, without_boilerplate
from crawlsift.lake.rows import Piece, array_of
from crawlsift.lake.values import ColumnReader
from crawlsift.measures.measures import Measures
from crawlsift.measures.registry import JACCARD, further_measures
from crawlsift.native.arrays import Numbers, bytes_of, end_to_end


def not_borne_out(run: Run, corpus: Corpus, drops: pa.RecordBatch) -> pa.RecordBatch:
    """Those whose text does not stand to the witness's as recorded. They ascend by place."""
    measures, docs = Measures(corpus.settings), corpus.numbers_in(drops)
    witnesses, named = corpus.numbers_in(drops, "kept_"), drops["measure"].to_numpy(False)
    scores, of_text = np.ones(len(drops)), []
    for entry in further_measures(corpus.settings):
        measure, own = measures.further[entry.name], np.flatnonzero(named == entry.name)
        if len(own) and (columns := entry.columns(corpus.settings)):
            reader = ColumnReader.of(corpus)
            values = (reader.values(measure, columns, side[own]) for side in (docs, witnesses))
            scores[own] = measure.scores(*values)
        elif len(own):
            of_text.append(entry.name)
    distinct, which = np.unique(witnesses, return_inverse=True)
    with tempfile.TemporaryFile() as file:
        kept = _set_aside(run, corpus, distinct, file)
    templates = []
    if corpus.settings.ignores_boilerplate:
        templates = [corpus.templates(side) for side in (corpus.originals(docs), witnesses)]

    def holds(piece: Piece) -> NDArray[np.bool_]:
        some = drops.slice(piece.start, piece.stop - piece.start)
        ours = array_of(piece.read(), "text")
        theirs = kept.take(which[piece.start : piece.stop]).cast(pa.string())
        is_copy = pc.equal(ours, theirs).fill_null(False).to_numpy(zero_copy_only=False)
        near = np.flatnonzero(~is_copy)
        sides = [ours.take(near), theirs.take(near)]
        if templates and len(near):
            ignored = (each.take(piece.start + near) for each in templates)
            sides = list(map(without_boilerplate, sides, ignored))
        similarity = np.ones(len(some))
        similarity[near] = measures.jaccard.scores(*sides)
        score, by = scores[piece.start : piece.stop], named[piece.start : piece.stop]
        score[by == JACCARD] = similarity[by == JACCARD]
        slack = np.full((2, len(some)), 1e-12)
        for name in of_text:
            measure, own = measures.further[name], np.flatnonzero(by[near] == name)
            pairs = [side.take(own) for side in sides]
            is_match = [not objection for objection in measure.objections(*pairs)]
            score[near[own]] = measure.scores(*pairs) * is_match
            slack[1, near[own]] += measure.tolerance
        is_exact = pc.equal(some["status"], "exact").to_numpy(zero_copy_only=False)
        agree = np.isclose([similarity, score], [some["jaccard"], some["score"]], 0, slack)
        return np.asarray((is_copy == is_exact) & agree.all(axis=0))

    return drops.filter(~np.concatenate(run.side_by_side(holds, corpus.texts(docs))))


def _set_aside(run: Run, corpus: Corpus, docs: Numbers, file: IO[bytes]) -> pa.Array:
    """Witnesses lie scattered, so their texts are read once, into a file that is paged in."""
    lengths = [np.zeros(1, np.int64)]
    for piece in run.until_stopped(corpus.texts(docs)):
        texts = array_of(piece.read(), "text")
        file.write(end_to_end(texts))
        lengths.append(np.diff(bytes_of(texts)[1]).astype(np.int64))
    file.write(b"\0")  # an empty file cannot be mapped
    file.flush()
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    buffers = [None, pa.py_buffer(np.concatenate(lengths).cumsum()), pa.py_buffer(mapped)]
    return pa.Array.from_buffers(pa.large_string(), len(docs), buffers)
