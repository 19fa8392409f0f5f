"""The executor for Airflow: a task for each stage of a job, in a group for each step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, TypedDict, cast

from airflow.sdk import TaskGroup
from airflow.sdk.exceptions import AirflowSkipException

from crawlsift.airflow.config import RunConfig
from crawlsift.airflow.results import log_result
from crawlsift.airflow.task_logs import LABEL, label, log
from crawlsift.airflow.tasks import Step, most_mapped, running
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import fingerprint
from crawlsift.lake.workspace import JobGoneError, Workspace
from crawlsift.pipeline.export.stages import SupersededError
from crawlsift.pipeline.failures import LeftOutError
from crawlsift.pipeline.ingest.failures import IngestFailedError, IngestFailure
from crawlsift.runner.context import Context
from crawlsift.runner.stage import JobFailedError, JobKind, Stage, UnfinishedError

_GROUPS = {
    "plan": "Finds what there is to do, and does it at once if it is small.",
    "ingest": "Copies the sources into the lake, and signs them.",
    "decide": "Gives each new row its decision.",
    "boilerplate": "Finds the lines of each site's template, which are not compared.",
    "sketch": "Makes the HyperLogLog and MinHash sketches from which overlaps are estimated.",
    "exact_copies": "Finds the documents whose bytes an earlier one has.",
    "buckets": "Finds candidates: documents that share an LSH band key.",
    "verify": "Compares candidates exactly, and writes each row's decision with its witness.",
    "trim": "Cuts repeated lines or passages out of the kept documents.",
    "publish": "Shows readers the new state, or goes on to the next stale crawl.",
    "export": "Writes the kept documents to the export folder.",
}


class Job(TypedDict):
    """What XCom carries of a job. All else is in its files."""

    id: str
    kind: str
    crawl: str
    tasks: int
    """Of the widest among its next stages."""


class Instance(TypedDict):
    job: Job
    number: int


def group(parent: TaskGroup, name: str) -> TaskGroup:
    """Made on first use. In a user's DAG, ids start with those of their groups."""
    if (parent.group_id or "").rpartition(".")[2] == name:
        return parent
    if begun := parent.children.get(name if parent.is_root else f"{parent.group_id}.{name}"):
        return cast(TaskGroup, begun)
    return TaskGroup(name, tooltip=_GROUPS[name], prefix_group_id=not parent.is_root)


def job_of(kind: JobKind, work: Workspace, crawl: str, after: Stage | None = None) -> Job:
    mapped = (stage for stage in kind.planned_after(after) if stage.partitioning)
    # At first at least one, since the stages that are not mapped find their jobs in that list.
    tasks = max([int(after is None), *(len(stage.tasks(work)) for stage in mapped)])
    return Job(id=work.id, kind=kind.name, crawl=crawl, tasks=tasks)


def stages_with_tasks(kind: JobKind, works: Sequence[Workspace]) -> set[str]:
    """The others can be skipped from the start."""
    return {
        stage.name
        for stage in kind.stages
        if not stage.is_optional or any(stage.tasks(work) for work in works)
    }


def list_tasks(config: RunConfig, jobs: list[Job]) -> list[Instance]:
    """Numbers the tasks of the stages that follow. A mapped stage has an instance for each."""
    return [Instance(job=job, number=number) for job in jobs for number in range(job["tasks"])]


def list_jobs(config: RunConfig, jobs: list[Job]) -> list[Job]:
    """Lists the crawls to admit. Airflow cannot map over the result of a task that skips others."""
    return jobs


