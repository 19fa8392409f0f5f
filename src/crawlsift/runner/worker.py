"""The worker's side of every executor: it takes a message, performs a task, and answers."""

import pickle
import socket
import traceback
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.lake.lake import Lake
from crawlsift.lake.scratch import Scratch, ScratchLake
from crawlsift.lake.workspace import Address, Workspace
from crawlsift.runner.context import Context
from crawlsift.runner.stage import JobKind
from crawlsift.runner.timeline import TaskTime
from crawlsift.runner.tuning import tune_process
from crawlsift.storage.opening import open_folder


class Resources(NamedTuple):
    """What a worker makes its `Context` from."""

    lake: str
    scratch: Scratch | None
    threads: int
    memory: int
    memory_limit: int
    partition_documents: int
    device: str


class Call(NamedTuple):
    resources: Resources
    workspace: Address
    task: tuple[JobKind, int, int] | None
    """The job's kind, and the numbers of the stage and the task. None only checks the worker."""
    places: tuple[str, ...] = ()
    """That the worker must see, beside the lake and the workspace."""


class Answer(NamedTuple):
    error: BaseException | None
    seconds: dict[tuple[str, int | str], float]
    times: list[TaskTime]


@cache
def version() -> str:
    """With a hash of the code, since two checkouts of one version may differ."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = xxhash.xxh3_64_hexdigest(b"".join(file.read_bytes() for file in files))
    return f"{metadata.version('crawlsift')} ({code[:8]})"


def message_of(call: Call) -> bytes:
    """The version comes first and as text, since another may be unable to read the rest."""
    return f"{version()}\n".encode() + pickle.dumps(call)


def handle(message: bytes) -> bytes:
    """Gives an `Answer`, or an error of versions. Later versions must keep this function."""
    tune_process()
    theirs, _, pickled = message.partition(b"\n")
    if theirs.decode() != version():
        said = f"The worker on {socket.gethostname()} has crawlsift {version()}, and this is "
        return pickle.dumps(UsageError(f"{said}{theirs.decode()}. Install the same on both."))
    try:
        return pickle.dumps(_perform(pickle.loads(pickled)))
    except Exception as error:
        return pickle.dumps(Answer(_portable(error), {}, []))


def _perform(call: Call) -> Answer:
    ctx, work = _opened(call.resources, call.workspace)
    for place in call.places:
        is_on_the_web = place.startswith(("http://", "https://"))  # which has no folders
        if not (is_on_the_web or (folder := open_folder(place)).exists() or folder.as_file()):
            raise _unseen(place)
    if call.task:
        kind, stage, number = call.task
        kind.perform(ctx, work, kind.stages[stage], number)
    times, ctx.task_times = ctx.task_times, []
    return Answer(None, work.take_seconds(), times)


@lru_cache(maxsize=1)
def _context(resources: Resources) -> Context:
    folder = open_folder(resources.lake)
    lake = ScratchLake(folder, resources.scratch) if resources.scratch else Lake(folder)
    if not lake.exists():
        raise _unseen(resources.lake)
    sizes: dict[str, Any] = {
        "threads": resources.threads,
        "memory": resources.memory,
        "device": resources.device,
    }
    ctx = Context(
        lake, **sizes, partition_documents=resources.partition_documents, executor="threads"
    )
    ctx.memory_limit = resources.memory_limit
    return ctx


@lru_cache(maxsize=2)
def _opened(resources: Resources, address: Address) -> tuple[Context, Workspace]:
    ctx = _context(resources)
    work = Workspace.at(ctx.lake, address)
    if work.has_ended():  # the same path, perhaps, on another disk
        raise _unseen(address.folder)
    return ctx, work


def _unseen(place: str) -> UsageError:
    return UsageError(
        f"The worker on {socket.gethostname()} cannot see {place}. Every machine needs it at the "
        "same path: use a shared file system, or S3."
    )


def _portable(error: Exception) -> BaseException:
    if not isinstance(error, CrawlsiftError | OSError):
        error.add_note(f"On {socket.gethostname()}:\n{traceback.format_exc()}")
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError("".join(traceback.format_exception(error)))
    return copy
