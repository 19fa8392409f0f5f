"""The figures of one published state. Each is worked out when a template first asks for it."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

from crawlsift.errors import UsageError
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import STATUSES, Decided
from crawlsift.measures.registry import JACCARD, thresholds
from crawlsift.pipeline.decide.stages import DECIDE
from crawlsift.runner.context import Context
from crawlsift.runner.steps import steps
from crawlsift.storage.folder import Location
from crawlsift.tools.explain.explain import add_diffs
from crawlsift.tools.overlap.overlap import all_pairs, why_missing
from crawlsift.tools.status import counts_of, ranking_rule, status

Row: TypeAlias = dict[str, Any]

OUTCOMES = {
    "kept": "Kept",
    "exact_earlier": "Exact, of another crawl",
    "near_earlier": "Near, of another crawl",
    "exact_within": "Exact, within the crawl",
    "near_within": "Near, within the crawl",
    "empty": "Empty",
    "rejected": "Rejected",
}
_PHASES = dict.fromkeys(stage.timed_as for stage in DECIDE.stages)
STAGES = ("normalize", "boilerplate", "sign", "sketch", *_PHASES, "trim")
LISTED = 12
CLOSEST = 8
CONTEXT_WORDS = 10
IS_DROP = "status IN ('exact', 'near')"
WITNESS = "kept_crawl, kept_file, kept_row, kept_id, kept_url"


@lru_cache(maxsize=8)
def _answers(lake: str, published: str) -> dict[Any, Any]:
    """A published state never changes, so what was worked out for it holds for later visits."""
    return {}


class Snapshot:
    def __init__(self, location: Location) -> None:
        self.location = location
        self.lake = Lake.open(location)
        state = self.lake.state()
        while True:
            self.work = _work(location)
            state, before = self.lake.state(), state
            if state.number == before.number:  # else the pending work may be another state's
                break
        self.published = state.published
        self.settings = state.published.settings
        self.names = [entry.crawl.name for entry in state.published.crawls]
        self.newest = set(sorted(self.names)[-LISTED:])
        self.ranking_rule = ranking_rule(self.settings.model_dump())
        self.thresholds = thresholds(self.settings)
        self.has_bytes = all(entry.decision.bytes for entry in state.published.crawls)
        """A lake of format 1 has not counted them."""
        self._answers = _answers(self.lake.folder.url, state.published.model_dump_json())
        self._ctx = Context(self.lake)

    @cached_property
    def crawls(self) -> list[Row]:
        drops = self._remembered(
            f"""SELECT crawl, status || if(kept_crawl = crawl, '_within', '_earlier') AS decision,
                    count(*) AS n, sum(bytes)::BIGINT AS bytes
                FROM chosen WHERE {IS_DROP} GROUP BY ALL"""
        )
        split = {(row["crawl"], row["decision"]): row["n"] for row in drops}
        split |= {(row["crawl"], f"{row['decision']}_bytes"): row["bytes"] for row in drops}
        figures = [*OUTCOMES, *(f"{decision}_bytes" for decision in OUTCOMES)]
        return [
            {name: split.get((entry.crawl.name, name), 0) for name in figures} | _described(entry)
            for entry in self.published.crawls
        ]

    @cached_property
    def totals(self) -> Row:
        counts = {"documents", "dropped", "total_seconds", *STATUSES, *OUTCOMES}
        counts.update(["bytes", "kept_bytes", "dropped_bytes"] * self.has_bytes)
        counts.update(*(entry.trim.counts for entry in self.published.crawls[:1] if entry.trim))
        seconds = {stage: sum(row["seconds"][stage] for row in self.crawls) for stage in STAGES}
        return {name: sum(row[name] for row in self.crawls) for name in counts} | {
            "seconds": seconds
        }

    def crawl(self, name: str) -> Row:
        return self.crawls[self.names.index(name)]

    def overlap(self, key: str) -> Row:
        if ("overlap", key) not in self._answers:
            found = all_pairs(self.lake, self.published, key)
            pairs = {(row["crawl_a"], row["crawl_b"]): row for row in found["overlap"]}
            why = found["missing"] and why_missing(key, found["missing"])
            found["crawls"].sort()  # as `novelty` is, whatever their rank
            self._answers["overlap", key] = found | {"pairs": pairs, "why_missing": why}
        return dict(self._answers["overlap", key])

    def similarity(self, crawl: str | None = None) -> Row:
        """The near drops by Jaccard in hundredths of it, and whether promise 1 holds for them."""
        bins = self._remembered(
            f"""SELECT least(floor(jaccard * 100 + 1e-9), 99)::INT AS hundredth, count(*) AS drops,
                    min(jaccard) AS lowest, count(*) FILTER (NOT verified) AS unverified,
                    count(*) FILTER (jaccard < {self.settings.threshold!r}::DOUBLE) AS under
                FROM chosen WHERE status = 'near' AND measure = '{JACCARD}'
                GROUP BY ALL ORDER BY ALL""",
            crawl,
        )
        sums = {name: sum(row[name] for row in bins) for name in ("drops", "unverified", "under")}
        return {
            "bins": {row["hundredth"]: row["drops"] for row in bins},
            "lowest": bins[0]["lowest"] if bins else None,
            "others": [row for row in self.measures(crawl) if row["measure"] != JACCARD],
            **sums,
        }

    def measures(self, crawl: str | None = None) -> list[Row]:
        """For each that is on: its `threshold`, near `drops`, `lowest` score and those `under`."""
        found = self._remembered(
            f"""SELECT measure, count(*) AS drops, min(score) AS lowest,
                    count(*) FILTER (score < {self.threshold_sql}) AS under
                FROM chosen WHERE status = 'near' GROUP BY ALL""",
            crawl,
        )
        rows = {row["measure"]: row for row in found}
        return [
            {"measure": name, "threshold": least, "drops": 0, "lowest": None, "under": 0}
            | rows.get(name, {})
            for name, least in self.thresholds.items()
        ]

    @property
    def threshold_sql(self) -> str:
        """In SQL, that of a drop's measure."""
        cases = (f"WHEN '{name}' THEN {least!r}::DOUBLE" for name, least in self.thresholds.items())
        return f"CASE measure {' '.join(cases)} END"

    def clusters(self, crawl: str | None = None) -> list[Row]:
        """The kept documents that the most were dropped for, each seen in whichever crawls."""
        witness = "kept_crawl, kept_file, kept_row"
        return self._remembered(
            f"""WITH largest AS (
                    SELECT {WITNESS}, count(*) AS dropped FROM chosen WHERE {IS_DROP}
                    GROUP BY ALL ORDER BY dropped DESC, {witness} LIMIT {LISTED})
                SELECT kept_crawl AS crawl, kept_file AS file, kept_row AS row, kept_id AS id,
                    kept_url AS url, dropped, least(kept_crawl, min(seen)) AS first_seen,
                    greatest(kept_crawl, max(seen)) AS last_seen
                FROM largest JOIN (SELECT {witness}, crawl AS seen FROM whole) USING ({witness})
                GROUP BY {WITNESS}, dropped ORDER BY dropped DESC, 1, 2, 3""",
            crawl,
        )

    def losses(self, crawl: str | None = None) -> list[Row]:
        """The view `losses`, largest first. `size` is in bytes, or else in documents."""
        return self._remembered(
            f"""SELECT crawl, kept_crawl, count(*) AS documents, sum(bytes)::BIGINT AS bytes,
                    coalesce(sum(bytes), count(*))::BIGINT AS size
                FROM chosen WHERE {IS_DROP} GROUP BY crawl, kept_crawl ORDER BY size DESC, 1, 2""",
            crawl,
        )

    def hosts(self, crawl: str | None = None) -> list[Row]:
        """Those that lose most, down to some that lose nothing."""
        return self._remembered(
            f"""SELECT host, count(*) AS documents, count(*) FILTER ({IS_DROP}) AS dropped
                FROM chosen WHERE host IS NOT NULL GROUP BY host
                ORDER BY dropped DESC, host LIMIT {LISTED}""",
            crawl,
        )

    def boilerplate(self, crawl: str | None = None) -> list[Row]:
        """The lines that the most pages hold."""
        if ("boilerplate", crawl) not in self._answers:
            chosen = (e.crawl for e in self.published.crawls if crawl in (None, e.crawl.name))
            files = [s.templates.lines for c in chosen for s in self.lake.shards(c) if s.templates]
            with steps(self._ctx) as sql:
                commonest = sql.connection.sql(
                    f"""SELECT line, sum(pages)::BIGINT AS pages, count(*) AS crawls,
                            count(*) OVER () AS lines
                        FROM {sql.stored(files)} GROUP BY line ORDER BY 2 DESC, 1 LIMIT {LISTED}"""
                )
                self._answers["boilerplate", crawl] = commonest.to_arrow_table().to_pylist()
        return list(self._answers["boilerplate", crawl])

    def rejections(self, crawl: str) -> list[Row]:
        return self._remembered(
            f"""SELECT crawl, file, row, id, url, reason FROM chosen WHERE status = 'rejected'
                ORDER BY doc LIMIT {LISTED}""",
            crawl,
        )

    def closest(self, crawl: str | None = None) -> list[Row]:
        """The drops nearest their threshold, with their diffs: one a witness, and hosts in turn.

        A key is the same or it is not, so no drop by one is close.
        """
        drops = self._remembered(
            f"""WITH nearest AS (
                    SELECT *, abs(score - {self.threshold_sql}) AS margin
                    FROM chosen WHERE status = 'near' AND measure <> 'key'
                    QUALIFY 1 = row_number() OVER (
                        PARTITION BY kept_crawl, kept_file, kept_row ORDER BY margin, crawl, doc)
                ), mixed AS (
                    FROM nearest ORDER BY
                        row_number() OVER (PARTITION BY host ORDER BY margin, crawl, doc),
                        margin, crawl, doc
                    LIMIT {CLOSEST})
                SELECT crawl, file, row, id, url, status, measure, score, verified, {WITNESS}
                FROM mixed ORDER BY margin, crawl, doc""",
            crawl,
        )
        waiting = [drop for drop in drops if "diff" not in drop]
        add_diffs(self.lake, self.published, waiting, CONTEXT_WORDS)
        return drops

    def rows(self, select: str, crawl: str | None = None, values: Sequence[Any] = ()) -> list[Row]:
        """A query on `chosen`: the decisions of one crawl, or of all. `whole` has those of all."""
        entries = [e for e in self.published.crawls if crawl in (None, e.crawl.name)]
        if not entries:
            return []
        with steps(self._ctx) as sql:
            sql.view("chosen", f"FROM {sql.decisions(entries)}")
            if "FROM whole" in select:
                sql.view("whole", f"FROM {sql.decisions(self.published.crawls)}")
            return list(
                sql.connection.sql(select, params=list(values)).to_arrow_table().to_pylist()
            )

    def _remembered(self, select: str, crawl: str | None = None) -> list[Row]:
        if (select, crawl) not in self._answers:
            self._answers[select, crawl] = self.rows(select, crawl)
        return list(self._answers[select, crawl])


def _work(location: Location) -> Row:
    try:
        return status(location)
    except UsageError as error:  # a wrong crawlsift.toml takes nothing from what is published
        return {
            "pending": {},
            "failed": {},
            "refused": [],
            "landed": [],
            "settings": {},
            "warnings": [str(error)],
        }


def _described(entry: Decided) -> Row:
    seconds = Counter(entry.crawl.seconds) + Counter(entry.decision.seconds)
    if entry.trim:
        seconds.update({"trim": sum(entry.trim.seconds.values())})
    return counts_of(entry) | {
        "dropped": entry.decision.counts["exact"] + entry.decision.counts["near"],
        "dropped_bytes": sum(entry.decision.bytes.get(status, 0) for status in ("exact", "near")),
        "seconds": {stage: seconds[stage] for stage in STAGES},
        "total_seconds": sum(seconds[stage] for stage in STAGES),
        "comparisons": entry.decision.comparisons,
        "skipped": entry.crawl.skipped,
        "overrides": entry.crawl.overrides,
    }
