"""Adding crawls to a lake."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from crawlsift.errors import CrawlError, UsageError
from crawlsift.formats.crawl import check_name, name_of
from crawlsift.formats.listing import given_type, is_shard
from crawlsift.formats.options import ReadOptions
from crawlsift.lake.lake import Lake
from crawlsift.operations.summary import finished, summary
from crawlsift.pipeline.dry_run import plan_dry_run
from crawlsift.pipeline.ingest.batching import Batching
from crawlsift.pipeline.ingest.plan import Request, plan, require_apart
from crawlsift.pipeline.update import Work, bring_up_to_date
from crawlsift.runner.context import Context, Progress
from crawlsift.settings import Settings, with_preset
from crawlsift.storage.folder import Folder, Location, locations_in
from crawlsift.storage.opening import open_folder, with_base
from crawlsift.tools.status import settings_warnings


def ingest(
    lake: Location,
    *crawls: Location | Iterable[Location],
    name: str | None = None,
    each: bool = False,
    replace: bool = False,
    base: Location | None = None,
    text_columns: str | Sequence[str] | None = None,
    id_column: str | None = None,
    url_column: str | None = None,
    include: str | None = None,
    max_document_bytes: int | str | None = None,
    on_bad_file: str | None = None,
    format: str | None = None,
    no_header: bool | None = None,
    encoding: str | None = None,
    roles: str | Sequence[str] | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    executor: str | None = None,
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Add or refresh crawls, each a folder of shards or one file, and bring the lake up to date.

    The options from `text_columns` to `roles` are remembered with these crawls alone;
    `preset` and `settings` are written to the lake. If a crawl fails, the others are published
    and then `IngestError` is raised.
    """
    started = time.perf_counter()
    names = [text_columns] if isinstance(text_columns, str) else text_columns
    given = {
        "text_columns": names and list(filter(None, names)),
        "id_column": id_column,
        "url_column": url_column,
        "include": include,
        "max_document_bytes": max_document_bytes,
        "on_bad_file": on_bad_file,
        "format": format,
        "no_header": no_header,
        "encoding": encoding,
        "roles": roles,
    }
    overrides = _checked({key: value for key, value in given.items() if value is not None})
    changes = with_preset(preset, settings)
    opened = Lake(open_folder(lake))
    ctx = Context(
        opened,
        threads=threads,
        memory=memory,
        executor=executor,
        workers=workers,
        slurm=slurm,
        device=device,
        progress=progress,
    )
    if changes.get("record_model"):  # which may be given to fix the lake's copy
        opened.settings_with(changes)
    warnings = settings_warnings(opened)
    places = with_base(locations_in(*crawls), base)
    if name is not None and (each or len(places) != 1):
        raise UsageError("--name names one crawl: give exactly one, and no --each.")
    if each:
        given_format = overrides.get("format", "")
        places = [
            source.url
            for parent in map(open_folder, places)
            for source in _subfolders(parent, opened.folder, given_format, warnings)
        ]
    sources = named_sources(opened.folder, places, name)
    if overrides and not sources:
        raise UsageError(
            f"{next(iter(overrides))} is remembered with the crawls that it is given for. "
            "Name them, or set it for the whole lake with --set."
        )
    if not sources and not changes:
        opened.require_existing()
    requests = [Request(n, source.url, overrides, replace) for n, source in sources.items()]
    if dry_run:
        to_be = opened.settings_with(changes)
        return finished(plan_dry_run(opened, opened.state(), requests, to_be), warnings)
    if requests and not opened.exists():  # a slip of the pen should leave no empty lake behind
        first = plan(opened, requests, opened.settings_with(changes), Batching())
        if not first.jobs:
            return finished(summary(ctx, Work(failed=first.errors), started), warnings)
    opened.set_up(changes)
    return finished(summary(ctx, bring_up_to_date(ctx, requests), started), warnings)


def _checked(overrides: dict[str, Any]) -> dict[str, Any]:
    values = Settings().changed(overrides).model_dump(mode="json")
    given_type(values["format"])
    return {f.name: values[f.name] for f in fields(ReadOptions) if f.name in overrides}


def named_sources(
    lake: Folder,
    locations: Sequence[Location],
    name: str | None = None,
) -> dict[str, Folder]:
    sources = list(map(open_folder, locations))
    try:
        if name is not None:
            check_name(name)
        for source in sources:
            require_apart(lake, source)  # before a new lake is made inside a source
    except CrawlError as error:
        raise UsageError(str(error)) from None
    named: dict[str, Folder] = {}
    for source in sources:
        first = named.setdefault(name_of(source) if name is None else name, source)
        if first.canonical() != source.canonical():
            raise UsageError(
                f"{first.url} and {source.url} would both be called {name_of(source)}. "
                "Ingest one of them by itself, with --name."
            )
    return named


def _subfolders(parent: Folder, lake: Folder, format: str, warnings: list[str]) -> list[Folder]:
    if not parent.exists():
        return [parent]  # it fails, or is read, as any other crawl
    folders = [parent.child(n) for n in parent.subfolders() if not n.startswith((".", "_"))]
    crawls = [folder for folder in folders if folder.canonical() != lake.canonical()]
    if not crawls:
        raise UsageError(f"{parent.url} has no subfolders. If it is one crawl, leave out --each.")
    loose = (file.path for file in parent.walk() if "/" not in file.path)
    if beside := sorted(path for path in loose if is_shard(path, format)):
        warnings.append(
            f"--each takes subfolders, and so left out {len(beside):,} of the files in "
            f"{parent.url}, such as {beside[0]}. Give such a file as a crawl of its own."
        )
    return crawls
