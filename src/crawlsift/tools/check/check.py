"""An audit of a lake's files and promises. It marks what is wrong, for the next ingest to redo."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from crawlsift.errors import CrawlsiftError, DamageError, StorageError, UsageError
from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.manifests import ManifestError
from crawlsift.lake.records import Blob, Crawl, Decided, Record, Shard, State, blobs
from crawlsift.lake.results import Result, held_by, made_from
from crawlsift.lake.takedown import is_of_earlier_release, rules_of, takedown_warnings
from crawlsift.lake.views.script import shows
from crawlsift.record_models import held_in
from crawlsift.runner.context import Context, Progress
from crawlsift.runner.steps import steps
from crawlsift.storage.folder import Location
from crawlsift.storage.opening import open_folder
from crawlsift.tools.check.audit import Audit, row_count_faults
from crawlsift.tools.check.cuts import CutAudit
from crawlsift.tools.check.ids import shared_ids
from crawlsift.tools.check.verdicts import unaffected

SAMPLE = 1000


def check(
    lake: Location,
    *,
    all: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Check every file, count and witness, and recompute a sample of the similarities, or `all`.

    `ok` says whether `faults` is empty. Each fault has a `file`, a `crawl` and a `problem`.
    """
    while True:
        ctx = Context(Lake(open_folder(lake)), threads=threads, memory=memory, progress=progress)
        checker = _Checker(ctx)
        try:
            state = Lake.open(lake).state()
        except ManifestError as error:
            checker.fault(error.path, None, str(error))
            return checker.result()
        with suppress(DamageError):  # raised where a file goes after it was checked
            checker.check(state, None if all else SAMPLE)
            # A run that ended meanwhile may have cleaned up this state's files.
            if not checker.faults or ctx.lake.state().number == state.number:
                checker.mark()
                return checker.result()


