"""What cleaning does besides in a lake with rules of `forget`: nothing shelters forgotten text.

Superseded states lose their grace period until the takedown is finished. Jobs and receipts that
may hold the text go whenever they are met, since a task that was at work as the rules changed
may write once more at any time.
"""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from crawlsift.errors import AccessError, CrawlsiftError
from crawlsift.lake import layout
from crawlsift.lake.dead_jobs import Job
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Blob, State
from crawlsift.lake.takedown import fix_rules, is_unfinished, unheld
from crawlsift.lake.workspace import Workspace
from crawlsift.storage.folder import STAGING_PREFIX, FileInfo
from crawlsift.storage.owners import owner_is_alive

COPIES, INDEXES = (f"{layout.DATA}/{kind}/" for kind in ("documents", "index"))


class Sweep:
    """For a state that was read after the lake was listed, and so is no older than any job."""

    def __init__(self, lake: Lake, state: State) -> None:
        assert state.takedown
        self._lake, self._state, self._takedown = lake, state, state.takedown
        self.is_unfinished = is_unfinished(lake, state)
        self.is_last = False
        """Whether this cleaning can finish the takedown."""
        self._is_clean = cache(self._examined)
        fix_rules(lake, state.takedown)

    def end_outdated(self, jobs: Iterable[Job]) -> list[Job]:
        """Returns the others. Nothing that one of these makes could be admitted or published."""
        staying = []
        for job in jobs:
            if self._stamps_in(job) <= {self._state.rules}:
                staying.append(job)
            else:
                Workspace(self._lake, job.id).discard()
        return staying

    def _stamps_in(self, job: Job) -> set[str]:
        """Of the job, if it brings in a crawl, and of every version of a crawl that it reads."""
        stamps = set()
        is_erased = all(crawl.rules == self._state.rules for crawl in self._state.crawls.values())

        def note(fields: dict[str, Any]) -> dict[str, Any]:
            if "shard_list" in fields:
                stamps.add(fields.get("rules", ""))
            elif "batches" in fields and "_aim" in fields:
                stamps.add((fields.get("takedown") or {}).get("stamp", ""))
            elif fields.get("must_erase") and is_erased:
                stamps.add("")  # another job has done that, and this one has the old copy
            return fields

        try:
            json.loads(self._lake.folder.read(f"{layout.WORK}/{job.id}/job.json"), object_hook=note)
        except (FileNotFoundError, ValueError):
            return {""}
        return stamps

    def is_outdated(self, named: Collection[str], unused: Collection[str]) -> bool:
        """Of a receipt that names these files. A copy that no rule touches is work worth keeping.

        Other files do not tell which rows they came from.
        """
        own = [path for path in named if path in unused]
        if any(path.startswith(COPIES) for path in own):
            return not all(self._is_clean(path) for path in named if path.startswith(INDEXES))
        return self.is_last or any(map(layout.may_quote_rows, own))

    def _examined(self, index: str) -> bool:
        from crawlsift.lake.coverage import coverage_of  # which loads Arrow

        with suppress(CrawlsiftError):
            coverage = coverage_of(self._lake, self._takedown)
            # One with forgotten rows may be an earlier release's, which left their JSON keys.
            examined = coverage.examine(self._lake, Blob(path=index, size=0))
            return not any(rows.covered.any() or rows.forgotten.any() for rows in examined)
        return False

    def opened_from(self, number: int) -> None:
        """Readers keep the states from this one on."""
        state = self._lake.manifests.at(number) if self.is_unfinished else None
        rules = self._state.rules
        self.is_last = bool(state and state.rules == rules and not unheld(state, rules))

    def finish(self) -> None:
        """Call it once the garbage is deleted. What a process has staged is in no job's folder."""
        folder, rules = self._lake.folder, self._takedown.copies[0]
        if not (self.is_last and (stored := folder.info(rules.path))):
            return
        staged = [name for name in folder.names("") if name.startswith(STAGING_PREFIX)]
        earlier = [f for f in map(folder.info, staged) if f and f.modified <= stored.modified]
        for file in earlier:
            if not _is_of_a_live_process(file):
                folder.delete(file.path)
        if any(map(_is_of_a_live_process, earlier)):
            return
        try:
            folder.delete_old_versions(layout.is_ours)
        except AccessError as error:
            folder.write(layout.UNSWEPT, str(error).encode())
            return
        folder.delete(layout.UNSWEPT)
        folder.write(layout.SWEPT, self._state.rules.encode())


def _is_of_a_live_process(file: FileInfo) -> bool:
    """Which would fail if the file were taken from it, and deletes it as it goes on."""
    with suppress(ValueError):  # a name that is not of our making
        return owner_is_alive(file.path.removeprefix(STAGING_PREFIX))
    return False
