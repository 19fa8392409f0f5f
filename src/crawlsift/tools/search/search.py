"""Search: the documents most like a text, kept or dropped."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.formats.items import as_list, find_files, read_items, usual_column
from crawlsift.formats.jsonl.writing import json_lines
from crawlsift.formats.listing import is_shard
from crawlsift.formats.rows import bounded
from crawlsift.lake.schema_groups import folder_columns
from crawlsift.lake.values import ColumnReader
from crawlsift.storage.folder import Location
from crawlsift.tools.search.best_few import best_few
from crawlsift.tools.search.groups import groups_of_queries
from crawlsift.tools.search.index import Match, PoolSize
from crawlsift.tools.search.searchable import IDENTITY, WITNESS, Reading, Searchable, searchable

REFINEMENTS = ("exact", "signature", "none")
_ALWAYS = (*IDENTITY, "status", "jaccard", *WITNESS)
# Source columns may have these names; the views have no use for them.
_ONLY_IN_HITS = (
    *("query", "estimate", "containment", "cosine"),
    *("kept_jaccard", "kept_measure", "kept_score", "lake_state"),
)
_USUAL_LIMIT = 10
_USUAL_POOL = PoolSize(least=50, most=500)
_CANDIDATE_WEIGHT = 80  # in bytes of query text, to bound a pass by its pools as well


class _Hit(NamedTuple):
    query: str | int | None
    doc: int
    score: float
    ignored_lines: int


def search(
    lake: Location,
    text: str | Iterable[str | None] | None = None,
    *,
    queries: Location | None = None,
    limit: int = _USUAL_LIMIT,
    threshold: float | None = None,
    by: str = "jaccard",
    refine: str = "exact",
    refine_k: int | None = None,
    columns: str | Sequence[str] = ("url",),
    text_columns: str | Sequence[str] | None = None,
    id_column: str | None = None,
    group: Mapping[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """Up to `limit` documents like `text`, best first. A dropped one names its witness.

    With `refine="exact"` the best max(refine_k, limit) different texts are compared in full and
    a hit has `jaccard`; with "signature" or "none" it has `estimate`. `refine_k` is 50 by
    default, and up to 500 where signatures cannot tell the best apart. `columns` are added from
    the view `documents`. Given several texts, or a file of `queries` with its `text_columns`
    and `id_column`, each hit has `query`: the position of its text, or the id in the file.
    With `threshold`, the hits are instead all documents of that exact similarity or more.
    With `by="containment"`, hits hold the text or lie within it, and have `containment`.
    With `by="cosine"`, they have the nearest of the lake's vectors, and `cosine`.
    In a lake with `group_by`, only one group is searched if `group` gives its values, or if the
    file of `queries` has those columns.
    Under boilerplate = ignore, `ignored_lines` counts the query's that the hit's crawl ignores.
    """
    refine = str(refine).lower()
    if refine not in REFINEMENTS:
        raise UsageError(f"refine is {refine!r}, but must be exact, signature or none.")
    if (by := str(by).lower()) not in ("jaccard", "containment", "cosine"):
        raise UsageError(f"by is {by!r}, but must be jaccard, containment or cosine.")
    if by != "jaccard" and (refine, refine_k) != ("exact", None):
        raise UsageError(f"--by {by} compares every text. Leave out --refine and --refine-k.")
    for name, count in (("limit", limit), ("refine_k", refine_k)):
        if count is not None and count < 1:
            raise UsageError(f"{name} is {count}, but must be 1 or more.")
    if threshold is not None:
        if not 0 < threshold <= 1:
            raise UsageError(f"threshold is {threshold}, but must be above 0 and at most 1.")
        if (limit, refine, refine_k) != (_USUAL_LIMIT, "exact", None):
            raise UsageError(
                "--threshold gives every document that reaches it, compared exactly. "
                "Leave out --limit, --refine and --refine-k."
            )
    if (text is None) == (queries is None):
        raise UsageError("Give either a text to search for or a file of queries (--queries).")
    if queries is None and (text_columns or id_column):
        raise UsageError(
            "--text-column and --id-column say how to read a file of --queries. "
            "To pick the columns of the hits, use --column."
        )
    state = searchable(lake)
    chosen = _chosen(state, as_list(columns))
    named = _given(text) if queries is None else _read(queries, as_list(text_columns), id_column)
    # Ranking by signature is how a pool is filled, so a larger one could not change its top.
    if refine != "exact":
        refine_k = limit
    pool = PoolSize(*(max(refine_k or usual, limit) for usual in _USUAL_POOL))
    weight = _CANDIDATE_WEIGHT * pool.least + state.published.settings.num_hashes

    def matches(reading: Reading) -> Iterable[list[Match]]:
        texts = pa.array(reading.texts, pa.large_string())
        if by == "cosine":
            from crawlsift.tools.search.by_cosine import by_cosine

            return by_cosine(state.corpus(), reading.docs, texts, limit, threshold)
        if by == "containment":
            from crawlsift.tools.search.contained import contained

            return contained(state.corpus(), reading.docs, texts, limit, threshold)
        if threshold is None:
            return best_few(state, reading, refine, pool, limit)
        from crawlsift.tools.search.neighbours import neighbours

        return neighbours(state.corpus(), state.blocks(reading.docs), texts, threshold)

    results: list[dict[str, Any]] = []
    grouped = zip(named, groups_of_queries(state.published.settings, group, queries), strict=False)
    for batch in bounded(grouped, lambda query: len(query[0][1]) + weight):
        hits = list(_hits(state, batch, matches, None if threshold else limit))
        results += _described(state, hits, by if refine == "exact" else "estimate", chosen)
    if threshold:  # so that `export --exclude` refuses the list once it may lack neighbours
        from crawlsift.pipeline.export.exclusions import STATE, states_of

        made_for = states_of(state.corpus().lake, state.published)[-1]
        for hit in results:
            hit[STATE] = made_for
    return results


def _given(text: Any) -> Iterable[tuple[str | int | None, str]]:
    if isinstance(text, str):
        if not text.strip():
            raise UsageError("The text to search for is blank.")
        return [(None, text)]
    if isinstance(text, pa.Array | pa.ChunkedArray):
        text = text.to_pylist()
    texts = list(text) if isinstance(text, Iterable) else [text]
    for each in texts:
        if not isinstance(each, str | None):
            raise UsageError(
                f"A text to search for is a str, not {type(each).__name__}. "
                "For a file, use queries=."
            )
    return [(position, each or "") for position, each in enumerate(texts)]


def _read(
    queries: Location, text_columns: list[str], id_column: str | None
) -> Iterator[tuple[str | int | None, str]]:
    any_text = False
    for file in find_files(queries):
        columns = text_columns or ([usual_column(file)] if is_shard(file.name) else [])
        for item in read_items(file, columns, id_column or ""):
            any_text |= bool(item.text)
            yield item
    if not any_text:
        raise CrawlsiftError(f"{queries} holds no text to search for.")


def _chosen(state: Searchable, columns: list[str]) -> dict[str, list[str]]:
    """Each chosen column's name in a hit, with its names in the shards; none for a dotted path."""
    known = {
        f"source_{name}" if name in _ONLY_IN_HITS else name: spellings
        for name, spellings in state.spellings.items()
    }
    chosen: dict[str, list[str]] = {}
    for given in columns:
        whole = given.lower() in known
        for name in [given] if whole else filter(None, map(str.strip, given.split(","))):
            if name.lower() in (*_ALWAYS, *_ONLY_IN_HITS):
                continue
            if name.lower() not in known and state.has_path(name):
                chosen[name] = []
                continue
            if name.lower() not in known:
                there = ", ".join(known)
                raise UsageError(f"The documents have no column {name!r}. They have: {there}.")
            spellings = known[name.lower()]
            chosen[name.lower() if spellings[0].lower() in _ONLY_IN_HITS else spellings[0]] = (
                spellings
            )
    return chosen


