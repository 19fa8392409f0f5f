"""Fetching scattered rows of the lake's files, reading only the row groups that hold them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob
from crawlsift.lake.stand_ins import StandIn

_PIECE_BYTES = 4_000_000


class Piece(NamedTuple):
    """A few megabytes of the rows asked for, from one file. Several shards may share it.

    Pieces can be read in parallel.
    """

    start: int
    stop: int
    read: Callable[[], pa.Table]


class _Footer(NamedTuple):
    metadata: Any
    first_rows: NDArray[np.int64]
    sizes: NDArray[np.int64]


Footers: TypeAlias = dict[str, _Footer]
"""By path. Several readers may share them."""


class RowReader:
    """Files that are numbered through: row `n` is the n-th of all their rows."""

    def __init__(
        self, lake: Lake, files: Sequence[tuple[Blob, int]], footers: Footers | None = None
    ) -> None:
        self._lake = lake
        self._blobs: list[Blob] = []
        """Members that follow each other in a file go as one, under the first."""
        first_rows, follows = [0], None
        for blob, rows in files:
            if blob.member and (blob.path, blob.member.start) == follows:
                first_rows[-1] += rows
            else:
                self._blobs.append(blob)
                first_rows.append(first_rows[-1] + rows)
            follows = blob.member and (blob.path, blob.member.start + rows)
        self._first_rows = np.array(first_rows)
        self._footers = {} if footers is None else footers

    def pieces(self, rows: NDArray[np.int64], columns: list[str] | None) -> list[Piece]:
        """Cut the reading of `rows`, which ascend, into pieces, each for `rows[start:stop]`."""
        bounds = np.searchsorted(rows, self._first_rows)
        pieces: list[Piece] = []
        for file in np.flatnonzero(np.diff(bounds)).tolist():
            first = int(bounds[file])
            inside = rows[first : bounds[file + 1]] - self._first_rows[file]
            if member := self._blobs[file].member:
                inside += member.start
            if stand_in := self._lake.texts.for_columns(self._blobs[file], columns):
                pieces += _pieces_of(stand_in, inside, columns, first)
                continue
            footer = self._footer(file)
            group_of_row = np.searchsorted(footer.first_rows, inside, side="right") - 1
            groups, starts = np.unique(group_of_row, return_index=True)
            piece_of_group = (np.cumsum(footer.sizes[groups]) - 1) // _PIECE_BYTES
            cuts = starts[np.unique(piece_of_group, return_index=True)[1]].tolist()
            for start, stop in zip(cuts, [*cuts[1:], len(inside)], strict=True):
                span = slice(start, stop)
                read = partial(self._read, file, inside[span], group_of_row[span], columns)
                pieces.append(Piece(first + start, first + stop, read))
        return pieces

    def _footer(self, file: int) -> _Footer:
        path = self._blobs[file].path
        if path not in self._footers:
            with self._lake.parquet(self._blobs[file]) as stored:
                metadata = stored.metadata
            groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
            first_rows = np.cumsum([0, *(group.num_rows for group in groups)])
            sizes = np.array([group.total_byte_size for group in groups])
            self._footers[path] = _Footer(metadata, first_rows, sizes)
        return self._footers[path]

    def _read(
        self,
        file: int,
        rows: NDArray[np.int64],
        group_of_row: NDArray[np.int64],
        columns: list[str] | None,
    ) -> pa.Table:
        footer = self._footer(file)
        groups, which = np.unique(group_of_row, return_inverse=True)
        with self._lake.parquet(self._blobs[file], footer.metadata) as stored:
            table = stored.read_row_groups(groups.tolist(), columns, use_threads=False)
        if len(table) == len(rows):
            return table
        lengths = np.diff(footer.first_rows)[groups]
        read_before = np.cumsum(lengths) - lengths
        return table.take(rows - footer.first_rows[group_of_row] + read_before[which])


def _pieces_of(
    stand_in: StandIn, rows: NDArray[np.int64], columns: list[str] | None, first: int
) -> Iterator[Piece]:
    def read(group: int, own: NDArray[np.int64]) -> pa.Table:
        table = stand_in.group(group).select(columns or stand_in.schema.names)
        return table if len(table) == len(own) else table.take(own - stand_in.first_rows[group])

    bounds = np.searchsorted(rows, stand_in.first_rows)
    for group in np.flatnonzero(np.diff(bounds)).tolist():
        start, stop = bounds[group : group + 2].tolist()
        yield Piece(first + start, first + stop, partial(read, group, rows[start:stop]))


def read_whole(pieces: Sequence[Piece]) -> pa.Table:
    """For a few rows, at least one."""
    return pa.concat_tables((piece.read() for piece in pieces), promote_options="default")


def array_of(table: pa.Table, column: str) -> pa.Array:
    chunked = table.column(column)
    return chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()


def batches_of(
    lake: Lake, blob: Blob, columns: list[str] | None, size: int = _PIECE_BYTES
) -> Iterator[pa.RecordBatch]:
    """Every row of a file or of a member of one, in batches of about `size` bytes."""
    if blob.member:
        pieces = RowReader(lake, [(blob, blob.member.rows)]).pieces(
            np.arange(blob.member.rows), columns
        )
        yield from read_whole(pieces).combine_chunks().to_batches() if pieces else ()
        return
    if stand_in := lake.texts.for_columns(blob, columns):
        for group in range(len(stand_in.first_rows) - 1):
            yield from stand_in.group(group).select(columns or stand_in.schema.names).to_batches()
        return
    with lake.parquet(blob) as stored:
        groups: list[int] = []
        held = 0
        for group in range(stored.num_row_groups):
            groups.append(group)
            held += stored.metadata.row_group(group).total_byte_size
            if held >= size or group == stored.num_row_groups - 1:
                yield from stored.read_row_groups(groups, columns, use_threads=False).to_batches()
                groups, held = [], 0
