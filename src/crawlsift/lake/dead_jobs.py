"""Which jobs may still be at work, and deleting the working files of those that are not.

Silence proves nothing: a task may wait in a queue for days, and a laptop may sleep. So a job ends
when its process is known to be gone, or when it is silent and another has done its work.
"""

import math
import re
import time
from collections.abc import Iterable
from typing import NamedTuple

from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.layout import HEX
from crawlsift.lake.workspace import Workspace
from crawlsift.storage.folder import STAGING_PREFIX, FileInfo
from crawlsift.storage.owners import owner_is_alive, owner_is_dead

_SILENT_SECONDS = 24 * 3600

_WORK = re.compile(rf"{layout.WORK}/({HEX})/(.+)")
# The second form is the empty notice of an earlier release's cleaner.
_LITTER = re.compile(
    rf"{re.escape(STAGING_PREFIX)}({HEX})(?:\.[^/]+)?|{layout.CLEANING}/({HEX})"
    rf"|{layout.RUNNING}/({HEX})\.json"
)


class Job(NamedTuple):
    id: str
    began: float
    files: list[FileInfo]

    @property
    def is_silent(self) -> bool:
        return all(map(_is_old, self.files))


def _is_old(file: FileInfo) -> bool:
    return time.time() - file.modified > _SILENT_SECONDS


def _workspaces(files: Iterable[FileInfo]) -> dict[str, dict[str, FileInfo]]:
    own: dict[str, dict[str, FileInfo]] = {}
    for file in files:
        if work := _WORK.fullmatch(file.path):
            own.setdefault(work[1], {})[work[2]] = file
    return own


def jobs_in(files: Iterable[FileInfo]) -> list[Job]:
    """The jobs that have not ended."""
    return [
        Job(job_id, own["job.json"].modified, list(own.values()))
        for job_id, own in _workspaces(files).items()
        if "job.json" in own
    ]


def drop_dead_work(lake: Lake, files: list[FileInfo]) -> list[FileInfo]:
    """Returns `files` without those of the jobs that it dropped."""
    live = {job.id: job.began for job in jobs_in(files) if not _is_over(lake, job)}
    dropped: set[str] = set()
    for job_id, own in _workspaces(files).items():
        work = Workspace(lake, job_id)
        # A listing is no snapshot, and may show a new job's later files without its first.
        if job_id not in live and ("job.json" in own or work.has_ended()):
            work.discard()
            dropped |= {file.path for file in own.values()}
    oldest = min(live.values(), default=math.inf)
    for file in files:
        if litter := _LITTER.fullmatch(file.path):
            owner = litter[1] or litter[2] or litter[3]
            is_of_no_job = _is_old(file) and file.modified < oldest
            if owner_is_dead(owner) or (is_of_no_job and not owner_is_alive(owner)):
                lake.folder.delete(file.path)
    return [file for file in files if file.path not in dropped]


def _is_over(lake: Lake, job: Job) -> bool:
    if owner_is_dead(job.id):
        return True
    return job.is_silent and not owner_is_alive(job.id) and Workspace(lake, job.id).is_overtaken()
