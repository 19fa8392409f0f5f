"""The stages of an export, in order.

No file is touched until every survey has found nothing of the user's in its way.
"""

from collections.abc import Callable

from crawlsift.errors import CrawlsiftError
from crawlsift.lake.records import Record
from crawlsift.lake.workspace import JobGoneError, Workspace
from crawlsift.pipeline import export
from crawlsift.runner.stage import JobKind, Stage, Task, numbered

TO_SURVEY, TO_WRITE = "to-survey", "to-write"


class SupersededError(CrawlsiftError):
    """The job has ended, since its state is no longer the published one."""


class Partitions(Record):
    """For each task and each output folder, by crawl, the numbers of some shards."""

    tasks: list[list[dict[str, list[int]]]]


def _listed_in(name: str) -> Callable[[Workspace], list[Task]]:
    def tasks(work: Workspace) -> list[Task]:
        if work.has_ended():
            raise JobGoneError(f"Job {work.id} has ended.")
        return numbered("files", len(work.require(name, Partitions).tasks))

    return tasks


_STAGES = (
    Stage(
        "survey_export",
        lambda: export.tasks.survey,
        "Finds which files, for some of the shards, are missing or out of date.",
        "export",
        _listed_in(TO_SURVEY),
    ),
    Stage(
        "claim_export",
        lambda: export.tasks.claim,
        "Notes in the export's folder which files are about to be written.",
        "export",
        plans_tasks=True,
    ),
    Stage(
        "write_export",
        lambda: export.tasks.write,
        "Writes some of those files.",
        "export",
        _listed_in(TO_WRITE),
    ),
    Stage(
        "finish_export",
        lambda: export.tasks.finish,
        "Deletes the files whose shard or crawl is gone, and writes `_manifest.json`.",
        "export",
    ),
)
EXPORT = JobKind(__name__, "export", _STAGES)
