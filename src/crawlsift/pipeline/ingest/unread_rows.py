"""Warnings about a crawl's rows that have no text."""

from collections.abc import Iterable, Iterator
from itertools import islice

from crawlsift.formats.text.bundles import is_bundle
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Crawl
from crawlsift.lake.rules import FORGOTTEN

_MOST_NAMED = 5


def unread_warnings(crawls: Iterable[Crawl]) -> list[str]:
    """A crawl of which most rows have none was probably read with a wrong option."""
    return [_warning(c) for c in crawls if 2 * (c.empty + c.rejected - c.forgotten) > c.documents]


def _warning(crawl: Crawl) -> str:
    kinds = [
        (crawl.empty, "empty", "Check the settings text_columns and roles."),
        (crawl.rejected, "rejected", "The view `rejected` says why."),
    ]
    counts = " and ".join(f"{count:,} {kind}" for count, kind, _ in kinds if count)
    return (
        f"{crawl.name}: most rows have no text: {counts}, of {crawl.documents:,}. {max(kinds)[2]}"
    )


def rejected_warning(lake: Lake, crawl: Crawl) -> str:
    first = "\n".join(islice(_rejections(lake, crawl), _MOST_NAMED))
    return (
        f"{crawl.name}: {crawl.rejected - crawl.forgotten:,} of {crawl.documents:,} rows are "
        f"rejected. The view `rejected` has them all.\n{first}"
    )


def _rejections(lake: Lake, crawl: Crawl) -> Iterator[str]:
    from crawlsift.lake.rows import batches_of

    for shard in (s for s in lake.shards(crawl) if s.documents.rejected > s.documents.forgotten):
        batches = batches_of(lake, shard.documents.index, ["id", "reason"])
        for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
            if row["reason"] not in (None, FORGOTTEN):
                place = row["id"] if is_bundle(shard.path) else f"{shard.path}, row {number:,}"
                yield f"{place}: {row['reason']}"
