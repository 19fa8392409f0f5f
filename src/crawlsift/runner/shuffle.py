"""The shuffle: how each task of one stage hands a piece to each task of another.

A sender writes one file: where each receiver's piece starts, and then the pieces. So a receiver
reads its own bytes and no others, and files grow with the tasks, not with their square.
"""

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from tempfile import TemporaryFile
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.lake.workspace import JobGoneError, Workspace
from crawlsift.native.arrays import Numbers
from crawlsift.runner.stage import UnfinishedError
from crawlsift.storage.short_writes import open_to_write

Records: TypeAlias = NDArray[Any]
"""A flat array, as a rule with named fields."""
Sender: TypeAlias = int | str

_BOUND = struct.Struct("<q")
_BYTES_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class Shuffle:
    """Of bytes. Each is declared once, beside the stage that writes it."""

    name: str

    def of(self, part: object) -> Self:
        """Another of the same kind, such as that of one round or one measure."""
        return replace(self, name=f"{self.name}_{part}")

    def write_pieces(
        self, work: Workspace, sender: Sender, receivers: int, pieces: Iterable[tuple[int, Any]]
    ) -> None:
        """Each piece is a receiver and a buffer. The receivers do not descend."""
        sizes = np.zeros(receivers + 1, "<i8")
        sizes[0] = sizes.nbytes
        with work.writing(f"{self.name}-{sender}", "bin") as path, open_to_write(path) as file:
            file.seek(sizes.nbytes)
            for receiver, piece in pieces:
                sizes[receiver + 1] += file.write(piece)
            file.seek(0)
            file.write(np.cumsum(sizes).data)

    def read_pieces(self, work: Workspace, receiver: int, senders: Iterable[Sender]) -> list[bytes]:
        def piece(sender: Sender) -> bytes:
            with self.opened(work, sender) as read:
                start, stop = _span(read, range(receiver, receiver + 1))
                return read(start, stop - start) if start < stop else b""

        return work.each(piece, senders)

    @contextmanager
    def opened(self, work: Workspace, sender: Sender) -> Iterator[Callable[[int, int], bytes]]:
        """Gives what reads so many bytes from an offset of one sender's file."""
        try:
            with work.reading(f"{self.name}-{sender}") as read:
                yield read
        except FileNotFoundError as error:
            if work.has_ended():
                raise JobGoneError(f"Job {work.id} has ended.") from error
            raise UnfinishedError(f"Task {sender} has not written its {self.name}.") from error


def _span(read: Callable[[int, int], bytes], receivers: range) -> tuple[int, int]:
    bounds = read(_BOUND.size * receivers.start, _BOUND.size * (len(receivers) + 1))
    return _BOUND.unpack(bounds[: _BOUND.size])[0], _BOUND.unpack(bounds[-_BOUND.size :])[0]


