"""Tasks on Slurm. A job may wait for hours, so each is a worker that takes task after task.

The driver and the workers meet in a folder, where a task is a file that moves on by renaming:

    waiting/TASK  ->  taken/TASK.JOB  ->  done/TASK

Only `squeue` tells which jobs still run, since many clusters have no `sacct`.
"""

import inspect
import os
import shutil
import signal
import subprocess
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError
from submitit.slurm import slurm

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.runner.executors.executor import (
    MOST_TRIES,
    PROCESS_BYTES,
    Executor,
    Request,
    lost_task,
)

_USUAL_WORKERS, _USUAL_MINUTES = 8, 240
_HEARTBEAT_SECONDS, _SILENT_SECONDS = 5, 90
_MOST_SECONDS_BETWEEN_SQUEUES = 30
_OTHER_NAMES = {"timeout_min": "time"}
_STOPPED = {"PENDING", "SUSPENDED", "REQUEUED", "STOPPED"}


class Slurm(Executor):
    def __init__(self, request: Request) -> None:
        if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel"))):
            raise UsageError("--executor slurm needs sbatch and squeue. Run it on a login node.")
        self.workers = request.workers or _USUAL_WORKERS
        self.most_submitted = 2 * self.workers
        self._name, self._report = f"crawlsift-{uuid.uuid4().hex[:12]}", request.report_waiting
        options = {key.removeprefix("slurm_"): value for key, value in request.options.items()}
        self._folder = Path(options.pop("folder", "."), f".{self._name}").absolute()
        self._submitit = submitit.SlurmExecutor(
            self._folder / "logs", python=options.pop("python", None)
        )
        self._submitit.update_parameters(**_parameters(request, options) | {"job_name": self._name})
        self._futures: dict[str, Future[bytes]] = {}
        self._numbers, self._tries = count(), Counter[str]()
        self._jobs: set[str] = set()
        self._array_size = self.workers
        self._failed_starts = 0
        self._error: BaseException | None = None
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._folder.mkdir(mode=0o700, parents=True)  # workers run whatever is put there
        for name in ("waiting", "taken", "done", "started"):
            (self._folder / name).mkdir()
        self._watcher.start()

    def submit(self, message: bytes) -> Future[bytes]:
        task = f"{next(self._numbers):012d}"
        future = self._futures[task] = Future()
        if self._error:
            raise self._error
        _write(self._folder / "waiting" / task, message)
        return future

    def _watch(self) -> None:
        started = last_result = time.monotonic()
        next_beat = next_look = 0.0
        try:
            while not self._closing.wait(_pause(time.monotonic() - last_result)):
                if (now := time.monotonic()) >= next_beat:
                    _write(self._folder / "driver", str(now).encode())
                    next_beat = now + _HEARTBEAT_SECONDS
                if self._collect():
                    last_result = now
                if now >= next_look:
                    self._look_after_jobs()
                    next_look = now + min(1 + (now - started) / 20, _MOST_SECONDS_BETWEEN_SQUEUES)
        except Exception as error:
            self._error = error
            for task in list(self._futures):
                self._end(task, error)

    def _collect(self) -> bool:
        for task in [task for task, future in list(self._futures.items()) if future.cancelled()]:
            (self._folder / "waiting" / task).unlink(missing_ok=True)
            del self._futures[task]
        done = _listed(self._folder / "done")
        for file in done:
            self._end(file.name, file.read_bytes())
            file.unlink()
        return bool(done)

    def _end(self, task: str, outcome: bytes | BaseException) -> None:
        with suppress(KeyError, InvalidStateError):  # it has run twice, or was cancelled
            future = self._futures.pop(task)
            future.set_result(outcome) if isinstance(outcome, bytes) else future.set_exception(
                outcome
            )

    def _look_after_jobs(self) -> None:
        taken = _listed(self._folder / "taken")  # first, so that their jobs had begun by then
        command = ["squeue", "--noheader", "--array", f"--name={self._name}", "--format=%i %T %r"]
        listed = subprocess.run(command, capture_output=True, text=True)
        if listed.returncode:  # the controller is busy, or is restarting
            return
        jobs = {line.split()[0]: line.split(maxsplit=2)[1:] for line in listed.stdout.splitlines()}
        for file in taken:
            if (job := jobs.get(file.suffix[1:])) is None or job[0] in _STOPPED:
                self._give_to_another(file)
        ended, self._jobs = self._jobs - jobs.keys(), self._jobs & jobs.keys()
        started = {file.name for file in _listed(self._folder / "started")}
        self._failed_starts = 0 if ended & started else self._failed_starts + len(ended)
        if self._failed_starts >= max(self.workers, 2) and not started & jobs.keys():
            raise CrawlsiftError(self._why_none_starts(max(ended)))
        reasons = {reason for state, reason in jobs.values() if state == "PENDING"} - {"None"}
        if reasons and not started & jobs.keys():
            self._report(f"Waiting for Slurm ({', '.join(sorted(reasons))})")
        if self._futures:
            self._submit_workers()

    def _give_to_another(self, taken: Path) -> None:
        with suppress(FileNotFoundError):  # it ended just in time
            if self._tries[taken.stem] < MOST_TRIES - 1:
                taken.rename(self._folder / "waiting" / taken.stem)
                self._tries[taken.stem] += 1
            else:
                taken.unlink()
                self._end(
                    taken.stem, lost_task("If it ran out of time, give --slurm time=MINUTES.")
                )

    def _submit_workers(self) -> None:
        """A cluster limits the size of an array and a user's jobs, so it takes what it can get."""
        while (size := min(self.workers - len(self._jobs), self._array_size)) > 0:
            try:
                jobs = self._submitit.map_array(_work, [str(self._folder)] * size)
                self._jobs |= {job.job_id for job in jobs}
            except FailedJobError as error:
                if size == 1 and not self._jobs:
                    said = " ".join(str(error).split())
                    raise CrawlsiftError(f"Slurm refused the job: {said}. See --slurm.") from None
                if size == 1:
                    return
                self._array_size = size // 2

    def _why_none_starts(self, job: str) -> str:
        logs = [file.read_text(errors="replace") for file in self._folder.glob(f"logs/{job}_*.err")]
        if said := "".join(logs).strip().splitlines()[-3:]:
            return f"The Slurm workers cannot start. Job {job} said: {' '.join(said)}"
        return (
            f"The Slurm workers end at once, and leave no log in {self._folder}. If the nodes "
            "cannot see that folder, name one that they can with --slurm folder=PATH."
        )

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        subprocess.run(["scancel", f"--name={self._name}"], capture_output=True)
        shutil.rmtree(self._folder, ignore_errors=True)


