"""Deduplicate folders or files into another folder: an ingest, and an export that mirrors them."""

import glob
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from crawlsift.errors import BadFileError, CrawlError, CrawlsiftError, UsageError, first_few
from crawlsift.formats.crawl import check_name, list_crawl, name_of
from crawlsift.formats.listing import Listing, file_type, given_type
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.shard import open_shard
from crawlsift.formats.splits import rank_of, split_named
from crawlsift.formats.text.bundles import is_bundle
from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import fingerprint
from crawlsift.lake.results import Recipes
from crawlsift.lake.rows import batches_of
from crawlsift.lake.scratch import Needs, resumable_lake, scratch_lake
from crawlsift.operations.against import Against
from crawlsift.operations.review import made_from
from crawlsift.operations.summary import summary, times_of
from crawlsift.pipeline.export.files import require_columns
from crawlsift.pipeline.export.manifest import ExportFolder
from crawlsift.pipeline.export.naming import paths_of, style_of, type_of
from crawlsift.pipeline.export.options import ExportOptions
from crawlsift.pipeline.export.plan import plan_export
from crawlsift.pipeline.export.tasks import WORKING_FOLDER, delete_working_folder, run_export
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.pipeline.update import bring_up_to_date
from crawlsift.runner.context import Context
from crawlsift.settings import Settings
from crawlsift.storage.folder import Folder, Location
from crawlsift.storage.opening import open_folder


class _Source(NamedTuple):
    name: str
    place: Folder
    root: Folder
    listing: Listing

    @property
    def paths(self) -> list[str]:
        return [shard.path for shard in self.listing.shards]


def dedupe_files(
    locations: Sequence[Location],
    output: Location,
    dropped: Location | None,
    lake: Location | None,
    options: ExportOptions,
    changes: dict[str, Any],
    running: Mapping[str, Any],
    fields: Sequence[str] | None = None,
    references: Sequence[Location] = (),
) -> dict[str, Any]:
    """What can be refused is refused before any document is read."""
    started = time.perf_counter()
    places = list(map(open_folder, locations))
    given = {"OUT": output, "--dropped": dropped, "--lake": lake}
    folders = {role: open_folder(where) for role, where in given.items() if where is not None}
    against = Against(references)
    _require_apart([*places, *against.places], folders)
    names = against.named_apart(_names(places))
    if len(names) > 1 and not changes.keys() & {"priority", "order"}:
        # Sources that are the splits of one data set: its evaluation data loses no row to the rest.
        ranked = sorted(names, key=rank_of) if all(map(split_named, names)) else names
        changes = changes | {"priority": list(map(glob.escape, ranked))}
    kept = Lake(folders["--lake"]) if "--lake" in folders else None
    learned, model = None, changes.get("record_model")
    if fields or model:
        from crawlsift.operations.learn import with_record_model

        changes, learned = with_record_model(locations, fields, changes, running["progress"])
    if references:
        changes = against.settings(changes)
        options = options.model_copy(update={"against": against.references.fingerprint})
    settings = kept.settings_with(changes) if kept else Settings().changed(changes)
    reading = Recipes(settings).options
    given_type(reading.format)
    sources = [
        _Source(name, place, *list_crawl(place, reading))
        for name, place in zip(names, places, strict=True)
    ]
    outputs = _outputs(folders, options, places)
    for folder, own in outputs:
        _require_room(folder, own, sources, reading)
    if options.columns:
        require_columns(options.columns, _schemas(sources, reading))
    converts = any(
        style_of(path, reading, own).format != type_of(path, reading).format
        for _, own in outputs
        for source in sources
        for path in source.paths
    )
    source_size = sum(file.size for source in sources for file in source.listing.shards)
    ctx = Context(kept or Lake(folders["OUT"].child(WORKING_FOLDER)), **running)
    ctx.workers.choose_for(ctx, source_size)
    rewrites = converts or settings.trim != "none"
    needs = Needs(rewrites, source_size, ctx.workers.are_used, ctx.memory, ctx.memory_limit)
    opening: AbstractContextManager[Lake]
    if kept:
        opening = nullcontext(_set_up(kept, changes, names))
    elif ctx.workers.are_remote:
        opening = _lake_in(
            folders["OUT"],
            changes,
            needs,
            fingerprint(settings.stated(), names, rewrites, options.against),
        )
    else:
        opening = scratch_lake(changes, needs)
    with opening as opened, ctx.workers.kept_alive():
        ctx.lake, opened.references = opened, against.references
        work = bring_up_to_date(
            ctx,
            [*against.requests, *(Request(s.name, s.place.url, replace=not kept) for s in sources)],
        )
        if work.failed:
            errors = (f"{name} failed: {why}" for name, why in work.failed.items())
            raise CrawlsiftError("\n".join(errors))
        exports = [plan_export(ctx, folder.url, own) for folder, own in outputs]
        if dropped is not None and not references:
            by_name = dict(zip(names, places, strict=True))
            for at, (folder, _) in enumerate(outputs):
                made = made_from(folder, by_name, fields or (), model)
                notes = exports[at].notes.model_copy(update={"made_from": made})
                exports[at] = exports[at].model_copy(update={"notes": notes})
        # Summing up is mostly Python and exporting mostly is not, so neither holds the other up.
        with ThreadPoolExecutor(1) as beside:
            summing_up = beside.submit(summary, ctx, work, started)
            with ctx.timed("export"):
                result, *others = run_export(ctx, exports)
        ingested = summing_up.result()
        result["warnings"] += _evaluation_warnings(sources, settings)
        for crawl, counts in zip(result["crawls"], ingested["crawls"], strict=True):
            crawl |= counts | crawl
        parts = filter(None, (learned, ingested, result, *others))
        return result | {
            "source_size": source_size,
            "dropped": others[0] if others else None,
            "lake": opened.folder.url if kept else None,
            "rejected_for": _first_rejection(opened),
            "advice": ingested["advice"],
            **times_of(ctx, started),
            "learned": learned,
            "warnings": list(dict.fromkeys(w for part in parts for w in part["warnings"])),
        }


