"""SQL for stored decisions and cuts. Those of format 1 are shown as format 2 has them.

Format 1 numbered documents through all the crawls that were compared. A published state is all
of one format.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from crawlsift.lake.records import Blob, Decided, Published
from crawlsift.lake.sql import for_each_file, literal

Scan: TypeAlias = Callable[[Sequence[Blob]], str]
"""Gives a scan of files of the lake."""


def scan_decisions(scan: Scan, entries: Sequence[Decided]) -> str:
    """For a FROM clause: the decisions of at least one crawl."""
    files = scan([file for entry in entries for file in entry.decision.files])
    if not entries[0].decision.is_format_1:
        return files
    first = _first_docs(entries)
    numbers = f"doc - {first} AS doc, rank - {first} AS rank"
    added = "CASE WHEN jaccard IS NOT NULL THEN 'jaccard' END AS measure, jaccard AS score"
    added += ", NULL::BIGINT AS bytes"
    return f"(SELECT * EXCLUDE (witness) REPLACE ({numbers}), {added} FROM {files})"


def scan_cuts(scan: Scan, published: Published, entries: Sequence[Decided]) -> str:
    """For a FROM clause: the cuts of at least one trimmed crawl, each with its `crawl`."""
    parts = [(e.crawl.name, part.file) for e in entries if e.trim for part in e.trim.cuts]
    files, crawl = scan([file for _, file in parts]), for_each_file([name for name, _ in parts])
    if not entries[0].decision.is_format_1:
        return f"(SELECT {crawl} AS crawl, * FROM {files})"
    ranges = ", ".join(
        f"({literal(e.crawl.name)}, {e.decision.first_doc}, {e.crawl.documents})"
        for e in published.crawls
    )
    within = " AND kept_crawl = crawl" * (published.settings.scope == "crawl")
    return f"""(
    SELECT crawl, rank - own AS rank, start, "end", kept_crawl, kept_rank - low AS kept_rank,
        kept_start
    FROM (SELECT {crawl} AS crawl, {_first_docs(entries)} AS own, * FROM {files})
    LEFT JOIN (VALUES {ranges}) AS ranges(kept_crawl, low, size)
        ON kept_rank >= low AND kept_rank < low::BIGINT + size{within}
)"""


def scan_spans(scan: Scan, entries: Sequence[Decided]) -> str:
    """Likewise for what stays of the documents that have cuts."""
    parts = [(e.crawl.name, part.file) for e in entries if e.trim for part in e.trim.spans]
    files, crawl = scan([file for _, file in parts]), for_each_file([name for name, _ in parts])
    return f"(SELECT {crawl} AS crawl, * FROM {files})"


def _first_docs(entries: Sequence[Decided]) -> str:
    return for_each_file([entry.decision.first_doc or 0 for entry in entries])
