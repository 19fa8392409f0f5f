"""The rows of a text format as the file spells them, so that they can be copied byte for byte."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

UNPARSED = "crawlsift_unparsed"
"""The key that holds a line which is no JSON object."""


class Edit(NamedTuple):
    """Of every row of a file."""

    columns: Sequence[str] = ()
    """The only ones that stay, if any are named."""
    added: Sequence[str] = ()


class Copier(ABC):
    """A file is its `head`, its rows with `between` between them, and its `tail`."""

    between = tail = b""

    @abstractmethod
    def rows(self) -> Iterator[bytes]:
        """One for each row that the format's reader gives, rejected or not."""

    @abstractmethod
    def head(self, edit: Edit) -> bytes: ...

    @abstractmethod
    def values(self, batch: pa.RecordBatch) -> list[dict[str, Any]]:
        """What `edited` takes as `replaced`, for each row."""

    @abstractmethod
    def edited(
        self,
        row: bytes,
        edit: Edit,
        added: Sequence[Any],
        replaced: Mapping[str, Any],
        is_rejected: bool,
    ) -> bytes:
        """Even a rejected row becomes a sound one, which holds what could not be read as text."""


def chosen(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The places of the columns that `wanted` names, exactly or else but for letter case."""
    folded = [name.strip().casefold() for name in names]
    places = [
        names.index(name) if name in names else folded.index(name.strip().casefold())
        for name in wanted
        if name.strip().casefold() in folded
    ]
    return list(dict.fromkeys(places))
