"""Why a document was kept or dropped."""

from collections.abc import Collection
from typing import Any

import numpy as np

from crawlsift.errors import UsageError
from crawlsift.lake.boilerplate import in_pair, templates_at
from crawlsift.lake.corpus import Corpus, Place
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published, require_crawl
from crawlsift.lake.values import ColumnReader
from crawlsift.lake.views.catalog import VIEWS
from crawlsift.measures.registry import RECORD, further_measures, thresholds
from crawlsift.runner.context import Context
from crawlsift.runner.steps import Steps, steps
from crawlsift.storage.folder import Location
from crawlsift.text.boilerplate import compared, described
from crawlsift.text.diff import word_diff
from crawlsift.text.reasons import Reason
from crawlsift.tools.explain.cuts import cuts_of_found

COPIES_LISTED = 20
_CONTEXT_WORDS = 8
_DOCUMENTS_AT_ONCE = 64
_SIDES = ("kept_", "")
_COPY_COLUMNS = ("crawl", "file", "row", "id", "url", "status", "jaccard", "measure", "score")


def explain(lake: Location, name: str, id: str | int) -> list[dict[str, Any]]:
    """Each document of the crawl `name` that has this id, with its decision.

    A drop has its witness, a word diff against it, and the `measure` whose `score` reached the
    `threshold`; a kept document has its copies and cuts. A record has `weights`, in bits.
    One that only the second check keeps is `close` to another, with the reason and a diff.
    Under boilerplate = ignore the diff is of what was compared, and `ignored` tells of the rest.
    """
    opened = Lake.open(lake)
    published = opened.state().published
    wanted = str(id).encode(errors="replace").decode()
    if documents := explain_where(opened, published, name, id=wanted):
        return documents
    with steps(Context(opened)) as sql:
        decisions = sql.decisions(published.crawls)
        found = sql.run(
            f"""SELECT crawl, id FROM {decisions} WHERE $wanted IN (id, url)
                ORDER BY crawl <> $name, list_position($ranking, crawl), doc LIMIT 1""",
            ranking=[entry.crawl.name for entry in published.crawls],
            wanted=wanted,
            name=name,
        ).fetchone()
    hint = "The view `decisions` lists the ids; a source without ids has FILE#ROW."
    if found:
        hint = (
            f"{found[0]} has one with that {'id' if found[1] == wanted else 'URL'}: {found[1]!r}."
        )
    raise UsageError(f"No document of {name} has the id {wanted!r}. {hint}")


def explain_where(
    lake: Lake, published: Published, name: str, **equal: str | int
) -> list[dict[str, Any]]:
    """`explain` for the documents whose columns have these values, such as `file` and `row`."""
    names = [entry.crawl.name for entry in published.crawls]
    require_crawl(name, names)
    # Only this crawl and later ones can hold a document that was dropped for one of its own.
    entries = published.crawls[names.index(name) :]
    with steps(Context(lake)) as sql:
        condition = " AND ".join(f"{column} = ${column}" for column in equal)
        sql.table("found", f"FROM {sql.decisions(entries[:1])} WHERE {condition}", **equal)
        columns = ", ".join(name for name in VIEWS["decisions"].columns if name != "cluster")
        documents = _rows(sql, f"SELECT {columns}, reason, doc FROM found ORDER BY doc")
        for document in documents:
            document.update(
                threshold=thresholds(published.settings).get(document["measure"]),
                compared_columns=None,
                weights=None,
                diff=None,
                close=None,
                ignored=None,
                kept_ignored=None,
                copies=None,
                copies_by_crawl=[],
                first_copies=[],
            )
        by_number = {document.pop("doc"): document for document in documents}
        cuts = cuts_of_found(sql, published, names.index(name))
        for number, document in by_number.items():
            document["cuts"] = cuts.get(number, [])
        if published.settings.keep_distinct:
            _add_close(sql, sql.decisions(published.crawls), by_number)
        if any(document["status"] == "kept" for document in documents):
            compared_with = entries if published.settings.compares_crawls else entries[:1]
            _add_copies(sql, sql.decisions(compared_with), by_number, names)
    add_diffs(
        lake, published, [d for d in documents if d["kept_crawl"] is not None], _CONTEXT_WORDS
    )
    for document in (each for each in documents if each["close"]):
        close = document["close"]
        pair = document | {f"kept_{name}": close[name] for name in ("crawl", "file", "row")}
        pair["reason"] = close["reason"]
        add_diffs(lake, published, [pair], _CONTEXT_WORDS)
        close |= {
            "threshold": thresholds(published.settings)[close["measure"]],
            "diff": pair["diff"],
        }
    add_compared_columns(lake, published, documents)
    if published.settings.ignores_boilerplate:
        _add_ignored(lake, published, [d for d in documents if d["status"] == "kept"])
    _add_cut_texts(lake, published, [document for document in documents if document["cuts"]])
    return documents


def texts_at(lake: Lake, published: Published, places: Collection[Place]) -> dict[Place, str]:
    """The texts of a few documents, from only the row groups that hold them."""
    named = {crawl for crawl, _, _ in places}
    corpus = Corpus.of(
        lake, published.settings, [e for e in published.crawls if e.crawl.name in named]
    )
    numbers = corpus.numbers(places)
    pieces = corpus.texts(np.array(list(numbers.values()), np.int64))
    texts = (text for piece in pieces for text in piece.read()["text"].to_pylist())
    return dict(zip(numbers, texts, strict=True))


