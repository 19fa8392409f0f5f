"""Which files of an export folder are ours, so that no other is overwritten or deleted."""

from collections.abc import Collection, Iterable
from typing import Any, Literal

from pydantic import Field, ValidationError

from crawlsift.errors import CrawlsiftError
from crawlsift.lake.records import Record
from crawlsift.pipeline.export.card import CARDS, CardHints, Labels, Listed, write_card
from crawlsift.pipeline.export.saved import saved_files
from crawlsift.storage.folder import STAGING_PREFIX, Folder
from crawlsift.storage.local import checksum

MANIFEST = "_manifest.json"
# Stands in for the manifest while files are being written, and names those too.
_UNFINISHED = "_unfinished.json"
MADE_WITH = {"settings", "analyzer_version"}


class Written(Record):
    size: int
    checksum: str


class ExportedFile(Record):
    fingerprint: str
    rows: int
    size: int | None = None
    """None until the file is written, like the checksum."""
    checksum: str | None = None
    splits: Labels = Field(default=None, exclude_if=lambda labels: labels is None)


class Origin(Record):
    """How one crawl's files came about."""

    rules: str = ""
    """The stamp of the takedown that they honour."""
    options: str | None = ""
    """A fingerprint of the options. None if a list left rows out, which cannot be done again."""


class MadeFrom(Record):
    """What `review` needs to decide as a `dedupe` did. Paths start from the folder."""

    sources: dict[str, str]
    fields: list[str]
    record_model: str


class Notes(Record):
    """What goes beside the data."""

    made_with: dict[str, Any]
    origin: Origin
    card: CardHints
    saved: dict[str, Any]
    """The records of saved data sets, by their paths in the export."""
    has_same_columns: bool
    made_from: MadeFrom | None = None


class _Manifest(Record):
    crawlsift_export: Literal[1]
    settings: dict[str, Any] = {}
    analyzer_version: str = ""
    crawls: list[dict[str, Any]] = []
    mirrors: list[str] = Field(default=[], exclude_if=lambda mirrors: not mirrors)
    made_from: MadeFrom | None = Field(default=None, exclude_if=lambda made: made is None)
    files: dict[str, ExportedFile] = {}
    origins: dict[str, Origin] = {}
    beside: list[str] = Field(default=[], exclude_if=lambda paths: not paths)
    """The records of saved data sets."""


def _crawl_of(path: str) -> str:
    return path.partition("/")[0]


