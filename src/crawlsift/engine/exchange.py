"""How each task of one stage hands a piece to each task of another.

A sender writes one file: where each receiver's piece starts, and then the pieces. So a receiver
reads its own bytes and no others, and files grow with the tasks, not with their square.
"""

import struct
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.lake.workspace import Workspace
from crawlsift.storage.short_writes import open_to_write

Records: TypeAlias = NDArray[Any]
"""A flat array, as a rule with named fields."""

_BOUNDS = struct.Struct("<2q")


class Post:
    """The pieces of one name, among the tasks of one job."""

    def __init__(self, work: Workspace, name: str) -> None:
        self._work, self._name = work, name

    def send(self, sender: int | str, receivers: int, pieces: Iterable[tuple[int, Any]]) -> None:
        """Each piece is a receiver and a buffer. The receivers do not descend."""
        sizes = np.zeros(receivers + 1, "<i8")
        sizes[0] = sizes.nbytes
        with (
            self._work.writing(f"{self._name}-{sender}", "bin") as path,
            open_to_write(path) as file,
        ):
            file.seek(sizes.nbytes)
            for receiver, piece in pieces:
                sizes[receiver + 1] += file.write(piece)
            file.seek(0)
            file.write(np.cumsum(sizes).data)

    def received(self, receiver: int, senders: Iterable[int | str]) -> list[bytes]:
        def piece(sender: int | str) -> bytes:
            with self._work.reading(f"{self._name}-{sender}") as read:
                start, stop = _BOUNDS.unpack(read(8 * receiver, _BOUNDS.size))
                return read(start, stop - start) if start < stop else b""

        return self._work.each(piece, senders)

    def send_sorted(self, sender: int | str, records: Records, bounds: NDArray[np.int64]) -> None:
        """Receiver n gets `records[bounds[n] : bounds[n + 1]]`."""
        offsets = (bounds * records.itemsize + 8 * len(bounds)).astype("<i8")
        with (
            self._work.writing(f"{self._name}-{sender}", "bin") as path,
            open_to_write(path) as file,
        ):
            file.writelines([offsets.data, np.ascontiguousarray(records).view(np.uint8).data])

    def deal(self, sender: int | str, records: Records, to: NDArray[Any], receivers: int) -> None:
        """`to` has the receiver of each record. Those of one receiver keep their order."""
        order, bounds = in_order_of(to, receivers)
        self.send_sorted(sender, records if order is None else records.take(order), bounds)

    def records(self, receiver: int, senders: Iterable[int | str], kind: np.dtype[Any]) -> Records:
        return np.frombuffer(b"".join(self.received(receiver, senders)), kind)

    def by_sender(
        self, receiver: int, senders: Iterable[int | str], kind: np.dtype[Any]
    ) -> tuple[Records, NDArray[np.int64]]:
        """With the bounds of each sender's, as `send_sorted` takes them for an answer."""
        pieces = self.received(receiver, senders)
        bounds = np.cumsum([0, *map(len, pieces)]) // kind.itemsize
        return np.frombuffer(b"".join(pieces), kind), bounds

    def keep(self, sender: int | str, records: Records) -> None:
        """For a later task of the same share."""
        self.send_sorted(sender, records, np.array([0, len(records)]))

    def kept(self, sender: int | str, kind: np.dtype[Any]) -> Records:
        return self.records(0, [sender], kind)

    def deal_table(self, sender: int, table: pa.Table, to: NDArray[Any], receivers: int) -> None:
        order, bounds = in_order_of(to, receivers)
        rows = table if order is None else table.take(order)

        def pieces() -> Iterator[tuple[int, Any]]:
            for receiver, (start, stop) in enumerate(pairwise(bounds.tolist())):
                for batch in rows.slice(start, stop - start).to_batches() if start < stop else ():
                    yield receiver, batch.serialize()

        self.send(sender, receivers, pieces())

    def table(self, receiver: int, senders: Iterable[int], schema: pa.Schema) -> pa.Table:
        messages = pa.ipc.MessageReader.open_stream(b"".join(self.received(receiver, senders)))
        return pa.Table.from_batches(
            [pa.ipc.read_record_batch(m, schema) for m in messages], schema
        )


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
