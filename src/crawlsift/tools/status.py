"""A lake's counts and pending work, without a look at its sources."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from crawlsift.errors import CrawlsiftError, DamageError, UsageError
from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.landed import landing_of, not_taken
from crawlsift.lake.records import FORMAT, Crawl, Decided, State
from crawlsift.lake.refusals import refused
from crawlsift.lake.results import Recipes
from crawlsift.lake.running import runs_at_work
from crawlsift.lake.takedown import pending_crawls, takedown_warnings
from crawlsift.pipeline.backlog import (
    Backlog,
    backlog_of,
    held_up_warning,
    holding_up,
    is_outdated,
    is_to_be_read,
    publishable,
)
from crawlsift.pipeline.failures import last_error
from crawlsift.pipeline.ingest.plan import outdated_warning
from crawlsift.pipeline.ingest.unread_rows import unread_warnings
from crawlsift.storage.folder import Location
from crawlsift.storage.opening import open_folder


def status(lake: Location) -> dict[str, Any]:
    """The published crawls with their counts, and what the next ingest still has to do.

    `pending` is None on a machine that lacks the lake's analyzer plug-in. It leaves out the
    deciding that only an `upgrade` of the lake's format calls for. `crawls` is in the order that
    was published, and `ranking` has all crawls in the order that the settings now give.
    `landed` has the crawls in the DAGs' landing folder that are neither in the lake nor `refused`.
    """
    opened = Lake.open(lake)
    state = opened.state()
    settings, pending, warnings = state.published.settings, None, settings_warnings(opened)
    warnings += takedown_warnings(opened, state)
    waiting: dict[str, str] = {}
    try:
        settings.text_options.check()
    except UsageError as error:
        warnings.append(f"Pending work cannot be told here. {error}")
    else:
        settings = opened.settings()
        now = backlog_of(opened, state, settings)
        pending = _pending(opened, now)
        if failing := holding_up(state, settings):
            warnings.append(held_up_warning(failing))
        for name, decision in [*now.undecided.items(), *now.untrimmed.items()]:
            if why := last_error(opened, decision):
                waiting[name] = why
                warnings.append(f"{name} waits, and so do the crawls after it. Its {why}")
        warnings += settings.warnings() + [
            outdated_warning(crawl.name, state.outdated[crawl.name].message)
            for crawl in publishable(state, settings)
            if is_outdated(state, crawl, settings)
        ]
    refusals = refused(opened, state)
    named = {row["crawl"] for row in refusals}
    landed = [name for name in _landed(opened, state, warnings) if name not in named]
    is_format_1 = any(entry.decision.is_format_1 for entry in state.published.crawls)
    return {
        "lake": opened.folder.url,
        "format": state.format,
        "upgrade": FORMAT if is_format_1 else None,
        "settings": settings.model_dump(mode="json"),
        "analyzer_version": state.published.analyzer_version or None,
        "crawls": [counts_of(entry) for entry in state.published.crawls],
        "ranking": settings.ranking(state.crawls),
        "pending": pending,
        "running": runs_at_work(opened),
        "waiting": waiting,
        "failed": {name: failure.message for name, failure in state.failures.items()},
        "refused": refusals,
        "landed": landed,
        "removed": state.removed,
        "warnings": warnings + unread_warnings(entry.crawl for entry in state.published.crawls),
    }


def _landed(lake: Lake, state: State, warnings: list[str]) -> list[str]:
    if not (landing := landing_of(lake)):
        return []
    try:
        if (folder := open_folder(landing.url)).is_remote or folder.exists():
            return not_taken(landing, state)
        why = "It is not there."
    except (CrawlsiftError, OSError) as error:
        why = str(error)
    warnings.append(f"Crawls may wait in {landing.url}, which this machine cannot list. {why}")
    return []


def _pending(lake: Lake, now: Backlog) -> dict[str, str]:
    """The first step that each crawl needs."""
    published = {entry.crawl.name: entry for entry in now.state.published.crawls}
    crawls = publishable(now.state, now.settings)
    pending = dict.fromkeys(published.keys() - {crawl.name for crawl in crawls}, "remove")
    pending |= {e.crawl.name: "publish" for e in now.decided if published.get(e.crawl.name) != e}
    undecided, untrimmed = _apart_from_upgrade(lake, now, crawls)
    pending |= dict.fromkeys(untrimmed, "trim")
    pending |= dict.fromkeys(undecided, "decide") | dict.fromkeys(now.unsigned, "sign")
    pending |= dict.fromkeys(_known_as_damaged(lake, crawls), "rebuild")
    pending |= {c.name: "read" for c in crawls if is_to_be_read(now.state, c, now.settings)}
    pending |= dict.fromkeys(pending_crawls(lake, now.state), "forget")
    return dict(sorted(pending.items()))


def _apart_from_upgrade(lake: Lake, now: Backlog, crawls: list[Crawl]) -> tuple[set[str], set[str]]:
    """The undecided and the untrimmed crawls, without those whose results of format 1 hold."""
    undecided, untrimmed, recipes = set(now.undecided), set(now.untrimmed), Recipes(now.settings)
    old = {e.decision.fingerprint: e for e in now.state.published.crawls if e.decision.is_format_1}
    for wanted in recipes.of_decisions(crawls, version=1) if old else ():
        if (entry := old.get(wanted)) and lake.is_sound(entry.decision):
            undecided.discard(entry.crawl.name)
            trim = entry.trim
            if trim and trim.fingerprint == recipes.of_trim(wanted) and lake.is_sound(trim):
                untrimmed.discard(entry.crawl.name)
    return undecided, untrimmed


def _known_as_damaged(lake: Lake, crawls: list[Crawl]) -> Iterator[str]:
    if any(lake.folder.walk(layout.DAMAGED)):
        is_sound = lake.inventory()
        for crawl in crawls:
            with suppress(DamageError):
                if all(map(is_sound, [crawl, *lake.shards(crawl)])):
                    continue
            yield crawl.name


def settings_warnings(lake: Lake) -> list[str]:
    if lake.has_settings_file() or not lake.exists():
        return []
    return [
        f"{lake.folder.url}/{layout.SETTINGS} was deleted, so the settings last published apply. "
        "`ingest` and `init` write them back."
    ]


def counts_of(entry: Decided) -> dict[str, Any]:
    crawl = entry.crawl
    return {
        "crawl": crawl.name,
        "documents": crawl.documents,
        **entry.decision.counts,
        **entry.decision.sizes,
        **(entry.trim.counts if entry.trim else {}),
        "source": crawl.source,
        "files": crawl.files,
        "compared": crawl.compared.model_dump(),
        "skipped_files": list(crawl.skipped),
    }


def ranking_rule(settings: Mapping[str, Any]) -> str:
    by_name = f"{'later' if settings['order'] == 'newest' else 'earlier'} names first"
    return ", then ".join([*settings["priority"], by_name])
