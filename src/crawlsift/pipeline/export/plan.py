"""What the tasks of one export partition, and how its shards are divided among them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.formats.splits import Config
from crawlsift.lake.columns import encode_schema
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Decided, Published, Record, State, fingerprint, require_crawl
from crawlsift.pipeline.export.annotations import added_names
from crawlsift.pipeline.export.card import CardHints
from crawlsift.pipeline.export.exclusions import Excluded, read_exclusions
from crawlsift.pipeline.export.files import columns_of, require_columns
from crawlsift.pipeline.export.hints import hints_of
from crawlsift.pipeline.export.json_schema import wider_schemas
from crawlsift.pipeline.export.manifest import MADE_WITH, ExportFolder, Notes, Origin
from crawlsift.pipeline.export.options import ExportOptions
from crawlsift.runner.context import Context
from crawlsift.storage.folder import Location
from crawlsift.storage.opening import open_folder

Partition: TypeAlias = dict[str, list[int]]
"""For some crawls, the numbers of some of their shards, in ascending order."""


class ExportPlan(Record):
    out: str
    options: ExportOptions
    published: Published
    names: list[str]
    """The crawls to write."""
    others: list[str]
    """Those in the folder whose files stay as they are. Any other's are deleted."""
    follows_takedown: bool
    """Whether the folder has files from before the present rules of `forget`."""
    ours: list[str]
    """The crawls that the lake has or had."""
    excluded: Excluded
    warnings: list[str]
    schemas: list[str]
    wider: dict[str, int]
    """By the path of a shard's copy, which of the `schemas` it is to have, unless its own."""
    added: list[str]
    """The names of the annotations, if they are wanted."""
    notes: Notes

    @property
    def crawls(self) -> dict[str, Decided]:
        published = {entry.crawl.name: entry for entry in self.published.crawls}
        return {name: published[name] for name in self.names}


def plan_export(
    ctx: Context,
    out: Location,
    options: ExportOptions | None = None,
    crawls: Sequence[str] = (),
    exclude: Sequence[Location] = (),
) -> ExportPlan:
    """For the state that is published now. It reads no decision and no cut."""
    state, options = ctx.lake.state(), options or ExportOptions()
    state = state.model_copy(update={"published": ctx.lake.references.left_out_of(state.published)})
    published = {entry.crawl.name: entry for entry in state.published.crawls}
    for name in crawls:
        require_crawl(name, published)
    if state.rules and any(entry.crawl.rules != state.rules for entry in published.values()):
        raise CrawlsiftError(
            "A takedown is unfinished, and the export could hold forgotten text. "
            "`crawlsift ingest LAKE` finishes it."
        )
    folder = open_folder(out)
    origin = Origin(
        rules=state.rules, options=None if exclude else fingerprint(options.model_dump())
    )
    scope = _scope(state, ExportFolder(folder, (), (), options.mirrors).origins(), crawls, origin)
    places = [folder, *(folder.child(name) for name in scope.names if not options.is_flat)]
    real = [f"{place.canonical()}/" for place in places]
    for taken in [ctx.lake.folder, *(open_folder(known.source) for known in state.by_name())]:
        inside = f"{taken.canonical().rstrip('/')}/"
        if any(place.startswith(inside) for place in real):
            raise UsageError(f"The export would write into {taken.url}. Choose another folder.")
    excluded, warnings = read_exclusions(exclude, ctx.lake, state.published)
    shards = [shard for entry in published.values() for shard in ctx.lake.shards(entry.crawl)]
    if options.columns and not options.mirrors:
        require_columns(options.columns, (columns_of(ctx.lake, shard).source for shard in shards))
    is_widened = options.format == "parquet" and not options.signatures
    schemas: dict[str, int] = {}
    numbers = {
        path: schemas.setdefault(encode_schema(schema), len(schemas))
        for path, schema in (wider_schemas(ctx, state.published) if is_widened else {}).items()
    }
    added = added_names(state.published, shards) if options.annotate else []
    return ExportPlan(
        out=folder.url,
        options=options,
        published=state.published,
        names=scope.names,
        others=scope.others,
        follows_takedown=scope.follows_takedown,
        ours=sorted({*state.crawls, *published, *state.removed}),
        excluded=excluded,
        warnings=warnings + scope.warnings,
        schemas=list(schemas),
        wider=numbers,
        added=added,
        notes=_notes(ctx.lake, state.published, options, added, origin),
    )


def _notes(
    lake: Lake, published: Published, options: ExportOptions, added: list[str], origin: Origin
) -> Notes:
    has_same_columns = not (added or options.columns or options.signatures)
    configs, saved = {}, dict[str, Any]()
    for crawl in (entry.crawl for entry in reversed(published.crawls)):
        dataset, folder = lake.dataset(crawl), "" if options.is_flat else f"{crawl.name}/"
        # A takedown may have taken keys out of the schema.
        has_features = has_same_columns and not crawl.forgotten
        for name, config in dataset.configs.items():
            default = {key: value for key, value in config.options.items() if key == "default"}
            own = config.options if options.format == "same" and options.mirrors else default
            configs[name] = Config({}, own, config.features if has_features else None)
        saved |= {folder + path: record for path, record in dataset.saved.items()}
    return Notes(
        made_with=published.model_dump(mode="json", include=MADE_WITH),
        origin=origin,
        card=CardHints(hints_of(lake, published, options, added), configs),
        saved=saved,
        has_same_columns=has_same_columns,
    )


class _Scope(NamedTuple):
    names: list[str]
    others: list[str]
    warnings: list[str]
    follows_takedown: bool


def _scope(state: State, held: dict[str, Origin], asked: Sequence[str], origin: Origin) -> _Scope:
    """Whichever crawls are asked for, no file from before a takedown stays as it is."""
    published = [entry.crawl.name for entry in state.published.crawls]
    names, others, warnings = list(asked or published), [], []
    outdated = {name for name, was in held.items() if state.rules and was.rules != state.rules}
    for name in sorted(held.keys() - {*names}):
        is_alike = origin.options is not None and held[name].options in ("", origin.options)
        if name not in outdated:
            if asked or name in state.crawls:
                others.append(name)
            if not asked and name in state.crawls:
                warnings.append(f"{name} is not published now, and its files stay as they are.")
        elif name in published and is_alike:
            names.append(name)
        elif name in state.crawls:
            warnings.append(
                f"The files of {name} are deleted, since they may hold rows that are forgotten by "
                "now. Export that crawl again."
            )
    return _Scope(names, others, warnings, bool(outdated))


class Sized(NamedTuple):
    crawl: str
    shard: int
    rows: int


def in_partitions(shards: Sequence[Sized], rows: int, most: int = 1000) -> list[Partition]:
    """Consecutive shards with about so many `rows`, or more to stay within `most` partitions."""
    rows = max(rows, math.ceil(sum(shard.rows for shard in shards) / most))
    partitions: dict[int, Partition] = {}
    before = 0
    for shard in shards:
        partitions.setdefault(min(before // rows, most - 1), {}).setdefault(shard.crawl, []).append(
            shard.shard
        )
        before += shard.rows
    return list(partitions.values())
