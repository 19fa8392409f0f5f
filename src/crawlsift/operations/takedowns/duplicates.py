"""The duplicates of the rows that a survey has hit, by the published decisions."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from crawlsift.lake.records import Published
from crawlsift.lake.rules import Cluster
from crawlsift.runner.context import Context
from crawlsift.runner.steps import Steps, steps

_CLUSTER = "of_crawl, of_file, of_row"
_HEX = "printf('%016x%016x', hash_high, hash_low)"


@contextmanager
def _beside_decisions(ctx: Context, published: Published, rows: pa.Table) -> Iterator[Steps]:
    with steps(ctx) as sql:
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


def texts_and_clusters(
    ctx: Context, published: Published, hits: pa.Table
) -> tuple[dict[int, list[str]], dict[int, list[Cluster]]]:
    """For each term's number the content hashes of its rows, and their clusters with other rows."""
    if not (len(hits) and published.crawls):
        return {}, {}
    with _beside_decisions(ctx, published, hits) as sql:
        sql.table(
            "own",
            """SELECT DISTINCT term, hash_high, hash_low FROM given
               ANTI JOIN (FROM decided WHERE status = 'empty') USING (hash_high, hash_low)
               WHERE hash_high IS NOT NULL""",
        )
        # Rows are counted and never paired with terms, of which one cluster may have thousands.
        sql.table(
            "reached",
            f"""SELECT DISTINCT term, {_CLUSTER} FROM own
                JOIN (SELECT DISTINCT hash_high, hash_low, {_CLUSTER} FROM clustered)
                USING (hash_high, hash_low)""",
        )
        sql.table(
            "clusters",
            f"""SELECT {_CLUSTER}, row_number() OVER () AS number, count(*) AS size,
                    list(DISTINCT {_HEX}) AS texts
                FROM clustered SEMI JOIN reached USING ({_CLUSTER}) GROUP BY {_CLUSTER}""",
        )
        sql.table(
            "with_others",
            f"""SELECT term, number FROM reached JOIN clusters USING ({_CLUSTER}) LEFT JOIN (
                    SELECT term, {_CLUSTER}, count(*) AS hit
                    FROM clustered JOIN given USING (crawl, file, row) GROUP BY ALL
                ) USING (term, {_CLUSTER}) WHERE coalesce(hit, 0) < size""",
        )
        own = sql.run(f"SELECT term, list({_HEX}) FROM own GROUP BY term").fetchall()
        needed = sql.run("SELECT number, texts FROM clusters SEMI JOIN with_others USING (number)")
        clusters = {number: Cluster.of(texts) for number, texts in needed.fetchall()}
        by_term = sql.run("SELECT term, list(number) FROM with_others GROUP BY term").fetchall()
    return dict(own), {term: [clusters[n] for n in numbers] for term, numbers in by_term}


def spared_by(ctx: Context, published: Published, hits: pa.Table) -> pa.Table:
    """The rows that stay of the clusters that lose one, and whether each `was_dropped`."""
    if not (len(hits) and published.crawls):
        return pa.table({})
    with _beside_decisions(ctx, published, hits) as sql:
        return sql.connection.sql(
            f"""SELECT crawl, file, row, status <> 'kept' AS was_dropped FROM clustered
                SEMI JOIN (FROM clustered SEMI JOIN given USING (crawl, file, row))
                    USING ({_CLUSTER})
                ANTI JOIN given USING (crawl, file, row)"""
        ).to_arrow_table()


def come_back(ctx: Context, published: Published, spared: pa.Table) -> int:
    if not (len(spared) and published.crawls):
        return 0
    with _beside_decisions(ctx, published, spared) as sql:
        ((count,),) = sql.run(
            """SELECT count(*) FROM decided JOIN given USING (crawl, file, row)
               WHERE was_dropped AND status = 'kept'"""
        ).fetchall()
    return int(count)
