"""Which crawls of the landing folder a run takes."""

import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from croniter import croniter

from crawlsift.airflow.config import LakeConfig
from crawlsift.errors import AccessError
from crawlsift.formats.listing import is_shard
from crawlsift.lake.landed import crawls_among
from crawlsift.lake.records import State
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.storage.folder import Folder
from crawlsift.storage.opening import open_folder

_WEEK = re.compile(r"CC-MAIN-(\d{4})-(\d\d)(?!\d)", re.ASCII)
_DAY = re.compile(r"(?<!\d)(\d{4})(-?)(\d\d)\2(\d\d)(?!\d)", re.ASCII)


@dataclass
class Selection:
    requests: list[Request] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)
    """Why each crawl that an operator might expect is not taken."""
    sources: dict[str, str] = field(default_factory=dict)
    """Of the crawls among the errors that are there."""
    unfinished: set[str] = field(default_factory=set)
    """Those among the errors that are still being written."""
    notes: list[str] = field(default_factory=list)
    emptied: list[str] = field(default_factory=list)
    """Crawls of the lake whose folders hold no shard any more."""
    fixed: Collection[str] = ()

    def refuse(self, name: str, folder: Folder, cause: str) -> None:
        self.errors[name], self.sources[name] = cause, folder.url


def date_of(name: str) -> date | None:
    try:
        if week := _WEEK.search(name):
            return date.fromisocalendar(int(week[1]), int(week[2]), 1)
        if day := _DAY.search(name):
            return date(int(day[1]), int(day[3]), int(day[4]))
    except ValueError:
        pass
    return None


def crawl_named(config: LakeConfig, typed: str) -> str:
    """As it is pasted from a shell or a console: with a slash, or as the folder's whole path."""
    return typed.strip().removeprefix(f"{config.landing}/").rstrip("/") or typed.strip()


@lru_cache(maxsize=256)
def days_of(config: LakeConfig, tick: datetime) -> tuple[date, ...]:
    """Those that begin after the previous tick, and no later than this one."""
    if config.schedule is None:
        return ()

    def instant(wall: datetime) -> float:
        return wall.replace(tzinfo=config.timezone).timestamp()

    own = previous = tick.timestamp()
    last = first = tick.astimezone(config.timezone).replace(tzinfo=None)
    clock = croniter(config.schedule, last)
    while previous >= own:  # twice, if daylight saving put this tick off by an hour
        previous = instant(first := clock.get_prev(datetime))
    starts = map(datetime.fromordinal, range(first.toordinal(), last.toordinal() + 1))
    return tuple(start.date() for start in starts if previous < instant(start) <= own)


def covered(config: LakeConfig, tick: datetime) -> str:
    days = days_of(config, tick)
    dates = " to ".join(map(str, sorted({*days[:1], *days[-1:]})))
    return f"{dates or 'no date'} ({config.timezone.key})"


def belongs_to_tick(config: LakeConfig, name: str, tick: datetime) -> bool:
    return date_of(name) in days_of(config, tick.astimezone(UTC))


def tick_of(config: LakeConfig, name: str) -> datetime | None:
    """The tick whose backfill run takes this crawl, if that is plain to see."""
    if not (config.schedule and (day := date_of(name))):
        return None
    eve = datetime(day.year, day.month, day.day) - timedelta(seconds=1)
    tick: datetime = croniter(config.schedule, eve).get_next(datetime)
    tick = tick.replace(tzinfo=config.timezone).astimezone(UTC)
    return tick if belongs_to_tick(config, name, tick) else None


def select(
    config: LakeConfig,
    state: State,
    *,
    crawl: str | None = None,
    redo: bool = False,
    backfill_tick: datetime | None = None,
    format: str = "",
    is_cleared: bool = False,
    fixed: Collection[str] = (),
) -> Selection:
    """`crawl` is the operator's word that this one is finished and wanted as it now stands.

    That word was for the folder as it stood then. Once its run `is_cleared`, nothing leaves the
    lake and no removed crawl comes back. But the clear says that the refused crawls are `fixed`,
    and so finished and wanted, however lately they changed. `format` is the lake's setting.
    """
    selection = Selection(fixed=fixed)
    try:
        folders = _crawl_folders(config, selection, format)
    except (AccessError, PermissionError) as error:
        # What is stale in the lake is still brought up to date.
        return Selection(errors={config.landing: str(error)})
    if crawl and crawl not in folders and (backfill_tick or crawl not in state.crawls):
        newest = f" It has {last_of(folders)}." if folders else ""
        selection.errors[crawl] = (
            f"No crawl has this name: start a new run with the right one.\n"
            f"The landing folder is {config.landing}.{newest}"
        )
        return selection
    if backfill_tick:
        folders = _of_tick(config, selection, folders, backfill_tick)
    if crawl and backfill_tick and crawl not in folders:
        selection.passed_over[crawl] = "it is not dated within this run"
    elif crawl and not is_cleared:
        source = folders[crawl].url if crawl in folders else state.crawls[crawl].source
        selection.requests.append(Request(crawl, source, redo=redo))
    elif crawl:
        selection.notes.append(
            f"This run was cleared, so it takes nothing out of {crawl} and brings no removed crawl "
            "back. A new run that names it takes it as it now stands."
        )
        if crawl in folders and (crawl in fixed or crawl not in {*state.crawls, *state.removed}):
            request = Request(crawl, folders[crawl].url, keep_missing=True, redo=redo)
            selection.requests.append(request)
        else:
            own = {name: folder for name, folder in folders.items() if name == crawl}
            _take_due(config, state, selection, own, redo, format, is_backfill=False)
    else:
        _take_due(config, state, selection, folders, redo, format, is_backfill=bool(backfill_tick))
        _warn_of_gone(config, state, selection, folders, is_backfill=bool(backfill_tick))
    return selection