class _Checker:
    def __init__(self, ctx: Context) -> None:
        self.faults: list[dict[str, str | None]] = []
        self._ctx, self._lake = ctx, ctx.lake
        self._counts = dict.fromkeys(
            ("files", "bytes", "documents", "drops", "recomputed", "cuts"), 0
        )
        self._warnings: list[str] = []
        self._notes: list[str] = []
        self._must_sweep = False
        self._damaged: dict[str, Blob] = {}
        self._suspect: dict[str, Blob] = {}

    def result(self) -> dict[str, Any]:
        found = {"faults": self.faults, "warnings": self._warnings, "notes": self._notes}
        return {"lake": self._lake.folder.url, "ok": not self.faults, **self._counts, **found}

    def fault(self, path: str, crawl: str | None, problem: str) -> None:
        self.faults.append({"file": path, "crawl": crawl, "problem": problem})

    def check(self, state: State, sample: int | None) -> None:
        crawls = [*(entry.crawl for entry in state.published.crawls), *state.by_name()]
        versions = list({(crawl.name, crawl.shard_list.path): crawl for crawl in crawls}.values())
        self._check_settings()
        model = state.published.settings.record_model
        if model and not held_in(self._lake.folder, model):
            self.fault(model, None, "It is missing or damaged. Set record_model again.")
            return
        self._check_manifests(state)
        self._check_files(state, crawls)
        for crawl in versions:
            if crawl.shard_list.path not in self._damaged:
                for blob, problem in row_count_faults(self._lake, crawl, self._damaged):
                    self._wrong(state, crawl.name, blob, problem)
        self._audit(state, sample)
        self._audit_takedown(state)
        for name, failure in state.failures.items():
            outcome = "holds up the new settings" if failure.holds_up else "is left out"
            self._warnings.append(f"{name} {outcome}: {failure.message}")
        for crawl in state.by_name():
            for path in sorted(crawl.skipped.keys() - crawl.skipped_stamps.keys()):
                self._warnings.append(f"{crawl.name} lacks a file for now. {crawl.skipped[path]}")
            if crawl.unrestored:
                self._notes.append(
                    f"{crawl.name} has forgotten rows that no rule covers any more. Once its "
                    "source is back, `crawlsift ingest LAKE` restores them."
                )

    def _check_settings(self) -> None:
        if not self._lake.has_settings_file():
            self.fault(layout.SETTINGS, None, "It is missing.")
        try:
            self._lake.settings()
        except UsageError as error:
            self.fault(layout.SETTINGS, None, str(error))

    def _check_manifests(self, state: State) -> None:
        for file in sorted(self._lake.folder.walk(layout.MANIFESTS)):
            number = layout.manifest_number(file.path)
            if number and not self._lake.manifests.is_intact(file.path):
                if number == state.number:
                    self.fault(file.path, None, "It does not match its checksum.")
                else:
                    self._warnings.append(f"{file.path} is damaged, but is superseded.")
        # Without a spare, a run is yet to write the views.
        if self._lake.folder.info(layout.spare(state.number)):
            if not self._lake.folder.info(layout.manifest(state.number)):
                self.fault(layout.manifest(state.number), None, "It is missing.")
            try:
                script = self._lake.folder.read(layout.VIEWS).decode(errors="replace")
                if not shows(script, state.published):
                    self.fault(layout.VIEWS, None, "It does not match the manifest.")
            except FileNotFoundError:
                self.fault(layout.VIEWS, None, "It is missing.")

    def _shards(self, crawl: Crawl) -> list[Shard]:
        with suppress(DamageError):
            return self._lake.shards(crawl)
        return []

    def _check_files(self, state: State, crawls: list[Crawl]) -> None:
        owners: dict[Blob, str | None] = dict.fromkeys(blobs(state))
        for entry in state.published.crawls:
            owners |= dict.fromkeys(blobs([entry.decision, entry.trim]), entry.crawl.name)
        for crawl in crawls:
            owners |= dict.fromkeys(blobs([crawl, self._shards(crawl)]), crawl.name)
        total, done = sum(blob.size for blob in owners), []

        def examine(blob: Blob) -> tuple[int | None, bool]:
            info = self._lake.folder.info(blob.path)
            is_intact = self._lake.is_intact(blob) if info and info.size == blob.size else False
            done.append(blob.size)
            if len(done) % (len(owners) // 100 + 1) == 0:
                self._ctx.progress("Checking files", sum(done), total)
            return (info.size if info else None), is_intact

        examined = self._ctx.in_parallel(examine, owners)
        for (blob, name), (size, is_intact) in zip(owners.items(), examined, strict=True):
            if is_intact:
                continue
            self._damaged[blob.path] = blob
            if size is None:
                self.fault(blob.path, name, "It is missing.")
            elif size != blob.size:
                self.fault(blob.path, name, f"It has {size:,} bytes, and not {blob.size:,}.")
            else:
                self.fault(blob.path, name, "It does not match its checksum.")
                self._distrust(self._made_from(state, name, blob))  # no run would have noticed
        self._counts |= {"files": len(owners), "bytes": total}

    def _made_from(self, state: State, name: str | None, blob: Blob) -> list[Any]:
        """The records whose making may have read this file of the crawl `name`."""
        published = state.published
        derived: list[Any] = [published.summaries]
        crawl = state.crawls.get(name or "")
        if crawl is None:
            return derived
        if blob == crawl.shard_list:  # checked whenever it is read
            return []
        across = published.settings.compares_crawls
        records: dict[str, Sequence[Record]] = {
            "shard": self._shards(crawl),
            "crawl": [crawl],
            "decided": [
                entry
                for entry in published.crawls
                if entry.crawl.name == crawl.name
                or (across and published.settings.ranks_before(crawl.name, entry.crawl.name))
            ],
        }
        for per, some in records.items():
            for holder in some:
                for result, held in held_by(holder, per):
                    if blob in blobs(held):
                        derived += _following(result, holder, records)
        return derived

    def _distrust(self, records: Iterable[Any]) -> None:
        self._suspect |= {blob.path: blob for blob in blobs(list(records))}

    def _wrong(self, state: State, name: str, blob: Blob, problem: str) -> None:
        self.fault(blob.path, name, problem)
        self._distrust([blob, self._made_from(state, name, blob)])

    def _audit(self, state: State, sample: int | None) -> None:
        published, unsound = state.published, {fault["file"] for fault in self.faults}

        def is_damaged(entry: Decided) -> bool:
            texts = [shard.documents.file for shard in self._shards(entry.crawl)]
            needs = blobs([texts, entry.decision, entry.crawl.shard_list])
            return any(blob.path in unsound for blob in needs)

        damaged = {entry.crawl.name for entry in published.crawls if is_damaged(entry)}
        with steps(self._ctx) as sql:
            audit = Audit(self._ctx, published.settings, sql, sample)
            found = audit.verdicts(unaffected(published.settings, published.crawls, damaged))
            if sound := [e for e in published.crawls if found.get(e.crawl.name) == []]:
                self._notes += shared_ids(sql, sound)
        self._counts["recomputed"] = audit.recomputed
        for entry in published.crawls:
            name, counts = entry.crawl.name, entry.decision.counts
            if name not in found:
                self._unchecked("witnesses", name)
                continue
            for problem in found[name]:
                self._wrong(state, name, entry.decision.files[0], problem)
            self._counts["documents"] += entry.crawl.documents
            self._counts["drops"] += counts["exact"] + counts["near"]
        if trimmed := [e for e in published.crawls if e.trim and e.crawl.name in found]:
            self._audit_cuts(state, trimmed, sample)

    def _audit_cuts(self, state: State, entries: list[Decided], sample: int | None) -> None:
        unsound = self._damaged.keys() | self._suspect.keys()
        damaged = {
            entry.crawl.name
            for entry in entries
            if any(blob.path in unsound for blob in blobs([entry.decision, entry.trim]))
        }
        with steps(self._ctx) as sql:
            audit = CutAudit(self._ctx, state.published, sql, sample)
            found = audit.verdicts(unaffected(state.published.settings, entries, damaged))
        for name, trim in ((entry.crawl.name, entry.trim) for entry in entries if entry.trim):
            if name not in found:
                self._unchecked("cuts", name)
                continue
            for problem in found[name]:
                self._wrong(state, name, trim.cuts[0].file, problem)
            self._counts["cuts"] += trim.counts["cuts"]

    def _audit_takedown(self, state: State) -> None:
        if not state.takedown:
            return
        if unfinished := takedown_warnings(self._lake, state):
            self.fault(state.takedown.copies[0].path, None, *unfinished)
            return
        from crawlsift.tools.check.forgotten import COVERED_ROW, leftovers

        try:
            rules = rules_of(self._lake, state.takedown)
        except CrawlsiftError as error:  # whose files are among the faults
            self._warnings.append(str(error))
            return
        named = {
            shard.documents.file.path: (crawl.name, shard.documents.file)
            for crawl in state.by_name()
            for shard in self._shards(crawl)
        }
        is_redone_anyway = is_of_earlier_release(state.rules)
        found = {each.path: each for each in reversed(list(leftovers(self._ctx, state, rules)))}
        for path, crawl, problem in sorted(found.values()):
            self._must_sweep = True
            if path in named and problem == COVERED_ROW and not is_redone_anyway:
                self._wrong(state, *named[path], problem)
            else:
                self.fault(path, crawl, problem)

    def _unchecked(self, what: str, name: str) -> None:
        self._warnings.append(f"The {what} of {name} go unchecked, for a file is damaged.")

    def mark(self) -> None:
        try:
            for blob in self._damaged.values():
                self._lake.mark_damaged(blob)
            for path in self._suspect.keys() - self._damaged.keys():
                self._lake.mark_suspect(self._suspect[path])
            if self._must_sweep:
                self._lake.folder.delete(layout.SWEPT)
        except (OSError, StorageError) as error:
            self._warnings.append(f"An ingest may miss the damage, as it cannot be marked: {error}")


def _following(
    result: Result, holder: Record, records: Mapping[str, Sequence[Record]]
) -> Iterator[Any]:
    """What rests on the `result` that `holder` has, among a crawl's records and later ones."""
    later = made_from(result.name) + [result] * (result.per == "decided")
    spreads = any(each.of_whole_crawl and getattr(holder, each.name, None) for each in later)
    for each in later:
        is_own = each.per == "shard" and not spreads
        yield from (
            getattr(record, each.name) for record in ([holder] if is_own else records[each.per])
        )
