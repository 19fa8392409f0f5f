"""Plan: compare sources and settings with the lake, and say which shards need what."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from crawlsift.errors import CrawlError, DamageError, StorageError, UsageError, first_few
from crawlsift.formats.crawl import check_name, list_crawl
from crawlsift.formats.dataset import Dataset
from crawlsift.formats.listing import is_shard, reader_of
from crawlsift.formats.options import ReadOptions
from crawlsift.formats.text.bundles import is_bundle
from crawlsift.lake.lake import Lake, is_lake
from crawlsift.lake.records import Crawl, Shard, State, fingerprint
from crawlsift.lake.results import Recipes, of_content, of_version
from crawlsift.lake.segments import is_of_format_2
from crawlsift.pipeline.ingest.batching import Batching as Batching
from crawlsift.pipeline.ingest.batching import in_batches, with_moves
from crawlsift.pipeline.ingest.job import IngestJob, PlannedShard, Skipped, skipped_in
from crawlsift.pipeline.ingest.missing import gone_shards, is_rewritten, require_text_files
from crawlsift.pipeline.ingest.names import Sources, misordered
from crawlsift.pipeline.ingest.takedown import Due, due_in
from crawlsift.settings import Settings
from crawlsift.storage.folder import Folder
from crawlsift.storage.opening import open_folder


@dataclass(frozen=True)
class Request:
    """Take a crawl from its source."""

    name: str
    source: str
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Reading settings, on top of those remembered with the crawl."""
    replace: bool = False
    """Accept a known name from another source."""
    keep_missing: bool = False
    """Keep the shards whose files are gone."""
    revive: bool = True
    """Bring the crawl back if it was removed."""
    redo: bool = False
    """Read and sign every shard again."""


@dataclass
class Plan:
    """Pass it to `admit.note_errors` before its jobs start."""

    jobs: list[IngestJob] = field(default_factory=list)
    """A crawl may have two: one reads its source, one signs the old version in case that fails."""
    errors: dict[str, str] = field(default_factory=dict)
    lost: dict[str, str] = field(default_factory=dict)
    """Of the errors, those of crawls that cannot be rebuilt."""
    outdated: dict[str, str] = field(default_factory=dict)
    """Of the errors and warnings, those of crawls that cannot be read under new settings."""
    warnings: list[str] = field(default_factory=list)


def plan(
    lake: Lake,
    requests: Sequence[Request],
    settings: Settings,
    batching: Batching,
    state: State | None = None,
) -> Plan:
    """The jobs for `requests`, and for what changed settings or damage made stale."""
    planner = _Planner(lake, settings, state or lake.state())
    for request in requests:
        if request.revive or request.name not in planner.state.removed:
            planner.take(request)
    taken = {job.name for job in planner.result.jobs}
    known = planner.state.crawls.keys()
    planner.result.warnings += misordered(settings, known, taken - known)
    for crawl in planner.state.by_name():
        if crawl.name not in taken:
            planner.read_again_if_stale(crawl)
        planner.refresh(crawl)
    jobs = [_judged(with_moves(job)) for job in planner.result.jobs]
    planner.result.jobs = in_batches(jobs, batching)
    return planner.result


def require_apart(lake: Folder, source: Folder) -> None:
    if source.holds(lake) or lake.holds(source):
        raise CrawlError(
            f"{source.url} and the lake {lake.url} lie one inside the other. Keep them apart."
        )


def has_moved(known: Crawl | None, source: Folder, replace: bool) -> bool:
    """Whether the lake has this name from another source, which needs `replace`."""
    if known is None or open_folder(known.source).canonical() == source.canonical():
        return False
    if not replace:
        raise CrawlError(
            f"The lake has a crawl of this name from {known.source}. To put {source.url} in "
            "its place, run `crawlsift ingest LAKE SOURCE --replace`. To have both, rename its "
            "folder, or ingest it with another --name."
        )
    return True


def outdated_warning(name: str, cause: str) -> str:
    return f"{name} stays as it was read under earlier settings: {cause}"


