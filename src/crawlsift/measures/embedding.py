"""The cosine of two documents' vectors: the user's own, or a model's."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crawlsift.errors import DataError
from crawlsift.measures import measure
from crawlsift.measures.measure import NO_MATCH, FurtherMeasure, Keys, Read, Room, Take, packed
from crawlsift.measures.semantic.alignment import aligns, characters_of, differ_by_noise
from crawlsift.measures.semantic.columns import vectors_in
from crawlsift.measures.semantic.directions import LEADERS, keys_of, leaders_of
from crawlsift.measures.semantic.encoders import encoder_of
from crawlsift.measures.semantic.models import name_and_checksum
from crawlsift.measures.semantic.vectors import as_binary, joined, matrices, paired_cosines
from crawlsift.native.arrays import Flags, Numbers
from crawlsift.native.compiling import inlined
from crawlsift.native.hooks import implements, keeps_default
from crawlsift.settings import Settings

# A feature is this, and then the vector. Its `size` is that of the value, in bytes.
_HEAD = np.dtype([("checksum", ">u8"), ("size", "<u4"), ("leaders", "<u2", (LEADERS,))])
_STEPS = 1 << 20


class Vectors(NamedTuple):
    numbers: NDArray[np.int8]
    start: Numbers
    size: Numbers
    square: Numbers
    """Of each one's length."""
    threshold: float


class Texts(NamedTuple):
    vectors: Vectors
    characters: NDArray[np.uint32]
    start: Numbers
    size: Numbers
    debts: NDArray[np.int16]


def measure_for(settings: Settings) -> "Cosine":
    if settings.embedding_column:
        return OfColumn(settings)
    return (OfNoisyText if settings.embedding == "retsim" else OfText)(settings)


class Cosine(FurtherMeasure):
    screen_bytes = 2000

    def __init__(self, settings: Settings) -> None:
        self._embedding, self._threshold = settings.embedding, settings.least_cosine

    def vectors(self, values: pa.Array) -> pa.Array:
        return values

    def vectors_of_queries(self, texts: pa.Array) -> pa.Array:
        return self.vectors(texts)

    def _checksum(self) -> int:
        return 0

    def features(self, values: pa.Array) -> pa.Array:
        heads, parts = np.zeros(len(values), _HEAD), []
        heads["checksum"], heads["size"] = self._checksum(), pc.binary_length(values).fill_null(0)
        for rows, vectors in matrices(self.vectors(values)):
            heads["leaders"][rows] = leaders_of(vectors)
            head_bytes = heads[rows].view(np.int8).reshape(len(rows), -1)
            parts.append((rows, as_binary(np.hstack([head_bytes, vectors]))))
        return joined(len(values), parts)

    def keys(self, features: pa.Array) -> Keys:
        keys = keys_of(_heads(*packed(features, np.int8))["leaders"], self._threshold)
        return Keys(keys.ravel(), np.full(len(keys), keys.shape[1]))

    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        return self._held(count, read)[0], None

    def _held(self, count: int, read: Callable[[Take], None]) -> tuple[Vectors, Numbers]:
        """With the size of each one's value."""
        chunks: list[tuple[Numbers, NDArray[np.int8]]] = []
        start, size, square, sizes = np.zeros((4, count), np.int64)

        def take(features: pa.Array, docs: Numbers) -> None:
            for rows, stored in matrices(features):
                head, own = np.hsplit(stored, [_HEAD.itemsize])
                sizes[docs[rows]] = head.copy().view(_HEAD)["size"].ravel()
                square[docs[rows]] = np.einsum("ij,ij->i", own, own, dtype=np.int32)
                chunks.append((docs[rows], own))

        read(take)
        numbers, used = np.empty(sum(own.size for _, own in chunks), np.int8), 0
        while chunks:
            docs, own = chunks.pop()
            start[docs], size[docs] = used + own.shape[1] * np.arange(len(docs)), own.shape[1]
            numbers[used : (used := used + own.size)].reshape(own.shape)[:] = own
        return Vectors(numbers, start, size, square, self._threshold), sizes

    def scores(self, these: pa.Array, those: pa.Array) -> NDArray[np.float64]:
        return paired_cosines(self.vectors(these), self.vectors(those))


