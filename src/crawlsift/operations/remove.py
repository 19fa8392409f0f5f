"""Taking a crawl out of a lake."""

import time
from collections.abc import Mapping
from typing import Any

from crawlsift.lake import refusals
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import require_crawl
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
    """Take a crawl out and decide the later ones again. Its source is left alone."""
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
    require_crawl(name, {*state.crawls, *published, *refusals.notes(opened)})
    if dry_run:
        result = plan_dry_run(opened, state.without(name), [], settings)
    else:
        opened.commit(lambda state: state.without(name))
        refusals.lift(opened, name, skipped=())
        result = summary(ctx, bring_up_to_date(ctx, []), started)
    return finished({"removed": name} | result, settings_warnings(opened))
