"""Which crawls are signed and have decisions that hold, and which are left out."""

from collections.abc import Mapping
from dataclasses import dataclass

from crawlsift.errors import first_few
from crawlsift.lake import refusals
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Crawl, Decided, Decision, Failure, Made, R, State, Trim
from crawlsift.lake.results import Recipes
from crawlsift.settings import Settings


@dataclass(frozen=True)
class Backlog:
    """How far the lake is from one clean run over its crawls under its settings."""

    state: State
    settings: Settings
    unsigned: list[str]
    """Crawls that an ingest has to read or sign again before anything can be decided."""
    decided: list[Decided]
    undecided: dict[str, str]
    """The fingerprint that each stale crawl's decisions are to have, in rank order."""
    untrimmed: dict[str, str]
    """Likewise for the cuts."""

    @property
    def is_pending(self) -> bool:
        return bool(self.unsigned or self.undecided or self.untrimmed)

    @property
    def is_published(self) -> bool:
        published = self.state.published
        if self.is_pending or published.crawls != self.decided:
            return False
        return bool(published.fingerprint) and published.settings == self.settings


def publishable(state: State, settings: Settings) -> list[Crawl]:
    """In rank order."""
    left_out = {name for name, failure in _failures(state, settings) if not failure.holds_up}
    return [state.crawls[name] for name in settings.ranking(state.crawls.keys() - left_out)]


def holding_up(state: State, settings: Settings) -> list[str]:
    """The crawls for which these settings cannot be published."""
    return [name for name, failure in _failures(state, settings) if failure.holds_up]


def held_up_warning(failing: list[str]) -> str:
    return (
        f"The new settings fail on {first_few(failing)}, so readers keep the last published state. "
        "Fix the cause, or change the settings back."
    )


def _failures(state: State, settings: Settings) -> list[tuple[str, Failure]]:
    stamps = Recipes(settings).stamps.items()
    return [(name, each) for name, each in state.failures.items() if each.made.items() <= stamps]


def is_read_as_set(crawl: Crawl, settings: Settings) -> bool:
    return Recipes(settings, crawl.overrides).is_read(crawl.made)


def is_outdated(state: State, crawl: Crawl, settings: Settings) -> bool:
    """Whether reading it under these settings has failed, so that its last version stands."""
    failure = state.outdated.get(crawl.name)
    recipes = Recipes(settings, crawl.overrides)
    return failure is not None and recipes.is_read(failure.made) and not recipes.is_read(crawl.made)


def is_to_be_read(state: State, crawl: Crawl, settings: Settings) -> bool:
    return not (is_read_as_set(crawl, settings) or is_outdated(state, crawl, settings))


def backlog_of(lake: Lake, state: State | None = None, settings: Settings | None = None) -> Backlog:
    state = state or lake.state()
    settings = settings or lake.settings()
    recipes = Recipes(settings)
    crawls = publishable(state, settings)
    decisions = {entry.decision.fingerprint: entry.decision for entry in state.published.crawls}
    trims = {entry.trim.fingerprint: entry.trim for entry in state.published.crawls if entry.trim}
    is_sound = lake.inventory()

    def stored(wanted: list[str], published: Mapping[str, R], kind: type[R]) -> dict[str, R]:
        known = {f: published[f] for f in wanted if f in published and is_sound(published[f])}
        return known | lake.recall_all((f for f in wanted if f not in known), kind)

    fingerprints = recipes.of_decisions(crawls)
    of_trims = list(map(recipes.of_trim, fingerprints))
    decisions = stored(fingerprints, decisions, Decision)
    trims = stored(list(filter(None, of_trims)), trims, Trim)
    decided, undecided, untrimmed = [], {}, {}
    for crawl, fingerprint, of_trim in zip(crawls, fingerprints, of_trims, strict=True):
        trim = None
        if of_trim and not (trim := trims.get(of_trim)):
            untrimmed[crawl.name] = of_trim
        if decision := decisions.get(fingerprint):
            decided.append(Decided(crawl=crawl, decision=decision, trim=trim))
        else:
            undecided[crawl.name] = fingerprint
    failing = holding_up(state, settings)
    unsigned = [
        crawl.name
        for crawl in crawls
        if (crawl.made != recipes.made and recipes.as_read_in(crawl.made) != crawl.made)
        or crawl.rules != state.rules
        or crawl.page_copies
        or crawl.name in failing
        # Stamps take a while to work out, so a crawl with no settings of its own shares them.
        or (
            (crawl.overrides or not recipes.is_read(crawl.made))
            and is_to_be_read(state, crawl, settings)
        )
    ]
    return Backlog(state, settings, unsigned, decided, undecided, untrimmed)


def leave_out(lake: Lake, made: Made, name: str, message: str, *, is_lost: bool = False) -> None:
    """For a crawl that fails under these stamps. Unless it `is_lost`, readers keep what they have.

    So if the settings are new, they wait; if its version is, the published one comes back; and
    only otherwise are the other crawls published without it.
    """

    def change(state: State) -> State:
        if name not in state.crawls:
            return state
        published = (entry.crawl for entry in state.published.crawls if entry.crawl.name == name)
        shown = None if is_lost else next(published, None)
        holds_up = bool(shown) and not (
            made.items() <= Recipes(state.published.settings).stamps.items()
        )
        if shown and not holds_up and _can_come_back(lake, state, shown):
            return state.model_copy(update={"crawls": state.crawls | {name: shown}})
        failure = Failure(message=message, made=made, holds_up=holds_up)
        return state.model_copy(update={"failures": state.failures | {name: failure}})

    state = lake.commit(change)
    if name in state.crawls and name not in state.failures:
        refusals.refuse(lake, name, state.crawls[name].source, message)


def _can_come_back(lake: Lake, state: State, shown: Crawl) -> bool:
    newest = state.crawls[shown.name]
    if (newest.content, newest.columns) == (shown.content, shown.columns):
        return False
    return shown.rules == state.rules and all(map(lake.inventory(), [shown, *lake.shards(shown)]))
