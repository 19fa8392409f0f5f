"""How one crawl's kept texts bear on the cuts of later crawls.

A later crawl needs the first place of each of its units. It stores only those units that no
earlier crawl has, so its cuts provably stand where:

- no unit is lost to the earlier crawls, and none that they gain is among its own;
- under `lines`, no cut names a document from which a unit has moved: each line of a cut that is
  not blank first stands in the document that the cut names;
- under `passages`, whose cuts do not tell which places they rest on, no unit has moved, and no
  document that holds one is cut differently.
"""

from crawlsift.lake.records import Blob, Crawl, Decided, Trim, blobs
from crawlsift.lake.sql import literal
from crawlsift.pipeline.backlog import Backlog
from crawlsift.pipeline.carry.changes import Changes, Hashes, Reach
from crawlsift.pipeline.trim.places import STORED_OFFSET_BITS
from crawlsift.runner.steps import Steps, steps

_NO_UNITS = 'SELECT 0::BIGINT AS key, 0 AS "check", 0::BIGINT AS place WHERE false'
_GONE = "SELECT key, \"check\" FROM changes WHERE what = 'gone'"
_CAME = "SELECT key, \"check\" FROM changes WHERE what = 'came'"


class CutChanges(Changes):
    def stale(self, now: Backlog) -> dict[str, str]:
        return now.untrimmed

    def result(self, entry: Decided) -> Trim | None:
        trim, wanted = entry.trim, self.recipes.of_trim(entry.decision.fingerprint)
        return trim if trim and trim.fingerprint == wanted else None

    def is_same(self, old: Decided, crawl: Crawl, new: Decided | None) -> bool:
        parts = new.decision.parts if new else None
        return (old.crawl.content, old.decision.parts) == (crawl.content, parts)

    def inputs(self, old: Decided | None, new: Decided | None) -> list[Blob]:
        return []

    def define(self, sql: Steps, old: Decided | None, new: Decided | None) -> bool:
        was, now = (_unit_files(side) for side in (old, new))
        if not self.can_compare([*was, *now]):
            return False
        for name, files in ("old", was), ("new", now):
            sql.view(name, f"FROM {sql.stored(files)}" if files else _NO_UNITS)
        crawl = literal(next(side.crawl.name for side in (old, new) if side))
        sql.table(
            "change",
            f"""SELECT what, key, "check", {crawl} AS crawl, place >> {STORED_OFFSET_BITS} AS rank
                FROM (
                    SELECT 'gone' AS what, * FROM (FROM old EXCEPT FROM new)
                    UNION ALL SELECT 'came', * FROM (FROM new EXCEPT FROM old)
                )""",
        )
        if self.settings.trim == "passages" and old and old.trim and new and new.trim:
            before, after = (
                f"FROM {sql.stored(blobs(trim.cuts))}" for trim in (old.trim, new.trim)
            )
            sql.run(
                f"""INSERT INTO change SELECT DISTINCT 'cut', NULL, NULL, {crawl}, rank
                    FROM (({before} EXCEPT {after}) UNION ALL ({after} EXCEPT {before}))
                    WHERE rank IN (SELECT place >> {STORED_OFFSET_BITS} FROM old)"""
            )
        return True

    def reach_of(self, sql: Steps) -> Reach:
        altered = "SELECT crawl, rank FROM changes WHERE what <> 'came'"
        fatal = altered if self.settings.trim == "passages" else f"{_GONE} EXCEPT {_CAME}"
        if sql.run(f"{fatal} LIMIT 1").fetchall():
            return lambda old, crawl: True
        gained = Hashes.of(self.ctx, sql, f"SELECT key FROM ({_CAME} EXCEPT {_GONE})")
        moved_from = sql.connection.sql(f"SELECT DISTINCT * FROM ({altered})").to_arrow_table()

        def reach(old: Decided, crawl: Crawl) -> bool:
            assert old.trim
            if gained.may_be_in(_unit_files(old), "key"):
                return True
            if not len(moved_from):
                return False
            with steps(self.ctx) as sql:
                sql.connection.register("moved_from", moved_from)
                naming = f"""
                    FROM {sql.stored(blobs(old.trim.cuts))} SEMI JOIN moved_from
                    ON kept_crawl = moved_from.crawl AND kept_rank = moved_from.rank LIMIT 1"""
                return bool(sql.run(naming).fetchall())

        return reach


def _unit_files(entry: Decided | None) -> list[Blob]:
    return [part.file for part in entry.trim.units] if entry and entry.trim else []
