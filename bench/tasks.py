"""Decide signed crawls task by task, as the DAG does, and note what each task costs."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Decided
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.decide.job import DedupJob
from crawlsift.pipeline.decide.stages import DECIDE
from crawlsift.runner.context import Context


class TaskCost(NamedTuple):
    stage: str
    crawl: str
    cpu: float
    read: int
    written: int


@dataclass
class Costs:
    tasks: list[TaskCost] = field(default_factory=list)

    def of(self, stage: str, crawl: str, task: Callable[[], Any]) -> Any:
        gc.freeze()  # or one task would pay for collecting the garbage of all
        process = psutil.Process()
        before, started = process.io_counters(), time.process_time()
        result = task()
        cpu, after = time.process_time() - started, process.io_counters()
        read, written = after.read_chars - before.read_chars, after.write_chars - before.write_chars
        self.tasks.append(TaskCost(stage, crawl, cpu, read, written))
        return result

    def total(self, measure: str, stage: str | None = None) -> float:
        return sum(getattr(task, measure) for task in self.tasks if stage in (None, task.stage))


def decide_again(
    lake: Path | str, partitions: int, costs: Costs, memory: str = "1GB"
) -> list[Decided]:
    """Leaves the lake's published state without its decisions."""
    run, decided = Context(Lake.open(lake), threads=1, memory=memory), []
    for kind in ("decisions", "hashes", "kept"):  # or storing would find its files there
        for file in list(run.lake.folder.walk(f"data/{kind}")):
            run.lake.folder.delete(file.path)
    for entry in run.lake.state().published.crawls:
        job = DedupJob(
            settings=run.lake.settings(),
            fingerprint=entry.decision.fingerprint,
            crawl=entry.crawl,
            earlier=decided,
            tasks=partitions,
            array_bytes=run.array_bytes,
        )
        work = Workspace.start(run.lake, job)
        for stage in DECIDE.stages:
            for task in range(len(stage.tasks(work))):
                # Each starts afresh, with no footer that another has read.
                perform = partial(DECIDE.perform, run, Workspace(run.lake, work.id), stage, task)
                result = costs.of(stage.name, job.crawl.name, perform)
        decided = [*decided, Decided(crawl=job.crawl, decision=result)]
    return decided
