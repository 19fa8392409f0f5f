"""Ids that name different texts. They are no fault, but whatever goes by id takes them as one."""

from collections.abc import Iterator

from crawlsift.lake.records import Decided
from crawlsift.runner.steps import Steps


def shared_ids(sql: Steps, entries: list[Decided]) -> Iterator[str]:
    """A note, if there are any. The FILE#ROW of a row with no id does not count."""
    sql.view(
        "named",
        f"""SELECT id, crawl, min(hash_high) AS low, max(hash_high) AS high
            FROM {sql.decisions(entries)}
            WHERE status IN ('kept', 'exact', 'near') AND id <> file || '#' || row
            GROUP BY id, crawl""",
    )
    ((count, within, example),) = sql.run(
        """SELECT count(*), count(*) FILTER (within), arg_min([id, one, other], (NOT within, id))
           FROM (
               SELECT id, bool_or(low <> high) AS within,
                   coalesce(min(crawl) FILTER (low <> high), arg_min(crawl, (low, crawl))) AS one,
                   arg_max(crawl, (high, crawl)) AS other
               FROM named GROUP BY id HAVING min(low) <> max(high)
           )"""
    ).fetchall()
    if count:
        id, *crawls = example
        where = crawls[0] if within else " and ".join(sorted(crawls))
        yield (
            f"{count:,} {'ids name' if count > 1 else 'id names'} different texts "
            f"({within:,} within one crawl), such as {id!r} in {where}. `forget --id` takes them "
            "all, and a join by id mixes them up: crawl, file and row name one document."
        )
