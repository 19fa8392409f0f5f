"""What a backfill's run does about the crawls of other ticks.

It takes the small crawls of the runs that wait. Loading the libraries takes ten times as long as
a small crawl does, and those runs then need none.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import TypeAlias

from croniter import croniter

from crawlsift.airflow import landing
from crawlsift.airflow.config import LakeConfig
from crawlsift.lake.lake import Lake
from crawlsift.lake.landed import not_taken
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
    day = timedelta(1)
    ticks = filter(None, (landing.tick_of(config, str(d)) for d in (days[0] - day, days[-1] + day)))
    lacking = not_taken(config.landing_folder, lake.state())
    return [
        name
        for tick in ticks
        for name in lacking
        if landing.belongs_to_tick(config, name, tick)
        and not (is_refused(lake, name) or unfinished([tick]))
    ]


def missed_by_a_shift(
    config: LakeConfig, lake: Lake, own: datetime, runs: Callable[[list[datetime]], int]
) -> list[str]:
    """For a run that has no crawl. If it ends its range, and a crawl waits just beyond the range's
    other end, the range was as a rule typed in another zone. `runs` counts those of some ticks."""
    if not config.schedule:
        return []
    lacking = not_taken(config.landing_folder, lake.state())
    ticks = {name: landing.tick_of(config, name) for name in lacking if not is_refused(lake, name)}
    sides = []
    for step in (croniter.get_prev, croniter.get_next):
        clock = croniter(config.schedule, own.astimezone(config.timezone))
        sides.append([step(clock, datetime).astimezone(UTC) for _ in range(_MOST_TICKS)])
    for side, other in (sides, sides[::-1]):
        at = next((at for at, tick in enumerate(side) if tick in ticks.values()), None)
        if at is None or runs([side[at], other[0]]):
            continue
        if not at or runs(side[:at]) == at:
            return [name for name, tick in ticks.items() if tick == side[at]]
    return []