def wire(parent: TaskGroup, step: Step, kind: JobKind, instances: Any, jobs: Any = None) -> Any:
    """Adds the stages after the task that lists their `instances`, and gives the last.

    With a list of `jobs`, each stage runs whatever became of the one before, so that one job's
    failure holds up no other.
    """
    first, isolates = instances, jobs is not None
    # The last stage that is sure to run, and then those after it that may have no tasks.
    since_sure = [first]
    for stage in kind.stages:
        may_be_idle = stage.is_optional or bool(stage.partitioning and instances is not first)
        rule = "all_success"
        if isolates and stage is not kind.stages[0]:
            rule = "all_done"
        elif since_sure[1:] and not may_be_idle:
            rule = "none_failed_min_one_success"
        options = {"task_id": stage.name, "doc_md": stage.doc, "trigger_rule": rule}
        in_group = sum(each.step == stage.step for each in kind.stages) > 1
        own = group(parent, stage.step) if in_group else parent
        with nullcontext() if own is parent else own:
            if stage.partitioning or (isolates and not stage.plans_tasks):
                mapped = step(_mapped(kind, stage, isolates), map_index_template=LABEL, **options)
                task = mapped.expand(of=instances if stage.partitioning else jobs)
            else:
                task = step(_single(kind, stage, isolates), **options)(first)
        # One that is skipped from the start holds nothing back, so it cannot stand for the others.
        for earlier in since_sure[-1:] if may_be_idle else since_sure:
            earlier >> task
        since_sure = [*since_sure, task] if may_be_idle else [task]
        instances = task if stage.plans_tasks else instances
    return task


def _mapped(kind: JobKind, stage: Stage, isolates: bool) -> Callable[..., Any]:
    def task(config: RunConfig, of: Any) -> None:
        job, number = (of["job"], of["number"]) if stage.partitioning else (of, 0)
        label(job["crawl"])
        with running(config) as ctx, _opened(ctx, kind, job, isolates) as work:
            if tasks := stage.tasks(work)[number:]:
                label(tasks[0].label or job["crawl"])
                log_result(ctx, kind.perform(ctx, work, stage, number))

    return task


def _single(kind: JobKind, stage: Stage, isolates: bool) -> Callable[..., Any]:
    def task(config: RunConfig, instances: list[Instance] | None) -> list[Instance] | None:
        if not instances:
            raise AirflowSkipException("No job was started.")
        jobs, following = [each["job"] for each in instances if not each["number"]], []
        # The last stage of each of several jobs tells what became of it.
        passed_over = (AirflowSkipException, JobFailedError) if isolates else ()
        with running(config) as ctx:
            ctx.most_tasks = min(ctx.most_tasks, most_mapped() // len(jobs))
            for job in jobs:
                with suppress(*passed_over), _opened(ctx, kind, job, isolates) as work:
                    log_result(ctx, kind.perform(ctx, work, stage, 0))
                    if stage.plans_tasks:
                        following.append(job_of(kind, work, job["crawl"], after=stage))
        return list_tasks(config, following) if stage.plans_tasks else None

    return task


def failure_of(lake: Lake, job_id: str) -> IngestFailure | None:
    return lake.recall(fingerprint("failure", job_id), IngestFailure)


@contextmanager
def _opened(ctx: Context, kind: JobKind, job: Job, isolates: bool) -> Iterator[Workspace]:
    """Turns what becomes of a job into the state of its task.

    An ingest fails in the task where its crawl does, and its others skip. Deciding and trimming
    only skip, since a failed task would keep the other crawls unpublished.
    """
    if job["kind"] != kind.name:
        raise AirflowSkipException(f"This run has nothing to {kind.name}.")
    try:
        yield Workspace(ctx.lake, job["id"])
    except IngestFailedError as error:
        ctx.lake.remember(fingerprint("failure", job["id"]), error.failure)
        if not error.is_new:
            raise AirflowSkipException(f"This crawl is left out. {error}") from None
        if bad := list(error.failure.bad_files):
            label(f"{job['crawl']}/{bad[0]}" + f" +{len(bad) - 1}" * (len(bad) > 1))
        raise
    except LeftOutError as error:
        raise AirflowSkipException(f"{job['crawl']} is left out. {error}") from None
    except SupersededError as error:
        raise AirflowSkipException(str(error)) from None
    except UnfinishedError as error:
        if isolates:  # whose earlier task has failed, and says why
            raise AirflowSkipException(str(error)) from None
        raise
    except JobGoneError:
        if failure_of(ctx.lake, job["id"]):
            raise AirflowSkipException(
                "This crawl was left out, and its job has ended. `check_crawls` reads it again, "
                "if that task is cleared too."
            ) from None
        if job["crawl"] in ctx.lake.state().failures:
            raise AirflowSkipException(f"{job['crawl']} is left out.") from None
        log.info("This job has ended, so there is nothing to do again.")
