"""The table of stored results: what each kind is made from, and so when it is stale.

Planning, dry runs, cleaning and `check` all read this table. A result is stale when its
fingerprint would now differ. Fingerprints rest on the rows that were stored, never on how they
were read, and a setting that was added since format 1 counts only away from its default.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any, Literal, NamedTuple

from crawlsift.errors import CrawlsiftError
from crawlsift.formats.dataset import Dataset
from crawlsift.formats.listing import reader_of
from crawlsift.formats.options import ReadOptions
from crawlsift.lake.records import Crawl, Documents, Made, Record, fingerprint
from crawlsift.measures.registry import MEASURES, columns_compared, further_measures
from crawlsift.settings import FIRST_SETTINGS, Settings, sort_terms
from crawlsift.text.options import TextOptions

Condition = Callable[[Settings], bool]


class Result(NamedTuple):
    name: str
    """The field that holds it, in the record of a shard, a crawl or a decided crawl."""
    per: Literal["shard", "crawl", "decided"]
    """What there is one for. That of a decided crawl depends on the crawls before it, too."""
    step: str
    """What its making is called in a manifest."""
    inputs: tuple[str, ...]
    settings: tuple[str, ...]
    version: int = 1
    """Raise it when a release makes something else from the same inputs and settings."""
    version_if: Mapping[int, Condition] = {}
    """Or add one here, where that is so only under some settings."""
    is_on: Condition = lambda settings: True
    inputs_if: Mapping[str, Condition] = {}
    of_whole_crawl: bool = False
    """Whether a shard's result depends on the crawl's other shards."""
    in_effect: Callable[[Settings], Any] | None = None
    """What its settings of format 1 come to, where that is not just their values."""


def _names(options: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(options))


# Inputs come before what is made from them.
_TABLE = (
    Result("documents", "shard", "reading", (), _names(ReadOptions)),
    Result(
        "templates",
        "shard",
        "marking",
        ("documents",),
        (),
        is_on=lambda settings: settings.finds_boilerplate,
        of_whole_crawl=True,
    ),
    Result(
        "signatures",
        "shard",
        "signing",
        ("documents",),
        (*_names(TextOptions), "boilerplate"),
        version_if={2: lambda settings: settings.ignores_boilerplate},
        inputs_if={"templates": lambda settings: settings.ignores_boilerplate},
        in_effect=lambda settings: settings.text_options.identity(),
    ),
    Result(
        "features",
        "shard",
        "measuring",
        ("documents", "signatures"),
        (*(name for entry in MEASURES for name in entry.settings), "edition"),
        is_on=lambda settings: bool(further_measures(settings)),
        in_effect=lambda settings: {e.name: e.version for e in further_measures(settings)},
    ),
    Result(
        "keys",
        "shard",
        "banding",
        ("signatures",),
        ("threshold", "bands", "rows", "cosine", "group_by"),
        inputs_if={"features": lambda settings: bool(further_measures(settings))},
        in_effect=lambda settings: settings.banding,
    ),
    Result(
        "sketches",
        "crawl",
        "sketching",
        ("documents", "signatures"),
        ("sketch_size",),
        in_effect=lambda settings: settings.sketch_size,
    ),
    Result(
        "decision",
        "decided",
        "deciding",
        ("documents", "signatures", "keys"),
        ("threshold", "verify", "keep", "scope", "keep_distinct", "edition"),
        version=3,
    ),
    Result(
        "trim",
        "decided",
        "trimming",
        ("documents", "decision"),
        ("trim", "trim_min_bytes", "trim_min_tokens"),
        is_on=lambda settings: settings.trim != "none",
        inputs_if={"templates": lambda settings: settings.trim == "boilerplate"},
        version=2,
    ),
)
RESULTS = {result.name: result for result in _TABLE}
DOCUMENTS, DECISION = RESULTS["documents"], RESULTS["decision"]


def made_from(name: str) -> list[Result]:
    """The results whose making may read this one, or one that was made from it."""
    reached = {name}
    for result in _TABLE:
        if reached.intersection([*result.inputs, *result.inputs_if]):
            reached.add(result.name)
    return [result for result in _TABLE if result.name in reached - {name}]


def held_by(record: Record, per: str) -> Iterator[tuple[Result, Any]]:
    """The results that a shard, a crawl or a decided crawl has."""
    for result in _TABLE:
        if result.per == per and (held := getattr(record, result.name)) is not None:
            yield result, held


def of_content(documents: Sequence[Documents]) -> str:
    return fingerprint("content", [each.identity for each in documents])


def of_columns(documents: Sequence[Documents]) -> str:
    """Covers every column of the lake's copies. Empty while all are as format 1 first had them."""
    files = [each.file.identity for each in documents if each.content]
    return fingerprint("columns", files) if files else ""


def of_evaluation(dataset: Dataset) -> str:
    return fingerprint("evaluation", dataset.ranks) if dataset.ranks else ""


def of_version(crawl: Crawl) -> str:
    return fingerprint("version", crawl.model_dump(mode="json", exclude={"seconds"}))


