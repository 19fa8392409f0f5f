"""How one crawl's decisions bear on those of later crawls.

A later document meets the earlier ones in two ways only. By its content hash it finds its first
copy, which is `kept` or `near`, and takes over that one's name or decision. By its keys it finds
kept documents, whose names, order, compared texts and compared columns count. So a change is the
hashes of such rows as differ in any of that, and the keys of those among them that were kept or are
now.
"""

import pyarrow as pa
import pyarrow.parquet as pq

from crawlsift.lake.corpus import place_columns
from crawlsift.lake.records import Blob, Crawl, Decided, Decision, blobs
from crawlsift.lake.sql import for_each_file
from crawlsift.measures.registry import further_measures, usual_keys
from crawlsift.pipeline.backlog import Backlog
from crawlsift.pipeline.carry.affected import affected
from crawlsift.pipeline.carry.changes import Changes, Hashes, Reach
from crawlsift.pipeline.decide.job import Narrowing, narrow_down, narrowing_of
from crawlsift.runner.steps import Steps

_SEEN = (
    *("file", "row", "id", "url", "status", "hash_high", "hash_low"),
    *("jaccard", "measure", "score"),
    *(f"kept_{name}" for name in ("crawl", "file", "row", "id", "url")),
)

# Two documents that both keep their positions among the unchanged have kept their order.
_REORDERED = """
    SELECT file, row, old.status, old.hash_high
    FROM old JOIN new USING (file, row) ANTI JOIN differing_old USING (file, row)
    WHERE old.{is_met}
    QUALIFY row_number() OVER (ORDER BY old.rank) <> row_number() OVER (ORDER BY new.rank)"""


class DecisionChanges(Changes):
    _changed: tuple[Hashes, Hashes]

    def stale(self, now: Backlog) -> dict[str, str]:
        return now.undecided

    def result(self, entry: Decided) -> Decision:
        return entry.decision

    def is_same(self, old: Decided, crawl: Crawl, new: Decided | None) -> bool:
        return self.recipes.of_decisions([old.crawl]) == self.recipes.of_decisions([crawl])

    def inputs(self, old: Decided | None, new: Decided | None) -> list[Blob]:
        shards = (s for side in (old, new) if side for s in self.ctx.lake.shards(side.crawl))
        return list(blobs([[shard.keys, shard.templates, shard.features] for shard in shards]))

    def define(self, sql: Steps, old: Decided | None, new: Decided | None) -> bool:
        sides = {name: side for name, side in {"old": old, "new": new}.items() if side}
        was, now = (side.decision.counts["kept"] if side else 0 for side in (old, new))
        files = [file for side in sides.values() for file in side.decision.files]
        if not (
            self.can_hold(abs(now - was) * usual_keys(self.settings)) and self.can_compare(files)
        ):
            return False
        for name, side in sides.items():
            sql.table(name, self._seen(sql, side))
        for name, other in ("old", "new"), ("new", "old"):
            if name in sides:
                rows = f"SELECT * EXCLUDE (rank) FROM {name}"
                rows += f" EXCEPT SELECT * EXCLUDE (rank) FROM {other}" * (other in sides)
                sql.table(f"differing_{name}", f"SELECT file, row, status, hash_high FROM ({rows})")
        if old and new and self.settings.sorts_rows:
            sql.run(f"INSERT INTO differing_new {_REORDERED.format(is_met=self._is_met)}")
        sql.table("change", "SELECT NULL::UBIGINT AS hash, NULL::BIGINT AS key WHERE false")
        return all(self._add(sql, f"differing_{name}", side) for name, side in sides.items())

    @property
    def _is_met(self) -> str:
        """Whether later documents find a row by its keys."""
        statuses = "'kept', 'exact', 'near'" if self.settings.supersedes else "'kept'"
        return f"status IN ({statuses})"

    def _seen(self, sql: Steps, entry: Decided) -> str:
        """What later crawls see of this one."""
        seen = f"{sql.decisions([entry])} WHERE status = 'near' OR {self._is_met}"
        names, shards = list(_SEEN), self.ctx.lake.shards(entry.crawl)
        beside: dict[str, list[Blob]] = {}
        names += ["context"] * (self.settings.edition > 1)
        names += ["group_hash"] * bool(self.settings.group_by)
        if self.settings.ignores_boilerplate:
            names += place_columns("original_")
            beside["spans, whole"] = [shard.templates.file for shard in shards if shard.templates]
        further = further_measures(self.settings)
        if of_columns := [entry.name for entry in further if entry.columns(self.settings)]:
            features = ", ".join(f'"{name}" AS feature_{name}' for name in of_columns)
            beside[features] = [shard.features.file for shard in shards if shard.features]
        file = for_each_file([shard.path for shard in shards])
        return f"FROM (SELECT {', '.join(names)}, rank FROM {seen})" + "".join(
            f""" JOIN (SELECT {file} AS file, file_row_number AS row, {columns}
                       FROM {sql.stored(files)}) USING (file, row)"""
            for columns, files in beside.items()
        )

    def _add(self, sql: Steps, rows: str, entry: Decided) -> bool:
        kept = f"(FROM {rows} WHERE {self._is_met})"
        counts = dict(sql.run(f"SELECT file, count(*) FROM {kept} GROUP BY file").fetchall())
        if not self.can_hold(sum(counts.values()) * usual_keys(self.settings)):
            return False
        sql.run(f"INSERT INTO change SELECT DISTINCT hash_high, NULL FROM {rows}")
        if shards := [shard for shard in self.ctx.lake.shards(entry.crawl) if shard.path in counts]:
            sql.run(
                f"""INSERT INTO change SELECT DISTINCT NULL, key FROM (
                        SELECT {for_each_file([shard.path for shard in shards])} AS file, row, key
                        FROM {sql.stored([shard.keys.file for shard in shards])}
                    ) SEMI JOIN {kept} USING (file, row)"""
            )
        return True

    def reach_of(self, sql: Steps) -> Reach:
        hashes, keys = (
            Hashes.of(self.ctx, sql, f"SELECT {c} FROM changes") for c in ("hash", "key")
        )
        self._changed = hashes, keys

        def reach(old: Decided, crawl: Crawl) -> bool:
            if hashes.may_be_in(old.decision.files, "hash_high"):
                return True
            files = blobs([shard.keys for shard in self.ctx.lake.shards(crawl)])
            return keys.may_be_in(list(dict.fromkeys(files)), "key")

        return reach

    def narrow(self, old: Decided, crawl: Crawl, wanted: str) -> None:
        lake = self.ctx.lake
        if narrowing_of(lake, wanted):
            return
        if (docs := affected(self.ctx, old, crawl, *self._changed)) is not None:
            with lake.folder.staging() as staged:
                pq.write_table(pa.table({"doc": docs}), staged)
                due = lake.store(staged, "changes")
            narrow_down(lake, wanted, Narrowing(before=old.decision.parts, due=due))
