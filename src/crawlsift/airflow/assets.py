"""The events of a lake's two Assets: that work is pending, and that a state is published."""

from datetime import UTC, datetime
from typing import Any

from airflow.sdk import Asset, get_current_context

from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.task_logs import in_words, log
from crawlsift.lake.records import Published, State
from crawlsift.pipeline.backlog import Backlog


def emit(asset: str, extra: dict[str, Any]) -> None:
    get_current_context()["outlet_events"][Asset(asset)].extra = extra


def emit_pending(config: LakeConfig, now: Backlog) -> None:
    waiting = [now.state.crawls[name] for name in now.undecided | now.untrimmed]
    counts = {"crawls": len(waiting), "documents": sum(crawl.documents for crawl in waiting)}
    log.info("To decide: %s", in_words(counts))
    emit(config.pending_asset, counts)


def is_announced(config: LakeConfig, state: State) -> bool:
    """Whether the newest event of the published Asset, an inlet of this task, is of this state.

    Asking Airflow, and not whether this run made the swap, makes up for a task that died between
    the swap and the event, for a failed export, and for states that the CLI published.
    """
    published = state.published
    if not (published.crawls or state.removed):
        return True  # A new lake has no news, even if the Asset has events of one that it replaces.
    events = get_current_context()["inlet_events"][Asset(config.published_asset)]
    newest = list(events.ascending(False).limit(1))
    if not newest:
        return not published.crawls
    return bool(identity(config, published).items() <= (newest[0].extra or {}).items())


def identity(config: LakeConfig, published: Published) -> dict[str, Any]:
    exported: dict[str, Any] = {
        "export_to": config.export_to,
        "export_format": config.export_format,
        "export_options": config.export_choices,
    }
    return {"lake": config.lake, "fingerprint": published.fingerprint} | (
        exported if config.export_to else {}
    )


def start_run(dag_id: str) -> None:
    """As TriggerDagRunOperator does, but without ending this task."""
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import TriggerDagRun

    run_id = f"manual__{datetime.now(UTC).isoformat()}"
    task_runner.SUPERVISOR_COMMS.send(TriggerDagRun(dag_id=dag_id, run_id=run_id))
