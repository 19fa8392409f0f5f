"""A takedown that lasts, and taking one back."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any, TypeAlias

from crawlsift.errors import CrawlsiftError, UsageError, first_few
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import State
from crawlsift.lake.rules import Key, Rule, by_key
from crawlsift.lake.takedown import is_unfinished, rules_of, takedown_warnings, with_rules
from crawlsift.operations.summary import finished, summary
from crawlsift.operations.takedowns.duplicates import come_back, spared_by, texts_and_clusters
from crawlsift.operations.takedowns.given import given_rules
from crawlsift.operations.takedowns.places import Places
from crawlsift.operations.takedowns.survey import Survey, survey
from crawlsift.pipeline.backlog import backlog_of
from crawlsift.pipeline.update import Work, bring_up_to_date
from crawlsift.runner.context import Context, Progress
from crawlsift.storage.folder import Location
from crawlsift.tools.status import settings_warnings

Rules: TypeAlias = dict[Key, Rule]

_MOST_TRIES = 3  # each after another writer has come between publishing and cleaning


def forget(
    lake: Location,
    *,
    ids: str | int | Iterable[str | int] | None = None,
    urls: str | Iterable[str] | None = None,
    hosts: str | Iterable[str] | None = None,
    from_files: Location | Iterable[Location] | None = None,
    with_duplicates: bool = False,
    undo: bool = False,
    dry_run: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    executor: str | None = None,
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Erase the rows with these ids, URLs or hosts from every crawl, past and future.

    `undo` takes the rules back, and restores the rows whose sources are still there. With none of
    the first four options, it changes nothing and gives the lake's `rules`.
    """
    started = time.perf_counter()
    opened = Lake.open(lake)
    ctx = Context(
        opened,
        threads=threads,
        memory=memory,
        executor=executor,
        workers=workers,
        slurm=slurm,
        progress=progress,
    )
    if undo and with_duplicates:
        raise UsageError("--undo takes a rule back with its duplicates. Drop --with-duplicates.")
    if all(each is None for each in (ids, urls, hosts, from_files)):
        if undo or with_duplicates:
            raise UsageError("Say which rule: give --id, --url, --host or --from.")
        state = opened.state()
        listed = _listed(rules_of(opened, state.takedown))
        return {"lake": opened.folder.url, **listed, "warnings": takedown_warnings(opened, state)}

    given = given_rules({"id": ids, "url": urls, "host": hosts}, from_files)
    with ctx.workers.kept_alive():
        return _change_rules(ctx, given, with_duplicates, undo, dry_run, started)


def _change_rules(
    ctx: Context, given: Rules, with_duplicates: bool, undo: bool, dry_run: bool, started: float
) -> dict[str, Any]:
    opened = ctx.lake
    if with_duplicates and not dry_run and not backlog_of(opened).is_published:
        _caught_up(ctx)  # for it is the decisions that tell the duplicates
    change = _Undoing(ctx, given) if undo else _Forgetting(ctx, given, with_duplicates)
    warnings = settings_warnings(opened) + change.warnings
    if dry_run:
        foreseen = {"lake": opened.folder.url, "failed": {}, "warnings": []}
        return finished(foreseen | change.foreseen() | _listed(change.rules.values()), warnings)

    opened.commit(change.committed)
    work = _caught_up(ctx)
    for _ in range(_MOST_TRIES):
        if not work.failed and is_unfinished(opened, opened.state()):
            _caught_up(ctx)
    state = opened.state()
    unfinished = takedown_warnings(opened, state)
    result = summary(ctx, work, started) | change.done(state)
    result |= _listed(rules_of(opened, state.takedown))
    result |= {"advice": [], "finished": not unfinished}
    return finished(result, warnings + change.later_warnings + unfinished)


def _caught_up(ctx: Context) -> Work:
    """An error that does not stop the erasing is only a warning."""
    try:
        return bring_up_to_date(ctx, [])
    except CrawlsiftError as error:
        if is_unfinished(ctx.lake, ctx.lake.state()):
            raise
        return Work(warnings=[f"The rules hold, but the lake is not up to date. {error}"])


def _rules_in(lake: Lake, state: State) -> Rules:
    return by_key(rules_of(lake, state.takedown))


def _listed(rules: Iterable[Rule]) -> dict[str, Any]:
    shown = "kind", "value", "with_duplicates"
    rows = sorted(map(attrgetter(*shown), rules))
    return {"rules": [dict(zip(shown, row, strict=True)) for row in rows]}


def _some(rules: list[Rule]) -> str:
    return first_few([f"{rule.kind} {rule.value}" for rule in rules])


