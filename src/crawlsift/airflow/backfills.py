"""What a backfill's run does about the crawls of other ticks.

It takes the small crawls of the runs that wait. Loading the libraries takes ten times as long as
a small crawl does, and those runs then need none.
"""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import takewhile
from typing import TypeAlias

from crawlsift.airflow import landing
from crawlsift.airflow.config import LakeConfig
from crawlsift.lake.lake import Lake
from crawlsift.lake.refusals import is_refused
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.storage.opening import open_folder

Unfinished: TypeAlias = Callable[[list[datetime]], int]
"""Counts the runs of these ticks that are queued or running."""

_MOST_TICKS = 100  # on each side, and in one request to Airflow


def requests_ahead(
    config: LakeConfig, lake: Lake, own: datetime, room: int, unfinished: Unfinished
) -> Iterator[Request]:
    """New, finished crawls of `room` bytes in all, the nearest first on either side."""
    state, format = lake.state(), lake.settings().format
    names = (name for name in open_folder(config.landing).subfolders() if name not in state.crawls)
    new = sorted({tick for name in names if (tick := landing.tick_of(config, name))})
    later = [tick for tick in new if tick > own][:_MOST_TICKS]
    earlier = [tick for tick in reversed(new) if tick < own][:_MOST_TICKS]
    for side in filter(None, (later, earlier)):
        all_wait = unfinished(side) == len(side)
        for tick in side if all_wait else takewhile(lambda tick: unfinished([tick]), side):
            selection = landing.select(config, state, backfill_tick=tick, format=format)
            for request in selection.requests:
                room -= sum(file.size for file in open_folder(request.source).walk())
                if room < 0:
                    return
                yield request


def left_beside(config: LakeConfig, lake: Lake, own: datetime, unfinished: Unfinished) -> list[str]:
    """The crawls of the ticks before and after this one that the lake lacks, and no run is for.

    A range that was typed in another zone is off by one tick, and so leaves these.
    """
    if not (days := landing.days_of(config, own)):
        return []
    state, day = lake.state(), timedelta(1)
    ticks = filter(None, (landing.tick_of(config, str(d)) for d in (days[0] - day, days[-1] + day)))
    lacking = {*open_folder(config.landing).subfolders()} - {*state.crawls, *state.removed}
    return [
        name
        for tick in ticks
        for name in sorted(lacking)
        if landing.belongs_to_tick(config, name, tick)
        and not (name.startswith((".", "_")) or is_refused(lake, name) or unfinished([tick]))
    ]
