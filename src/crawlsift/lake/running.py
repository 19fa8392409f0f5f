"""Notes of the runs that are at work, for `status` on any machine. They decide nothing."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Record
from crawlsift.storage.owners import owner_is_dead

_SILENT_SECONDS = 120  # many heartbeats, and more than two clocks usually differ


class Running(Record):
    host: str
    executor: str
    started: float
    activity: str
    stage: str
    done: float
    """The share of that activity."""


def runs_at_work(lake: Lake) -> list[dict[str, Any]]:
    found = []
    for file in lake.folder.walk(layout.RUNNING):
        is_silent = time.time() - file.modified > _SILENT_SECONDS
        with suppress(FileNotFoundError, ValueError):  # it has just ended
            if not (is_silent or owner_is_dead(layout.checksum_of(file.path))):
                found.append(Running.model_validate_json(lake.folder.read(file.path)))
    return [
        run.model_dump()
        | {"started": datetime.fromtimestamp(run.started, UTC).isoformat("T", "seconds")}
        for run in sorted(found, key=lambda run: run.started)
    ]