class _Planner:
    def __init__(self, lake: Lake, settings: Settings, state: State) -> None:
        self.lake = lake
        self.settings = settings
        self.state = state
        self.is_sound = lake.inventory()
        self.result = Plan(warnings=settings.warnings())
        self._settled: set[str] = set()
        self._recipes: dict[str, Recipes] = {}
        self._due: dict[str, Due] = {}

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self.state.by_name())

    def _due_in(self, crawl: Crawl) -> Due:
        if crawl.name not in self._due:
            sound = (shard for shard in self._shards(crawl) if self.is_sound(shard.documents))
            self._due[crawl.name] = due_in(self.lake, self.state, crawl, sound)
        return self._due[crawl.name]

    def _recipes_of(self, crawl: Crawl) -> Recipes:
        """Stamps take a while to work out, and most crawls have the same."""
        if (key := fingerprint(crawl.overrides)) not in self._recipes:
            self._recipes[key] = Recipes(self.settings, crawl.overrides)
        return self._recipes[key]

    def take(self, request: Request) -> None:
        try:
            self._take(request)
        except CrawlError as error:
            self.result.errors[request.name] = str(error)

    def read_again_if_stale(self, crawl: Crawl) -> None:
        if not self._recipes_of(crawl).is_read(crawl.made):
            try:
                self._take(_again(crawl))
            except CrawlError as error:
                self.result.outdated[crawl.name] = str(error)
                if _is_gone(crawl, self.settings):  # as sources do, and no one is to blame
                    self.result.warnings.append(outdated_warning(crawl.name, str(error)))
                else:
                    self.result.errors.setdefault(crawl.name, str(error))
        elif self._may_read_better(crawl):
            self.take(_again(crawl))
        elif _is_any_there(crawl, self._due_in(crawl).restore):
            try:
                self._take(_again(crawl))
            except CrawlError as error:
                self.result.warnings.append(f"Rows of {crawl.name} stay forgotten for now. {error}")

    def _may_read_better(self, crawl: Crawl) -> bool:
        """Whether a file is still there that another reader read, or a passing error withheld."""
        options = self._recipes_of(crawl).options
        paths = {s.path for s in self._shards(crawl) if _has_new_reader(s, options)}
        paths |= {p for p, why in skipped_in(crawl).items() if not _stands(why, p, options)}
        return _is_any_there(crawl, {path for path in paths if not is_bundle(path)})

    def _take(self, request: Request) -> None:
        check_name(request.name)
        source = open_folder(request.source)
        require_apart(self.lake.folder, source)
        known = self.state.crawls.get(request.name)
        moved = has_moved(known, source, request.replace)
        overrides = {**(known.overrides if known else {}), **request.overrides}
        recipes = Recipes(self.settings, overrides)
        options = recipes.options
        if is_lake(source):
            raise CrawlError(f"{source.url} is a lake, not a crawl. The lake comes first.")
        root, listing = list_crawl(source, options)
        if listing.unknown:
            self.result.warnings.append(f"{request.name}: not shards: {first_few(listing.unknown)}")
        if not known:
            self.result.warnings += self._sources.twice(request.name, source.url, overrides)

        due = self._due_in(known) if known else Due()
        before = {shard.path: shard for shard in self._shards(known)} if known else {}
        if known and request.keep_missing and not before and len(listing.shards) < known.files:
            raise CrawlError(
                f"Files are gone from {source.url}. To go on without them, ingest it by hand."
            )
        if request.keep_missing:
            require_text_files(self.lake, root, listing, filter(self.is_sound, before.values()))
        same_reading = known is not None and recipes.is_read(known.made) and not moved
        trusted = same_reading and not request.redo
        shards, skipped, passed_over = [], {}, skipped_in(known) if known else {}
        gone = gone_shards(root, listing, before.keys() - {file.path for file in listing.shards})
        if not request.keep_missing or (
            gone and is_rewritten(root, listing, before, passed_over, recipes if trusted else None)
        ):
            gone = []
        for file in listing.shards:
            old = before.pop(file.path, None)
            why = passed_over.get(file.path)
            if trusted and why and why.stamp == file.stamp and _stands(why, file.path, options):
                skipped[file.path] = why
                continue
            planned = PlannedShard(path=file.path, size=file.size, stamp=file.stamp, must_read=True)
            if old and not request.redo and file.path not in due.restore:
                reused = self._reuse(old, recipes, due)
                must_read = reused.must_read or not trusted or old.stamp != file.stamp
                must_read |= _has_new_reader(old, options)
                planned = reused.model_copy(
                    update={"size": file.size, "stamp": file.stamp, "must_read": must_read}
                )
            if planned.must_read and (composition := listing.compositions.get(file.path)):
                planned = planned.model_copy(update={"composition": composition})
            shards.append(planned)
        if gone := sorted(gone):
            self.result.warnings.append(
                f"{request.name}: gone from the source, but kept in the lake: {first_few(gone)}"
            )
            shards += [self._reuse(before.pop(path), recipes, due) for path in gone]

        if taken_out := [path for path in before if not path.startswith(listing.tables)]:
            picked = f" with include={options.include!r}" if options.include else ""
            self.result.warnings.append(
                f"{request.name}: taken out of the lake, since the source{picked} lacks them: "
                f"{first_few(taken_out)}"
            )
        had = self.lake.dataset(known) if known and self._shards(known) else Dataset()
        # What is left of a source that is being deleted no longer describes the crawl.
        dataset = had if gone else listing.dataset
        job = IngestJob(
            name=request.name,
            source=source.url,
            root=root.url,
            overrides=overrides,
            settings=self.settings,
            made=recipes.made,
            shards=sorted(shards, key=lambda shard: (dataset.rank_of(shard.path), shard.path)),
            dataset=dataset,
            batches=[],
            skipped=skipped,
            replace=request.replace,
            keep_missing=request.keep_missing,
            revive=request.revive,
            redo=request.redo,
            takedown=self.state.takedown,
            unrestored=[path for path in gone if path in due.restore],
        )
        reads = any(shard.must_read for shard in shards)
        same_files = known and not before and skipped == passed_over and dataset == had
        if reads or not (known and trusted and same_files and overrides == known.overrides):
            self.result.jobs.append(job)
            # Reading may fail, and then the version in the lake still has to be up to date.
            if not reads or not known or self._is_damaged(known):
                self._settled.add(request.name)

    def refresh(self, crawl: Crawl) -> None:
        """Sign the lake's copy again if settings or rules changed, and rebuild what is damaged."""
        recipes = self._recipes_of(crawl)
        made = recipes.as_read_in(crawl.made)
        damaged = self._is_damaged(crawl)
        fine = crawl.made == made and not damaged and crawl.name not in self.state.failures
        fine = fine and not any(map(is_of_format_2, self._shards(crawl)))
        if (fine and crawl.rules == self.state.rules) or crawl.name in self._settled:
            return
        due = self._due_in(crawl)
        shards = [self._reuse(shard, recipes, due) for shard in self._shards(crawl)]
        if not shards or any(shard.must_read for shard in shards):
            try:
                self._take(_again(crawl))
            except CrawlError as error:
                self.result.errors[crawl.name] = self.result.lost[crawl.name] = (
                    f"Its copy in the lake is damaged and cannot be rebuilt. {error} Restore the "
                    "source or the lake's files, or take the crawl out with `crawlsift remove`."
                )
            return
        self.result.jobs.append(
            IngestJob(
                name=crawl.name,
                source=crawl.source,
                root=crawl.source,
                overrides=crawl.overrides,
                settings=self.settings,
                made=made,
                shards=shards,
                dataset=self.lake.dataset(crawl),
                batches=[],
                skipped=skipped_in(crawl),
                refreshes=of_version(crawl),
                takedown=self.state.takedown,
                unrestored=sorted(due.restore),
            )
        )

    def _shards(self, crawl: Crawl) -> list[Shard]:
        try:
            return self.lake.shards(crawl) if self.is_sound(crawl.shard_list) else []
        except DamageError:
            return []

    def _is_damaged(self, crawl: Crawl) -> bool:
        shards = self._shards(crawl)
        return not shards or not all(map(self.is_sound, [crawl, *shards]))

    def _reuse(self, shard: Shard, recipes: Recipes, due: Due) -> PlannedShard:
        """The shard with its sound results, up to date or not."""
        held = {
            name: getattr(shard, name) for name in (r.name for r in recipes.on if r.per == "shard")
        }
        sound = {name: each for name, each in held.items() if each and self.is_sound(each)}
        must_read = "documents" not in sound
        return PlannedShard(
            path=shard.path,
            size=shard.size,
            stamp=shard.stamp,
            must_read=must_read,
            must_erase=shard.path in due.erase,
            **sound,
        )


