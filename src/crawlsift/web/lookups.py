"""What the live pages look up about single documents and lakes."""

import math
import re
from contextlib import suppress
from typing import NamedTuple

from crawlsift.errors import CrawlsiftError
from crawlsift.lake.boilerplate import templates_at
from crawlsift.lake.lake import Lake
from crawlsift.lake.refusals import refused
from crawlsift.storage.opening import open_folder
from crawlsift.text.boilerplate import Template, parts
from crawlsift.tools.explain.explain import explain_where, place_of, texts_at
from crawlsift.urls import page_of
from crawlsift.web.snapshot import Row, Snapshot

_HITS = 20
_LEAST_SHOWN = 0.001
_PAGE = 100
_LISTED = "crawl, file, row, id, url, status, measure, score, verified"


def totals(location: str) -> Row:
    """A lake's line in the list of lakes, which reads none of its data."""
    try:
        lake = Lake(open_folder(location))
        state = lake.state()
        left_out = {*state.failures, *(r["crawl"] for r in refused(lake, state) if not r["file"])}
    except (CrawlsiftError, OSError) as error:
        return {"error": str(error), "refused": 0}
    entries = state.published.crawls
    counts = {s: sum(e.decision.counts[s] for e in entries) for s in ("kept", "exact", "near")}
    return counts | {
        "error": None,
        "refused": len(left_out),
        "crawls": sorted(entry.crawl.name for entry in entries),
        "documents": sum(entry.crawl.documents for entry in entries),
    }


def document(shown: Snapshot, crawl: str, file: str, row: int) -> Row | None:
    if crawl not in shown.names:
        return None
    return next(iter(explain_where(shown.lake, shown.published, crawl, file=file, row=row)), None)


def with_text(shown: Snapshot, found: Row) -> Row:
    (text,) = texts_at(shown.lake, shown.published, [place_of(found)]).values()
    (template,) = templates_at(shown.lake, shown.published, [place_of(found)]).values()
    return found | {"text": text or "", "parts": parts(text or "", template)}


class Pair(NamedTuple):
    """A document, after its witness or the one that it is close to. With neither, after itself."""

    found: Row
    texts: list[str]
    templates: list[Template]
    """What was ignored of each."""


def pair_of(shown: Snapshot, found: Row) -> Pair:
    other = place_of(found, "kept_") if found["kept_crawl"] else place_of(found["close"] or found)
    places = other, place_of(found)
    texts = texts_at(shown.lake, shown.published, places)
    templates = templates_at(shown.lake, shown.published, places)
    return Pair(found, [texts[at] or "" for at in places], [templates[at] for at in places])


def members(shown: Snapshot, kept: Row, page: int) -> Row:
    """One page of the documents that were dropped for this one."""
    pages = max(math.ceil((kept["copies"] - 1) / _PAGE), 1)
    page = min(page, pages)
    rows = shown.rows(
        f"""SELECT {_LISTED} FROM chosen WHERE (kept_crawl, kept_file, kept_row) = ($1, $2, $3)
            ORDER BY crawl, doc LIMIT {_PAGE} OFFSET {(page - 1) * _PAGE}""",
        values=place_of(kept),
    )
    return {"members": rows, "page_number": page, "pages": pages}


def named(shown: Snapshot, wanted: str) -> Row:
    """The first documents that have this id or URL, and how many there are.

    It may be as a page prints it: with no scheme, and with "…" for what was left out.
    """
    pattern = "%".join(re.sub(r"[%_\\]", r"\\\g<0>", part) for part in wanted.split("…", 4))
    rows = shown.rows(
        f"""SELECT {_LISTED}, count(*) OVER () AS total FROM chosen
            WHERE id LIKE $1 ESCAPE '\\' OR url LIKE $1 ESCAPE '\\'
                OR regexp_replace(url, '^https?://', '', 'i') LIKE $1 ESCAPE '\\'
                OR list_contains($2::VARCHAR[], url)
            ORDER BY crawl, doc LIMIT {_PAGE}""",
        values=[pattern, _spellings(shown, wanted)],
    )
    return {"rows": rows, "total": rows[0]["total"] if rows else 0}


def _spellings(shown: Snapshot, url: str) -> list[str]:
    """Those that the lake has of a URL, which are the ones that `forget` would cover."""
    page = page_of(url)
    if "." not in page.host:
        return []
    hosts = (row["host"] for row in shown.rows("SELECT DISTINCT host FROM chosen"))
    own = [host for host in hosts if host and page_of(host).host == page.host]
    rows = shown.rows(
        """SELECT DISTINCT url FROM chosen
           WHERE url IS NOT NULL AND (host IS NULL OR list_contains($1::VARCHAR[], host))""",
        values=[own],
    )
    pages = {row["url"]: page_of(row["url"]) for row in rows}
    return [each for each, own in pages.items() if page in (own, own._replace(fragment=""))]


def similar(shown: Snapshot, text: str) -> list[Row]:
    from crawlsift.tools.search.search import search

    hits = search(shown.location, text, limit=_HITS, columns=("url", "text"))
    return [hit for hit in hits if hit["jaccard"] >= _LEAST_SHOWN]


def prepare_search(shown: Snapshot) -> None:
    """Loads the kernels and the signatures while the visitor is still pasting."""
    with suppress(CrawlsiftError):  # the search itself will say what is wrong
        similar(shown, "the first search reads the signatures")
