"""Taking a crawl out of a lake."""

import time
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

from crawlsift.lake import refusals
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import State, require_crawl
from crawlsift.operations.summary import finished, summary
from crawlsift.pipeline.dry_run import plan_dry_run
from crawlsift.pipeline.update import bring_up_to_date
from crawlsift.runner.context import Context, Progress
from crawlsift.storage.folder import Location
from crawlsift.tools.status import settings_warnings


def remove(
    lake: Location,
    name: str,
    *,
    dry_run: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    executor: str | None = None,
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Take out a crawl, or all that a glob matches, and decide the later ones again."""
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
    state, settings = opened.state(), opened.settings()
    # After an interrupted removal the name is published still.
    published = (entry.crawl.name for entry in state.published.crawls)
    known = {*state.crawls, *published, *refusals.notes(opened)}
    names = [name] if name in known else sorted(each for each in known if fnmatchcase(each, name))
    require_crawl(next(iter(names), name), known)

    def without(state: State) -> State:
        return reduce(State.without, names, state)

    if dry_run:
        result = plan_dry_run(opened, without(state), [], settings)
    else:
        opened.commit(without)
        for each in names:
            refusals.lift(opened, each, skipped=())
        result = summary(ctx, bring_up_to_date(ctx, []), started)
    return finished({"removed": name, "removed_crawls": names} | result, settings_warnings(opened))
