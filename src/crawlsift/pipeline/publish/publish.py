"""Publish: once no crawl is stale, show readers the new state in one swap."""

from typing import NamedTuple

from crawlsift.lake.cleanup import clean_up
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published, State, Summaries, fingerprint
from crawlsift.lake.views.script import repair_views_file
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.standing import Standing, standing
from crawlsift.runner.run import Run


class Outcome(NamedTuple):
    published: Published
    changed: bool
    """Whether this call made the swap."""
    pending: bool
    """Whether crawls are still to be signed, decided or trimmed."""


def publish(run: Run) -> Outcome:
    lake = run.lake
    made: list[Published] = []
    now = standing(lake)

    def change(state: State) -> State:
        nonlocal now
        now = standing(lake, state)
        if not _is_due(run, now):
            return state
        made.append(_published(run, now))
        return state.model_copy(update={"published": made[-1]})

    with run.timed("publish"):
        state = now.state
        if _is_due(run, now):
            needed = Published(crawls=now.decided, summaries=state.published.summaries)
            with Workspace.held(lake, needed):  # or a cleaner could take the new files
                state = lake.commit(change)
        if not lake.is_scratch:
            repair_views_file(lake)
            lake.manifests.settle(state)
            clean_up(lake, state, now.settings.grace_hours, is_pending=now.is_pending)
    return Outcome(state.published, state.published in made, now.is_pending)


def withdraw_unerased(lake: Lake) -> None:
    """Unpublish the crawls that may hold forgotten rows, and those that were decided after them."""

    def change(state: State) -> State:
        published, staying = state.published, []
        for entry in published.crawls:
            newest = state.crawls.get(entry.crawl.name)
            is_same = newest and newest.shard_list == entry.crawl.shard_list
            if not (newest and is_same and newest.rules == state.rules):
                break
            staying.append(entry.model_copy(update={"crawl": newest}))
        if staying == published.crawls:
            return state
        left: dict[str, object] = {"crawls": staying, "summaries": Summaries()}
        left["fingerprint"] = fingerprint(published.fingerprint, len(staying))
        return state.model_copy(update={"published": published.model_copy(update=left)})

    state = lake.commit(change)
    repair_views_file(lake)
    lake.manifests.settle(state)
    clean_up(lake, state, state.published.settings.grace_hours, is_pending=True)


def _is_due(run: Run, now: Standing) -> bool:
    summaries = now.state.published.summaries
    return not now.is_pending and not (now.is_published and run.lake.is_sound(summaries))


def _published(run: Run, now: Standing) -> Published:
    summaries = Summaries()
    if not run.lake.is_scratch:
        from crawlsift.pipeline.publish.summarize import summarize

        summaries = summarize(run, now.settings, now.decided, now.state.published)
    contents = [(entry.crawl.content, entry.decision.fingerprint) for entry in now.decided]
    return Published(
        fingerprint=fingerprint(now.settings.stated(), contents),
        settings=now.settings,
        analyzer_version=str(now.settings.features.identity().get("analyzer_version", "")),
        crawls=now.decided,
        summaries=summaries,
    )
