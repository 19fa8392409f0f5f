"""A crawl of which most rows have no text was probably read with a wrong option."""

from collections.abc import Iterable

from crawlsift.lake.records import Crawl


def unread_warnings(crawls: Iterable[Crawl]) -> list[str]:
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
