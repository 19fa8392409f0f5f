"""What carrying needs to know of a kind of result, and the limits that keep it to one task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from crawlsift.lake.records import Blob, Crawl, Decided, Decision, Trim
from crawlsift.lake.results import Recipes
from crawlsift.lake.rows import batches_of
from crawlsift.pipeline.backlog import Backlog
from crawlsift.runner.context import Context
from crawlsift.runner.sorting import find
from crawlsift.runner.steps import Steps, steps
from crawlsift.settings import Settings

# Past any of these, the mapped tasks of a job do the work instead.
MOST_ROWS = 2_000_000
"""Of all changes together."""
MOST_BYTES_COMPARED = 1_000_000_000
"""Of both versions of a crawl's result."""
MOST_BYTES_SEARCHED = 20_000_000_000
"""Of a later crawl's files of one kind."""

Reach: TypeAlias = Callable[[Decided, Crawl], bool]
"""Whether some changes may alter the published result of a crawl, whose newest version is given."""


class Changes(ABC):
    """Where a method takes `old` and `new`, the crawl may be missing from either."""

    def __init__(self, ctx: Context, settings: Settings) -> None:
        self.ctx, self.settings, self.recipes = ctx, settings, Recipes(settings)
        self._known: tuple[int, Reach] = 0, lambda old, crawl: False

    @abstractmethod
    def stale(self, now: Backlog) -> dict[str, str]: ...

    @abstractmethod
    def result(self, entry: Decided) -> Decision | Trim | None:
        """If it was made under today's settings."""

    @abstractmethod
    def is_same(self, old: Decided, crawl: Crawl, new: Decided | None) -> bool:
        """Whether the crawl's own part in the result is as it was."""

    @abstractmethod
    def inputs(self, old: Decided | None, new: Decided | None) -> list[Blob]:
        """What `define` reads, apart from the results."""

    @abstractmethod
    def define(self, sql: Steps, old: Decided | None, new: Decided | None) -> bool:
        """Make the table `change`. False if it would be too large."""

    @abstractmethod
    def reach_of(self, sql: Steps) -> Reach:
        """Of the view `changes`, which has the rows of several such tables."""

    def can_hold(self, rows: int) -> bool:
        return rows <= MOST_ROWS

    def can_compare(self, files: Sequence[Blob]) -> bool:
        return sum(file.size for file in files) <= MOST_BYTES_COMPARED

    def store(self, old: Decided | None, new: Decided | None) -> tuple[Blob | None, int | None]:
        """The change and its count of rows, which is None for too many."""
        with steps(self.ctx) as sql:
            if not self.define(sql, old, new):
                return None, None
            ((rows,),) = sql.run("SELECT count(*) FROM change").fetchall()
            if not rows or not self.can_hold(rows):
                return None, None if rows else 0
            with self.ctx.lake.folder.staging() as staged:
                sql.write("FROM change", staged)
                return self.ctx.lake.store(staged, "changes"), rows

    def narrow(self, old: Decided, crawl: Crawl, wanted: str) -> None:  # noqa: B027
        """For a crawl that the changes `reach`, leave its job a note of what it may skip."""

    def reach(self, files: Sequence[Blob], old: Decided, crawl: Crawl) -> bool:
        """`files` are stored changes, and only ever grow."""
        if len(files) > self._known[0]:
            with steps(self.ctx) as sql:
                sql.view("changes", f"FROM {sql.stored(files)}")
                self._known = len(files), self.reach_of(sql)
        return self._known[1](old, crawl)


class Hashes:
    """A set of 64-bit hashes, to look for in stored files."""

    def __init__(self, ctx: Context, hashes: NDArray[Any]) -> None:
        self._ctx, self._sorted = ctx, np.unique(hashes.view(np.int64))

    @classmethod
    def of(cls, ctx: Context, sql: Steps, select: str) -> Self:
        (column,) = sql.connection.sql(select).to_arrow_table().columns
        return cls(ctx, column.drop_null().to_numpy())

    def __len__(self) -> int:
        return len(self._sorted)

    @cached_property
    def _sieve(self) -> NDArray[np.bool_]:
        """By their middle bits, since the highest tell a band and the lowest may be zero."""
        sieve = np.zeros(1 << max((16 * len(self)).bit_length(), 16), np.bool_)
        sieve[self._sorted >> 8 & len(sieve) - 1] = True
        return sieve

    def places_in(self, hashes: NDArray[Any]) -> NDArray[np.int64]:
        hashes = hashes.view(np.int64)
        likely = np.flatnonzero(self._sieve[hashes >> 8 & len(self._sieve) - 1])
        return likely[find(self._sorted, hashes[likely])[0]]

    def may_be_in(self, files: Sequence[Blob], column: str) -> bool:
        if not len(self):
            return False
        if sum(file.size for file in files) > MOST_BYTES_SEARCHED:
            return True
        batches = (batch for file in files for batch in batches_of(self._ctx.lake, file, [column]))
        return any(
            len(self.places_in(batch[column].drop_null().to_numpy()))
            for batch in self._ctx.until_stopped(batches)
        )
