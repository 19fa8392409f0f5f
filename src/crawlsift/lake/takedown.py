"""The rules of `forget` in a lake, and how far they have been carried out.

A takedown has three steps, and any run that writes finishes what a stopped one has left:

    commit   the manifest names the new rules, with a new stamp; no job of another is admitted
    erase    each crawl of another stamp is held against the rules, and is unsigned until then
    sweep    cleaning deletes all that may still hold the text (`sweeping.py`), and notes the stamp
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter

from crawlsift.errors import CrawlsiftError, DamageError
from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Record, State, Takedown
from crawlsift.lake.rules import Cluster, Kind, Rule

_KINDS = ("rules", "rules_spare")


# Ends each stamp. Raise it when a release erases more than the last, so that lakes are gone through
# again. Format 2 had none.
_ERASURE = "-2"


class _StoredRule(Record):
    kind: Kind
    value: str
    with_duplicates: bool = False
    texts: list[str] = []
    copies: list[str] = []
    covered: list[str] = []
    spared: list[str] = []
    duplicates: list[str] = []
    """Format 2 had the hashes of the spared in each rule."""


class _Rules(Record):
    after: int
    """The manifest that they follow, so that no two changes have one file, or one stamp."""
    rules: list[_StoredRule]
    clusters: dict[str, list[str]] = {}


def rules_of(lake: Lake, takedown: Takedown | None) -> list[Rule]:
    return _parsed(_read(lake, takedown)) if takedown else []


@lru_cache(maxsize=1)
def _parsed(data: bytes) -> list[Rule]:
    stored = _Rules.model_validate_json(data)
    clusters = {name: Cluster(name, frozenset(texts)) for name, texts in stored.clusters.items()}
    return [
        Rule(
            rule.kind,
            rule.value,
            rule.with_duplicates,
            texts=frozenset(rule.texts),
            copies=frozenset(rule.copies),
            covered=frozenset(clusters[name] for name in rule.covered),
            spared=frozenset(
                [Cluster.of(rule.duplicates)]
                if rule.duplicates
                else (clusters[name] for name in rule.spared)
            ),
        )
        for rule in stored.rules
    ]


def _as_json(rules: list[Rule], after: int) -> str:
    clusters = {cluster for rule in rules for cluster in rule.covered | rule.spared}
    stored = [
        _StoredRule(
            kind=rule.kind,
            value=rule.value,
            with_duplicates=rule.with_duplicates,
            texts=sorted(rule.texts),
            copies=sorted(rule.copies),
            covered=sorted(cluster.checksum for cluster in rule.covered),
            spared=sorted(cluster.checksum for cluster in rule.spared),
        )
        for rule in rules
    ]
    texts = dict(sorted((cluster.checksum, sorted(cluster.texts)) for cluster in clusters))
    return _Rules(after=after, rules=stored, clusters=texts).model_dump_json(exclude_defaults=True)


def is_of_earlier_release(stamp: str) -> bool:
    return bool(stamp) and not stamp.endswith(_ERASURE)


def _read(lake: Lake, takedown: Takedown) -> bytes:
    for copy in takedown.copies:
        if data := lake.read_if_intact(copy):
            return data
    require_rules(lake.state(), takedown)  # or else they were merely superseded
    paths = " and ".join(f"{lake.folder.url}/{copy.path}" for copy in takedown.copies)
    raise CrawlsiftError(
        f"The rules of `forget` are lost: {paths} are missing or damaged. Restore either. Until "
        "then no source is read, since it could bring forgotten text back."
    )


def with_rules(lake: Lake, state: State, rules: Iterable[Rule]) -> State:
    """For a commit. It is `state` itself if that has these rules."""
    listed, takedown = sorted(rules, key=attrgetter("kind", "value")), None
    if listed == rules_of(lake, state.takedown) and not is_of_earlier_release(state.rules):
        return state
    if listed:
        text = _as_json(listed, state.number)
        copies = [lake.store_json(text, kind) for kind in _KINDS]
        takedown = Takedown(stamp=layout.checksum_of(copies[0].path) + _ERASURE, copies=copies)
    return state.model_copy(update={"takedown": takedown})


def require_rules(state: State, takedown: Takedown | None) -> None:
    if state.takedown != takedown:
        raise DamageError("The rules of `forget` changed during the run. Run again.")


def fix_rules(lake: Lake, takedown: Takedown) -> None:
    """One copy from the other."""
    for copy in takedown.copies:
        if not lake.is_sound(copy):
            with suppress(CrawlsiftError):  # which whatever needs the rules reports
                lake.folder.write(copy.path, _read(lake, takedown))


def unheld(state: State, rules: str) -> list[str]:
    """The crawls with a version, new or published, that has not been held against these rules."""
    return sorted({crawl.name for crawl in state.versions if crawl.rules != rules})


def is_unfinished(lake: Lake, state: State) -> bool:
    """Whether some file may still hold text that the rules cover."""
    try:
        return bool(state.rules) and lake.folder.read(layout.SWEPT) != state.rules.encode()
    except FileNotFoundError:
        return True


def pending_crawls(lake: Lake, state: State) -> list[str]:
    """Those that a change of the rules has yet to reach. What is left to sweep may be any one's."""
    return unheld(state, state.rules) or sorted(state.crawls) * is_unfinished(lake, state)


def takedown_warnings(lake: Lake, state: State) -> list[str]:
    if not is_unfinished(lake, state):
        return []
    if left_out := [name for name in unheld(state, state.rules) if name in state.failures]:
        way = f"Fix or remove what is left out: {', '.join(left_out)}."
    elif not unheld(state, state.rules) and (hindrance := _versions_hindrance(lake)):
        way = f"{hindrance} Then run `crawlsift ingest LAKE`."
    else:
        way = "`crawlsift ingest LAKE` finishes it, once any suspended run has gone on or ended."
    return [f"A takedown is unfinished, so files of the lake may still hold forgotten text. {way}"]


def _versions_hindrance(lake: Lake) -> str:
    with suppress(FileNotFoundError):
        return lake.folder.read(layout.UNSWEPT).decode(errors="replace")
    return ""