def _rows(sql: Steps, select: str) -> list[dict[str, Any]]:
    result = sql.run(select)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def _add_close(sql: Steps, decisions: str, documents: dict[int, dict[str, Any]]) -> None:
    select = f"""
        SELECT found.doc, other.crawl, other.file, other.row, other.id, other.url,
            found.close_measure AS measure, found.close_score AS score, found.close_reason AS reason
        FROM found JOIN {decisions} AS other ON other.crawl = found.close_crawl
            AND other.file = found.close_file AND other.row = found.close_row"""
    for row in _rows(sql, select):
        documents[row.pop("doc")]["close"] = row | {"reason": Reason[row["reason"].upper()].words}


def _add_copies(
    sql: Steps, decisions: str, documents: dict[int, dict[str, Any]], ranking: list[str]
) -> None:
    columns = ", ".join(_COPY_COLUMNS)
    of_member = ", ".join(f"member.{column}" for column in _COPY_COLUMNS)
    sql.table(
        "members",
        f"""SELECT kept.doc AS kept_doc, member.rank, {of_member},
                list_position($ranking, member.crawl) AS place
            FROM {decisions} AS member JOIN (FROM found WHERE status = 'kept') AS kept
            ON kept.crawl = coalesce(member.kept_crawl, member.crawl)
                AND kept.file = coalesce(member.kept_file, member.file)
                AND kept.row = coalesce(member.kept_row, member.row)""",
        ranking=ranking,
    )
    counts = ", ".join(
        f"count(*) FILTER (status = '{status}') AS {status}" for status in ("kept", "exact", "near")
    )
    by_crawl = f"SELECT kept_doc, crawl, {counts} FROM members GROUP BY ALL ORDER BY min(place)"
    for row in _rows(sql, by_crawl):
        document = documents[row.pop("kept_doc")]
        document["copies_by_crawl"].append(row)
        document["copies"] = (document["copies"] or 0) + row["kept"] + row["exact"] + row["near"]
    first = f"""
        SELECT kept_doc, {columns} FROM members WHERE status <> 'kept'
        QUALIFY row_number() OVER (PARTITION BY kept_doc ORDER BY place, rank) <= {COPIES_LISTED}
        ORDER BY place, rank"""
    for row in _rows(sql, first):
        documents[row.pop("kept_doc")]["first_copies"].append(row)


def place_of(document: dict[str, Any], prefix: str = "") -> Place:
    return document[f"{prefix}crawl"], document[f"{prefix}file"], document[f"{prefix}row"]


def add_diffs(lake: Lake, published: Published, drops: list[dict[str, Any]], context: int) -> None:
    """Give each drop its `diff`, and if anything can be ignored, `ignored` and `kept_ignored`."""
    for start in range(0, len(drops), _DOCUMENTS_AT_ONCE):
        batch = drops[start : start + _DOCUMENTS_AT_ONCE]
        places = [place_of(drop, side) for drop in batch for side in _SIDES]
        texts, templates = texts_at(lake, published, places), templates_at(lake, published, places)
        for drop in batch:
            pair = [place_of(drop, side) for side in _SIDES]
            whole = [texts[at] or "" for at in pair]
            if drop.get("reason") == Reason.IGNORED.words:  # so that the diff shows why
                drop["diff"] = word_diff(whole[0], whole[1], context)
                continue
            ignored = in_pair(published.settings, whole, [templates[at] for at in pair])
            sides = dict(zip(_SIDES, zip(whole, ignored, strict=True), strict=True))
            witness, own = (compared(*each) for each in sides.values())
            drop["diff"] = word_diff(witness, own, context)
            if published.settings.ignores_boilerplate:
                drop |= {f"{side}ignored": described(*each) for side, each in sides.items()}


def add_compared_columns(lake: Lake, published: Published, found: list[dict[str, Any]]) -> None:
    """For a drop by a measure of columns: each one's value, in the drop and in its witness."""
    settings = published.settings
    for entry in further_measures(settings):
        drops = [document for document in found if document["measure"] == entry.name]
        if drops and (names := entry.columns(settings)):
            corpus = Corpus.of(lake, settings, published.crawls)
            numbers = corpus.numbers([place_of(drop, side) for drop in drops for side in _SIDES])
            tables = ColumnReader.of(corpus).tables(np.array(list(numbers.values())), names)
            rows = dict(zip(numbers, (r for t in tables for r in t.to_pylist()), strict=True))
            for drop in drops:
                kept, own = (rows[place_of(drop, side)] for side in _SIDES)
                drop["compared_columns"] = [
                    {"column": name, "value": _shown(own[name]), "kept_value": _shown(kept[name])}
                    for name in names
                ]
            if entry.name == RECORD:
                record, reader = entry.load(settings), ColumnReader.of(corpus)
                docs = (np.array([numbers[place_of(d, side)] for d in drops]) for side in _SIDES)
                theirs, ours = (reader.values(record, names, each) for each in docs)
                for drop, weights in zip(drops, record.weights(ours, theirs), strict=True):
                    drop["weights"] = weights


def _shown(value: Any) -> str | None:
    return None if value is None else str(value)


def _add_ignored(lake: Lake, published: Published, kept: list[dict[str, Any]]) -> None:
    for document in kept:
        at = place_of(document)
        text, template = texts_at(lake, published, [at]), templates_at(lake, published, [at])
        document["ignored"] = described(text[at] or "", template[at])


def _add_cut_texts(lake: Lake, published: Published, trimmed: list[dict[str, Any]]) -> None:
    for start in range(0, len(trimmed), _DOCUMENTS_AT_ONCE):
        batch = {place_of(d): d for d in trimmed[start : start + _DOCUMENTS_AT_ONCE]}
        for place, text in texts_at(lake, published, batch).items():
            for cut in batch[place]["cuts"]:
                cut["text"] = text[cut["start"] : cut["end"]]
