"""A lake: its settings, its state and its immutable files."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from typing import Any, Self

from crawlsift import record_models
from crawlsift.errors import CrawlsiftError, DamageError, StorageError, UsageError
from crawlsift.formats.dataset import Dataset
from crawlsift.formats.listing import given_type
from crawlsift.lake import layout
from crawlsift.lake.claims import Notices, claim
from crawlsift.lake.manifests import Manifests, sealed, unsealed
from crawlsift.lake.records import FORMAT, Blob, Crawl, R, Record, Shard, ShardList, State, blobs
from crawlsift.lake.references import References
from crawlsift.lake.shard_index import ShardIndex
from crawlsift.lake.text_store import TextStore
from crawlsift.measures.registry import with_model_pinned
from crawlsift.settings import UNSTATED, Settings, from_toml, stated_in, to_toml
from crawlsift.storage.folder import Folder, Location
from crawlsift.storage.local import checksum
from crawlsift.storage.opening import open_folder

_SUSPECT = b"suspect "
_FILES_WORTH_A_LISTING = 20


class Lake:
    is_scratch = False
    """Whether it ends with this process, and so does without all that only later runs need."""

    def __init__(self, folder: Folder, settings: Settings | None = None) -> None:
        """With `settings`, it goes by those and not by its file."""
        self.folder = folder
        self._fixed_settings = settings
        self.manifests = Manifests(folder)
        self.notices = Notices(folder)
        record_models.look_in(folder)
        folder.declare_immutable(layout.DATA)
        self.texts = TextStore()
        self.references = References()
        self._others: dict[str, Lake] = {}
        self._homes: dict[str, Lake] = {}
        self.small_indexes: dict[str, dict[str, Any]] = {}
        self._settings: tuple[bytes, Settings] | None = None
        self._shard_lists: dict[str, ShardList] = {}
        self._shard_indexes: dict[str, ShardIndex] = {}
        self._stored_lists: set[str] = set()
        self._shard_files: dict[str, set[str]] = {}
        self._receipts: dict[tuple[str, str], bytes] = {}
        # A run asks for the receipts of all the crawls that it has decided, after each one.
        self._parsed_receipt: Any = lru_cache(maxsize=2048)(
            lambda data, kind: unsealed(json.loads(data), kind)
        )

    @classmethod
    def open(cls, location: Location) -> Self:
        lake = cls(open_folder(location))
        lake.require_existing()
        return lake

    def require_existing(self) -> None:
        if not self.exists():
            raise CrawlsiftError(
                f"There is no lake at {self.folder.url} (no {layout.SETTINGS}). "
                "Check the path, or make one with `crawlsift ingest LAKE CRAWL`."
            )
        self.state()  # refuses a newer format before anything else can trip over it

    @classmethod
    def create(cls, location: Location, changes: Mapping[str, Any] | None = None) -> Self:
        """Open the lake, making it first if need be, with `changes` written to its settings."""
        lake = cls(open_folder(location))
        lake.set_up(changes or {})
        return lake

    def set_up(self, changes: Mapping[str, Any]) -> None:
        changes = with_model_pinned(changes)
        settings = self.settings_with(changes)
        if self._is_handwritten():
            changes = {name: getattr(settings, name) for name in UNSTATED} | dict(changes)
        is_new = not self.has_settings_file()

        def edited(data: bytes | None) -> bytes:
            if data is None:
                return to_toml(settings)
            before = from_toml(data, f"{self.folder.url}/{layout.SETTINGS}")
            after = before.changed(changes)
            return data if after == before else to_toml(after, data)

        if is_new:
            self.folder.require_conditional_writes()
        if is_new or changes:
            self.folder.update(layout.SETTINGS, edited)
        record_models.copy_to(self.folder, settings.record_model)

    def exists(self) -> bool:
        return self.has_settings_file() or bool(self.manifests.numbers())

    def has_settings_file(self) -> bool:
        return self.folder.info(layout.SETTINGS) is not None

    def settings(self) -> Settings:
        """As they stand in the file, or as last published if that has been deleted."""
        if self._fixed_settings:
            return self._fixed_settings
        try:
            data = self.folder.read(layout.SETTINGS)
        except FileNotFoundError:
            return self.state().published.settings
        if (parsed := self._settings) is None or parsed[0] != data:
            parsed = self._settings = data, from_toml(data, f"{self.folder.url}/{layout.SETTINGS}")
        return parsed[1]

    def _is_handwritten(self) -> bool:
        """Whether a user has written the settings of a new lake, and so means today's defaults."""
        if self.manifests.numbers() or not self.has_settings_file():
            return False
        return "edition" not in self._stated()

    def _stated(self) -> dict[str, Any]:
        return stated_in(self.folder.read(layout.SETTINGS), f"{self.folder.url}/{layout.SETTINGS}")

    def settings_with(self, changes: Mapping[str, Any]) -> Settings:
        """What `create` would make of the settings, with nothing written."""
        strangers = (file for file in self.folder.walk() if not file.path.startswith("."))
        # Asked again afterwards, since another run may be making the lake just now.
        if not self.exists() and (any(strangers) or self.folder.as_file()) and not self.exists():
            raise UsageError(
                f"{self.folder.url} is not a lake (no {layout.SETTINGS}) and is not an empty "
                "folder. Give a new or empty folder; the lake comes before the crawls."
            )
        given_type(str(changes.get("format", "")).strip().lower())  # which settings cannot check
        if changes.get("record_model"):  # whose SQL they cannot check either
            from crawlsift.measures.record import model_named

            before = self.state().published.settings
            asked = before.changed(
                {key: changes[key] for key in changes.keys() & {"record_model", "scope"}}
            )
            model_named(asked.record_model)
            is_new = asked.record_model != before.record_model
            if is_new and (
                departures := record_models.departures_of(asked.record_model, asked.scope)
            ):
                raise UsageError(" ".join(departures))
        changes = with_model_pinned(changes)
        if not self.exists():
            return Settings().changed(changes)
        self.state()  # a newer format is the better explanation of an unknown setting
        if self._is_handwritten():
            self.settings()  # which names the file, if a value is wrong
            return Settings().changed(self._stated()).changed(changes)
        return self.settings().changed(changes)

    def state(self) -> State:
        return self.manifests.newest()

    def commit(self, change: Callable[[State], State]) -> State:
        """Apply `change` to the newest state. It may be called again, and must be idempotent."""
        refused = None
        while True:
            before = self.state()
            after = change(before)
            if after == before:
                return before
            after = after.model_copy(update={"number": before.number + 1, "format": FORMAT})
            record_models.copy_to(self.folder, after.published.settings.record_model)
            added = self._added(before, after)
            with claim(self.folder, after.number, added) if added else nullcontext():
                lost = self._cleaned_up(added, before)
                if not lost and self.manifests.add(after):
                    return after
            if lost and after == refused:
                raise DamageError(
                    f"{self.folder.url}/{min(lost)} was cleaned up by another run before this one "
                    "could commit it. Run again."
                )
            refused = after if lost else None

    def _added(self, before: State, after: State) -> set[str]:
        """At least the files that `after` names and `before` does not."""
        had = {blob.path for blob in blobs(before)}
        paths = {blob.path for blob in blobs(after)} - had
        for crawl in after.versions:
            if crawl.shard_list.path not in had:
                paths |= self._files_of_shards(crawl)
        return paths

    def _cleaned_up(self, paths: set[str], before: State) -> set[str]:
        if not paths:
            return set()
        if doomed := paths & self.notices.doomed():
            # A cleaner spares what was committed before it gave notice.
            doomed -= {blob.path for blob in blobs(before)}
            for crawl in before.versions:
                with suppress(DamageError):
                    doomed -= self._files_of_shards(crawl)
        if len(paths) > _FILES_WORTH_A_LISTING:
            size_of = self._sizes()
            return doomed | {path for path in paths if size_of(path) is None}
        return doomed | {path for path in paths if not self.folder.info(path)}

    def files_of(self, state: State) -> set[str]:
        own = {blob.path for blob in blobs(state)}
        return own.union(*map(self._files_of_shards, state.versions))

    def _files_of_shards(self, crawl: Crawl) -> set[str]:
        if (path := crawl.shard_list.path) not in self._shard_files:
            self._shard_files[path] = {blob.path for blob in blobs(self.shards(crawl))}
        return self._shard_files[path]

    def read_through(self, lakes: Sequence[str]) -> None:
        """From now on, a stored file that this lake lacks is read from one of those."""
        self._others |= {url: Lake(open_folder(url)) for url in lakes if url not in self._others}

    def _home_of(self, blob: Blob) -> "Lake":
        if self._others and blob.path not in self._homes:
            having = (
                lake for lake in (self, *self._others.values()) if lake.folder.info(blob.path)
            )
            self._homes[blob.path] = next(having, self)
        return self._homes.get(blob.path, self)

    def read(self, blob: Blob) -> bytes:
        """The whole of a small file."""
        if (data := self.read_if_intact(blob)) is None:
            raise self.damage(blob)
        return data

    def read_if_intact(self, blob: Blob) -> bytes | None:
        with suppress(FileNotFoundError):
            data = self._home_of(blob).folder.read(blob.path)
            if checksum(io.BytesIO(data)) == layout.checksum_of(blob.path):
                return data
        return None

    def shards(self, crawl: Crawl) -> list[Shard]:
        return self._shard_list(crawl).shards

    def shard_index(self, crawl: Crawl) -> ShardIndex:
        """For a reader of a few of its rows, which `shards` would make parse every record."""
        if (path := crawl.shard_list.path) not in self._shard_indexes:
            parsed = self._shard_lists.get(path)
            self._shard_indexes[path] = (
                ShardIndex.of(parsed.shards) if parsed else ShardIndex.in_json(self._listed(crawl))
            )
        return self._shard_indexes[path]

    def dataset(self, crawl: Crawl) -> Dataset:
        return self._shard_list(crawl).dataset

    def _shard_list(self, crawl: Crawl) -> ShardList:
        blob = crawl.shard_list
        if blob.path not in self._shard_lists:
            self._shard_lists[blob.path] = ShardList.model_validate_json(self._listed(crawl))
        return self._shard_lists[blob.path]

    def _listed(self, crawl: Crawl) -> bytes:
        if (data := self.read_if_intact(crawl.shard_list)) is None:
            raise self._damage_error(crawl.shard_list)  # needs no mark, as every reading checks it
        return data

    def damage(self, blob: Blob) -> DamageError:
        """Mark a file that could not be read, so that the next run makes it again."""
        with suppress(OSError, StorageError):  # a reader may have no right to write
            self.mark_damaged(blob)
        return self._damage_error(blob)

    def _damage_error(self, blob: Blob) -> DamageError:
        return DamageError(
            f"{self.folder.url}/{blob.path} is missing or damaged. "
            "`crawlsift ingest LAKE` rebuilds it; `crawlsift check LAKE` looks for more."
        )

    def mark_damaged(self, blob: Blob) -> None:
        """The mark holds until the file is made again or restored."""
        self.folder.write(layout.damage_mark(blob.path), blob.path.encode())

    def mark_suspect(self, blob: Blob) -> None:
        """For a file that matches its checksum, but is wrong or was made from a damaged one."""
        self.folder.write(layout.damage_mark(blob.path), _SUSPECT + blob.path.encode())

    def is_marked(self, path: str) -> bool:
        try:
            mark = self.folder.read(layout.damage_mark(path))
        except FileNotFoundError:
            return False
        return mark.startswith(_SUSPECT) or not self._matches_checksum(path)

    def is_sound(self, record: Record) -> bool:
        """Whether the files of a record are there, at their size, and not known as damaged."""
        files = blobs(record)
        if len(files) > _FILES_WORTH_A_LISTING:
            return self.inventory()(record)
        return all(
            (info := self.folder.info(blob.path))
            and info.size == blob.size
            and not self.is_marked(blob.path)
            for blob in files
        )

    def inventory(self) -> Callable[[Record], bool]:
        """`is_sound` for many records, from one listing of each kind of file that they name."""
        size_of = self._sizes()
        marks = cache(lambda: {file.path for file in self.folder.walk(layout.DAMAGED)})

        def is_sound(blob: Blob) -> bool:
            if size_of(blob.path) != blob.size:
                return False
            return not (
                marks() and layout.damage_mark(blob.path) in marks() and self.is_marked(blob.path)
            )

        return lambda record: all(map(is_sound, blobs(record)))

    def _sizes(self) -> Callable[[str], int | None]:
        """Gives the size of a stored file, or None if it is missing."""

        def looked_up(path: str) -> int | None:
            return info.size if (info := self.folder.info(path)) else None

        @cache
        def listing(kind: str) -> dict[str, int]:
            return {file.path: file.size for file in self.folder.walk(kind)}

        def listed(path: str) -> int | None:
            return listing(path.rpartition("/")[0]).get(path)

        return listed if self.folder.is_remote else looked_up  # on a disk, a listing saves nothing

    def spooling(self, most_bytes: int) -> AbstractContextManager[None]:
        """Meanwhile, so many bytes of the texts and signatures that it is given are spooled."""
        return self.texts.spooling(most_bytes, None if self.folder.is_remote else self.folder.url)

    def store(self, staged: Path, kind: str, extension: str = "parquet") -> Blob:
        """Move a file from `folder.staging()` into the lake, unless the lake has it."""
        with staged.open("rb") as file:
            contents = checksum(file)
        doomed = self.notices.doomed()
        spellings = (layout.blob(kind, contents, extension, number) for number in count())
        path = next(path for path in spellings if path not in doomed)
        blob = Blob(path=path, size=staged.stat().st_size)
        if not self.is_intact(blob):
            self.folder.put(staged, path)
        self.folder.delete(layout.damage_mark(path))
        self.texts.note_stored(staged, self.folder, path)
        return blob

    def store_json(self, text: str, kind: str) -> Blob:
        with self.folder.staging() as staged:
            staged.write_bytes(text.encode())
            return self.store(staged, kind, "json")

    def store_shards(self, shards: list[Shard], dataset: Dataset | None = None) -> Blob:
        listed = ShardList(shards=shards, dataset=dataset or Dataset())
        blob = self.store_json(listed.model_dump_json(), "shards")
        self._shard_lists[blob.path] = listed  # which its commit is about to ask for
        self._stored_lists.add(blob.path)
        return blob

    def may_have_spools(self, crawl: Crawl) -> bool:
        return crawl.shard_list.path in self._stored_lists

    def remember(self, fingerprint: str, record: Record) -> None:
        """Note finished work that is in no manifest yet, so that a later run need not redo it."""
        # Its seal shows what a power cut has done to it.
        self.folder.write(layout.receipt(fingerprint), sealed(record), lasting=False)

    def remembered(self) -> set[str]:
        return {layout.checksum_of(file.path) for file in self.folder.walk(layout.RECEIPTS)}

    def recall(self, fingerprint: str, kind: type[R]) -> R | None:
        return self.recall_all([fingerprint], kind).get(fingerprint)

    def recall_all(self, fingerprints: Iterable[str], kind: type[R]) -> dict[str, R]:
        found = {}
        for fingerprint, data in self._receipts_of(list(fingerprints)):
            with suppress(ValueError):
                found[fingerprint] = self._parsed_receipt(data, kind)
        doomed = self.notices.doomed() if blobs(found) else set()
        is_sound = self.inventory() if len(found) > 1 else self.is_sound
        return {
            fingerprint: record
            for fingerprint, record in found.items()
            if doomed.isdisjoint(blob.path for blob in blobs(record)) and is_sound(record)
        }

    def _receipts_of(self, fingerprints: list[str]) -> Iterator[tuple[str, bytes]]:
        """A backfill asks for those of all its crawls after each one, so it reads each once."""
        if len(fingerprints) <= _FILES_WORTH_A_LISTING or not self.folder.is_remote:
            for fingerprint in fingerprints:
                with suppress(FileNotFoundError):
                    yield fingerprint, self.folder.read(layout.receipt(fingerprint))
            return
        stamps = {file.path: file.stamp for file in self.folder.walk(layout.RECEIPTS)}
        for fingerprint in fingerprints:
            if stamp := stamps.get(path := layout.receipt(fingerprint)):
                with suppress(FileNotFoundError):
                    if (path, stamp) not in self._receipts:
                        self._receipts[path, stamp] = self.folder.read(path)
                    yield fingerprint, self._receipts[path, stamp]

    @contextmanager
    def parquet(self, blob: Blob, metadata: Any = None) -> Iterator[Any]:
        """Open a stored file as a `pyarrow.parquet.ParquetFile`."""
        import pyarrow.parquet as pq

        try:
            with self._home_of(blob).folder.arrow_file(blob.path) as file:
                yield pq.ParquetFile(
                    file, metadata=metadata, pre_buffer=False, page_checksum_verification=True
                )
        except (OSError, ValueError, LookupError, NotImplementedError, MemoryError) as error:
            if (home := self._home_of(blob)).is_intact(blob):
                raise
            if home is not self:  # which is only read, and so gets no mark
                raise CrawlsiftError(str(home._damage_error(blob))) from error
            raise self.damage(blob) from error

    def is_intact(self, blob: Blob) -> bool:
        return self._matches_checksum(blob.path)

    def _matches_checksum(self, path: str) -> bool:
        try:
            with self.folder.open(path) as file:
                return checksum(file) == layout.checksum_of(path)
        except FileNotFoundError:
            return False


def is_lake(place: Folder) -> bool:
    """Of a place that may be a source of any kind. One that cannot be listed fails later."""
    with suppress(OSError, StorageError):
        return place.exists() and place.info(layout.SETTINGS) is not None
    return False
