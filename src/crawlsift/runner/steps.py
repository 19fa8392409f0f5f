"""SQL as short named steps, on a DuckDB that keeps to the run's threads and memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlsift.errors import CrawlsiftError, DataError, raise_storage_error_in
from crawlsift.lake import sql
from crawlsift.lake.decisions import scan_decisions
from crawlsift.lake.records import Blob, Decided
from crawlsift.lake.segments import scan_of
from crawlsift.runner.context import Context

if TYPE_CHECKING:
    import numpy as np

    from crawlsift.runner.shuffle import Records


class Steps:
    def __init__(self, connection: Any, root: str) -> None:
        self.connection = connection
        self.blobs_read: list[Blob] = []
        self._root = sql.without_wildcards(root)

    def _scan(self, paths: Sequence[str]) -> str:
        return sql.read_parquet(sql.literals(f"{self._root}/{path}" for path in paths))

    def stored(self, blobs: Sequence[Blob]) -> str:
        """A scan of files of the lake."""
        self.blobs_read += {blob.path: blob for blob in blobs}.values()
        return scan_of(blobs, self._scan)

    def decisions(self, entries: Sequence[Decided]) -> str:
        """A scan of the decisions of at least one crawl."""
        return scan_decisions(self.stored, entries)

    def view(self, name: str, select: str) -> None:
        self.connection.execute(f"CREATE OR REPLACE TEMP VIEW {name} AS {select}")

    def table(self, name: str, select: str, **values: Any) -> None:
        """A step that is worked out once. It spills to disk if need be."""
        self.connection.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {select}", values or None)

    def register(self, name: str, records: "Records", numbered_as: str = "") -> None:
        """Makes a view of an array with named fields."""
        import numpy as np
        import pyarrow as pa

        columns = {field: records[field].copy() for field in records.dtype.names or ()}
        columns |= {numbered_as: np.arange(len(records))} if numbered_as else {}
        self.connection.register(name, pa.table(columns))

    def load(self, name: str, pieces: "Iterable[Records]") -> None:
        """Makes a table of at least one such array. It spills to disk if need be."""
        for number, records in enumerate(pieces):
            self.register("piece", records)
            if number:
                self.run(f"INSERT INTO {name} FROM piece")
            else:
                self.table(name, "FROM piece")
        self.connection.unregister("piece")

    def records(self, select: str, dtype: "np.dtype[Any]") -> "Records":
        """The rows of a SELECT that has the fields of `dtype`, and no null."""
        from crawlsift.runner.shuffle import records_of

        columns = self.run(select).fetchnumpy()
        return records_of(dtype, len(next(iter(columns.values()))), **columns)

    def run(self, select: str, **values: Any) -> Any:
        return self.connection.execute(select, values or None)

    def batches(self, select: str, rows: int) -> Any:
        return self.connection.sql(select).to_arrow_reader(rows)

    def write(self, select: str, staged: Path, compression: str = "lz4_raw", **values: Any) -> None:
        self.run(
            f"COPY ({select}) TO {sql.literal(str(staged))} "
            f"(FORMAT parquet, COMPRESSION {compression})",
            **values,
        )


@contextmanager
def _database(ctx: Context, threads: int) -> Iterator[Any]:
    """Starting DuckDB takes as long as a small task does, so a run uses each instance again."""
    idle = ctx.idle_databases.setdefault(threads, [])
    try:
        database = idle.pop()
    except IndexError:
        database = sql.open_duckdb(
            threads=threads,
            memory_limit=f"{ctx.duckdb_bytes}B",
            enable_external_file_cache=False,
        )
    yield database
    idle.append(database)


@contextmanager
def steps(ctx: Context, threads: int | None = None) -> Iterator[Steps]:
    import duckdb

    with _database(ctx, threads or ctx.free_threads()) as database, database.cursor() as connection:
        connection.execute("SET enable_progress_bar = false")
        opened = Steps(connection, ctx.lake.folder.attach(connection))
        ctx.interrupts.add(connection.interrupt)
        try:
            yield opened
        except duckdb.OutOfMemoryException as error:
            raise CrawlsiftError(
                f"{str(error).splitlines()[0]} Allow more memory, use fewer threads, or make "
                "room in the temporary folder (TMPDIR)."
            ) from error
        except duckdb.Error as error:
            ctx.checkpoint()
            raise_storage_error_in(error)
            for blob in opened.blobs_read:
                if not ctx.lake.is_intact(blob):
                    raise ctx.lake.damage(blob) from error
            if isinstance(error, duckdb.IOException):
                raise OSError(str(error).splitlines()[0]) from error
            if isinstance(
                error, duckdb.DataError | duckdb.ProgrammingError | duckdb.NotSupportedError
            ):
                raise DataError(str(error).splitlines()[0]) from error
            raise
        finally:
            ctx.interrupts.discard(connection.interrupt)