def _parameters(request: Request, options: dict[str, Any]) -> dict[str, Any]:
    """What submitit has no name for goes to sbatch as it is."""
    known = inspect.signature(slurm._make_sbatch_string).parameters
    memory = f"{-(-(request.memory + PROCESS_BYTES) // 2**20)}M"
    ours: dict[str, Any] = {"time": _USUAL_MINUTES, "cpus_per_task": request.threads}
    ours |= {"array_parallelism": request.workers or _USUAL_WORKERS}
    ours |= {} if options.keys() & {"mem_gb", "mem_per_cpu"} else {"mem": memory}
    if request.needs_gpu and not any("gpu" in key or key == "gres" for key in options):
        ours["gres"] = "gpu:1"
    for key, value in options.items():
        if any("\n" in str(each) for each in (key, value)) and key != "setup":
            raise UsageError(f"The Slurm option {key!r} has a line break.")
        key = _OTHER_NAMES.get(name := key.replace("-", "_"), name)
        if key == "mem_gb":
            ours["mem"] = f"{value}G"
        elif key in ("setup", "teardown", "srun_args") and isinstance(value, str):
            ours[key] = value.split() if key == "srun_args" else [value]
        elif key in known and str(value).isdecimal():
            ours[key] = int(value)
        elif key in known and key != "time":
            ours[key] = {"true": True, "false": False}.get(str(value).lower(), value)
        elif key == "time":
            raise UsageError(f"The Slurm option time is {value!r}, but must be whole minutes.")
        else:
            ours.setdefault("additional_parameters", {})[key] = value
    return ours


def _pause(idle_seconds: float) -> float:
    """Short while results come, and long while all wait in the queue."""
    return min(0.02 + idle_seconds / 10, 2)


def _write(path: Path, data: bytes) -> None:
    unfinished = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    unfinished.write_bytes(data)
    unfinished.rename(path)


def _listed(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]


def _work(where: str) -> None:
    """A worker. It ends with its time limit, or soon after its driver."""
    from crawlsift.runner.tuning import tune_process

    tune_process()
    from crawlsift.runner.worker import handle

    folder, job, is_late = Path(where), submitit.JobEnvironment().job_id, threading.Event()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # which submitit would ignore
    signal.signal(signal.SIGUSR2, lambda *_: is_late.set())
    beat, heard, busy = b"", time.monotonic(), time.monotonic()
    with suppress(FileNotFoundError):  # the driver has ended, and deleted the folder
        (folder / "started" / job).touch()
        for file in folder.glob(f"taken/*.{job}"):  # from before it was preempted
            with suppress(FileNotFoundError):
                file.rename(folder / "waiting" / file.stem)
        while not is_late.is_set():
            if beat != (beat := (folder / "driver").read_bytes()):
                heard = time.monotonic()
            if time.monotonic() - heard > _SILENT_SECONDS:
                return
            if taken := _take(folder, job):
                _write(folder / "done" / taken[0].stem, handle(taken[1]))
                taken[0].unlink(missing_ok=True)
                busy = time.monotonic()
            else:
                time.sleep(_pause(time.monotonic() - busy))


def _take(folder: Path, job: str) -> tuple[Path, bytes] | None:
    for file in _listed(folder / "waiting"):
        with suppress(FileNotFoundError):  # another was first
            taken = file.rename(folder / "taken" / f"{file.name}.{job}")
            return taken, taken.read_bytes()
    return None