@dataclass(frozen=True)
class RecordShuffle(Shuffle):
    """Of rows of a fixed size. Those from one sender to one receiver keep their order."""

    dtype: np.dtype[Any]

    def write(
        self, work: Workspace, sender: Sender, records: Records, to: NDArray[Any], receivers: int
    ) -> None:
        """`to` has the receiver of each record."""
        order, bounds = in_order_of(to, receivers)
        self.write_sorted(work, sender, records if order is None else records.take(order), bounds)

    def write_sorted(
        self, work: Workspace, sender: Sender, records: Records, bounds: Numbers
    ) -> None:
        """Receiver n gets `records[bounds[n] : bounds[n + 1]]`."""
        assert records.dtype == self.dtype
        offsets = (bounds * records.itemsize + _BOUND.size * len(bounds)).astype("<i8")
        with work.writing(f"{self.name}-{sender}", "bin") as path, open_to_write(path) as file:
            file.writelines([offsets.data, np.ascontiguousarray(records).view(np.uint8).data])

    @contextmanager
    def writing(
        self, work: Workspace, sender: Sender, receivers: int
    ) -> Iterator[Callable[[Records, NDArray[Any]], None]]:
        """Gives a `write` that may be called many times, for more than fits in memory."""
        offsets: list[list[int]] = []

        def write(records: Records, to: NDArray[Any]) -> None:
            assert records.dtype == self.dtype
            order, bounds = in_order_of(to, receivers)
            offsets.append((spill.tell() + bounds * records.itemsize).tolist())
            spill.write((records if order is None else records.take(order)).view(np.uint8).data)

        with TemporaryFile() as spill:
            yield write
            spill.flush()
            pieces = (
                (n, os.pread(spill.fileno(), own[n + 1] - own[n], own[n]))
                for n in range(receivers)
                for own in offsets
            )
            self.write_pieces(work, sender, receivers, pieces)

    def read(self, work: Workspace, receiver: int, senders: Iterable[Sender]) -> Records:
        return np.frombuffer(b"".join(self.read_pieces(work, receiver, senders)), self.dtype)

    def read_by_sender(
        self, work: Workspace, receiver: int, senders: Iterable[Sender]
    ) -> tuple[Records, Numbers]:
        """With the bounds of each sender's, as `write_sorted` takes them for an answer."""
        pieces = self.read_pieces(work, receiver, senders)
        bounds = np.cumsum([0, *map(len, pieces)]) // self.dtype.itemsize
        return np.frombuffer(b"".join(pieces), self.dtype), bounds

    def stream(
        self, work: Workspace, receivers: range, senders: Iterable[Sender]
    ) -> Iterator[Records]:
        """What some receivers get, a few megabytes at a time. The last array may be empty."""
        step, held = _BYTES_AT_ONCE // self.dtype.itemsize * self.dtype.itemsize, bytearray()
        for sender in senders:
            with self.opened(work, sender) as read:
                start, stop = _span(read, receivers)
                for at in range(start, stop, step):
                    held += read(at, min(step, stop - at))
                    if len(held) >= step:
                        yield np.frombuffer(held, self.dtype)
                        held = bytearray()
        yield np.frombuffer(held, self.dtype)

    def save(self, work: Workspace, task: Sender, records: Records) -> None:
        """For the task of the same number in a later stage."""
        self.write_sorted(work, task, records, np.array([0, len(records)]))

    def load(self, work: Workspace, task: Sender) -> Records:
        return self.read(work, 0, [task])


@dataclass(frozen=True)
class TableShuffle(Shuffle):
    """Of Arrow rows, for columns whose values differ in size."""

    schema: pa.Schema

    def write(
        self, work: Workspace, sender: Sender, table: pa.Table, to: NDArray[Any], receivers: int
    ) -> None:
        order, bounds = in_order_of(to, receivers)
        rows = table if order is None else table.take(order)
        pieces = (
            (receiver, batch.serialize())
            for receiver, (start, stop) in enumerate(pairwise(bounds.tolist()))
            if start < stop
            for batch in rows.slice(start, stop - start).to_batches()
        )
        self.write_pieces(work, sender, receivers, pieces)

    def read(self, work: Workspace, receiver: int, senders: Iterable[Sender]) -> pa.Table:
        data = b"".join(self.read_pieces(work, receiver, senders))
        messages = pa.ipc.MessageReader.open_stream(data)
        batches = [pa.ipc.read_record_batch(message, self.schema) for message in messages]
        return pa.Table.from_batches(batches, self.schema)


def in_order_of(
    to: NDArray[Any], receivers: int
) -> tuple[NDArray[np.int64] | None, NDArray[np.int64]]:
    """A stable order by receiver, or None if that is the order; and the bounds of each."""
    if receivers == 1:
        return None, np.array([0, len(to)])
    # NumPy sorts numbers of 16 bits by counting.
    order = np.argsort(to.astype(np.min_scalar_type(receivers)), kind="stable")
    return order, np.concatenate([[0], np.cumsum(np.bincount(to, minlength=receivers))])


def records_of(kind: np.dtype[Any], count: int, /, **fields: Any) -> Records:
    """Every field is given, as an array or as one value for all."""
    records = np.empty(count, kind)
    for name in kind.names or ():
        records[name] = fields[name]
    return records