class Recipes:
    """The fingerprints that results are to have under some settings, and a crawl's own."""

    def __init__(self, settings: Settings, overrides: Mapping[str, Any] | None = None) -> None:
        self.settings = settings.changed(overrides) if overrides else settings
        self.on = [result for result in _TABLE if result.is_on(self.settings)]
        self.of_a_shard = [r for r in self.on if r.per == "shard" and r is not DOCUMENTS]
        """What is made from a shard's copy."""

    @cached_property
    def options(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self.settings, name) for name in DOCUMENTS.settings})

    @cached_property
    def stamps(self) -> Made:
        """For each step, a fingerprint of its settings and those of the steps that it follows."""
        stamps: Made = {}
        for result in self.on:
            # How the rows were read does not matter to what is made from them.
            before = [stamps[each.step] for each in self._inputs(result) if each is not DOCUMENTS]
            first = self.settings.stated(FIRST_SETTINGS.intersection(result.settings))
            values = result.in_effect(self.settings) if result.in_effect else first
            stamps[result.step] = fingerprint(result.step, *before, values, *self._added(result))
        return stamps

    @cached_property
    def made(self) -> Made:
        """The stamps of the steps of an ingest job."""
        return {r.step: self.stamps[r.step] for r in self.on if r.per != "decided"}

    def _inputs(self, result: Result) -> list[Result]:
        extra = [name for name, holds in result.inputs_if.items() if holds(self.settings)]
        return [RESULTS[name] for name in (*result.inputs, *extra)]

    def _added(self, result: Result) -> list[Any]:
        """Nothing, until a setting or a version departs from what format 1 first had."""
        added = self.settings.stated(set(result.settings) - FIRST_SETTINGS)
        if result is DOCUMENTS and self.options.record_fields:
            added["record_fields"] = self.options.record_fields
        later = (version for version, holds in result.version_if.items() if holds(self.settings))
        version = max([result.version, *later])
        return [added, version] if added or version > 1 else []

    @cached_property
    def _added_to_reading(self) -> list[Any]:
        return self._added(DOCUMENTS)

    def is_read(self, made: Made) -> bool:
        return made[DOCUMENTS.step] == self.made[DOCUMENTS.step]

    def as_read_in(self, made: Made) -> Made:
        """The stamps of a crawl that is not read again, but is otherwise up to date."""
        return self.made | {DOCUMENTS.step: made[DOCUMENTS.step]}

    def require_as_planned(self, made: Made) -> None:
        """A task refuses to make, under a planned fingerprint, what that does not stand for."""
        if self.as_read_in(made) != made:
            analyzer = self.settings.text_options.identity().get("analyzer_version")
            has = f"the analyzer of {analyzer}" if analyzer else "its release of crawlsift"
            raise CrawlsiftError(
                f"This machine has {has}, and the job was planned with another version. "
                "Install the same versions on every worker, and run again."
            )

    def needs_whole_crawl(self, result: Result) -> bool:
        return result.of_whole_crawl or any(map(self.needs_whole_crawl, self._inputs(result)))

    def of_documents(self, path: str, digest: str) -> str:
        """What to read and how. Two such recipes may turn out to give the same rows."""
        options, reader = self.options, reader_of(path, self.options)
        columns = options.text_columns, options.id_column, options.url_column
        added = [*self._added_to_reading, *([reader] if reader else [])]
        return fingerprint("documents", path, digest, columns, options.max_document_bytes, *added)

    def of_shard(self, result: Result, documents: Documents, content: str | None) -> str:
        """`content` is the whole crawl's, which need be known only if the result depends on it."""
        crawl = [content] if self.needs_whole_crawl(result) else []
        columns = [documents.file.identity] if result.name in self._made_of_columns else []
        stamp = self.stamps[result.step]
        name = "traits" if result.name == "features" else result.name  # as format 2 has it
        return fingerprint(name, documents.identity, stamp, *crawl, *columns)

    @cached_property
    def _made_of_columns(self) -> set[str]:
        """The results that rest on the source's other columns too."""
        names = {"features", *(result.name for result in made_from("features"))}
        return (
            names
            if columns_compared(self.settings)
            else {"keys"}
            if self.settings.group_by
            else set()
        )

    def of_decisions(self, crawls: Sequence[Crawl], version: int = DECISION.version) -> list[str]:
        """One for each crawl, in rank order. Each covers the crawls that it is compared with."""
        settings = self.settings
        rule = settings.threshold, settings.verify, settings.keep
        added = self._added(DECISION._replace(version=version))
        # 0.1.0 missed copies in crowds where a measure compares columns.
        fixes = ["crowded copies"] * bool(self._made_of_columns)
        fixes += ["latest first"] * settings.latest_first
        fixes += ["across"] * (settings.scope == "across")
        policy = version, self.stamps["banding"], *rule, *added, *fixes
        reads_columns = sort_terms(settings.keep) or self._made_of_columns
        chain: list[str] = []
        for crawl in crawls:
            past = chain[-1:] if settings.compares_crawls else []
            columns = [crawl.columns] if reads_columns and crawl.columns else []
            columns += [crawl.evaluation] if settings.sorts_rows and crawl.evaluation else []
            chain.append(fingerprint("decision", policy, crawl.name, crawl.content, past, *columns))
        return chain

    def of_trim(self, decision: str) -> str | None:
        """For a crawl whose decisions have this fingerprint; None if nothing is trimmed."""
        settings, result = self.settings, RESULTS["trim"]
        if not result.is_on(settings):
            return None
        rules = {
            "boilerplate": self.stamps.get("marking"),
            "lines": (settings.trim_min_bytes, settings.scope),
            "passages": (settings.trim_min_tokens, settings.scope),
        }
        return fingerprint("trim", result.version, settings.trim, rules[settings.trim], decision)
