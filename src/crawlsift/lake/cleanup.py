"""Deleting what no reader and no writer can still need. Only names of our own making match.

That no manifest ever names a deleted file rests on `claims.py` alone. The times that are compared
here give readers their grace period, and save jobs from doing anything twice.
"""

import math
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from crawlsift.errors import DamageError
from crawlsift.lake import layout
from crawlsift.lake.claims import claims
from crawlsift.lake.dead_jobs import Job, drop_dead_work, jobs_in
from crawlsift.lake.lake import Lake
from crawlsift.lake.layout import HEX
from crawlsift.lake.manifests import ManifestError
from crawlsift.lake.records import State
from crawlsift.lake.results import held_by
from crawlsift.lake.superseded import Superseded, note, superseded
from crawlsift.lake.sweeping import Sweep
from crawlsift.storage.folder import FileInfo

_BLOB = re.compile(rf"{layout.DATA}/[a-z_]+/{HEX}(?:\.[0-9]+)?\.[a-z]+")
_RECEIPT = re.compile(rf"{layout.RECEIPTS}/({HEX})\.json")
_MARK = re.compile(rf"{layout.DAMAGED}/{HEX}")


@dataclass
class _Garbage:
    notes: list[str] = field(default_factory=list)
    """Manifests, receipts, claims and marks. A late deletion of one takes nothing from a state."""
    stored: set[str] = field(default_factory=set)
    spared: Superseded | None = None
    """What stays for readers, if anything does."""
    sweep: Sweep | None = None


def clean_up(lake: Lake, state: State, grace_hours: float, *, is_pending: bool) -> None:
    """`is_pending` says whether `state` has work left, for which receipts are kept."""
    # Where a manifest or shard list cannot be read, any file may be one that it names.
    with suppress(FileNotFoundError, DamageError, ManifestError):
        lake.notices.lift_dead()
        files = drop_dead_work(lake, list(lake.folder.walk()))
        survey = _Survey(
            lake, time.time() - grace_hours * 3600, None if is_pending else state.number
        )
        garbage = survey.garbage(files)
        for path in garbage.notes:  # first, which makes room for the notice on a full disk
            lake.folder.delete(path)
        if garbage.stored:
            with lake.notices.given(garbage.stored) as under_way:
                for path in sorted(survey.still_unused(garbage.stored)):
                    under_way.add(path)
                    if lake.folder.delete_once(path):
                        under_way.remove(path)
        if garbage.spared:
            note(lake, garbage.spared)
        if garbage.sweep:
            garbage.sweep.finish()


def strays(lake: Lake) -> list[FileInfo]:
    """The stored files that no manifest, receipt, claim or job names."""
    files = list(lake.folder.walk())
    unused = _Survey(lake, -math.inf, None).garbage(files, may_write=False).stored
    return sorted(file for file in files if file.path in unused)


class _Survey:
    def __init__(self, lake: Lake, expiry: float, finished: int | None) -> None:
        self._lake = lake
        self._expiry = expiry
        self._finished = finished
        """The number of the state that is known to have no work left."""
        self._committed: set[str] = set()
        """Files that some manifest has named, though it may be deleted by now."""

    def still_unused(self, paths: set[str]) -> set[str]:
        """Ask once they are under notice."""
        return paths & self.garbage(self._lake.folder.walk()).stored

    def garbage(self, listing: Iterable[FileInfo], may_write: bool = True) -> _Garbage:
        lake, listed = self._lake, list(listing)
        files = {file.path: file.modified for file in listed}
        claimed = claims(lake.folder)
        state = lake.state()  # after the claims, since each is lifted after its commit
        sweep = Sweep(lake, state) if state.takedown and may_write else None
        jobs = sweep.end_outdated(jobs_in(listed)) if sweep else jobs_in(listed)
        # What was made since a job began may be that job's, though nothing names it yet.
        horizon = min((job.began for job in jobs if not job.is_silent), default=math.inf)

        numbers = {path: n for path in files if (n := layout.manifest_number(path))}
        # Readers could open earlier states until this one was settled.
        spares = (n for path, n in numbers.items() if path == layout.spare(n))
        expiry = math.inf if sweep and sweep.is_unfinished else self._expiry
        settled = (n for n in spares if files[layout.spare(n)] <= expiry)
        oldest_open = min(max(settled, default=0), state.number)
        garbage = _Garbage(sorted(path for path, n in numbers.items() if n < oldest_open))
        if sweep:
            sweep.opened_from(oldest_open)
            garbage.sweep = sweep
        elif layout.SWEPT in files:
            garbage.notes.append(layout.SWEPT)

        stored = set(filter(_BLOB.fullmatch, files))
        unnamed = stored - lake.files_of(state)
        unused = set(unnamed)
        for path, number, paths in claimed:
            if number <= state.number:
                garbage.notes.append(path)
            else:
                unused -= paths
        results = _results_in(lake, state) if state.number == self._finished else None
        for path, modified in files.items():
            if receipt := _RECEIPT.fullmatch(path):
                is_old = modified <= self._expiry and modified < horizon
                if results is not None and (receipt[1] in results or is_old):
                    garbage.notes.append(path)
                elif unused or (sweep and sweep.is_last):
                    named = self._named_in(path)
                    if sweep and sweep.is_outdated(named, unnamed):
                        garbage.notes.append(path)
                    else:
                        unused -= named
        if unused:
            there = lake.manifests.numbers()
            earlier = superseded(lake, state, there, oldest_open)
            self._committed |= earlier.last_named.keys()
            is_open = {path for path, n in earlier.last_named.items() if n >= oldest_open}
            garbage.spared = earlier if is_open else None
            young = {path for path in unused if files[path] >= horizon}
            if sweep and sweep.is_last:  # a job that has been ended may have made them
                young = {path for path in young if not layout.may_quote_rows(path)}
            garbage.stored = unused - is_open - (young - self._committed)
            for number in (n for n in there if n > state.number and garbage.stored):
                if later := lake.manifests.at(number):
                    garbage.stored -= lake.files_of(later)
            garbage.stored -= self._in_use(jobs) if garbage.stored else set()
        if layout.SUPERSEDED in files and not garbage.spared:
            garbage.notes.append(layout.SUPERSEDED)

        marks = set(filter(_MARK.fullmatch, files))
        staying = (path for path in stored - garbage.stored if layout.damage_mark(path) in marks)
        garbage.notes += sorted(marks - {*map(layout.damage_mark, filter(lake.is_marked, staying))})
        return garbage

    def _in_use(self, jobs: list[Job]) -> set[str]:
        records = (file.path for job in jobs for file in job.files if file.path.endswith(".json"))
        return set().union(*map(self._named_in, records))

    def _named_in(self, path: str) -> set[str]:
        """The stored files in a record of any kind, and in the lists of shards that it names."""
        try:
            named = set(_BLOB.findall(self._lake.folder.read(path).decode(errors="replace")))
        except FileNotFoundError:
            return set()
        if path.startswith(layout.DATA):
            return named
        return named.union(*(self._named_in(inner) for inner in named if inner.endswith(".json")))


def _results_in(lake: Lake, state: State) -> set[str]:
    decided = state.published.crawls
    results = {held.fingerprint for entry in decided for _, held in held_by(entry, "decided")}
    for crawl in state.crawls.values():
        for shard in lake.shards(crawl):
            results |= {held.fingerprint for _, held in held_by(shard, "shard")}
    return results