class ExportFolder:
    def __init__(
        self, folder: Folder, ours: Collection[str], others: Collection[str], mirrors: list[str]
    ) -> None:
        """`ours` are the crawls that the lake has or had. The files of `others` stay as they are.

        `dedupe` has no lake that lasts, and knows its own folder by the sources that it `mirrors`.
        """
        if folder.as_file():
            raise CrawlsiftError(f"{folder.url} is a file. Export to a folder.")
        self._folder = folder
        self._ours = ours
        self._finished, self._unfinished = self._read(MANIFEST), self._read(_UNFINISHED)
        self._before = self._unfinished or self._finished or _Manifest(crawlsift_export=1)
        self._files = dict(self._before.files)
        self._others, self._mirrors = others, mirrors
        earlier = self._before.mirrors
        if self._files and (not {*earlier} <= {*mirrors} or (mirrors and not earlier)):
            made = "what dedupe made of other sources" if earlier else "the export of a lake"
            raise CrawlsiftError(
                f"{folder.url} holds {made if mirrors else 'the output of dedupe'}. "
                "Write to another folder, or delete this one first."
            )

    def _read(self, name: str) -> _Manifest | None:
        try:
            manifest = _Manifest.model_validate_json(self._folder.read(name))
        except FileNotFoundError:
            return None
        except ValidationError:
            raise self._not_ours(name) from None
        paths = [*manifest.files, *manifest.beside]
        leads_outside = any({"", ".", ".."} & set(path.split("/")) for path in paths)
        if leads_outside or not all(isinstance(each.get("crawl"), str) for each in manifest.crawls):
            raise self._not_ours(name)
        return manifest

    def _not_ours(self, path: str) -> CrawlsiftError:
        return CrawlsiftError(
            f"{self._folder.url}/{path} was not written by an export, or has been changed since, "
            "and is left alone. Move it away, or export to another folder."
        )

    def _is_as_written(self, path: str) -> bool:
        ours = self._files.get(path)
        if ours is None or ours.checksum is None:  # claimed by an export that did not finish
            return ours is not None
        with self._folder.open(path) as file:
            return checksum(file) == ours.checksum

    def origins(self) -> dict[str, Origin]:
        """Of each crawl that the folder has. An earlier release noted none."""
        before = self._before
        names = [crawl["crawl"] for crawl in before.crawls]
        names += () if self._mirrors else map(_crawl_of, before.files)
        listed = {crawl["crawl"] for crawl in before.crawls if crawl.get("excluded")}
        unknown = {name: Origin(options=None if name in listed else "") for name in names}
        return unknown | before.origins

    def delete_old_versions(self, wanted: Collection[str]) -> None:
        """Those of our files, and of any that are gone from our crawls' folders."""
        there = {file.path for file in self._folder.walk()}
        ours = {*wanted, *self._before.files, MANIFEST, _UNFINISHED, *CARDS}
        self._folder.delete_old_versions(
            lambda path: path in ours or (path not in there and _crawl_of(path) in self._ours)
        )

    def has(self, path: str, file: ExportedFile) -> bool:
        ours = self._files.get(path)
        there = ours and ours.fingerprint == file.fingerprint and self._folder.info(path)
        return bool(ours and there and there.size == ours.size)

    def require_ours(self, paths: Iterable[str]) -> None:
        """Of files that are to be written."""
        for path in paths:
            if self._folder.info(path) and not self._is_as_written(path):
                raise self._not_ours(path)

    def require_known(self, paths: Iterable[str]) -> None:
        """Part of `require_ours`, which reads no file."""
        self.require_ours(path for path in paths if path not in self._files)

    def size_of(self, paths: Iterable[str]) -> int:
        return sum(self._files[path].size or 0 for path in paths)

    def _stale(self, wanted: Collection[str]) -> list[str]:
        stale = [p for p in self._files if p not in wanted and self._covers(_crawl_of(p))]
        foreign = sorted({*map(_crawl_of, stale)}.difference(self._ours))
        if foreign and not self._mirrors:
            raise CrawlsiftError(
                f"{self._folder.url} holds the export of another lake, with the crawl "
                f"{foreign[0]!r}. Export to another folder, or delete this one first."
            )
        return stale

    def begin(
        self, wanted: Collection[str], to_write: dict[str, ExportedFile], beside: Collection[str]
    ) -> None:
        """Claim the files that have to be written."""
        for path in {*beside}.difference(self._before.beside):
            if self._folder.info(path):
                raise self._not_ours(path)
        stale = self._stale(wanted)
        for top in {*map(_crawl_of, wanted)}:
            if top in (MANIFEST, _UNFINISHED):
                what = "file" if top in wanted else "crawl"
                raise CrawlsiftError(f"An export needs the name {top}. Rename that {what}.")
            if top not in wanted and self._folder.info(top):
                raise self._not_ours(top)
        self._files |= to_write
        if to_write or stale:
            claims = {"files": self._files, "mirrors": self._mirrors}
            claims["beside"] = sorted({*self._before.beside, *beside})
            self._write(_UNFINISHED, self._before.model_copy(update=claims))
            write_card(self._folder, self._listed(), None)
            for path in self._before.beside:
                self._folder.delete(path)
            self._folder.delete(MANIFEST)
            self._finished = None
        self._drop_litter()

    def _drop_litter(self) -> None:
        """Of an export, or a task of this one, that was killed."""
        if self._unfinished:
            for litter in [f for f in self._folder.walk() if f.path.startswith(STAGING_PREFIX)]:
                self._folder.delete(litter.path)

    def require_claimed(self, files: dict[str, ExportedFile]) -> None:
        """A task may start long after its files were claimed."""
        for path, file in files.items():
            if path not in self._files or self._files[path].fingerprint != file.fingerprint:
                raise CrawlsiftError(
                    f"Another export has written to {self._folder.url} meanwhile. Run again."
                )

    def _covers(self, crawl: str) -> bool:
        return crawl not in self._others

    def finish(
        self,
        wanted: dict[str, ExportedFile],
        written: dict[str, Written],
        counts: dict[str, dict[str, Any]],
        notes: Notes,
    ) -> tuple[int, list[str], list[str]]:
        """Delete our stale files and write the manifest.

        Returns how many were deleted, those that stay since someone changed them, and warnings.
        """
        self.require_claimed(wanted)
        self._drop_litter()
        stale = self._stale(wanted)
        present = [path for path in stale if self._folder.info(path)]
        left = [path for path in present if not self._is_as_written(path)]
        for path in {*present}.difference(left):
            self._folder.delete(path)
        for path in stale:
            del self._files[path]
        for crawl in {*map(_crawl_of, stale)}:
            self._folder.prune(crawl)
        for path, contents in written.items():
            self._files[path] = self._files[path].model_copy(update=contents.model_dump())
        for path, file in wanted.items():
            self._files[path] = self._files[path].model_copy(update={"splits": file.splits})
        checksums = {path: file.checksum for path, file in self._files.items()}
        beside = dict(saved_files(notes.saved, checksums, notes.has_same_columns))
        warnings = []
        others = [crawl for crawl in self._before.crawls if not self._covers(crawl["crawl"])]
        made_with = notes.made_with
        if (earlier := self._before.model_dump(include=MADE_WITH)) != made_with:
            others = [earlier | crawl for crawl in others]
        manifest = _Manifest(
            crawlsift_export=1,
            **made_with,
            crawls=sorted([*others, *counts.values()], key=lambda crawl: crawl["crawl"]),
            mirrors=self._mirrors,
            made_from=notes.made_from,
            files=dict(sorted(self._files.items())),
            origins={name: was for name, was in self.origins().items() if not self._covers(name)}
            | dict.fromkeys(counts, notes.origin),
            beside=sorted(beside),
        )
        if any(file.size is None for file in self._files.values()):
            self._write(_UNFINISHED, manifest)  # another crawl's export is still to be finished
        else:
            warnings = write_card(self._folder, self._listed(), notes.card)
            for path in {*self._before.beside} - beside.keys():
                self._folder.delete(path)
            for path, data in beside.items():
                self._folder.write(path, data)
            if manifest != self._finished:
                self._write(MANIFEST, manifest)
            self._folder.delete(_UNFINISHED)
        return len(present) - len(left), left, warnings

    def _listed(self) -> dict[str, Listed]:
        return {p: Listed(f.rows, f.splits, f.checksum) for p, f in sorted(self._files.items())}

    def _write(self, name: str, manifest: _Manifest) -> None:
        self._folder.write(name, manifest.model_dump_json(indent=1).encode())
