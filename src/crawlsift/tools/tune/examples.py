"""The pairs closest to a threshold, as a user can judge them."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from crawlsift.lake.corpus import Corpus
from crawlsift.lake.rows import array_of, read_whole
from crawlsift.measures.judging import as_compared
from crawlsift.text.diff import word_diff

_CONTEXT_WORDS = 4
_MOST_SEGMENTS = 40


class Match(NamedTuple):
    jaccard: float
    document: int
    earlier: int


def varied(matches: Iterable[Match], count: int) -> list[Match]:
    """The first few that have different witnesses, or one template could supply them all."""
    first: dict[int, Match] = {}
    for match in matches:
        first.setdefault(match.earlier, match)
    return list(islice(first.values(), count))


def described(documents: Corpus, matches: Iterable[Match]) -> dict[Match, dict[str, Any]]:
    matches = set(matches)
    docs = sorted({doc for match in matches for doc in match[1:]})
    if not docs:
        return {}
    rows = read_whole(documents.decisions(np.array(docs), ["crawl", "file", "row", "id", "url"]))
    names = dict(zip(docs, rows.to_pylist(), strict=True))
    texts = array_of(read_whole(documents.texts(np.array(docs))), "text")
    pages = documents.pages(texts, np.array(docs))

    def one(match: Match) -> dict[str, Any]:
        pair = (pages.take(np.searchsorted(docs, [doc])) for doc in (match.earlier, match.document))
        old, new = (side[0].as_py() for side in as_compared(documents.settings, *pair))
        diff = word_diff(old, new, _CONTEXT_WORDS)
        return {
            "jaccard": match.jaccard,
            "earlier": names[match.earlier],
            "document": names[match.document],
            "differing_words": sum(s["words"] for s in diff if s["op"] in ("removed", "added")),
            "diff": diff[:_MOST_SEGMENTS],
        }

    return {match: one(match) for match in matches}
