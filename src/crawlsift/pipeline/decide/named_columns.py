"""A column that some crawls lack is null there; one that all lack is a slip of the pen."""

from contextlib import suppress

import numpy as np

from crawlsift.errors import DamageError, UsageError
from crawlsift.lake.columns import stored_name
from crawlsift.lake.lake import Lake
from crawlsift.lake.places import inner_place
from crawlsift.lake.schema_groups import SchemaGroup, schema_groups
from crawlsift.lake.values import ColumnReader
from crawlsift.pipeline.decide.job import DedupJob
from crawlsift.runner.context import Context


def require_columns(ctx: Context, job: DedupJob, names: list[str], setting: str) -> None:
    published = ctx.lake.state().published
    if published.crawls and getattr(published.settings, setting) == getattr(job.settings, setting):
        return  # it has worked, and the crawls that had the column are gone
    missing, seen = set(names), {"id", "url", "text"}
    for crawl in [job.crawl, *ctx.lake.state().by_name()]:
        with suppress(DamageError):  # of a crawl that is left out for it
            for group in schema_groups(ctx.lake.shards(crawl)):
                seen.update(group.schema.names)
                missing = {name for name in missing if not _has(ctx.lake, group, name)}
        if not missing:
            return
    raise UsageError(
        f"The setting {setting} names {', '.join(sorted(missing))}, which no crawl has as a "
        f"column. There are: {', '.join(sorted(seen))}."
    )


def _has(lake: Lake, group: SchemaGroup, name: str) -> bool:
    if stored_name(group.schema, name):
        return True
    if not (place := inner_place(group.schema, name)) or place.key is None:
        return bool(place)
    # No schema says which keys a map or JSON text has.
    readers = (
        (ColumnReader(lake, [(s.path, s.documents)]), s.documents.rows) for s in group.shards
    )
    tables = (table for reader, rows in readers for table in reader.tables(np.arange(rows), [name]))
    return any(table[name].null_count < len(table) for table in tables)
