"""How crawls overlap: from their sketches, or counted from the data."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import itemgetter
from typing import Any

from crawlsift.errors import UsageError, first_few
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published
from crawlsift.lake.sketches import KEYS, read_sketch, read_table, sketch_files
from crawlsift.lake.views.overlaps import ORDER
from crawlsift.sketches.estimate import estimate
from crawlsift.sketches.expression import crawls_in, parse
from crawlsift.storage.folder import Folder, Location, locations_in
from crawlsift.storage.opening import open_folder

_READERS = 4
_NAMED = 10


def overlap(
    lake: Location,
    expression: str | None = None,
    *,
    by: str = "text",
    exact: bool = False,
    others: Location | Iterable[Location] | None = None,
) -> dict[str, Any]:
    """The size of a set expression over crawls, with its 95% interval; all pairs without one.

    `lake` and `others` may each be a lake or a file of sketches.
    """
    if places := _if_not_one_lake(lake, others):
        from crawlsift.tools.overlap.across import overlap_across

        if exact:
            raise UsageError("--exact counts from the data of one lake, and not from sketches.")
        return overlap_across(places, expression, _checked(by))
    opened = Lake.open(lake)
    return _answer(opened, opened.state().published, expression, by, exact)


def with_near_duplicates(
    lake: Location,
    expression: str | None,
    key: str,
    *,
    exact: bool,
    others: Sequence[Location] = (),
) -> list[dict[str, Any]]:
    """That answer, and after one by text the same by cluster, if the lake has clusters."""
    if _if_not_one_lake(lake, others):
        return [overlap(lake, expression, by=key, exact=exact, others=others)]
    opened = Lake.open(lake)
    published = opened.state().published
    keys = [key, "cluster"] if key == "text" and sketch_files(published, "cluster") else [key]
    return [_answer(opened, published, expression, each, exact) for each in keys]


def _if_not_one_lake(lake: Location, others: Location | Iterable[Location] | None) -> list[Folder]:
    places = list(map(open_folder, locations_in(lake, others)))
    return places if len(places) > 1 or (not places[0].exists() and places[0].as_file()) else []


def _answer(
    lake: Lake, published: Published, expression: str | None, key: str, exact: bool
) -> dict[str, Any]:
    if expression is None:
        return all_pairs(lake, published, key, exact=exact)
    return size_of(lake, published, expression, key, exact=exact)


def size_of(
    lake: Lake, published: Published, expression: str, key: str, *, exact: bool = False
) -> dict[str, Any]:
    files = sketch_files(published, _checked(key))
    parsed = parse(expression, [entry.crawl.name for entry in published.crawls])
    names = crawls_in(parsed)
    if missing := [name for name in names if name not in files]:
        raise UsageError(why_missing(key, missing))
    if exact:
        from crawlsift.tools.overlap.exact import count_expression

        size = count_expression(lake, published, key, parsed)
    else:
        with ThreadPoolExecutor(_READERS) as pool:
            sketches = pool.map(lambda name: read_sketch(lake, files[name]), names)
            size = estimate(parsed, dict(zip(names, sketches, strict=True)))
    return {"expression": expression, "key": key, **size._asdict(), "exact": size.exact}


def all_pairs(lake: Lake, published: Published, key: str, *, exact: bool = False) -> dict[str, Any]:
    """The rows of the views `overlap` and `novelty` for one key, and the crawls that lack it."""
    names = list(sketch_files(published, _checked(key)))
    tables: dict[str, list[dict[str, Any]]] = {"overlap": [], "novelty": []}
    if exact and names:
        from crawlsift.tools.overlap.exact import count_pairs

        tables = count_pairs(lake, published, key, names)
    elif names:
        tables = {view: _stored_rows(lake, published, view, key) for view in tables}
    missing = [entry.crawl.name for entry in published.crawls if entry.crawl.name not in names]
    return {"key": key, "crawls": names, "missing": missing, **tables}


def _stored_rows(lake: Lake, published: Published, view: str, key: str) -> list[dict[str, Any]]:
    import pyarrow.compute as pc

    files = published.summaries.files_of(view)
    with ThreadPoolExecutor(_READERS) as pool:
        tables = pool.map(partial(read_table, lake), files)
        wanted = (table.filter(pc.equal(table["key"], key)) for table in tables)
        rows = [row for table in wanted for row in table.to_pylist()]
    return sorted(rows, key=itemgetter(*ORDER[view]))


def why_missing(key: str, crawls: list[str]) -> str:
    causes = {
        "url": "no row has a URL. `crawlsift ingest --url-column` names the column",
        "host": "no row has a URL with a host, such as https://example.org/",
        "cluster": 'under scope = "crawl" no cluster reaches from one crawl into another',
    }
    return f"The key {key} is missing from {first_few(crawls, _NAMED)}: {causes[key]}."


def _checked(key: str) -> str:
    if key not in KEYS:
        raise UsageError(f"There is no key {key!r}. Count by {', '.join(KEYS[:-1])} or {KEYS[-1]}.")
    return key
