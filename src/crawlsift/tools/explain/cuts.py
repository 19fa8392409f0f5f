"""What trimming cuts from single documents."""

from typing import Any

from crawlsift.lake.decisions import scan_cuts
from crawlsift.lake.records import Published
from crawlsift.runner.steps import Steps

_NAMES = ("crawl", "file", "row", "id", "url")


def cuts_of_found(sql: Steps, published: Published, at: int) -> dict[int, list[dict[str, Any]]]:
    """By their numbers, for the documents in the table `found`, of the crawl at this index."""
    if published.crawls[at].trim is None:
        return {}
    compared = published.ending_with(at)
    stored = scan_cuts(sql.stored, published, compared[-1:])
    sql.table("own_cuts", f"SELECT doc, cuts.* FROM {stored} AS cuts JOIN found USING (rank)")
    rows = sql.connection.sql(
        f"""SELECT own_cuts.doc, start, "end",
                {", ".join(f"witness.{name} AS kept_{name}" for name in _NAMES)}
            FROM own_cuts LEFT JOIN (
                FROM {sql.decisions(compared)}
                WHERE rank IN (SELECT kept_rank FROM own_cuts)
            ) AS witness
                ON witness.rank = own_cuts.kept_rank AND witness.crawl = own_cuts.kept_crawl
            ORDER BY start"""
    )
    cuts: dict[int, list[dict[str, Any]]] = {}
    for cut in rows.to_arrow_table().to_pylist():
        cuts.setdefault(cut.pop("doc"), []).append(cut)
    return cuts
