"""The files through which the tasks of one job meet. Cleaning spares the files that they name."""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self, TypeVar

from pydantic import ValidationError

from crawlsift.errors import CrawlsiftError, DamageError
from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import R, Record, State, fingerprint
from crawlsift.storage.folder import Folder
from crawlsift.storage.opening import open_folder
from crawlsift.storage.owners import owned_name

T = TypeVar("T")
U = TypeVar("U")

_REQUESTS_AT_ONCE = 16


class CrawlJob(Record):
    """A job that brings in a version of one crawl. Any other works towards a publication."""

    name: str


class JobGoneError(CrawlsiftError):
    """The job has ended and its files are deleted, so a task that runs again has nothing to do."""


class Address(NamedTuple):
    """By which a worker finds a job's files."""

    id: str
    folder: str
    pieces: str
    is_resumable: bool


class Workspace:
    """Each job has its own, so that two runs never disturb each other."""

    def __init__(self, lake: Lake, job_id: str, folder: Folder | None = None) -> None:
        if not re.fullmatch(layout.HEX, job_id):
            raise CrawlsiftError(f"{job_id!r} is not the id of a job.")
        self.id = job_id
        self._lake = lake
        self._folder = self._pieces = folder or lake.folder
        self.is_shared = False
        """Whether a driver hands its tasks to workers."""
        self.is_resumable = False
        """Whether its finished tasks outlast a driver that is killed."""
        self._is_open = False
        self._job: Record | None = None
        self._shared: dict[object, Any] = {}
        self._seconds: dict[tuple[str, int | str], float] | None = None
        """Of a job that ends with this process, whose files need not outlast it either."""
        self._root = f"{layout.WORK}/{job_id}"

    @classmethod
    def start(cls, lake: Lake, job: Record) -> Self:
        """For a job whose tasks run in other processes."""
        workspace = cls(lake, uuid.uuid4().hex)
        workspace._begin(job)
        return workspace

    @classmethod
    @contextmanager
    def held(
        cls, lake: Lake, job: Record, folder: Folder | None = None, *, is_shared: bool = False
    ) -> Iterator[Self]:
        """For a job that ends with this process."""
        workspace = cls(lake, owned_name(), folder)
        workspace._seconds, workspace.is_shared = {}, is_shared
        with ExitStack() as stack:
            if workspace._folder.is_remote:  # what tasks hand each other need not leave the machine
                local = stack.enter_context(TemporaryDirectory(prefix="crawlsift-"))
                workspace._pieces = open_folder(local)
            with workspace._driven(job):
                yield workspace

    @classmethod
    @contextmanager
    def resumed(cls, lake: Lake, job: Record, folder: Folder | None = None) -> Iterator[Self]:
        """For a job on a cluster. It is named by its plan, so that the next driver finds it."""
        workspace = cls(lake, fingerprint("job", job.model_dump_json()), folder)
        workspace._seconds, workspace.is_shared, workspace.is_resumable = {}, True, True
        if workspace.has_ended():
            workspace.discard()  # of which a killed driver may have done half
        with workspace._driven(job):
            yield workspace

    @classmethod
    def at(cls, lake: Lake, address: Address) -> Self:
        """In a worker."""
        workspace = cls(lake, address.id, open_folder(address.folder))
        workspace._pieces, workspace._seconds = open_folder(address.pieces), {}
        workspace.is_shared, workspace.is_resumable = True, address.is_resumable
        return workspace

    @property
    def address(self) -> Address:
        return Address(self.id, self._folder.url, self._pieces.url, self.is_resumable)

    @contextmanager
    def _driven(self, job: Record) -> Iterator[None]:
        is_kept = False
        try:
            self._begin(job)
            yield
        except KeyboardInterrupt:
            is_kept = self.is_resumable
            raise
        except (OSError, CrawlsiftError) as error:
            if self._was_taken_away():
                raise DamageError(
                    f"The files in {self._folder.url}/{self._root} were deleted while the job "
                    "was at work. Run again."
                ) from error
            raise
        finally:
            with suppress(OSError, CrawlsiftError):  # what is left is cleaned up later
                if not is_kept:
                    self.discard()

    def note_done(self, stage: str, task: int) -> None:
        if self.is_resumable:
            self._folder.write(f"{self._root}/done/{stage}.{task}", b"")

    def done(self) -> set[tuple[str, int]]:
        """The tasks that an earlier driver has seen to."""
        files = self._folder.walk(f"{self._root}/done") if self.is_resumable else ()
        names = (file.path.rpartition("/")[2].rpartition(".") for file in files)
        return {(stage, int(task)) for stage, _, task in names}

    def _begin(self, job: Record) -> None:
        crawl = job.name if isinstance(job, CrawlJob) else None
        aim = {"crawl": crawl, "found": _standing_of(self._lake.state(), crawl)}
        # Only other processes read it, such as one that cleans the lake.
        is_read = self.is_shared or not (self.is_held and self._lake.is_scratch)
        fields = (job.model_dump(mode="json") if is_read else {}) | {"_aim": aim}
        self._folder.write(f"{self._root}/job.json", json.dumps(fields).encode())
        self._is_open, self._job = True, job

    @property
    def is_held(self) -> bool:
        return self._seconds is not None

    def has_ended(self) -> bool:
        return self._folder.info(f"{self._root}/job.json") is None

    def _was_taken_away(self) -> bool:
        with suppress(OSError, CrawlsiftError):
            return self._is_open and self.has_ended()
        return False

    def is_overtaken(self) -> bool:
        """Whether another job has changed what this one set out to change."""
        try:
            aim = json.loads(self._folder.read(f"{self._root}/job.json"))["_aim"]
        except (FileNotFoundError, ValueError, KeyError):  # ended, or an earlier release's
            return True
        return bool(aim["found"] != _standing_of(self._lake.state(), aim["crawl"]))

    def job(self, kind: type[R]) -> R:
        """Parsed once, since it may name every shard, and each task asks for it."""
        job = self._job
        if type(job) is not kind or self.has_ended():
            job = self._job = self.load("job", kind)
        if not isinstance(job, kind):
            raise JobGoneError(f"Job {self.id} has ended.")
        return job

    def shared(self, make: Callable[..., T], *arguments: Any) -> T:
        """What the job's tasks in one process need make only once."""
        if make not in self._shared:
            self._shared.setdefault(make, make(*arguments))
        made: T = self._shared[make]
        return made

    def require(self, name: str, kind: type[R]) -> R:
        """What an earlier task has saved."""
        record = self.load(name, kind)
        if record is None:
            raise CrawlsiftError(f"Job {self.id} lacks {name}: an earlier task has not finished.")
        return record

    def save(self, name: str, record: Record) -> None:
        with self.writing(name, "json") as staged:
            staged.write_bytes(record.model_dump_json().encode())

    def load(self, name: str, kind: type[R]) -> R | None:
        try:
            return kind.model_validate_json(self._folder.read(f"{self._root}/{name}.json"))
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise CrawlsiftError(
                f"Job {self.id} was planned by another release of crawlsift, or its files are "
                "damaged. Install the same release on every worker, and start a new run."
            ) from error

    def table(self, name: str, extension: str = "parquet") -> str:
        """The path in the lake of a table of this job."""
        return f"{self._root}/{name}.{extension}"

    def arrow_file(self, name: str, extension: str = "parquet") -> Any:
        return self._folder.arrow_file(self.table(name, extension))

    @contextmanager
    def writing(self, name: str, extension: str = "parquet") -> Iterator[Path]:
        folder = self._pieces if extension == "bin" else self._folder
        with folder.staging() as staged:
            yield staged
            lasting = self.is_resumable or not self.is_held
            folder.put(staged, self.table(name, extension), lasting=lasting)

    def reading(self, name: str) -> AbstractContextManager[Callable[[int, int], bytes]]:
        """For a file that was written with the extension `bin`."""
        return self._pieces.ranges(self.table(name, "bin"))

    def delete_pieces(self, names: Iterable[str]) -> None:
        """Of every sender."""
        prefixes = tuple(f"{self._root}/{name}-" for name in names)
        for file in list(self._pieces.walk(self._root)):
            if file.path.startswith(prefixes) and file.path.endswith(".bin"):
                self._pieces.delete(file.path)

    @property
    def reads_remotely(self) -> bool:
        return self._pieces.is_remote

    def each(self, request: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """`map`, for work that mostly waits if the files are remote."""
        if not self._folder.is_remote:
            return list(map(request, items))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(request, items))

    def note_seconds(self, stage: str, part: int | str, seconds: float) -> None:
        if self._seconds is None:
            self._folder.write(f"{self._root}/seconds/{stage}-{part}", repr(seconds).encode())
        else:
            self._seconds[stage, part] = seconds

    def take_seconds(self) -> dict[tuple[str, int | str], float]:
        """In a worker, those noted since the last call."""
        noted, self._seconds = self._seconds or {}, {}
        return noted

    def seconds(self) -> dict[str, float]:
        """The time of each stage, summed over its tasks."""
        totals: dict[str, float] = {}
        for stage, seconds in self._noted_seconds():
            totals[stage] = totals.get(stage, 0) + seconds
        return {stage: round(seconds, 3) for stage, seconds in totals.items()}

    def _noted_seconds(self) -> list[tuple[str, float]]:
        if self._seconds is not None:
            return [(stage, seconds) for (stage, _), seconds in list(self._seconds.items())]

        def noted(path: str) -> tuple[str, float]:
            return path.rpartition("/")[2].rpartition("-")[0], float(self._folder.read(path))

        files = sorted(self._folder.walk(f"{self._root}/seconds"), key=lambda file: file.modified)
        return self.each(noted, [file.path for file in files])

    def discard(self) -> None:
        self._is_open, self._shared = False, {}
        self._folder.delete(f"{self._root}/job.json")
        self.each(self._folder.delete, [file.path for file in self._folder.walk(self._root)])
        self._folder.prune(self._root)


class MemoryWorkspace(Workspace):
    """For a job in one process that only reads the lake, and so may write nothing to it."""

    def __init__(self, lake: Lake, job: Record) -> None:
        super().__init__(lake, uuid.uuid4().hex)
        self._job, self._seconds = job, {}
        self._records: dict[str, Any] = {"job": job}

    def has_ended(self) -> bool:
        return not self._records

    def save(self, name: str, record: Record) -> None:
        self._records[name] = record

    def load(self, name: str, kind: type[R]) -> R | None:
        return self._records.get(name)

    def discard(self) -> None:
        self._records, self._shared = {}, {}


def _standing_of(state: State, crawl: str | None) -> str:
    if crawl is None:
        return state.published.fingerprint
    known = state.crawls.get(crawl)
    return fingerprint(known and known.shard_list.path, crawl in state.removed)
