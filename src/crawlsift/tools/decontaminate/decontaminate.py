"""Decontaminate: list the documents that contain a passage of a reference set."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.formats.items import as_list, find_files
from crawlsift.formats.listing import file_type
from crawlsift.formats.spreadsheet import guarded
from crawlsift.formats.writing import Style, writing
from crawlsift.lake.corpus import Corpus
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Decided
from crawlsift.native.arrays import Numbers
from crawlsift.pipeline.export.exclusions import STATE, states_of
from crawlsift.runner.context import Context, Progress
from crawlsift.settings import Settings
from crawlsift.storage.folder import Folder, Location, locations_in
from crawlsift.storage.opening import open_folder
from crawlsift.tools.decontaminate.columns import COMPARED, stored_with_text, texts_of
from crawlsift.tools.decontaminate.passages import Match, Passages
from crawlsift.tools.decontaminate.references import read_references, warnings_of

_OF_DOCUMENT = ["crawl", "file", "row", "id", "url", "status"]
_SCHEMA = pa.schema(
    (name, pa.int64() if name == "row" else pa.string())
    for name in (*_OF_DOCUMENT, "reference", "column", "item", "passage", "found_in", STATE)
)
_SEPARATORS = {"csv": ",", "tsv": "\t"}
_DOCUMENTS_AT_ONCE = 65_536

_Found: TypeAlias = dict[int, dict[int, tuple[Match, str]]]
"""By row and item, the first match and the column that it is in."""


def decontaminate(
    lake: Location,
    *references: Location | Iterable[Location],
    output: Location,
    tokens: int = 13,
    min_tokens: int | None = None,
    text_columns: str | Sequence[str] | None = None,
    id_column: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write to `output`, for `export(exclude=...)`, the documents that quote the references.

    A reference is a file, a folder or a glob. To quote is to have `tokens` tokens of an item in
    a row, or the whole of a shorter item of at least `min_tokens` (8, or `tokens` if less).
    """
    least = min(8, tokens) if min_tokens is None else min_tokens
    if tokens < 1:
        raise UsageError(f"tokens is {tokens}, but must be 1 or more.")
    if not 1 <= least <= tokens:
        raise UsageError(f"min_tokens is {least}, but must be 1 to tokens ({tokens}).")
    if not (patterns := locations_in(*references)):
        raise UsageError("Give at least one reference: a file, a folder or a glob.")
    opened, target = Lake.open(lake), open_folder(output)
    ctx = Context(opened, threads=threads, progress=progress)
    state = opened.state()
    files = {file.canonical(): file for pattern in patterns for file in find_files(pattern)}
    sources = [open_folder(crawl.source) for crawl in state.by_name()]
    format = _format_of(target, [opened.folder, *sources, *files.values()])

    read = read_references(list(files.values()), as_list(text_columns), id_column or "")
    labels = [(each.file, each.column, item.name) for each in read for item in each.items]
    passages = Passages([item.text for each in read for item in each.items], tokens, least)
    if not len(passages):
        raise CrawlsiftError(
            f"No reference item has {least} tokens: the longest has {passages.tokens.max()}. "
            "Name another column with --text-column, or lower --min-tokens."
        )
    parts = np.split(passages.tokens, np.cumsum([len(each.items) for each in read])[:-1])
    counts = [each.tally(part, tokens, least) for each, part in zip(read, parts, strict=True)]

    crawls: list[dict[str, Any]] = []
    quoted = np.zeros(len(labels), np.bool_)

    made_for, columns = states_of(opened, state.published)[-1], dict[str, int]()

    def rows() -> Iterator[dict[str, Any]]:
        for entry in state.published.crawls:
            tally: dict[str, Any] = {"crawl": entry.crawl.name, "documents": entry.crawl.documents}
            crawls.append(tally := tally | {"contaminated": 0, "kept": 0})
            scan = _Scan(ctx, state.published.settings, entry, passages)
            for document, matches in scan.contaminated():
                tally["contaminated"] += 1
                tally["kept"] += document["status"] == "kept"
                for match, found_in in matches:
                    quoted[match.item] = True
                    values = *document.values(), *labels[match.item], passages.spell(match)
                    yield dict(zip(_SCHEMA.names, (*values, found_in, made_for), strict=True))
                for name in {found_in for _, found_in in matches}:
                    columns[name] = columns.get(name, 0) + 1
            columns.update(dict.fromkeys(scan.columns - {COMPARED, *columns}, 0))

    with target.parent.staging() as staged:
        _write(staged, format, rows(), made_for)
        target.parent.put(staged, target.name)
    return {
        "output": target.url,
        **{name: sum(c[name] for c in crawls) for name in ("documents", "contaminated", "kept")},
        "items": len(labels),
        "items_found": int(np.count_nonzero(quoted)),
        "crawls": crawls,
        "columns": [{"column": name, "contaminated": columns[name]} for name in sorted(columns)],
        "references": counts,
        "warnings": warnings_of(counts, least) + ["The lake has no crawls yet."] * (not crawls),
    }


