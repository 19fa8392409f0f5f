"""What the tasks of one export share, and how its shards are shared out among them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from crawlsift.engine.run import Run
from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.lake.columns import encode_schema
from crawlsift.lake.records import Decided, Published, Record, require_crawl
from crawlsift.storage.folder import Location
from crawlsift.storage.opening import open_folder
from crawlsift.tools.export.annotations import added_names
from crawlsift.tools.export.exclusions import Excluded, read_exclusions
from crawlsift.tools.export.files import columns_of, require_columns
from crawlsift.tools.export.hints import hints_of
from crawlsift.tools.export.json_schema import wider_schemas
from crawlsift.tools.export.options import ExportOptions

Share: TypeAlias = dict[str, list[int]]
"""For some crawls, the numbers of some of their shards, in ascending order."""

_MOST_SHARES = 1000  # Airflow maps over at most 1,024


class ExportJob(Record):
    out: str
    options: ExportOptions
    published: Published
    only: list[str] | None
    """The crawls that were asked for, if not all were."""
    ours: list[str]
    """The crawls that the lake has or had."""
    excluded: Excluded
    warnings: list[str]
    schemas: list[str]
    wider: dict[str, int]
    """By the path of a shard's copy, which of the `schemas` it is to have, unless its own."""
    added: list[str]
    """The names of the annotations, if they are wanted."""
    hints: dict[str, dict[str, Any]]
    """For the dataset card."""

    @property
    def crawls(self) -> dict[str, Decided]:
        published = {entry.crawl.name: entry for entry in self.published.crawls}
        return {name: published[name] for name in self.only or published}


def plan_export(
    run: Run,
    out: Location,
    options: ExportOptions | None = None,
    crawls: Sequence[str] = (),
    exclude: Sequence[Location] = (),
) -> ExportJob:
    """For the state that is published now. It reads no decision and no cut."""
    state, options = run.lake.state(), options or ExportOptions()
    published = {entry.crawl.name: entry for entry in state.published.crawls}
    for name in crawls:
        require_crawl(name, published)
    if state.rules and any(entry.crawl.rules != state.rules for entry in published.values()):
        raise CrawlsiftError(
            "A takedown is unfinished, and the export could hold forgotten text. "
            "`crawlsift ingest LAKE` finishes it."
        )
    folder = open_folder(out)
    places = [folder, *(folder.child(name) for name in crawls or published if not options.is_flat)]
    for taken in [run.lake.folder, *(open_folder(known.source) for known in state.by_name())]:
        if any(map(taken.holds, places)):
            raise UsageError(f"The export would write into {taken.url}. Choose another folder.")
    excluded, warnings = read_exclusions(exclude, run.lake, state.published)
    shards = [shard for entry in published.values() for shard in run.lake.shards(entry.crawl)]
    if options.columns and not options.mirrors:
        require_columns(options.columns, (columns_of(run.lake, shard).source for shard in shards))
    is_widened = options.format == "parquet" and not options.signatures
    schemas: dict[str, int] = {}
    numbers = {
        path: schemas.setdefault(encode_schema(schema), len(schemas))
        for path, schema in (wider_schemas(run, state.published) if is_widened else {}).items()
    }
    added = added_names(state.published, shards) if options.annotate else []
    return ExportJob(
        out=folder.url,
        options=options,
        published=state.published,
        only=list(crawls) or None,
        ours=sorted({*state.crawls, *published, *state.removed}),
        excluded=excluded,
        warnings=warnings,
        schemas=list(schemas),
        wider=numbers,
        added=added,
        hints=hints_of(run.lake, state.published, options, added),
    )


class Sized(NamedTuple):
    crawl: str
    shard: int
    rows: int


def in_shares(shards: Sequence[Sized], rows: int) -> list[Share]:
    """Consecutive shards with about so many `rows`, or more if that would make too many shares."""
    rows = max(rows, math.ceil(sum(shard.rows for shard in shards) / _MOST_SHARES))
    shares: dict[int, Share] = {}
    before = 0
    for shard in shards:
        shares.setdefault(before // rows, {}).setdefault(shard.crawl, []).append(shard.shard)
        before += shard.rows
    return list(shares.values())
