"""Time a command and all its descendants, and print tables of the results."""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.workspace import ROOT

THREADS = int(os.environ.get("CORES", "2"))
MB, GB = 10**6, 10**9
SAMPLE_SECONDS = 0.02
SAMPLES_PER_SCAN = 10  # finding descendants reads every process, so it is done less often
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class CommandFailed(Exception):
    pass


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    peak: float  # bytes resident in the whole process tree
    other_cpu: float  # spent meanwhile by the rest of the machine, the sampler left out

    def __add__(self, later: "Cost") -> "Cost":
        return Cost(
            self.wall + later.wall,
            self.cpu + later.cpu,
            max(self.peak, later.peak),
            self.other_cpu + later.other_cpu,
        )


def median(costs: Sequence[Cost]) -> Cost:
    columns = zip(*(vars(cost).values() for cost in costs), strict=True)
    return Cost(*map(statistics.median, columns))


class _Sampler(threading.Thread):
    """Watches a process tree, since the kernel's accounts leave out orphaned workers."""

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.root = psutil.Process(pid)
        self.done = threading.Event()
        self.peak = 0
        self.cpu: dict[int, float] = {}

    def run(self) -> None:
        tree, samples = [self.root], 0
        while not self.done.wait(SAMPLE_SECONDS):
            samples += 1
            if samples % SAMPLES_PER_SCAN == 0:
                with contextlib.suppress(psutil.Error):
                    tree = [self.root, *self.root.children(recursive=True)]
            resident = 0
            for process in tree:
                with contextlib.suppress(psutil.Error):
                    resident += process.memory_info().rss
                    self.cpu[process.pid] = sum(process.cpu_times()[:2])
            self.peak = max(self.peak, resident)


def _cpu_outside_this_process() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system) - time.process_time()


def measure(command: Sequence[object], timeout: float | None = None) -> tuple[Cost, str]:
    """Run a command to its end; return what it cost and its standard output."""
    words = [str(word) for word in command]
    # An installed program has its bytecode; without it every start would time the compiler.
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        outside, start = _cpu_outside_this_process(), time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=errors, cwd=ROOT, env=variables)
        sampler = _Sampler(process.pid)
        sampler.start()
        alarm = threading.Timer(timeout or threading.TIMEOUT_MAX, process.kill)
        alarm.daemon = True
        alarm.start()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        alarm.cancel()
        sampler.done.set()
        sampler.join()
        if process.returncode:
            errors.seek(0)
            raise CommandFailed(
                f"{' '.join(words)} ended with {process.returncode} after {wall:.0f} s\n"
                + errors.read()[-3000:]
            )
        cpu = max(usage.ru_utime + usage.ru_stime, sum(sampler.cpu.values()))
        peak = sampler.peak
        # The exact high-water mark starts from the parent's, so it counts only when above it.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            peak = max(peak, usage.ru_maxrss * MAXRSS_UNIT)
        other_cpu = max(0.0, _cpu_outside_this_process() - outside - cpu)
        output.seek(0)
        return Cost(wall, cpu, peak, other_cpu), output.read()


def folder_bytes(folder: Path, pattern: str = "*") -> int:
    return sum(file.stat().st_size for file in folder.rglob(pattern) if file.is_file())


def warm(folder: Path) -> None:
    """Bring a folder's files into the page cache."""
    for path in folder.rglob("*.parquet"):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def pin_cores() -> None:
    """Hold this process and its descendants to THREADS cores, where the system allows it."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown that also lines up in a terminal: a label, then figures."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(4, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    for label, *figures in cells:
        padded = [label.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]
        print(f"| {' | '.join(padded)} |")
    print(flush=True)
