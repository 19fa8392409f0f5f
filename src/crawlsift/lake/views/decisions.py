"""The views of what became of each row."""

from crawlsift.lake.decisions import scan_decisions
from crawlsift.lake.records import STATUSES
from crawlsift.lake.sql import literal
from crawlsift.lake.views.view import (
    CRAWL,
    HOST,
    PLACE,
    URL,
    Column,
    Shown,
    View,
    count,
    stored,
    text,
)


def _crawls(shown: Shown) -> str:
    names, rows = list(CRAWLS.columns)[1:], []
    for entry in shown.published.crawls:
        own = {"documents": entry.crawl.documents, **entry.decision.counts, **entry.decision.sizes}
        numbers = (f"{'NULL' if own[name] is None else own[name]}::BIGINT" for name in names)
        rows.append(f"({literal(entry.crawl.name)}, {', '.join(numbers)})")
    return f"FROM (VALUES {', '.join(rows)}) AS crawls(crawl, {', '.join(names)})"


CRAWLS: View = View(
    "crawls",
    "One row for each crawl, with its counts.",
    CRAWL
    | {
        "documents": count("Its input rows: the sum of the five counts that follow."),
        "kept": count("Documents that were kept."),
        "exact": count("Dropped as the same bytes of text as a kept document."),
        "near": count("Dropped as similar to a kept document."),
        "empty": count("Rows whose text is blank or null."),
        "rejected": count("Rows that could not be used."),
        "bytes": count("Of all its text, in UTF-8: the sum of the five that follow."),
    }
    | {f"{status}_bytes": count(f"Of the text of its {status} rows.") for status in STATUSES},
    _crawls,
)


def _decided(shown: Shown, view: View) -> str:
    files = scan_decisions(stored, shown.published.crawls)
    return f"SELECT {', '.join(view.columns)}\nFROM {files}"


def _decisions(shown: Shown) -> str:
    files = scan_decisions(stored, shown.published.crawls)
    columns = ", ".join(name for name in DECISIONS.columns if name != "cluster")
    witness = "kept_crawl || '/' || kept_file || '#' || kept_row"
    own = "crawl || '/' || file || '#' || row"
    if not shown.published.settings.supersedes:
        return (
            f"SELECT {columns},\n    if(status = 'kept', {own}, {witness}) AS cluster\nFROM {files}"
        )
    # The winning row of a key may itself be a drop.
    further = witness.replace("kept_", "stored.kept_")
    return f"""WITH stored AS NOT MATERIALIZED (FROM {files})
SELECT {columns}, if(status = 'kept', {own}, coalesce(further, {witness})) AS cluster
FROM stored LEFT JOIN (
    SELECT crawl AS kept_crawl, file AS kept_file, row AS kept_row, {further} AS further
    FROM stored WHERE status IN ('exact', 'near')
) USING (kept_crawl, kept_file, kept_row)"""


DECISIONS: View = View(
    "decisions",
    "The decision of every input row, and the witness of every drop.",
    PLACE
    | URL
    | HOST
    | {
        "status": text("kept, exact, near, empty or rejected."),
        "kept_crawl": text("For a drop, the crawl of its witness, which is a kept document."),
        "kept_file": text("The witness's file."),
        "kept_row": count("The witness's row."),
        "kept_id": text("The witness's id."),
        "kept_url": text("The witness's URL."),
        "jaccard": Column("DOUBLE", "The Jaccard similarity of a drop to its witness."),
        "verified": Column("BOOLEAN", "Whether jaccard is exact rather than estimated."),
        "measure": text("For a drop, the measure that reached its threshold. A copy has jaccard."),
        "score": Column("DOUBLE", "What that measure gives for the drop and its witness."),
        "bytes": count("The size of its text in UTF-8; 0 where it has none."),
        "cluster": text("crawl/file#row of a kept document, in its row and in those of its drops."),
    },
    _decisions,
)


_CLUSTERS = """\
SELECT crawl, file, row, id, url, host, 1 + coalesce(dropped, 0) AS copies,
    least(crawl, first_dropped) AS first_seen, greatest(crawl, last_dropped) AS last_seen
FROM (FROM decisions WHERE status = 'kept') LEFT JOIN (
    SELECT kept_crawl AS crawl, kept_file AS file, kept_row AS row,
        count(*) AS dropped,
        min(decisions.crawl) AS first_dropped, max(decisions.crawl) AS last_dropped
    FROM decisions WHERE status IN ('exact', 'near') GROUP BY kept_crawl, kept_file, kept_row
) USING (crawl, file, row)"""


CLUSTERS = View(
    "clusters",
    "One row for each kept document, with the documents dropped for it.",
    PLACE
    | URL
    | HOST
    | {
        "copies": count("The document itself and all that were dropped for it."),
        "first_seen": text("The first crawl, by name, that holds one of them."),
        "last_seen": text("The last crawl, by name, that holds one of them."),
    },
    lambda shown: _CLUSTERS,
)


LOSSES = View(
    "losses",
    "What each crawl lost to each: its drops, by the crawl of their witnesses.",
    CRAWL
    | {
        "kept_crawl": text("The crawl of the witnesses, which may be the same."),
        "documents": count("The documents that were dropped."),
        "bytes": count("Of their text."),
    },
    lambda shown: (
        "SELECT crawl, kept_crawl, count(*) AS documents, sum(bytes)::BIGINT AS bytes\n"
        "FROM decisions WHERE status IN ('exact', 'near') GROUP BY crawl, kept_crawl"
    ),
)


REJECTED: View = View(
    "rejected",
    "The rows that could not be used.",
    PLACE | URL | {"reason": text("Why the row could not be used.")},
    lambda shown: f"{_decided(shown, REJECTED)} WHERE status = 'rejected'",
)
