"""The last tasks of the dedup DAG. Each docstring is that task's page in the UI."""

from typing import Any

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from crawlsift.airflow.assets import emit, emit_pending, identity, is_announced
from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.tasks import running
from crawlsift.airflow.telling import in_words, log
from crawlsift.lake.records import STATUSES, Published
from crawlsift.stages.standing import standing


def check_crawl(config: LakeConfig) -> None:
    """Fails, and names the cause, if a crawl of this run could not be decided or trimmed, and is
    left out. The other crawls go on."""
    pull = get_current_context()["ti"].xcom_pull
    if job := pull(task_ids="next_stale"):
        names = [job["crawl"]]
    elif shares := pull(task_ids="next_untrimmed"):
        names = [shares[0]["name"]]
    else:
        names = pull(task_ids="next_stale", key="left_out") or []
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
