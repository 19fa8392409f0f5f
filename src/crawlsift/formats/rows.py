"""What the reader of each format hands over."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, TypeVar

import pyarrow as pa

from crawlsift.formats.allowance import UNLIMITED, Allowance
from crawlsift.formats.composition import Composition
from crawlsift.formats.compression import decompressed
from crawlsift.formats.options import ReadOptions
from crawlsift.storage.folder import Folder

BATCH_BYTES = 4_000_000
BATCH_ROWS = 65_536

Row = TypeVar("Row")


class Unreadable(Exception):
    """The file as a whole cannot be read. The message gives the cause, without its name."""


class WrongGuess(Exception):
    """Later rows do not fit the schema of the first. Read again, with no leave to guess."""


class Columns(NamedTuple):
    """Each is a top-level name in the source's own spelling, or a dotted path."""

    text: tuple[str, ...]
    """Empty only for a shard of no rows."""
    id: str | None
    url: str | None
    chats: tuple[str, ...] = ()
    """Those of `text` whose values are lists of turns."""
    context: tuple[str, ...] = ()
    """Top-level columns. Of one in `text` it is a short answer, and what else its turns hold."""


class Chunk(NamedTuple):
    source: pa.RecordBatch
    reasons: list[str | None] | None = None
    """Why each row is rejected, where the format's reader has rejected any."""


class Rows(NamedTuple):
    schema: pa.Schema
    columns: Columns
    chunks: Iterator[Chunk]


@dataclass(frozen=True)
class SourceFile:
    folder: Folder
    path: str
    format: str
    codec: str | None
    options: ReadOptions
    allowance: Allowance = UNLIMITED
    composition: Composition | None = None

    def open(self) -> io.BufferedReader:
        """The decompressed bytes, and of text in another encoding its UTF-8."""
        name = f"{self.folder.url.rstrip('/')}/{self.path}"
        stream = decompressed(self.folder.arrow_file(self.path), self.codec, name, self.allowance)
        if self.encoding:
            utf8 = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), self.encoding, "utf-8")
            return io.BufferedReader(utf8)
        return stream

    @property
    def encoding(self) -> str:
        """Other formats have their own."""
        return self.options.encoding if self.format in ("csv", "tsv", "text") else ""

    @property
    def max_record_bytes(self) -> int:
        """No more of one line or record is held: room for a document's escapes and fields."""
        return max(4 * self.options.max_document_bytes, 64_000_000)


NAME_THE_ENCODING = "save it as UTF-8, or give the setting encoding (as in --encoding cp1252)"


def too_large(limit: int) -> str:
    return f"larger than max_document_bytes ({limit:,})"


def distinct(names: list[str]) -> list[str]:
    """Repeats of `a` become `a_1`, `a_2` and so on."""
    taken = set(names)
    unique: dict[str, None] = {}
    for name in names:
        if name in unique:
            name = next(other for n in count(1) if (other := f"{name}_{n}") not in taken)
            taken.add(name)
        unique[name] = None
    return list(unique)


def bounded(rows: Iterable[Row], size: Callable[[Row], int]) -> Iterator[list[Row]]:
    """Group rows into batches."""
    batch: list[Row] = []
    total = 0
    for row in rows:
        length = size(row)
        if batch and (total + length > BATCH_BYTES or len(batch) == BATCH_ROWS):
            yield batch
            batch, total = [], 0
        batch.append(row)
        total += length
    if batch:
        yield batch
