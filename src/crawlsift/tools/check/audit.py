"""Whether the contents of intact files keep the promises: each row once, each drop justified."""

from collections.abc import Container, Iterator

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import STATUSES, Blob, Crawl, Decided
from crawlsift.measures.registry import thresholds
from crawlsift.runner.context import Context
from crawlsift.runner.steps import Steps
from crawlsift.settings import Settings
from crawlsift.tools.check.verdicts import (
    WITNESS_NOT_EARLIER,
    of_rows,
    rows_with,
    sampling,
    verdicts,
)

_PAIRS_AT_ONCE = 200_000
_IS_DROP = "own.status IN ('exact', 'near')"
_THRESHOLD = "$thresholds[list_position($measures, own.measure)]"

# What no row may be, with `own` a decision and `kept` that of the document that it names.
_BREACHES = {
    "no witness in the lake": f"{_IS_DROP} AND kept.doc IS NULL",
    "a witness that is not kept": """kept.status <> 'kept'
        AND NOT ($supersedes AND own.measure = 'key')""",
    "a witness that is not earlier": WITNESS_NOT_EARLIER,
    "a witness that is named wrongly": """kept.doc IS NOT NULL AND
        (own.kept_id, own.kept_url) IS DISTINCT FROM (kept.id, kept.url)""",
    "a witness but no drop": f"NOT {_IS_DROP} AND own.kept_crawl IS NOT NULL",
    "a measure that is not on": f"{_IS_DROP} AND {_THRESHOLD} IS NULL",
    "a similarity under the threshold": f"""own.verified AND (
        coalesce(own.score, 0) < {_THRESHOLD}
        OR own.measure = 'jaccard' AND coalesce(own.jaccard, 0) < {_THRESHOLD})""",
    "an unverified drop": f"""{_IS_DROP} AND ($exact OR own.measure <> 'jaccard')
        AND own.verified IS NOT true""",
}


def row_count_faults(
    lake: Lake, crawl: Crawl, damaged: Container[str]
) -> Iterator[tuple[Blob, str]]:
    in_file: dict[str, int] = {}
    for shard in lake.shards(crawl):
        rows = shard.documents.rows
        for blob in (shard.documents.file, shard.documents.index, shard.signatures.file):
            if blob.path not in damaged:
                if blob.path not in in_file:
                    with lake.parquet(blob) as stored:
                        in_file[blob.path] = stored.metadata.num_rows
                found = in_file[blob.path]
                if blob.member:
                    found = min(found - blob.member.start, blob.member.rows)
                if found != rows:
                    yield blob.whole, f"It has {found:,} rows, and {shard.path} had {rows:,}."


class Audit:
    """Of the decisions of some crawls, which include all that they are compared with."""

    def __init__(self, ctx: Context, settings: Settings, sql: Steps, sample: int | None) -> None:
        """The similarities of a `sample` of each crawl's drops are recomputed."""
        self.recomputed = 0
        self._ctx, self._settings, self._sql, self._sample = ctx, settings, sql, sample

    def verdicts(self, entries: list[Decided]) -> dict[str, list[str]]:
        return verdicts(self._settings, entries, [self._counts, self._witnesses, self._texts])

    def _counts(self, entries: list[Decided]) -> Iterator[tuple[str, str]]:
        for at, entry in enumerate(entries):
            self._ctx.progress("Checking witnesses", at, len(entries))
            yield from ((entry.crawl.name, problem) for problem in self._counts_of(entry))

    def _counts_of(self, entry: Decided) -> Iterator[str]:
        sql, own = self._sql, self._sql.decisions([entry])
        found = dict(sql.run(f"SELECT status, count(*) FROM {own} GROUP BY status").fetchall())
        for status in sorted({*STATUSES, *found}, key=str):
            wanted = entry.decision.counts.get(status, 0)
            if found.get(status, 0) != wanted:
                yield f"It has {found.get(status, 0):,} rows as {status}, the manifest {wanted:,}."
        wanted_rows, first = set(), 0
        for shard in self._ctx.lake.shards(entry.crawl):
            if rows := shard.documents.rows:
                wanted_rows.add(
                    (shard.path, entry.crawl.name, rows, rows, 0, rows - 1, first, first)
                )
            first += rows
        files = sql.run(
            f"""SELECT file, crawl, count(*), count(DISTINCT row), min(row), max(row),
                    min(doc - row), max(doc - row)
                FROM {own} GROUP BY file, crawl"""
        ).fetchall()
        if wrong := wanted_rows.symmetric_difference(files):
            yield f"It does not have each row of {min(str(file[0]) for file in wrong)} once."

    def _witnesses(self, entries: list[Decided]) -> Iterator[tuple[str, str]]:
        self._sql.view("everyone", f"FROM {self._sql.decisions(entries)}")
        tallies = ", ".join(
            f"count(*) FILTER ({breach}), arg_min(own.id, own.doc) FILTER ({breach})"
            for breach in _BREACHES.values()
        )
        within = " AND kept.group_hash = own.group_hash" * bool(self._settings.group_by)
        within += " AND kept.crawl = own.crawl" * (self._settings.scope == "crawl")
        within += " AND kept.crawl <> own.crawl" * (self._settings.scope == "across")
        by_crawl = self._sql.run(
            f"""SELECT own.crawl, {tallies} FROM everyone AS own
                LEFT JOIN everyone AS kept ON kept.crawl = own.kept_crawl
                    AND kept.file = own.kept_file AND kept.row = own.kept_row{within}
                WHERE {_IS_DROP} OR own.kept_crawl IS NOT NULL OR own.verified
                GROUP BY own.crawl""",
            ranking=self._settings.ranking(entry.crawl.name for entry in entries),
            measures=list(thresholds(self._settings)),
            thresholds=list(map(float, thresholds(self._settings).values())),
            exact=self._settings.verify == "exact",
            supersedes=self._settings.supersedes,
        ).fetchall()
        for crawl, *found in by_crawl:
            for breach, count, example in zip(_BREACHES, found[::2], found[1::2], strict=True):
                if count:
                    yield crawl, rows_with(breach, count, example)

    def _texts(self, entries: list[Decided]) -> Iterator[tuple[str, str]]:
        from crawlsift.lake.corpus import Corpus
        from crawlsift.tools.check.similarities import not_borne_out

        sql, corpus = self._sql, Corpus.of(self._ctx.lake, self._settings, entries)
        for at, entry in enumerate(entries):
            sql.run(
                f"""{"INSERT INTO drops" if at else "CREATE OR REPLACE TEMP TABLE drops AS"} FROM (
                    SELECT crawl, file, row, doc, kept_crawl, kept_file, kept_row, id, status,
                        jaccard, measure, score, {at} AS place
                    FROM {sql.decisions([entry])} AS own WHERE {_IS_DROP} AND verified
                ) {sampling(self._sample)}"""
            )
        wrong: list[tuple[str, str]] = []
        for drops in sql.batches("FROM drops ORDER BY place, doc", _PAIRS_AT_ONCE):
            rows = not_borne_out(self._ctx, corpus, drops).to_pylist()
            wrong += [(row["crawl"], row["id"]) for row in rows]
            self.recomputed += len(drops)
        return of_rows("a similarity that the texts do not bear out", wrong)