def _again(crawl: Crawl) -> Request:
    return Request(crawl.name, crawl.source, keep_missing=True, revive=False)


def _is_any_there(crawl: Crawl, paths: Collection[str]) -> bool:
    """A bundle has no file of its own, and any of the source's may be in it."""
    with suppress(OSError, StorageError, UsageError):  # a source out of reach is not there
        if paths:
            source, is_bundled = open_folder(crawl.source), any(map(is_bundle, paths))
            there = (is_bundled or file.path in paths for file in source.walk())
            return bool(source.as_file()) or any(there)
    return False


def _has_new_reader(shard: Shard, options: ReadOptions) -> bool:
    return reader_of(shard.path, options) not in (None, shard.documents.reader)


def _stands(skipped: Skipped, path: str, options: ReadOptions) -> bool:
    """Whether today's reader found the file's contents to blame."""
    return skipped.stamp is not None and skipped.reader == reader_of(path, options)


def _judged(job: IngestJob) -> IngestJob:
    """The job with a note of which shards need work, and whether lines are to be counted."""
    recipes = job.recipes
    copies = [s.documents for s in job.shards if s.documents and s.is_copied]
    content = of_content(copies) if len(copies) == len(job.shards) else None
    lacking = [
        {r.name for r in recipes.of_a_shard if s.lacks(r, recipes, content)} for s in job.shards
    ]
    counts = any("templates" in names for names in lacking)
    shards = [
        shard.model_copy(update={"is_finished": not (names or counts)})
        for shard, names in zip(job.shards, lacking, strict=True)
    ]
    return job.model_copy(update={"shards": shards, "line_ranges": int(counts)})


def _is_gone(crawl: Crawl, settings: Settings) -> bool:
    source, format = open_folder(crawl.source), crawl.overrides.get("format", settings.format)
    with suppress(OSError, CrawlError):
        return not (source.as_file() or any(is_shard(file.path, format) for file in source.walk()))
    return False
