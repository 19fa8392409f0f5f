"""Auditing many crawls step by step, so that each step reads the lake once."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import TypeAlias

from crawlsift.lake.records import Decided
from crawlsift.settings import Settings

WITNESS_NOT_EARLIER = """
    list_position($ranking, kept.crawl) > list_position($ranking, own.crawl)
    OR kept.crawl = own.crawl AND kept.rank >= own.rank"""

Step: TypeAlias = Callable[[list[Decided]], Iterable[tuple[str, str]]]
"""Gives the problems of some crawls, each after its crawl's name."""


def unaffected(
    settings: Settings, entries: Sequence[Decided], bad: Container[str]
) -> list[Decided]:
    """Those that are not `bad`, and are compared with none that is."""
    select = takewhile if settings.compares_crawls else filter
    return list(select(lambda entry: entry.crawl.name not in bad, entries))


def verdicts(
    settings: Settings, entries: list[Decided], steps: Iterable[Step]
) -> dict[str, list[str]]:
    """The problems of each crawl that could be judged. Each step relies on those before it."""
    faulty: dict[str, list[str]] = {}
    for step in steps:
        found: dict[str, list[str]] = {}
        for name, problem in step(entries) if entries else ():
            found.setdefault(name, []).append(problem)
        if found and settings.compares_crawls:  # those of later crawls may only follow from them
            first = settings.ranking(found)[0]
            found = {first: found[first]}
        faulty |= found
        entries = unaffected(settings, entries, found)
    return {entry.crawl.name: [] for entry in entries} | faulty


def rows_with(breach: str, count: int, example: str) -> str:
    return f"{count:,} of its rows, such as {example!r}, {'have' if count > 1 else 'has'} {breach}."


def of_rows(breach: str, rows: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """One problem for each crawl, from the crawl and id of each row that has it."""
    by_crawl: dict[str, list[str]] = {}
    for crawl, id in rows:
        by_crawl.setdefault(crawl, []).append(id)
    for crawl, ids in by_crawl.items():
        yield crawl, rows_with(breach, len(ids), ids[0])


def sampling(sample: int | None) -> str:
    return "" if sample is None else f"USING SAMPLE reservoir({sample} ROWS)"
