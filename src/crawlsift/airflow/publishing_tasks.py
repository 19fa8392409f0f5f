"""The last tasks of the dedup DAG. Each docstring is that task's page in the UI."""

from typing import Any

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from crawlsift.airflow.assets import emit, emit_pending, identity, is_announced
from crawlsift.airflow.config import LakeConfig, RunConfig
from crawlsift.airflow.results import log_result
from crawlsift.airflow.stage_tasks import Instance, job_of, list_tasks
from crawlsift.airflow.task_logs import in_words, log
from crawlsift.airflow.tasks import running, small_work_bytes
from crawlsift.lake.records import STATUSES, Published
from crawlsift.lake.workspace import Workspace
from crawlsift.pipeline.backlog import backlog_of
from crawlsift.pipeline.export.stages import EXPORT


def check_crawl(config: LakeConfig) -> None:
    """Fails, and names the cause, if a crawl of this run could not be decided or trimmed, and is
    left out. The other crawls go on."""
    pull = get_current_context()["ti"].xcom_pull
    jobs, left_out = (pull(task_ids="next_stale", key=key) for key in ("return_value", "left_out"))
    names = [job["crawl"] for job in jobs] if jobs else left_out or []
    with running(config) as run:
        failures = run.lake.state().failures
    if said := [f"Left out {name}. {failures[name].message}" for name in names if name in failures]:
        raise AirflowFailException("\n".join(said))
    raise AirflowSkipException("No crawl was left out.")


def publish_state(config: LakeConfig) -> dict[str, Any]:
    """Shows readers the new state in one swap. It skips while any crawl is still stale."""
    with running(config) as run:
        from crawlsift.pipeline.publish.publish import publish

        outcome = publish(run)
        if outcome.pending:
            raise AirflowSkipException("Other crawls must be signed, decided or trimmed first.")
        for entry in outcome.published.crawls:
            log.info("%s: %s", entry.crawl.name, in_words(entry.decision.counts))
        return totals_of(outcome.published)


def totals_of(published: Published) -> dict[str, Any]:
    entries = published.crawls
    return {
        "crawls": len(entries),
        "last_crawl": max((entry.crawl.name for entry in entries), default=None),
        "documents": sum(entry.crawl.documents for entry in entries),
        **{status: sum(entry.decision.counts[status] for entry in entries) for status in STATUSES},
    }


def plan_export(config: RunConfig) -> list[Instance]:
    """Plans the export of the kept documents to `export_to`. If there is little to read and to
    write, it does it all, and the other tasks of the export are skipped."""
    from crawlsift.pipeline.export import exporter, options, plan, tasks

    assert config.export_to
    with running(config) as run:
        chosen = options.ExportOptions.checked(
            config.export_format,
            config.export_compression,
            config.export_rows,
            config.export_columns,
            annotate=config.export_annotate,
        )
        output = plan.plan_export(run, config.export_to, chosen)
        get_current_context()["ti"].xcom_push("exported", output.published.fingerprint)
        if exporter.Export(run, output).is_small(small_work_bytes(config)):
            log_result(run, tasks.run_export(run, [output]))
            return []
        work = Workspace.start(run.lake, tasks.ExportJob(outputs=[output]))
        return list_tasks(config, [job_of(EXPORT, tasks.with_partitions(run, work), "files")])


def announce(config: LakeConfig, exported: str | None = None) -> None:
    """Updates the published Asset, once for each published state, with its counts."""
    with running(config) as run:
        state = run.lake.state()
        published = state.published
        if exported not in (None, published.fingerprint):
            raise AirflowSkipException("A newer state has been published, and is to be exported.")
        if is_announced(config, state):
            raise AirflowSkipException("This state has been announced.")
        emit(config.published_asset, identity(config, published) | totals_of(published))


def next_round(config: LakeConfig) -> None:
    """Starts this DAG again if another crawl is ready to be decided or trimmed."""
    with running(config) as run:
        now = backlog_of(run.lake)
        if now.unsigned or now.is_published:
            raise AirflowSkipException("No crawl is ready to be decided.")
        emit_pending(config, now)