@contextmanager
def _lake_in(out: Folder, changes: dict[str, Any], needs: Needs, name: str) -> Iterator[Lake]:
    """Where all workers can write. Until the run succeeds it stays, for the same to go on from."""
    yield resumable_lake(out.child(WORKING_FOLDER).child(name), changes, needs)
    delete_working_folder(out)


def _evaluation_warnings(sources: list[_Source], settings: Settings) -> list[str]:
    first = settings.ranking(source.name for source in sources)[0]
    later = [s.name for s in sources if s.name != first and s.listing.dataset.ranks]
    return [
        f"The evaluation splits of {first_few(later)} rank after all of {first}, and so lose the "
        "rows that it has too. To keep those, give the splits as sources, or use `decontaminate`."
    ] * bool(later)


def _require_apart(sources: list[Folder], folders: dict[str, Folder]) -> None:
    places = [*(("the source", source) for source in sources), *folders.items()]
    real = sorted((f"{place.canonical().rstrip('/')}/", role, place.url) for role, place in places)
    for (outer, role, url), (inner, other_role, other_url) in pairwise(real):
        if inner.startswith(outer):
            how = "is also" if inner == outer else "lies inside"
            raise UsageError(f"{other_url} ({other_role}) {how} {url} ({role}). Keep them apart.")


def _names(sources: list[Folder]) -> list[str]:
    """Each one's own. Those that share one are told apart by their parents', or else by number."""
    names = list(map(name_of, sources))
    for longer in ("{parent}-{name}", "{name}-{number}"):
        times = Counter(map(str.casefold, names))  # as some disks compare them
        if len(times) == len(names):
            break
        names = [
            longer.format(parent=source.parent.name, name=name_of(source), number=number)
            if times[name.casefold()] > 1
            else name
            for number, (name, source) in enumerate(zip(names, sources, strict=True), 1)
        ]
    try:
        for name in names:
            check_name(name)
    except CrawlError:
        return [f"source-{number}" for number in range(1, len(names) + 1)]
    return names if len({*names}) == len(names) else [f"{n}-{s}" for n, s in enumerate(names, 1)]


def _outputs(
    folders: dict[str, Folder], options: ExportOptions, sources: list[Folder]
) -> list[tuple[Folder, ExportOptions]]:
    mirrors = [fingerprint(source.canonical()) for source in sources]
    outputs = [(folders["OUT"], options.model_copy(update={"mirrors": mirrors}))]
    if "--dropped" in folders:
        if options.rows != "kept":
            raise UsageError("--dropped takes the rows that OUT lacks: leave out --rows.")
        own = {"mirrors": mirrors, "rows": "dropped", "annotate": True}
        outputs.append((folders["--dropped"], options.model_copy(update=own)))
    for folder, _ in outputs:
        if file_type(folder.name) and not folder.exists() and all(map(Folder.as_file, sources)):
            raise UsageError(
                f"{folder.url} would be a folder, in which the file keeps its name. Give a "
                "folder's name, and choose another format with --format."
            )
    return outputs


def _require_room(
    folder: Folder, options: ExportOptions, sources: list[_Source], reading: ReadOptions
) -> None:
    """The export asks again, but only once all the work is done."""
    if folder.info(layout.SETTINGS):
        raise UsageError(f"{folder.url} is a lake. Give another folder for the files.")
    output = ExportFolder(folder, (), (), options.mirrors)
    for source in sources:
        paths = paths_of(source.paths, source.listing.dataset.tables, reading, options)
        if style_of(source.paths[0], reading, options).format == "text":
            paths = [
                path
                for composition in source.listing.compositions.values()
                for path in composition.files
            ]
        if folder.exists():
            output.require_known(p if options.is_flat else f"{source.name}/{p}" for p in paths)


def _schemas(sources: list[_Source], reading: ReadOptions) -> Iterator[pa.Schema]:
    for source in sources:
        for path in source.paths:
            composition = source.listing.compositions.get(path)
            with (
                suppress(BadFileError),  # which reading it reports, or passes over
                open_shard(source.root, path, reading, composition=composition) as shard,
            ):
                yield shard.schema


def _set_up(lake: Lake, changes: dict[str, Any], names: list[str]) -> Lake:
    if lake.exists() and (others := sorted(lake.state().crawls.keys() - {*names})):
        raise UsageError(
            f"The lake {lake.folder.url} has other crawls, such as {others[0]}. Give a new folder "
            "to --lake, or add to that lake with `crawlsift ingest` and then export it."
        )
    lake.set_up(changes)
    return lake


def _first_rejection(lake: Lake) -> str | None:
    for entry in (
        e
        for e in lake.references.left_out_of(lake.state().published).crawls
        if e.decision.counts["rejected"]
    ):
        for file in entry.decision.files:
            for batch in batches_of(lake, file, ["file", "id", "reason"]):
                for row in batch.drop_null()[:1].to_pylist():
                    path = row["id"] if is_bundle(row["file"]) else row["file"]
                    return f"{entry.crawl.name}/{path}: {row['reason']}"
    return None
