"""The dedup DAG's tasks after deciding. Each docstring is that task's page in the UI."""

from collections.abc import Callable
from typing import Any, TypeAlias

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.tasks import (
    emit,
    emit_pending,
    identity,
    in_words,
    is_announced,
    label,
    log,
    running,
    unless_ended,
)
from crawlsift.lake.records import STATUSES, Published, Trim
from crawlsift.lake.workspace import Workspace
from crawlsift.stages.decide.stages import LeftOutError, Stage
from crawlsift.stages.standing import standing
from crawlsift.stages.trim import job as trim_jobs
from crawlsift.stages.trim import stages as trim_stages

Job: TypeAlias = dict[str, Any]


def next_untrimmed(config: LakeConfig) -> list[Job]:
    """In a run that has no crawl to decide, finds the first whose cuts are missing or out of
    date. With the setting `trim` at `none`, there never is one."""
    with running(config) as run:
        job = trim_jobs.next_untrimmed(run)
        if job is None:
            raise AirflowSkipException("No crawl is ready to be trimmed.")
        log.info("Trimming %s of %s", job.settings.trim, job.crawl.name)
        shared: Job = {"id": Workspace.start(run.lake, job).id, "crawl": job.crawl.name}
        shared["has_rounds"] = job.has_rounds
        return [shared | {"partition": n, "of": job.partitions} for n in range(job.partitions)]


def trimming(stage: Stage) -> Callable[..., Any]:
    """The task of a stage. It takes one of the job's parts if it is mapped, and else all.

    `cut` passes its part on if the rounds of following are needed, which otherwise have no tasks.
    """

    def task(config: LakeConfig, part: Any) -> Any:
        if stage.share:
            label(f"{part['crawl']} {stage.share} {part['partition'] + 1}/{part['of']}")
        else:
            part = part[0]
        with unless_ended(config) as run:
            work = Workspace(run.lake, part["id"])
            if work.has_ended() and part["crawl"] in run.lake.state().failures:
                raise AirflowSkipException(f"{part['crawl']} is left out.")
            try:
                trim: Trim | None = trim_stages.perform(run, work, stage, part["partition"])
            except LeftOutError as error:
                raise AirflowSkipException(f"{part['crawl']} is left out. {error}") from None
            if trim:
                log.info("Trimmed %s: %s", part["crawl"], in_words(trim.counts))
                return trim.counts
        return part if stage.name == "cut" and part["has_rounds"] else None

    task.__name__, task.__doc__ = stage.name, stage.purpose
    return task


def check_crawl(config: LakeConfig) -> None:
    """Fails, and names the cause, if a crawl of this run could not be decided or trimmed, and is
    left out. The other crawls go on."""
    pull = get_current_context()["ti"].xcom_pull
    job = pull(task_ids="next_stale") or (pull(task_ids="next_untrimmed") or [None])[0]
    names = [job["crawl"]] if job else pull(task_ids="next_stale", key="left_out") or []
    with running(config) as run:
        failures = run.lake.state().failures
    if said := [f"Left out {name}. {failures[name].message}" for name in names if name in failures]:
        raise AirflowFailException("\n".join(said))
    raise AirflowSkipException("No crawl was left out.")


def publish(config: LakeConfig) -> dict[str, Any]:
    """Shows readers the new state in one swap. It skips while any crawl is still stale."""
    with running(config) as run:
        from crawlsift.stages.publish.publish import publish

        outcome = publish(run)
        if outcome.pending:
            raise AirflowSkipException("Other crawls must be signed, decided or trimmed first.")
        for entry in outcome.published.crawls:
            log.info("%s: %s", entry.crawl.name, in_words(entry.decision.counts))
        return _totals(outcome.published)


def _totals(published: Published) -> dict[str, Any]:
    entries = published.crawls
    return {
        "crawls": len(entries),
        "last_crawl": max((entry.crawl.name for entry in entries), default=None),
        "documents": sum(entry.crawl.documents for entry in entries),
        **{status: sum(entry.decision.counts[status] for entry in entries) for status in STATUSES},
    }


def announce(config: LakeConfig, exported: str | None = None) -> None:
    """Updates the published Asset, once for each published state, with its counts."""
    with running(config) as run:
        state = run.lake.state()
        published = state.published
        if exported not in (None, published.fingerprint):
            raise AirflowSkipException("A newer state has been published, and is to be exported.")
        if is_announced(config, state):
            raise AirflowSkipException("This state has been announced.")
        emit(config.published_asset, identity(config, published) | _totals(published))


def next_round(config: LakeConfig) -> None:
    """Starts this DAG again if another crawl is ready to be decided or trimmed."""
    with running(config) as run:
        now = standing(run.lake)
        if now.unsigned or now.is_published:
            raise AirflowSkipException("No crawl is ready to be decided.")
        emit_pending(config, now)