class OfColumn(Cosine):
    def values(self, columns: pa.Table) -> pa.Array:
        return vectors_in(columns.column(0).combine_chunks(), columns.column_names[0])[0]

    def rejections(self, columns: pa.Table, values: pa.Array) -> dict[int, str]:
        column = columns.column(0).combine_chunks()
        is_all_read = values.null_count == column.null_count
        return {} if is_all_read else vectors_in(column, columns.column_names[0])[1]

    def vectors_of_queries(self, texts: pa.Array) -> pa.Array:
        vectors, reasons = vectors_in(texts, "one")
        if reasons:
            first = reasons[min(reasons)]
            raise DataError(f"Under embedding = {self._embedding!r}, queries are vectors: {first}.")
        return vectors


class OfText(Cosine):
    rows_at_once = 16
    # Another processor may round one of a model's numbers the other way.
    tolerance = 0.002

    def vectors(self, values: pa.Array) -> pa.Array:
        return encoder_of(self._embedding).vectors(values)

    def _checksum(self) -> int:
        return int(name_and_checksum(self._embedding)[1], 16)


class OfNoisyText(OfText):
    def screen(self, count: int, read: Callable[[Take], None]) -> tuple[Any, Numbers | None]:
        vectors, sizes = self._held(count, read)
        return vectors, sizes // 2 + 1

    def load(self, screen: Any, needed: Flags, read: Read, room: Room) -> Any:
        held: dict[int, NDArray[np.uint32]] = {}

        def take(texts: pa.Array, docs: Numbers) -> None:
            held.update(zip(docs.tolist(), characters_of(texts.to_pylist()), strict=True))

        read(np.flatnonzero(needed), take)
        size = np.zeros(len(needed), np.int64)
        size[list(held)] = list(map(len, held.values()))
        characters = np.concatenate([np.empty(0, np.uint32), *map(held.get, sorted(held))])
        debts = np.empty(size.max() + 1, np.int16)
        return Texts(screen, characters, np.cumsum(size) - size, size, debts)

    def objections(self, these: pa.Array, those: pa.Array) -> list[str]:
        pairs = zip(these.to_pylist(), those.to_pylist(), strict=True)
        return [
            "" if differ_by_noise(*pair) else "they differ by more than noise" for pair in pairs
        ]


def stored_vectors(features: pa.Array) -> Iterator[tuple[Numbers, NDArray[np.int8]]]:
    """For each number of dimensions, the rows that have it and their vectors."""
    return ((rows, stored[:, _HEAD.itemsize :]) for rows, stored in matrices(features))


def _heads(data: NDArray[np.int8], bounds: Numbers) -> NDArray[Any]:
    heads: NDArray[Any] = data[bounds[:-1, None] + np.arange(_HEAD.itemsize)]
    return heads.view(_HEAD).ravel()


@inlined
def _cosine(vectors: Vectors, doc: int, other: int) -> float:
    if vectors.size[doc] != vectors.size[other]:
        return 0.0
    ours, theirs = np.uint64(vectors.start[doc]), np.uint64(vectors.start[other])
    dot = np.int32(0)
    for at in range(np.uint64(vectors.size[doc])):
        a, b = vectors.numbers[ours + np.uint64(at)], vectors.numbers[theirs + np.uint64(at)]
        dot = np.int32(dot + np.int32(a) * np.int32(b))
    cosine: float = dot / np.sqrt(np.float64(vectors.square[doc] * vectors.square[other]))
    return cosine


@implements(measure.distance, Vectors)
def _distance(vectors: Vectors, doc: int, other: int, is_crowded: bool) -> int:
    cosine = _cosine(vectors, doc, other)
    return int((1 - cosine) * _STEPS) if cosine >= vectors.threshold else NO_MATCH


keeps_default(measure.may_match, Vectors, Texts)
keeps_default(measure.begin, Vectors, Texts)


@implements(measure.score, Vectors)
def _score(vectors: Vectors, doc: int, other: int) -> float:
    return _cosine(vectors, doc, other)


@implements(measure.score, Texts)
def _score_if_aligned(texts: Texts, doc: int, other: int) -> float:
    ours = texts.characters[texts.start[doc] :][: texts.size[doc]]
    theirs = texts.characters[texts.start[other] :][: texts.size[other]]
    return _cosine(texts.vectors, doc, other) if aligns(ours, theirs, texts.debts) else NO_MATCH
