"""The tasks of an export job, which writes one published state to one or more folders."""

from collections.abc import Sequence
from typing import Any

from crawlsift.lake.records import R, Record
from crawlsift.lake.workspace import MemoryWorkspace, Workspace
from crawlsift.pipeline.export.exporter import Export, Finding
from crawlsift.pipeline.export.manifest import Written
from crawlsift.pipeline.export.plan import ExportPlan, Sized, in_partitions
from crawlsift.pipeline.export.stages import (
    EXPORT,
    TO_SURVEY,
    TO_WRITE,
    Partitions,
    SupersededError,
)
from crawlsift.runner.context import Context
from crawlsift.runner.driver import run_job
from crawlsift.runner.progress import Activity
from crawlsift.storage.folder import Folder
from crawlsift.storage.opening import open_folder

WORKING_FOLDER = ".working-files"
"""In the output, while workers are at it."""
_TASKS_PER_WORKER = 4  # since files differ in size


class ExportJob(Record):
    outputs: list[ExportPlan]


class _Surveyed(Record):
    outputs: list[list[Finding]]


class _Wrote(Record):
    outputs: list[dict[str, Written]]


def run_export(ctx: Context, outputs: list[ExportPlan]) -> list[dict[str, Any]]:
    """Gives each output's result. It writes nothing to the lake, which may be read-only."""
    job, out = ExportJob(outputs=outputs), open_folder(outputs[0].out)
    if not ctx.workers.are_used:
        return list(run_job(ctx, EXPORT, with_partitions(ctx, MemoryWorkspace(ctx.lake, job))))
    documents = sum(entry.crawl.documents for entry in outputs[0].crawls.values())
    label = Activity("Exporting", documents, "documents")
    with ctx.workers.kept_alive(), ctx.workspace(job, out.child(WORKING_FOLDER)) as work:
        ctx.workers.check(ctx, work, ())
        if not work.load(TO_SURVEY, Partitions):
            with_partitions(ctx, work)
        results = list(run_job(ctx, EXPORT, work, label))
    out.prune(WORKING_FOLDER)
    return results


def delete_working_folder(out: Folder) -> None:
    for file in list(out.walk(WORKING_FOLDER)):
        out.delete(file.path)
    out.prune(WORKING_FOLDER)


def with_partitions(ctx: Context, work: Workspace) -> Workspace:
    """Readies a new job for its first stage."""
    _partition(ctx, work, TO_SURVEY, [export.shards() for export in _exports(ctx, work)])
    return work


def _partition(ctx: Context, work: Workspace, name: str, shards: Sequence[Sequence[Sized]]) -> None:
    # Each task works out the paths of all its crawls' files, so one process has only one task.
    most, rows = (
        1 if work.is_held and not work.is_shared else ctx.most_tasks,
        ctx.partition_documents,
    )
    if work.is_shared:
        tasks_wanted = _TASKS_PER_WORKER * ctx.workers.parallel_tasks(ctx)
        rows = min(rows, sum(shard.rows for shard in shards[0]) // tasks_wanted + 1)
    outputs = [in_partitions(own, rows, most) for own in shards]
    tasks = range(max(map(len, outputs)))
    padded = [[own[task] if task < len(own) else {} for own in outputs] for task in tasks]
    work.save(name, Partitions(tasks=padded))


def _exports(ctx: Context, work: Workspace) -> list[Export]:
    return work.shared(_opened, ctx, work.job(ExportJob))


def _opened(ctx: Context, job: ExportJob) -> list[Export]:
    return [Export(ctx, output) for output in job.outputs]


def survey(ctx: Context, work: Workspace, task: int) -> None:
    own = zip(_exports(ctx, work), work.require(TO_SURVEY, Partitions).tasks[task], strict=True)
    findings = [export.survey(partition) for export, partition in own]
    work.save(f"surveyed-{task}", _Surveyed(outputs=findings))


def claim(ctx: Context, work: Workspace, task: int) -> None:
    exported = work.job(ExportJob).outputs[0].published.fingerprint
    if not work.is_held and ctx.lake.state().published.fingerprint != exported:
        work.discard()  # a task that was queued for long must not undo a newer export
        raise SupersededError("A newer state has been published, and is to be exported.")
    due = [export.claim(findings) for export, findings in _findings(ctx, work).items()]
    _partition(ctx, work, TO_WRITE, due)


def write(ctx: Context, work: Workspace, task: int) -> dict[str, int]:
    own = zip(_exports(ctx, work), work.require(TO_WRITE, Partitions).tasks[task], strict=True)
    written = Export.write({export: export.targets(partition) for export, partition in own})
    work.save(f"wrote-{task}", _Wrote(outputs=written))
    return {"files": sum(map(len, written))}


def finish(ctx: Context, work: Workspace, task: int) -> list[dict[str, Any]]:
    """Ends the job."""
    findings, results = _findings(ctx, work), []
    parts = _results(work, TO_WRITE, "wrote", _Wrote)
    for at, export in enumerate(findings):
        written = {path: file for part in parts for path, file in part.outputs[at].items()}
        results.append(export.finish(findings[export], written))
    work.discard()
    return results


def _findings(ctx: Context, work: Workspace) -> dict[Export, list[Finding]]:
    exports, parts = _exports(ctx, work), _results(work, TO_SURVEY, "surveyed", _Surveyed)
    return {
        export: [finding for part in parts for finding in part.outputs[at]]
        for at, export in enumerate(exports)
    }


def _results(work: Workspace, partitions: str, name: str, kind: type[R]) -> list[R]:
    tasks = range(len(work.require(partitions, Partitions).tasks))
    return work.each(lambda task: work.require(f"{name}-{task}", kind), tasks)
