"""Publish: once no crawl is stale, show readers the new state in one swap."""

from typing import NamedTuple

from crawlsift.lake.cleanup import clean_up
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published, State, Summaries, fingerprint
from crawlsift.lake.views.script import repair_views_file
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.backlog import Backlog, backlog_of
from crawlsift.runner.context import Context


class Outcome(NamedTuple):
    published: Published
    changed: bool
    """Whether this call made the swap."""
    pending: bool
    """Whether crawls are still to be signed, decided or trimmed."""


def publish(ctx: Context) -> Outcome:
    lake = ctx.lake
    made: list[Published] = []
    now = backlog_of(lake)

    def change(state: State) -> State:
        nonlocal now
        now = backlog_of(lake, state)
        if not _is_due(ctx, now):
            return state
        made.append(_published(ctx, now))
        return state.model_copy(update={"published": made[-1]})

    with ctx.timed("publish"):
        state = now.state
        if _is_due(ctx, now):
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
        history = {
            name: file for name, file in published.summaries.tables.items() if name == "runs"
        }
        left: dict[str, object] = {"crawls": staying, "summaries": Summaries(tables=history)}
        left["fingerprint"] = fingerprint(published.fingerprint, len(staying))
        return state.model_copy(update={"published": published.model_copy(update=left)})

    state = lake.commit(change)
    repair_views_file(lake)
    lake.manifests.settle(state)
    clean_up(lake, state, state.published.settings.grace_hours, is_pending=True)


def _is_due(ctx: Context, now: Backlog) -> bool:
    summaries = now.state.published.summaries
    return not now.is_pending and not (now.is_published and ctx.lake.is_sound(summaries))


def _published(ctx: Context, now: Backlog) -> Published:
    summaries = Summaries()
    if not ctx.lake.is_scratch:
        from crawlsift.pipeline.publish.history import with_this_run
        from crawlsift.pipeline.publish.summarize import summarize

        summaries = summarize(ctx, now.settings, now.decided, now.state.published)
        if now.decided or now.state.published.crawls:
            tables = summaries.tables | {"runs": with_this_run(ctx, now)}
            summaries = summaries.model_copy(update={"tables": tables})
    contents = [(entry.crawl.content, entry.decision.fingerprint) for entry in now.decided]
    return Published(
        fingerprint=fingerprint(now.settings.stated(), contents),
        settings=now.settings,
        analyzer_version=str(now.settings.text_options.identity().get("analyzer_version", "")),
        crawls=now.decided,
        summaries=summaries,
    )
