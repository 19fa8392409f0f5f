"""The texts of one partition's documents: as they were signed, and in pairs."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property

import numpy as np
import pyarrow as pa

from crawlsift.lake.contexts import are_questions
from crawlsift.lake.rows import Piece, array_of
from crawlsift.measures.measure import Take, packed
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.pipeline.decide.deciding import Deciding
from crawlsift.pipeline.decide.fetched import Fetched
from crawlsift.pipeline.decide.fetching import CONTEXTS, TEMPLATES, TEXTS, unpacked_templates
from crawlsift.runner.sorting import groups, stable_order
from crawlsift.text.pairing import Pages

_SHINGLES_AT_ONCE, _LEAST_COST = 600_000, 300


class PartitionTexts:
    def __init__(
        self, deciding: Deciding, partition: int, doc_ids: Numbers, held: ExitStack
    ) -> None:
        """`held` closes what it opens."""
        self._deciding, self._partition, self._doc_ids, self._held = (
            deciding,
            partition,
            doc_ids,
            held,
        )

    def read(self, wanted: Numbers, take: Take) -> None:
        """Each without its own boilerplate."""
        templates = self._templates

        def give(texts: pa.Array, docs: Numbers) -> None:
            take(Pages(texts, templates and templates.take(docs)).as_signed(), docs)

        self._read_whole(wanted, give)

    def pairs(
        self, these: Numbers, those: Numbers, shingles: Numbers | None
    ) -> Iterator[tuple[slice, Pages, Pages]]:
        """A few megabytes at a time, by each document's `shingles` if those are known."""
        costs = np.full(len(these), _LEAST_COST)
        if shingles is not None:
            costs += shingles[these] + shingles[those]
        for start, size in zip(*groups(np.cumsum(costs) // _SHINGLES_AT_ONCE), strict=True):
            self._deciding.ctx.checkpoint()
            some = slice(start, start + size)
            yield some, *self._pages(these[some], those[some])

    def _pages(self, these: Numbers, those: Numbers) -> tuple[Pages, Pages]:
        chunks: list[tuple[pa.Array, Numbers]] = []
        self._read_whole(np.union1d(these, those), lambda *chunk: chunks.append(chunk))
        texts = pa.concat_arrays([texts.cast(pa.large_string()) for texts, _ in chunks])
        docs, templates = np.concatenate([docs for _, docs in chunks]), self._templates
        order = np.argsort(docs)
        ours, theirs = (
            Pages(
                texts.take(order[docs[order].searchsorted(own)]),
                templates and templates.take(own),
                None if self._is_question is None else self._is_question[own],
            )
            for own in (these, those)
        )
        return ours, theirs

    @cached_property
    def _templates(self) -> pa.Table | None:
        if not self._deciding.job.settings.ignores_boilerplate:
            return None
        chunks: list[tuple[pa.Array, Numbers]] = []
        with Fetched(self._deciding, TEMPLATES, self._partition, self._doc_ids) as fetched:
            fetched.read(np.arange(len(self._doc_ids)), lambda *chunk: chunks.append(chunk))
        table = pa.concat_tables(unpacked_templates(values) for values, _ in chunks)
        return table.take(np.argsort(np.concatenate([docs for _, docs in chunks])))

    @cached_property
    def _is_question(self) -> Flags | None:
        if not self._deciding.job.needs_contexts:
            return None
        is_question = np.zeros(len(self._doc_ids), np.bool_)

        def take(values: pa.Array, docs: Numbers) -> None:
            is_question[docs] = are_questions(packed(values, np.uint64)[0])

        with Fetched(self._deciding, CONTEXTS, self._partition, self._doc_ids) as fetched:
            fetched.read(np.arange(len(self._doc_ids)), take)
        return is_question

    @cached_property
    def _is_spooled(self) -> Flags:
        return self._deciding.corpus.is_spooled(self._doc_ids)

    @cached_property
    def _fetched(self) -> Fetched:
        doc_ids = self._doc_ids[~self._is_spooled]
        return self._held.enter_context(Fetched(self._deciding, TEXTS, self._partition, doc_ids))

    def _read_whole(self, wanted: Numbers, take: Take) -> None:
        doc_ids, is_spooled = self._doc_ids, self._is_spooled[wanted]
        if not is_spooled.all():
            away = np.flatnonzero(~self._is_spooled)
            among = away.searchsorted(wanted[~is_spooled])
            self._fetched.read(among, lambda texts, some: take(texts, away[some]))
        docs = wanted[is_spooled]
        docs = docs[stable_order(doc_ids[docs])]

        def give(piece: Piece) -> None:
            take(array_of(piece.read(), "text"), docs[piece.start : piece.stop])

        self._deciding.ctx.in_parallel(give, self._deciding.corpus.spooled_texts(doc_ids[docs]))
