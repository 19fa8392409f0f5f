"""The tasks that export a published state. Each docstring is that task's page in the UI."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowSkipException

from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.tasks import (
    Share,
    Step,
    label_share,
    running,
    share_out,
    small_work_bytes,
    unless_ended,
)
from crawlsift.airflow.telling import LABEL, in_words, log
from crawlsift.engine.run import Run
from crawlsift.lake.workspace import Workspace

if TYPE_CHECKING:
    from crawlsift.tools.export.spread import SpreadExport

_EXPORTED = "fingerprint"


def wire(step: Step, publish: Any, announce: Any) -> None:
    mapped = {"map_index_template": LABEL}
    # What comes after a mapped task that may have no instances.
    unless_failed = {"trigger_rule": "none_failed_min_one_success"}
    shares = publish >> step(export)()
    due = step(survey_export, **mapped).expand(share=shares) >> step(claim_export)(shares)
    written = step(write_export, **mapped).expand(share=due)
    finished = step(finish_export, **unless_failed)()
    [due, written] >> finished >> announce.override(**unless_failed)(shares[_EXPORTED])


def export(config: LakeConfig) -> list[Share]:
    """Plans the export of the kept documents to `export_to`. If there is little to read and to
    write, it does it all, and the other tasks of the export are skipped."""
    from crawlsift.tools.export.job import plan_export
    from crawlsift.tools.export.options import ExportOptions
    from crawlsift.tools.export.spread import SpreadExport
    from crawlsift.tools.export.stages import Export

    assert config.export_to
    with running(config) as run:
        options = ExportOptions.checked(
            config.export_format,
            config.export_compression,
            config.export_rows,
            config.export_columns,
            annotate=config.export_annotate,
        )
        job = plan_export(run, config.export_to, options)
        get_current_context()["ti"].xcom_push(_EXPORTED, job.published.fingerprint)
        if result := Export(run, job).in_one_go(small_work_bytes(config)):
            _report(result)
            return []
        work, count = SpreadExport.start(run, job)
        return share_out(work.id, "files", count)


def survey_export(config: LakeConfig, share: Share) -> None:
    """Finds which files, of one share of the shards, are missing or out of date."""
    label_share(share)
    with unless_ended(config) as run:
        _job(run, share).survey(share["number"])


def claim_export(config: LakeConfig, shares: list[Share]) -> list[Share]:
    """Notes in the export's folder which files are about to be written, and shares them out."""
    with unless_ended(config) as run:
        if (count := _job(run, shares[0]).claim()) is None:
            raise AirflowSkipException("A newer state has been published, and is to be exported.")
        return share_out(shares[0]["job"], "files", count)
    return []


def write_export(config: LakeConfig, share: Share) -> None:
    """Writes one share of the files."""
    label_share(share)
    with unless_ended(config) as run:
        log.info("Files written: %s", f"{_job(run, share).write(share['number']):,}")


def finish_export(config: LakeConfig) -> None:
    """Deletes the files whose shard or crawl is gone, and writes `_manifest.json`."""
    with unless_ended(config) as run:
        _report(_job(run, get_current_context()["ti"].xcom_pull(task_ids="export")[0]).finish())


def _job(run: Run, share: Share) -> "SpreadExport":
    from crawlsift.tools.export.spread import SpreadExport

    return SpreadExport(run, Workspace(run.lake, share["job"]))


def _report(result: dict[str, Any]) -> None:
    files = {key: result[key] for key in ("written", "unchanged", "deleted")}
    log.info("Files in %s: %s", result["out"], in_words(files))
    for warning in result["warnings"]:
        log.warning("%s", warning)
