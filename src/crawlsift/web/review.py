"""The review page: all drops, or the close pairs that were kept, a few at a time."""

import math
from typing import Annotated, Literal
from urllib.parse import urlencode

from pydantic import BaseModel, Field

from crawlsift.text.reasons import Reason
from crawlsift.tools.explain.explain import add_compared_columns, add_diffs
from crawlsift.web.snapshot import CONTEXT_WORDS, IS_DROP, WITNESS, Row, Snapshot

PAGE = 10
_OWN = "crawl, file, row, id, url, status"


class Choice(BaseModel):
    """Which pairs, in which order. An empty text stands for any."""

    show: Literal["dropped", "kept"] = "dropped"
    order: Literal["nearest", "random"] = "nearest"
    crawl: str = ""
    host: str = ""
    measure: str = ""
    """Or `exact`, for copies."""
    page: Annotated[int, Field(ge=1, lt=2**40)] = 1

    def link(self, **changes: object) -> str:
        changed = self.model_copy(update=changes).model_dump(exclude_defaults=True)
        return f"review?{urlencode(changed)}"


def pairs(shown: Snapshot, choice: Choice) -> Row:
    """One page of them, each with its `diff`. A kept pair's other page stands as its witness."""
    is_kept = choice.show == "kept"
    if is_kept and not shown.settings.keep_distinct:
        return {"pairs": [], "total": 0, "pages": 1, "choice": choice}
    measure = "close_measure" if is_kept else "if(status = 'exact', 'exact', measure)"
    which = f"""{"close_crawl IS NOT NULL" if is_kept else IS_DROP}
        AND $1 IN ('', host) AND $2 IN ('', {measure})"""
    crawl, values = choice.crawl or None, [choice.host.strip().lower(), choice.measure]
    counted = shown.rows(f"SELECT count(*) AS n FROM chosen WHERE {which}", crawl, values)
    total = sum(row["n"] for row in counted)
    pages = max(math.ceil(total / PAGE), 1)
    choice = choice.model_copy(update={"page": min(choice.page, pages)})
    # A key is the same or it is not, so no drop by one is close.
    margin = f"status = 'exact' OR measure = 'key', abs(score - {shown.threshold_sql})"
    nearest = "close_score DESC" if is_kept else margin
    shuffled = "md5_number_lower(crawl || doc)"  # so that its pages stay the same
    order = f"{nearest if choice.order == 'nearest' else shuffled}, crawl, doc"
    page = (
        f"FROM chosen WHERE {which} ORDER BY {order} LIMIT {PAGE} OFFSET {(choice.page - 1) * PAGE}"
    )
    select = f"SELECT {_OWN}, measure, score, verified, {WITNESS} {page}"
    if is_kept:
        select = f"""
            SELECT {_OWN}, close_measure AS measure, close_score AS score, true AS verified,
                close_reason, {WITNESS}
            FROM (SELECT * EXCLUDE ({WITNESS}) {page}) JOIN (
                SELECT crawl AS kept_crawl, file AS kept_file, row AS kept_row, id AS kept_id,
                    url AS kept_url FROM whole
            ) ON (kept_crawl, kept_file, kept_row) = (close_crawl, close_file, close_row)
            ORDER BY {order}"""
    rows = shown.rows(select, crawl, values)
    for row in rows:
        row["reason"] = Reason[row["close_reason"].upper()].words if is_kept else ""
    add_diffs(shown.lake, shown.published, rows, CONTEXT_WORDS)
    if not is_kept:
        add_compared_columns(shown.lake, shown.published, rows)
    return {"pairs": rows, "total": total, "pages": pages, "choice": choice}
