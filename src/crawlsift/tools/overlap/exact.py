"""What the sketches estimate, counted from every row."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Decided, Published, Shard
from crawlsift.lake.sql import HOST
from crawlsift.runner.context import Context
from crawlsift.runner.steps import Steps, steps
from crawlsift.sketches.calibration import Estimate
from crawlsift.sketches.estimate import Growth, Pair, exactly
from crawlsift.sketches.expression import Expression, crawls_in, fold
from crawlsift.sketches.tables import novelty_row, overlap_rows

_JOINED_BY = {"|": " OR ", "&": " AND ", "-": " AND NOT "}


def count_expression(lake: Lake, published: Published, key: str, parsed: Expression) -> Estimate:
    names = crawls_in(parsed)
    condition = fold(
        parsed,
        lambda name: f"bool_or(crawl = {names.index(name)})",
        lambda operator, parts: f"({_JOINED_BY[operator].join(parts)})",
    )
    with steps(Context(lake)) as sql:
        _gather_members(sql, lake, published, key, names)
        select = f"SELECT count(*) FROM (SELECT key FROM members GROUP BY key HAVING {condition})"
        return exactly(sql.run(select).fetchone()[0])


def count_pairs(
    lake: Lake, published: Published, key: str, names: list[str]
) -> dict[str, list[dict[str, Any]]]:
    with steps(Context(lake)) as sql:
        _gather_members(sql, lake, published, key, names)
        pairs = sql.run("""
            SELECT a.crawl, b.crawl, count(*) FROM members AS a JOIN members AS b USING (key)
            WHERE a.crawl <= b.crawl GROUP BY ALL""").fetchall()
        firsts = sql.run("""
            SELECT first, count(*) FROM (SELECT min(crawl) AS first FROM members GROUP BY key)
            GROUP BY first""").fetchall()
    shared = {(names[a], names[b]): count for a, b, count in pairs}
    new = {names[first]: count for first, count in firsts}
    size = {name: shared.get((name, name), 0) for name in names}
    overlap, novelty, so_far = [], [], 0
    for a, b in combinations(names, 2):
        both = shared.get((a, b), 0)
        counted = Pair(exactly(size[a] + size[b] - both), exactly(both))
        overlap += overlap_rows(key, {a: size[a], b: size[b]}, counted)
    for name in names:
        so_far += new.get(name, 0)
        grown = Growth(exactly(new.get(name, 0)), exactly(so_far))
        novelty.append(novelty_row(key, name, size[name], grown))
    overlap.sort(key=lambda row: (row["crawl_a"], row["crawl_b"]))
    return {"overlap": overlap, "novelty": novelty}


def _gather_members(
    sql: Steps, lake: Lake, published: Published, key: str, names: list[str]
) -> None:
    """The table `members`: each crawl's position in `names`, with each of its keys."""
    entries = {entry.crawl.name: entry for entry in published.crawls}
    for position, name in enumerate(names):
        if key == "cluster":
            keys = _cluster_keys(sql, entries[name])
        else:
            keys = _shard_keys(sql, lake.shards(entries[name].crawl), key)
        select = f"SELECT {position} AS crawl, key FROM ({keys})"
        if position:
            sql.run(f"INSERT INTO members {select}")
        else:
            sql.table("members", select)


def _shard_keys(sql: Steps, shards: Sequence[Shard], key: str) -> str:
    """SQL for a crawl's distinct texts, URLs or hosts, in the column `key`."""
    if key == "text":
        signatures = sql.stored([shard.signatures.file for shard in shards])
        return f"SELECT DISTINCT text_hash AS key FROM {signatures} WHERE shingles > 0"
    index = sql.stored([shard.documents.index for shard in shards])
    return f"SELECT DISTINCT {HOST if key == 'host' else 'url'} AS key FROM {index} WHERE key <> ''"


def _cluster_keys(sql: Steps, entry: Decided) -> str:
    """SQL for the distinct clusters of a crawl, each by the place of its kept document."""
    decisions = sql.decisions([entry])
    return f"""
        SELECT {{'file': crawl || '/' || file, 'row': row::UBIGINT}} AS key FROM (
            SELECT crawl, file, row FROM {decisions} WHERE status = 'kept'
            UNION ALL
            SELECT DISTINCT kept_crawl, kept_file, kept_row FROM {decisions}
            WHERE kept_crawl <> crawl
        )"""
