"""Whether a crawl's cuts keep the promise: each repeat stays, uncut, where its cut says."""

import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from crawlsift.lake.decisions import scan_cuts, scan_spans
from crawlsift.lake.records import Decided, Published, Trim, blobs
from crawlsift.lake.sql import literal, literals, read_parquet, without_wildcards
from crawlsift.runner.context import Context
from crawlsift.runner.steps import Steps
from crawlsift.tools.check.verdicts import WITNESS_NOT_EARLIER, of_rows, sampling, verdicts

_DOCUMENTS_AT_ONCE = 4096
_BLANK = " \t\r\v\f\x1c\x1d\x1e\x1f"

# What no cut may be, with `own` the decision of its document and `kept` that of its witness.
_BREACHES = {
    "a document that is not kept": "own.status IS DISTINCT FROM 'kept'",
    "no witness that is kept": "$repeats AND kept.status IS DISTINCT FROM 'kept'",
    "a witness that is not earlier": WITNESS_NOT_EARLIER,
    "no length": 'cut.start < 0 OR cut.start >= cut."end"',
}


class CutAudit:
    """Of the cuts of some crawls, which include all that they are compared with."""

    def __init__(self, ctx: Context, published: Published, sql: Steps, sample: int | None) -> None:
        """Texts are read for a `sample` of each crawl's trimmed documents, and of their cuts."""
        self._ctx, self._published, self._sql, self._sample = ctx, published, sql, sample
        self._settings = published.settings
        self._repeats = self._settings.trim != "boilerplate"

    def verdicts(self, entries: list[Decided]) -> dict[str, list[str]]:
        self._sql.table(
            "pieces",
            "SELECT '' AS own_crawl, '' AS id, '' AS piece, '' AS crawl, 0::BIGINT AS rank LIMIT 0",
        )
        steps = self._counts, self._witnesses, self._spans, self._lost
        return verdicts(self._settings, entries, steps)

    def _each(self, entries: list[Decided]) -> Iterator[tuple[Decided, Trim]]:
        """With the views `own`, `cut` and `own_spans` defined for it."""
        sql = self._sql
        for entry in entries:
            assert entry.trim
            sql.view("own", f"FROM {sql.decisions([entry])}")
            sql.view("cut", f"FROM {scan_cuts(sql.stored, self._published, [entry])}")
            sql.view("own_spans", f"FROM {sql.stored(blobs(entry.trim.spans))}")
            yield entry, entry.trim

    def _counts(self, entries: list[Decided]) -> Iterator[tuple[str, str]]:
        for entry, trim in self._each(entries):
            yield from ((entry.crawl.name, problem) for problem in self._counts_of(trim))

    def _counts_of(self, trim: Trim) -> Iterator[str]:
        sql = self._sql
        found = sql.connection.sql(
            """SELECT count(*) AS trimmed, coalesce(sum(bytes), 0)::BIGINT AS trimmed_bytes,
                   count(*) FILTER (blank) AS left_blank, (SELECT count(*) FROM cut) AS cuts
               FROM own_spans"""
        )
        for name, count in found.to_arrow_table().to_pylist()[0].items():
            if count != trim.counts[name]:
                yield f"It has {count:,} as {name}, the manifest {trim.counts[name]:,}."
        ((unpaired,),) = sql.run(
            """SELECT count(*) FROM (SELECT DISTINCT file, row FROM cut JOIN own USING (rank))
               FULL JOIN own_spans USING (file, row)"""
        ).fetchall()
        ((with_cuts,),) = sql.run("SELECT count(DISTINCT rank) FROM cut").fetchall()
        if not unpaired == with_cuts == trim.counts["trimmed"]:
            yield "Its cuts and its spans are not of the same documents."

    def _witnesses(self, entries: list[Decided]) -> Iterator[tuple[str, str]]:
        sql = self._sql
        sql.view("everyone", f"FROM {sql.decisions(entries)}")
        tallies = ", ".join(f"count(*) FILTER ({breach})" for breach in _BREACHES.values())
        within = " AND kept.group_hash = own.group_hash" * bool(self._settings.group_by)
        within += " AND kept.crawl = cut.crawl" * (self._settings.scope == "crawl")
        by_crawl = sql.run(
            f"""SELECT cut.crawl, {tallies}
                FROM {scan_cuts(sql.stored, self._published, entries)} AS cut
                LEFT JOIN everyone AS own ON own.crawl = cut.crawl AND own.rank = cut.rank
                LEFT JOIN everyone AS kept
                    ON kept.crawl = cut.kept_crawl AND kept.rank = cut.kept_rank{within}
                GROUP BY cut.crawl""",
            repeats=self._repeats,
            ranking=_names(entries),
        ).fetchall()
        for crawl, *found in by_crawl:
            for breach, count in zip(_BREACHES, found, strict=True):
                if count:
                    yield crawl, f"{count:,} of its cuts {'have' if count > 1 else 'has'} {breach}."

    def _spans(self, entries: list[Decided]) -> Iterator[tuple[str, str]]:
        """Fills the table `pieces` with the texts of cuts."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "pieces.parquet")
            for entry, _ in self._each(entries):
                wrong = [(entry.crawl.name, id) for id in self._differing(entry, path)]
                yield from of_rows("spans that their cuts do not bear out", wrong)
                pieces = read_parquet(literal(without_wildcards(str(path))))
                self._sql.run(
                    f"INSERT INTO pieces SELECT $crawl, * FROM {pieces} {sampling(self._sample)}",
                    crawl=entry.crawl.name,
                )

    def _differing(self, entry: Decided, pieces: Path) -> Iterator[str]:
        """The documents whose accounts differ. Writes the text of each cut to `pieces`."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._sql.table("chosen", f"FROM own_spans {sampling(self._sample)}")
        documents = """
            SELECT crawl, file, row, doc, id, stays, blocks, chosen.bytes, blank, cuts
            FROM chosen JOIN own USING (file, row) JOIN (
                SELECT rank, list({'start': start, 'end': "end", 'crawl': kept_crawl,
                    'rank': kept_rank} ORDER BY start, "end") AS cuts FROM cut
                SEMI JOIN (FROM own SEMI JOIN chosen USING (file, row)) USING (rank) GROUP BY rank
            ) USING (rank)"""
        schema = pa.schema(
            dict.fromkeys(("id", "piece", "crawl"), pa.string()) | {"rank": pa.int64()}
        )
        with pq.ParquetWriter(pieces, schema) as writer:
            for some in self._with_texts([entry], documents):
                cut_out = []
                for row, text in some:
                    cuts = row["cuts"]
                    edges = [0, *(cut[end] for cut in cuts for end in ("start", "end")), len(text)]
                    left = "".join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
                    gone = len(text.encode()) - len(left.encode())
                    is_in_order = all(a <= b for a, b in pairwise(edges))
                    stated = _staying(text, row["stays"]), row["bytes"], row["blank"]
                    is_same = left == _in_blocks(text, row["blocks"])
                    if not (is_in_order and is_same and stated == (left, gone, not left.strip())):
                        yield row["id"]
                    cut_out += [
                        cut | {"id": row["id"], "piece": text[cut["start"] : cut["end"]]}
                        for cut in cuts
                        if self._repeats
                    ]
                writer.write_table(pa.Table.from_pylist(cut_out, schema))

    def _lost(self, entries: list[Decided]) -> Iterator[tuple[str, str]]:
        lost = dict.fromkeys(self._not_in_witness(entries))
        return of_rows("text that does not stay in its witness", lost)

    def _not_in_witness(self, entries: list[Decided]) -> Iterator[tuple[str, str]]:
        """The crawl and id of each cut whose text is not in what is left of its witness."""
        sql, names = self._sql, _names(entries)
        sql.view("spans", f"FROM {scan_spans(sql.stored, entries)}")
        witnesses = f"""
            SELECT crawl, file, row, doc, stays, pieces FROM (
                SELECT crawl, rank, list([piece, own_crawl, id]) AS pieces FROM pieces
                WHERE own_crawl IN (SELECT unnest({literals(names)})) GROUP BY crawl, rank
            ) JOIN everyone USING (crawl, rank) LEFT JOIN spans USING (crawl, file, row)"""
        for some in self._with_texts(entries, witnesses):
            for row, text in some:
                left = text if row["stays"] is None else _staying(text, row["stays"])
                there = _lines(left)
                for piece, crawl, id in row["pieces"]:
                    if self._settings.trim == "passages":
                        stays = piece in left
                    else:
                        stays = not any(line.strip(_BLANK) for line in _lines(piece) - there)
                    if not stays:
                        yield crawl, id

    def _with_texts(
        self, entries: list[Decided], select: str
    ) -> Iterator[list[tuple[dict[str, Any], str]]]:
        from crawlsift.lake.corpus import Corpus

        corpus = Corpus.of(self._ctx.lake, self._settings, entries)
        in_order = f"{select} ORDER BY list_position({literals(_names(entries))}, crawl), doc"
        for batch in self._sql.batches(in_order, _DOCUMENTS_AT_ONCE):
            pieces = corpus.texts(corpus.numbers_in(batch))
            for start, stop, read in self._ctx.until_stopped(pieces):
                texts = read()["text"].to_pylist()
                yield list(zip(batch[start:stop].to_pylist(), texts, strict=True))


def _names(entries: list[Decided]) -> list[str]:
    return [entry.crawl.name for entry in entries]


def _staying(text: str, spans: list[dict[str, int]]) -> str:
    data = text.encode()
    return b"".join(data[span["start"] : span["end"]] for span in spans).decode(errors="replace")


def _in_blocks(text: str, blocks: list[dict[str, Any]]) -> str:
    return "".join(
        text[max(span["start"], block["start"]) : min(span["end"], block["end"])]
        for block in blocks
        for span in block["spans"]
    )


def _lines(text: str) -> set[str]:
    return set(text.replace("\r\n", "\n").split("\n"))
