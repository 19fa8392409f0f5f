"""The stages that trim a crawl. For the CLI and the DAG."""

from importlib import import_module
from typing import Any

from crawlsift.engine.run import Run
from crawlsift.lake.workspace import Workspace
from crawlsift.stages.decide.stages import Stage, sorting_faults
from crawlsift.stages.libraries import import_libraries
from crawlsift.stages.trim.job import ROUNDS, TrimJob

FOLLOWING = tuple(
    Stage(f"follow_{turn}", "Follows passages towards where they stay, for one range.", "ranks")
    for turn in range(1, ROUNDS + 1)
)
"""Only a job that `has_rounds` needs these."""
STAGES = (
    Stage("sight", "Hashes the lines or passages of one range of the kept documents.", "rows"),
    Stage("match", "Finds where each first stands, within one range of hashes.", "keys"),
    Stage("cut", "Works out the cuts of one range of the kept documents.", "rows"),
    *FOLLOWING,
    Stage("store", "Stores the cuts of one range, with where their text stays.", "ranks"),
    Stage("settle", "Ends the job. Readers see the cuts once they are published."),
)
"""Those that are mapped all have the job's `partitions`."""
_FOR_REPEATS = ("sight", "match")


def perform(run: Run, work: Workspace, stage: Stage, partition: int = 0) -> Any:
    job = work.job(TrimJob)
    name, _, turn = stage.name.partition("_")
    if (name in _FOR_REPEATS and not job.finds_repeats) or (turn and not job.has_rounds):
        return None
    import_libraries()
    function = getattr(import_module(f"{__package__}.{name}"), name)
    arguments = [partition, int(turn)] if turn else [partition] if stage.share else []
    with sorting_faults(run, work, job, stage):
        return function(run, work, *arguments)