def _format_of(target: Folder, taken: list[Folder]) -> str:
    kind = file_type(target.name)
    if (
        target.exists()
        or not kind
        or kind.codec
        or kind.format not in ("parquet", "jsonl", *_SEPARATORS)
    ):
        raise UsageError(f"{target.url} must be a file ending in .parquet, .jsonl, .csv or .tsv.")
    for place in taken:
        if place.holds(target):
            raise UsageError(
                f"The output would write into {place.url}, which is the lake, a crawl or a "
                "reference. Choose another place."
            )
    return kind.format


class _Scan:
    """Of one crawl. Dropped documents too: one is kept again if its witness leaves the lake."""

    def __init__(
        self, ctx: Context, settings: Settings, entry: Decided, passages: Passages
    ) -> None:
        self._ctx, self._settings, self._entry, self._passages = ctx, settings, entry, passages
        self._stored = stored_with_text(ctx.lake.shards(entry.crawl))
        self.columns: set[str] = set()
        """Those that have been scanned."""

    def contaminated(self) -> Iterator[tuple[dict[str, Any], list[tuple[Match, str]]]]:
        total = self._entry.crawl.documents
        for first in range(0, total, _DOCUMENTS_AT_ONCE):
            # Anew, to let go of its footers.
            corpus = Corpus.of(self._ctx.lake, self._settings, [self._entry])
            found = self._matches(corpus, np.arange(first, min(first + _DOCUMENTS_AT_ONCE, total)))
            rows = sorted(found)
            for piece in corpus.decisions(np.array(rows, np.int64), _OF_DOCUMENT):
                documents = piece.read().select(_OF_DOCUMENT).to_pylist()
                for document, row in zip(documents, rows[piece.start : piece.stop], strict=True):
                    yield document, list(found[row].values())

    def _matches(self, corpus: Corpus, rows: Numbers) -> _Found:
        pieces, finished = corpus.stored("documents", rows, self._stored), count(1)
        crawl = self._entry.crawl
        found: _Found = {}

        def scan(at: int) -> None:
            first = int(rows[pieces[at].start])
            for name, texts in texts_of(pieces[at].read()):
                self.columns.add(name)
                for match in map(Match._make, self._passages.find(texts).tolist()):
                    found.setdefault(first + match.row, {}).setdefault(match.item, (match, name))
            done = int(rows[0]) + len(rows) * next(finished) // len(pieces)
            self._ctx.progress(f"Scanning {crawl.name}", done, crawl.documents)

        self._ctx.in_parallel(scan, range(len(pieces)))
        return found


def _write(path: Path, format: str, rows: Iterator[dict[str, Any]], state: str) -> None:
    first, schema = list(islice(rows, 1)), _SCHEMA
    if not first:  # that nothing was found holds for one state only, too
        schema = schema.append(pa.field(f"{STATE}={state}", pa.string()))
    rows = chain(first, rows)
    if format not in _SEPARATORS:
        with path.open("wb") as sink, writing(sink, schema, Style(format)) as write:
            for some in iter(lambda: list(islice(rows, _DOCUMENTS_AT_ONCE)), []):
                write(pa.RecordBatch.from_pylist(some, schema))
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, delimiter=_SEPARATORS[format])
        table.writerow(schema.names)
        table.writerows(map(guarded, row.values()) for row in rows)