def _hits(
    state: Searchable,
    grouped: list[tuple[tuple[str | int | None, str], int | None]],
    matches: Callable[[Reading], Iterable[list[Match]]],
    limit: int | None,
) -> Iterator[_Hit]:
    """One pass over the lake's signatures, for all these queries of each group."""
    queries = [query for query, _ in grouped]
    given = [text for _, text in queries]
    try:
        "".join(given).encode()
    except UnicodeError:
        raise UsageError("The text to search for is not UTF-8.") from None
    ranked: list[list[tuple[float, bool, int, int]]] = [[] for _ in queries]
    for group in {group for _, group in grouped}:
        own = [at for at, (_, its) in enumerate(grouped) if its == group]
        for reading in state.readings([given[at] for at in own], group):
            for at, found, ignored in zip(
                own, matches(reading), reading.ignored_lines, strict=True
            ):
                ranked[at] += ((*match, ignored) for match in found)
    for (name, _), scored in zip(queries, ranked, strict=True):
        best = sorted(scored)[:limit]
        yield from (_Hit(name, doc, -score, ignored) for score, _, doc, ignored in best)


def _described(
    state: Searchable, hits: list[_Hit], score: str, chosen: dict[str, list[str]]
) -> Iterator[dict[str, Any]]:
    docs = np.unique(np.array([hit.doc for hit in hits], np.int64))
    rows = list(state.decisions(docs))
    scores = {f"kept_{name}": name for name in state.drop_scores}
    for row in rows:
        row |= {ours: row.pop(name) for ours, name in scores.items()}
    if stored := {
        name: spellings for name, spellings in chosen.items() if spellings and name != "url"
    }:
        columns = ["id", *(spelling for each in stored.values() for spelling in each)]
        for piece in state.corpus().stored("documents", docs, columns):
            for row, own in zip(rows[piece.start : piece.stop], _plain(piece.read()), strict=True):
                values = folder_columns(row["file"], own) | own
                for name, spellings in stored.items():
                    row[name] = next((values[s] for s in spellings if s in values), None)
    if paths := [name for name, spellings in chosen.items() if not spellings]:
        tables = ColumnReader.of(state.corpus()).tables(docs, paths)
        for row, own in zip(rows, (own for table in tables for own in _plain(table)), strict=True):
            row |= own
    by_doc = dict(zip(docs.tolist(), rows, strict=True))
    for hit in hits:
        row = by_doc[hit.doc]
        yield {
            **({} if hit.query is None else {"query": hit.query}),
            **{name: row[name] for name in (*IDENTITY, "status")},
            score: hit.score,
            **(
                {"ignored_lines": hit.ignored_lines}
                if state.published.settings.ignores_boilerplate
                else {}
            ),
            **{name: row[name] for name in (*chosen, *WITNESS, *scores)},
        }


def _plain(table: pa.Table) -> list[dict[str, Any]]:
    """The values that an export to JSON Lines has."""
    lines = b"".join(json_lines(table.schema, table.to_batches())).splitlines()
    return [json.loads(line, parse_constant=lambda _: None) for line in lines]
