"""The order of a crawl's documents under the setting `keep`, sorted across tasks by sampling."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crawlsift.formats.columns import USUAL_DATE
from crawlsift.lake.columns import is_moment, stored_name, types_by_name, types_that_clash
from crawlsift.lake.places import as_sql, inner_place
from crawlsift.lake.records import Shard
from crawlsift.lake.rows import array_of
from crawlsift.lake.schema_groups import SchemaGroup, schema_groups
from crawlsift.lake.sql import for_each_file
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.decide.deciding import Deciding
from crawlsift.pipeline.decide.job import DedupJob
from crawlsift.pipeline.decide.named_columns import require_columns
from crawlsift.pipeline.decide.rows import (
    FURTHER_KEY,
    ROWS_BY_RANK,
    read_rows,
    row_shuffle,
    saved_further_keys,
)
from crawlsift.runner.context import Context
from crawlsift.runner.shuffle import Records, RecordShuffle, TableShuffle
from crawlsift.runner.steps import Steps, steps
from crawlsift.settings import sort_terms

_KEYS = pa.schema([("key", pa.large_binary())])
_SAMPLES = 64
_COUNT = np.dtype(np.int64)

SORT_KEYS = TableShuffle("sort_keys", _KEYS)
"""Each row's, kept for the next stage."""
SAMPLES = TableShuffle("samples", _KEYS)
"""Of the sort keys, from which every task draws the same ranges of ranks."""
KEYS_BY_RANK = TableShuffle("keys_by_rank", _KEYS)
RANKED_BEFORE = RecordShuffle("ranked_before", _COUNT)
"""How many of each sender's rows rank before the receiver's range."""
FURTHER_KEYS_BY_RANK: RecordShuffle = RecordShuffle("further_keys_by_rank", FURTHER_KEY)


def make_sort_keys(ctx: Context, work: Workspace, task: int) -> None:
    """Gives each row bytes that sort as it ranks."""
    deciding = Deciding.of(ctx, work)
    start, keys = task * deciding.rows_per_task, _KEYS.empty_table()
    if count := len(deciding.doc_ids(task)):
        with steps(ctx, threads=1) as sql:
            select = _sort_keys_of(ctx, sql, deciding.job, start, start + count)
            keys = sql.batches(select, count).read_all().cast(_KEYS)
    samples = keys.take(np.random.default_rng(task).permutation(count)[:_SAMPLES])
    SORT_KEYS.write(work, task, keys, np.zeros(count), 1)
    SAMPLES.write(work, task, samples, np.zeros(len(samples)), 1)