def _of_tick(
    config: LakeConfig, selection: Selection, folders: dict[str, Folder], tick: datetime
) -> dict[str, Folder]:
    if undated := [name for name in folders if not date_of(name)]:
        selection.warnings.append(f"No backfill takes undated crawls: {last_of(undated)}")
    own = {name: folder for name, folder in folders.items() if belongs_to_tick(config, name, tick)}
    found = f"{config.landing} has {last_of(own) or 'no crawl'} for it."
    selection.notes.append(f"This run covers {covered(config, tick)}. {found}")
    return own


def _take_due(
    config: LakeConfig,
    state: State,
    selection: Selection,
    folders: dict[str, Folder],
    redo: bool,
    format: str,
    *,
    is_backfill: bool,
) -> None:
    for name, folder in folders.items():
        day = date_of(name)
        if name in state.removed:
            selection.passed_over[name] = "it was removed; a manual run for it brings it back"
        elif not is_backfill and config.since and day and day < config.since:
            if name not in state.crawls:
                selection.passed_over[name] = f"it is before {config.since}, so left to a backfill"
        else:
            try:
                files = {file.path: file.modified for file in folder.walk()}
            except (AccessError, OSError) as error:
                selection.refuse(name, folder, f"Cannot list {folder.url}: {error}")
                continue
            known = state.crawls.get(name)
            if known and not any(is_shard(f, known.overrides.get("format", format)) for f in files):
                selection.emptied.append(name)
            elif name not in selection.fixed and (
                unfinished := _why_unfinished(files, config.quiet_minutes)
            ):
                # A tick comes again by itself; a backfill run does not.
                if is_backfill:
                    selection.refuse(name, folder, f"It is not finished: {unfinished}.")
                    selection.unfinished.add(name)
                else:
                    selection.passed_over[name] = unfinished
            else:
                selection.requests.append(
                    Request(name, folder.url, keep_missing=True, revive=False, redo=redo)
                )


def _warn_of_gone(
    config: LakeConfig,
    state: State,
    selection: Selection,
    folders: dict[str, Folder],
    *,
    is_backfill: bool,
) -> None:
    landing = open_folder(config.landing).url
    gone = selection.emptied + [
        name
        for name, taken in state.crawls.items()
        if taken.source == f"{landing}/{name}" and name not in folders and not is_backfill
    ]
    if gone:
        selection.warnings.append(
            f"Gone from {config.landing}, but kept in the lake: {last_of(gone)}"
        )


def last_of(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[-5:]) + f" and {len(names) - 5:,} more" * (len(names) > 5)


def _why_unfinished(modified: dict[str, float], quiet_minutes: float) -> str | None:
    if not modified:
        return "its folder is empty"
    if "_SUCCESS" in modified or time.time() - max(modified.values()) >= quiet_minutes * 60:
        return None
    return f"it has no _SUCCESS marker, and a file changed in the last {quiet_minutes:g} minutes"


def _crawl_folders(config: LakeConfig, selection: Selection, format: str) -> dict[str, Folder]:
    landing = open_folder(config.landing)
    if not landing.exists():
        # An S3 prefix exists only while it holds a file.
        is_s3 = landing.url.startswith("s3://")
        if is_s3 and open_folder("/".join(landing.url.split("/")[:3])).exists():
            selection.warnings.append(f"{landing.url} holds nothing yet.")
        else:
            selection.errors[landing.url] = "This landing folder does not exist. Check the path."
        return {}
    inside = landing.subfolders()
    names = crawls_among(inside, config.landing_folder)
    if loose := [name for name in {*landing.names("")} - {*inside} if is_shard(name, format)]:
        selection.warnings.append(
            f"No run takes the files that lie directly in {landing.url}: {last_of(loose)}. "
            "Put each crawl in a folder of its own."
        )
    elif not names:
        selection.notes.append(f"{landing.url} holds no crawl yet.")
    return {name: landing.child(name) for name in names}
