"""The duplicates of the rows that a survey has hit, by the published decisions."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from crawlsift.engine.run import Run
from crawlsift.engine.steps import Steps, steps
from crawlsift.lake.records import Published

_CLUSTER = "of_crawl, of_file, of_row"
_HEX = "printf('%016x%016x', hash_high, hash_low)"


@contextmanager
def _beside_decisions(run: Run, published: Published, rows: pa.Table) -> Iterator[Steps]:
    with steps(run) as sql:
        sql.connection.register("given", rows)
        sql.view("decided", f"FROM {sql.decisions(published.crawls)}")
        sql.view(
            "clustered",
            """SELECT crawl, file, row, status, hash_high, hash_low,
                   coalesce(kept_crawl, crawl) AS of_crawl, coalesce(kept_file, file) AS of_file,
                   coalesce(kept_row, row) AS of_row
               FROM decided WHERE status IN ('kept', 'exact', 'near')""",
        )
        yield sql


def hashes_by_rule(
    run: Run, published: Published, hits: pa.Table
) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    """For each rule's number the content hashes of its rows, and of the rest of their clusters."""
    if not (len(hits) and published.crawls):
        return {}, {}
    with _beside_decisions(run, published, hits) as sql:
        sql.table(
            "own",
            """SELECT DISTINCT rule, hash_high, hash_low FROM given
               ANTI JOIN (FROM decided WHERE status = 'empty') USING (hash_high, hash_low)
               WHERE hash_high IS NOT NULL""",
        )
        sql.view(
            "rest",
            f"""FROM clustered JOIN (
                    SELECT DISTINCT rule, {_CLUSTER}
                    FROM clustered JOIN own USING (hash_high, hash_low)
                ) USING ({_CLUSTER}) ANTI JOIN given USING (rule, crawl, file, row)""",
        )
        own, rest = (
            dict(sql.run(f"SELECT rule, list(DISTINCT {_HEX}) FROM {of} GROUP BY rule").fetchall())
            for of in ("own", "rest")
        )
    return own, rest


def spared_by(run: Run, published: Published, hits: pa.Table) -> pa.Table:
    """The rows that stay of the clusters that lose one, and whether each `was_dropped`."""
    if not (len(hits) and published.crawls):
        return pa.table({})
    with _beside_decisions(run, published, hits) as sql:
        return sql.connection.sql(
            f"""SELECT crawl, file, row, status <> 'kept' AS was_dropped FROM clustered
                SEMI JOIN (FROM clustered SEMI JOIN given USING (crawl, file, row))
                    USING ({_CLUSTER})
                ANTI JOIN given USING (crawl, file, row)"""
        ).to_arrow_table()


def come_back(run: Run, published: Published, spared: pa.Table) -> int:
    if not (len(spared) and published.crawls):
        return 0
    with _beside_decisions(run, published, spared) as sql:
        ((count,),) = sql.run(
            """SELECT count(*) FROM decided JOIN given USING (crawl, file, row)
               WHERE was_dropped AND status = 'kept'"""
        ).fetchall()
    return int(count)
