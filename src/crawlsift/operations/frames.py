"""The kinds of table that `dedupe` takes. No library is imported that the user has not."""

import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crawlsift.errors import UsageError
from crawlsift.formats.rebatching import filtered
from crawlsift.lake.sql import identifier


class Frame(ABC):
    """Columns are converted one by one, so that those which play no part are never touched."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    @property
    def names(self) -> list[str]:
        return [str(name) for name in self.table.columns]

    @abstractmethod
    def column(self, at: int) -> pa.Array | pa.ChunkedArray: ...

    def kind(self, at: int) -> pa.DataType:
        """The column's type, or a guess at it."""
        return self.column(at).type

    @abstractmethod
    def replace(self, at: int, values: pa.ChunkedArray, rows: NDArray[np.int64]) -> None:
        """Go on with other values in a column, which differ in `rows`. The user's table stays."""

    @abstractmethod
    def filtered(self, keep: NDArray[np.bool_]) -> Any:
        """Some rows, in the user's own kind of table."""

    @abstractmethod
    def joined(self, added: pa.Table) -> Any:
        """Every row with more columns, in the user's own kind of table."""


class _Pandas(Frame):
    def kind(self, at: int) -> pa.DataType:
        with suppress(pa.ArrowException, UnicodeError, OverflowError):
            return pa.array(self.table.iloc[:, at].dropna()[:1], from_pandas=True).type
        return pa.null()

    def column(self, at: int) -> pa.Array | pa.ChunkedArray:
        try:
            return pa.array(self.table.iloc[:, at], from_pandas=True)
        except (pa.ArrowException, UnicodeError) as error:
            raise UsageError(
                f"The column {self.names[at]!r} does not hold values of one type, with text in "
                f"valid Unicode: {error}. Convert it first."
            ) from None

    def replace(self, at: int, values: pa.ChunkedArray, rows: NDArray[np.int64]) -> None:
        given = self.table.iloc[:, at]
        items, kind = given.tolist(), "category" if given.dtype == "category" else given.dtype
        for row in rows.tolist():
            items[row] = values[row].as_py()
        self.table = self.table.copy(deep=False)
        self.table.isetitem(at, sys.modules["pandas"].Series(items, given.index, kind))

    def filtered(self, keep: NDArray[np.bool_]) -> Any:
        return self.table.take(np.flatnonzero(keep))

    def joined(self, added: pa.Table) -> Any:
        nullable = {pa.int64(): sys.modules["pandas"].Int64Dtype()}
        columns = added.to_pandas(types_mapper=nullable.get)
        return self.table.assign(**{name: column.array for name, column in columns.items()})


class _Polars(Frame):
    def kind(self, at: int) -> pa.DataType:
        column = self.table.to_series(at)
        return pa.null() if column.dtype.is_object() else column.clear().to_arrow().type

    def column(self, at: int) -> pa.Array | pa.ChunkedArray:
        return self.table.to_series(at).to_arrow()

    def replace(self, at: int, values: pa.ChunkedArray, rows: NDArray[np.int64]) -> None:
        self.table = self.table.with_columns(sys.modules["polars"].Series(self.names[at], values))

    def filtered(self, keep: NDArray[np.bool_]) -> Any:
        return self.table.filter(sys.modules["polars"].Series(keep))

    def joined(self, added: pa.Table) -> Any:
        return self.table.hstack(sys.modules["polars"].DataFrame(added))


class _LazyPolars(_Polars):
    def __init__(self, table: Any) -> None:
        super().__init__(table.collect())

    def filtered(self, keep: NDArray[np.bool_]) -> Any:
        return super().filtered(keep).lazy()

    def joined(self, added: pa.Table) -> Any:
        return super().joined(added).lazy()


class _Arrow(Frame):
    @property
    def names(self) -> list[str]:
        return list(self.table.column_names)

    def column(self, at: int) -> pa.Array | pa.ChunkedArray:
        return self.table.column(at)

    def replace(self, at: int, values: pa.ChunkedArray, rows: NDArray[np.int64]) -> None:
        field = self.table.field(at)
        column = values.cast(field.type)
        is_batch = isinstance(self.table, pa.RecordBatch)
        self.table = self.table.set_column(
            at, field, column.combine_chunks() if is_batch else column
        )

    def filtered(self, keep: NDArray[np.bool_]) -> Any:
        return filtered(self.table, keep)

    def joined(self, added: pa.Table) -> Any:
        table = self.table
        for name in added.column_names:
            table = table.append_column(name, added[name].combine_chunks())
        return table


class _DuckDB(_Arrow):
    """The relation runs once: a second run might give other rows, or another order."""

    def __init__(self, relation: Any) -> None:
        super().__init__(relation.to_arrow_table())
        self._relation = relation

    def filtered(self, keep: NDArray[np.bool_]) -> Any:
        return self._on_its_connection(super().filtered(keep))

    def joined(self, added: pa.Table) -> Any:
        return self._on_its_connection(super().joined(added))

    def _on_its_connection(self, rows: pa.Table) -> Any:
        # Arrow has no UUID, ENUM or HUGEINT of DuckDB's, so they are cast back.
        casts = [f"::{kind}" for kind in self._relation.types] + [""] * rows.num_columns
        columns = ", ".join(
            f"#{at + 1}{casts[at]} AS {identifier(name)}"
            for at, name in enumerate(rows.column_names)
        )
        crawlsift_rows = rows  # noqa: F841  DuckDB finds the table by the variable's name.
        found = self._relation.query("crawlsift_source", f"SELECT {columns} FROM crawlsift_rows")
        # Before version 2, DuckDB leaves the first argument behind as a view.
        self._relation.query("crawlsift_source", "DROP VIEW IF EXISTS temp.crawlsift_source")
        return found


def frame_of(table: Any) -> Frame:
    kinds: list[tuple[str, str, type[Frame]]] = [
        ("pyarrow", "Table", _Arrow),
        ("pyarrow", "RecordBatch", _Arrow),
        ("pandas", "DataFrame", _Pandas),
        ("polars", "DataFrame", _Polars),
        ("polars", "LazyFrame", _LazyPolars),
        ("duckdb", "DuckDBPyRelation", _DuckDB),
    ]
    for module, name, frame in kinds:
        if isinstance(table, getattr(sys.modules.get(module), name, ())):
            return frame(table)
    raise UsageError(
        "dedupe takes an Arrow table, a pandas or Polars frame or a DuckDB relation, not "
        f"{type(table).__name__}. For a list of texts, give pyarrow.table({{'text': texts}})."
    )