class _Change(ABC):
    """Of the rules, worked out on the state that is the newest as it begins."""

    found: Survey

    def __init__(self, ctx: Context, given: Rules) -> None:
        self.ctx, self.given, self.state = ctx, given, ctx.lake.state()
        self.before = _rules_in(ctx.lake, self.state)
        self.warnings = ["No rule is given: the lists are empty."] * (not given)
        self.later_warnings: list[str] = []

    @abstractmethod
    def applied_to(self, rules: Rules) -> Rules: ...

    @abstractmethod
    def foreseen(self) -> dict[str, Any]: ...

    @abstractmethod
    def done(self, state: State) -> dict[str, Any]: ...

    @property
    def rules(self) -> Rules:
        return self.applied_to(self.before)

    def survey(self) -> None:
        rules, given = self.rules.values(), self.given.values()
        self.found = survey(self.ctx, self.state.by_name(), rules, given)

    def committed(self, state: State) -> State:
        """The crawls in which the survey found nothing to do get the new stamp with no job."""
        lake = self.ctx.lake
        is_as_surveyed = state.takedown == self.state.takedown
        before = self.before if is_as_surveyed else _rules_in(lake, state)
        after = with_rules(lake, state, self.applied_to(before).values())
        untouched = self.found.untouched if is_as_surveyed else {}
        held: dict[str, Any] = {"rules": after.rules, "unrestored": []}
        crawls = {
            name: crawl.model_copy(update=held) if untouched.get(name) == crawl else crawl
            for name, crawl in state.crawls.items()
        }
        return after.model_copy(update={"crawls": crawls})


class _Forgetting(_Change):
    def __init__(self, ctx: Context, given: Rules, with_duplicates: bool) -> None:
        super().__init__(ctx, given)
        places = Places(ctx.lake, self.state)
        self.given = {k: self.before.get(k) or places.resolved(rule) for k, rule in given.items()}
        self.survey()
        own, clusters = texts_and_clusters(ctx, self.state.published, self.found.hits)
        hit, numbers = set(self.found.hits["term"].unique().to_pylist()), self.found.numbers
        idle, is_wider = [], with_duplicates
        for key, rule in list(self.given.items()):
            if hit.isdisjoint(numbers[term] for term in rule.terms()):
                idle.append(rule)
            # The rows of a cluster that it covers are forgotten, and in no cluster any more.
            terms = [numbers[term] for term in rule.terms() if term[0] != "cluster"]
            texts = frozenset(text for term in terms for text in own.get(term, ()))
            if rule.kind == "id" and not rule.texts and len(texts) > 1 and len(self.warnings) < 5:
                self.warnings.append(
                    f"The id {rule.value} names {len(texts):,} different texts, and stands for "
                    "them all."
                )
            copies = frozenset(own.get(numbers[key], ()) if rule.kind == "url" else ())
            spared = frozenset(each for term in terms for each in clusters.get(term, ()))
            is_wider |= not copies <= rule.copies
            rule = rule.merged(Rule(rule.kind, rule.value, copies=copies, spared=spared))
            self.given[key] = rule.widened(texts) if with_duplicates else rule
        if idle:
            said = f"No row matches {_some(idle)}. The rule holds for later crawls."
            self.warnings.insert(0, said)
        if is_wider:
            self.survey()
        self._spared = spared_by(ctx, self.state.published, self.found.hits)

    def applied_to(self, rules: Rules) -> Rules:
        known = rules.keys() & self.given.keys()
        return rules | self.given | {key: rules[key].merged(self.given[key]) for key in known}

    def foreseen(self) -> dict[str, Any]:
        return {"would_forget": self.found.rows(), "duplicates": len(self._spared)}

    def done(self, state: State) -> dict[str, Any]:
        back = come_back(self.ctx, state.published, self._spared)
        return {"forgotten": self.found.rows(), "duplicates": len(self._spared), "came_back": back}


class _Undoing(_Change):
    def __init__(self, ctx: Context, given: Rules) -> None:
        super().__init__(ctx, given)
        if unknown := [rule for key, rule in given.items() if key not in self.before]:
            self.warnings.append(
                f"There is no rule for {_some(unknown)}. `forget LAKE` lists them."
            )
        self.survey()

    def applied_to(self, rules: Rules) -> Rules:
        return {key: rule for key, rule in rules.items() if key not in self.given}

    def foreseen(self) -> dict[str, Any]:
        return {"would_restore": dict(self.found.to_restore)}

    def done(self, state: State) -> dict[str, Any]:
        waiting = [crawl for crawl in state.by_name() if crawl.unrestored]
        left = survey(self.ctx, waiting, rules_of(self.ctx.lake, state.takedown), ()).to_restore
        self.later_warnings += [
            f"{name}: {rows:,} forgotten {'rows await' if rows > 1 else 'row awaits'} the source, "
            f"{state.crawls[name].source}. Once it is back, `crawlsift ingest LAKE` restores them."
            for name, rows in left.items()
        ]
        return {"restored": dict(self.found.to_restore - left), "unrestored": dict(left)}