def rank_rows(ctx: Context, work: Workspace, task: int) -> None:
    """Hands each row to the task that owns its range of ranks."""
    deciding = Deciding.of(ctx, work)
    keys = SORT_KEYS.read(work, 0, [task])
    samples = sorted(SAMPLES.read(work, 0, deciding.tasks)["key"].to_pylist())
    order = pc.sort_indices(keys["key"]).to_numpy()
    keys, tasks = keys.take(order), len(deciding.tasks)
    ordered = array_of(keys, "key")
    lowest = [samples[len(samples) * n // tasks] for n in range(1, tasks)]
    cuts = [bisect_left(ordered, key, key=lambda each: each.as_py()) for key in lowest]
    bounds = np.array([0, *cuts, len(keys)])
    owners = np.repeat(deciding.tasks, np.diff(bounds))
    KEYS_BY_RANK.write(work, task, keys, owners, tasks)
    rows = read_rows(deciding, task).take(order)
    row_shuffle(deciding, ROWS_BY_RANK).write_sorted(work, task, rows, bounds)
    RANKED_BEFORE.write_sorted(work, task, bounds[:-1], np.arange(tasks + 1))
    if deciding.measures.further:
        further, owner_of_row = saved_further_keys(deciding, task), owners[np.argsort(order)]
        to = owner_of_row[further["doc"] - np.int64(task * deciding.rows_per_task)]
        FURTHER_KEYS_BY_RANK.write(work, task, further, to, tasks)


def ranked_further_keys(deciding: Deciding, task: int) -> Records:
    """Of the task's range of ranks."""
    senders = deciding.tasks if deciding.measures.further else ()
    return FURTHER_KEYS_BY_RANK.read(deciding.work, task, senders)


def ranked_rows(deciding: Deciding, task: int) -> tuple[Records, int]:
    """The task's range in rank order, and the rank with which it begins."""
    keys = KEYS_BY_RANK.read(deciding.work, task, deciding.tasks)
    rows = row_shuffle(deciding, ROWS_BY_RANK).read(deciding.work, task, deciding.tasks)
    before = RANKED_BEFORE.read(deciding.work, task, deciding.tasks)
    return rows.take(pc.sort_indices(keys["key"]).to_numpy()), int(before.sum())


def _sort_keys_of(ctx: Context, sql: Steps, job: DedupJob, start: int, stop: int) -> str:
    """For the rows from `start` up to `stop`. Where a shard lacks a column, its values are null."""
    terms, shards = sort_terms(job.settings.keep), ctx.lake.shards(job.crawl)
    require_columns(ctx, job, [name for name, _ in terms], "keep")
    starts = accumulate((shard.documents.rows for shard in shards), initial=0)
    first_docs = dict(zip((shard.path for shard in shards), starts, strict=False))
    groups = schema_groups(shards)
    as_text = types_that_clash(group.schema for group in groups)
    types = types_by_name(group.schema for group in groups)
    if (
        as_text or job.settings.latest_first
    ):  # a time among other values is spelled out, the same on every machine
        sql.run("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")

    def value(group: SchemaGroup, term: str) -> str:
        schema = group.schema
        if not (name := stored_name(schema, term)):
            return as_sql(place) if (place := inner_place(schema, term)) else "NULL"
        if name in schema.names and all(map(is_moment, types[name.lower()] - {pa.null()})):
            return _nanoseconds(group.column(name), schema.field(name).type)
        return group.column(name) + "::VARCHAR" * (name.lower() in as_text)

    def unasked(group: SchemaGroup) -> str:
        if not job.settings.latest_first:
            return "length(text)"
        names = filter(None, (stored_name(group.schema, name) for name in USUAL_DATE))
        dates = (f"try_cast({group.column(name)}::VARCHAR AS TIMESTAMPTZ), " for name in names)
        return f"coalesce({''.join(dates)}NULL::TIMESTAMPTZ)"

    scans, dataset = [], ctx.lake.dataset(job.crawl)
    for group in groups:
        values = [value(group, term) for term, _ in terms] or [unasked(group)]
        scans += [
            f"SELECT {for_each_file([first_docs[shard.path] for shard in some])}::BIGINT "
            "+ file_row_number AS doc, "
            + f"{for_each_file([dataset.rank_of(shard.path) for shard in some])} AS split, "
            + ", ".join(f"{value} AS by_{n}" for n, value in enumerate(values))
            + f" FROM {sql.stored([shard.documents.file for shard in some])} WHERE {rows}"
            for rows, some in _within(group, first_docs, start, stop).items()
        ]
    sql.table("sort_values", " UNION ALL ".join(scans))
    order = [
        f"{value}, '{'DESC' if descends else 'ASC'} NULLS LAST'"
        for n, descends in enumerate([descends for _, descends in terms] or [True])
        for value in _sort_keys(sql, f"by_{n}")
    ]
    order.append(f"doc, '{'DESC' if job.settings.latest_first else 'ASC'} NULLS LAST'")
    key = f"create_sort_key(split, 'ASC NULLS LAST', {', '.join(order)})"
    return f"SELECT {key} AS key FROM sort_values ORDER BY doc"


def _within(
    group: SchemaGroup, first_docs: dict[str, int], start: int, stop: int
) -> dict[str, list[Shard]]:
    """The shards that hold some of the rows, by the condition that picks those."""
    by_rows = defaultdict(list)
    for shard in group.shards:
        low, high = start - first_docs[shard.path], stop - first_docs[shard.path]
        if low <= 0 and shard.documents.rows <= high:
            by_rows["true"].append(shard)
        elif high > 0 and low < shard.documents.rows:
            by_rows[f"file_row_number BETWEEN {low} AND {high - 1}"].append(shard)
    # Every group has its say in the columns' types, so that all tasks' keys compare.
    return by_rows or {"false": [group.shards[0]]}


def _nanoseconds(column: str, kind: pa.DataType) -> str:
    """No type of time holds both nanoseconds and the year 9999. With no zone, it is UTC."""
    if pa.types.is_null(kind):
        return "NULL"
    if pa.types.is_timestamp(kind) and kind.unit == "ns" and not kind.tz:
        return f"epoch_ns({column})::HUGEINT"
    endless = f"if({column} > '1970-01-01', 1, -1) * {10**30}"
    return f"if(isinf({column}), {endless}, epoch_us({column})::HUGEINT * 1000)"


def _sort_keys(sql: Steps, column: str) -> list[str]:
    kind = sql.run(f"DESCRIBE SELECT {column} FROM sort_values").fetchall()[0][1]
    # DuckDB would sort NaN above every number. A CSV file's numbers are text, and 10 is over 9.
    number = f"nullif(try_cast({column} AS DOUBLE), 'NaN'::DOUBLE)"
    if kind in ("FLOAT", "DOUBLE"):
        return [number]
    return [number, f"nullif({column}, '')"] if kind == "VARCHAR" else [column]
