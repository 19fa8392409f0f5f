"""The whole job in one call, on files or on a table in memory."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from crawlsift.errors import UsageError
from crawlsift.runner.context import Progress
from crawlsift.settings import with_preset
from crawlsift.storage.folder import Location, locations_in
from crawlsift.storage.opening import with_base


def dedupe(
    table: Any,
    *,
    output: Location | None = None,
    against: Location | Iterable[Location] | None = None,
    base: Location | None = None,
    dropped: Location | None = None,
    lake: Location | None = None,
    format: str = "same",
    compression: str | None = None,
    rows: str = "kept",
    columns: str | Sequence[str] | None = None,
    text_columns: str | Sequence[str] | None = None,
    fields: Sequence[str] | None = None,
    threshold: float | None = None,
    keep: str | None = None,
    annotate: bool = False,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    executor: str | None = None,
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
) -> Any:
    """Remove the duplicates of files, or of a table in memory.

    Given a folder or a file, or a list of them in rank order, it writes their kept rows to
    `output` and returns a summary. The options from `dropped` to `columns` are for files.

    Given an Arrow table, a pandas or Polars frame or a DuckDB relation, it returns the kept rows
    as one. With `annotate`, every row instead, and three more columns: `status`, and for a drop
    the position of its witness, `kept_row`, and their similarity, `jaccard`. With the setting
    `trim`, the cuts are made, and only `annotate` gives the rows left blank.

    `against` names sources or lakes that rank first, and are neither changed nor returned. Then
    `annotate` also adds `kept_crawl` and `kept_id`, and `kept_row` is null for a witness there.
    With `fields`, rows are compared as records, by a model that is learned from those columns.
    """
    given = {
        "text_columns": [text_columns] if isinstance(text_columns, str) else text_columns,
        "threshold": threshold,
        "keep": keep,
    }
    changes = with_preset(preset, settings)
    changes |= {name: value for name, value in given.items() if value is not None}
    running = dict(
        threads=threads,
        memory=memory,
        executor=executor,
        workers=workers,
        slurm=slurm,
        device=device,
        progress=progress,
    )
    references = locations_in(against)
    is_path = isinstance(table, str | os.PathLike)
    if output is None:
        if is_path or any([dropped, lake, compression, columns, format != "same", rows != "kept"]):
            raise UsageError("To deduplicate files, give their path and a folder: output='clean'.")
        from crawlsift.operations.dedupe_table import dedupe_table

        if fields or changes.get("record_model"):
            from crawlsift.operations.learn import with_record_model

            changes, learned = with_record_model(table, fields, changes, progress)
            for warning in learned["warnings"] if learned else ():
                warnings.warn(warning, stacklevel=2)
        return dedupe_table(table, changes, annotate, running, with_base(references, base))
    sources = list(table) if isinstance(table, list | tuple | Iterator) else [table]
    if not sources or not all(isinstance(source, str | os.PathLike) for source in sources):
        raise UsageError("With output, dedupe takes a path or a list of paths, and not a table.")
    from crawlsift.operations.dedupe_files import dedupe_files
    from crawlsift.pipeline.export.options import ExportOptions

    options = ExportOptions.checked(format, compression, rows, columns, annotate=annotate)
    if references and lake is not None:
        raise UsageError(
            "A lake holds all its witnesses, so --against takes no --lake. See --dropped."
        )
    every = with_base([*sources, *references], base)
    sources, references = every[: len(sources)], every[len(sources) :]
    return dedupe_files(
        sources, output, dropped, lake, options, changes, running, fields, references
    )
