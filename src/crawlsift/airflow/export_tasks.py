"""The tasks that export a published state. Each docstring is that task's page in the UI."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowSkipException

from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.tasks import (
    LABEL,
    in_words,
    label,
    log,
    running,
    small_work_bytes,
    unless_ended,
)
from crawlsift.engine.run import Run
from crawlsift.lake.workspace import Workspace

if TYPE_CHECKING:
    from crawlsift.tools.export.spread import SpreadExport

Part: TypeAlias = dict[str, Any]
"""The job's `id`, and which `partition` this is `of` how many."""

_EXPORTED = "fingerprint"


def wire(step: Callable[..., Any], publish: Any, announce: Any) -> None:
    mapped = {"map_index_template": LABEL}
    # What comes after a mapped task that may have no instances.
    unless_failed = {"trigger_rule": "none_failed_min_one_success"}
    parts = publish >> step(export)()
    due = step(survey_export, **mapped).expand(part=parts) >> step(claim_export)(parts)
    written = step(write_export, **mapped).expand(part=due)
    finished = step(finish_export, **unless_failed)()
    [due, written] >> finished >> announce.override(**unless_failed)(parts[_EXPORTED])


def export(config: LakeConfig) -> list[Part]:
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
        return _parts(work.id, count)


def survey_export(config: LakeConfig, part: Part) -> None:
    """Finds which files, of one share of the shards, are missing or out of date."""
    _label(part)
    with unless_ended(config) as run:
        _job(run, part).survey(part["partition"])


def claim_export(config: LakeConfig, parts: list[Part]) -> list[Part]:
    """Notes in the export's folder which files are about to be written, and shares them out."""
    with unless_ended(config) as run:
        if (count := _job(run, parts[0]).claim()) is None:
            raise AirflowSkipException("A newer state has been published, and is to be exported.")
        return _parts(parts[0]["id"], count)
    return []


def write_export(config: LakeConfig, part: Part) -> None:
    """Writes one share of the files."""
    _label(part)
    with unless_ended(config) as run:
        log.info("Files written: %s", f"{_job(run, part).write(part['partition']):,}")


def finish_export(config: LakeConfig) -> None:
    """Deletes the files whose shard or crawl is gone, and writes `_manifest.json`."""
    with unless_ended(config) as run:
        _report(_job(run, get_current_context()["ti"].xcom_pull(task_ids="export")[0]).finish())


def _job(run: Run, part: Part) -> "SpreadExport":
    from crawlsift.tools.export.spread import SpreadExport

    return SpreadExport(run, Workspace(run.lake, part["id"]))


def _parts(job_id: str, count: int) -> list[Part]:
    return [{"id": job_id, "partition": n, "of": count} for n in range(count)]


def _label(part: Part) -> None:
    label(f"files {part['partition'] + 1}/{part['of']}")


def _report(result: dict[str, Any]) -> None:
    files = {key: result[key] for key in ("written", "unchanged", "deleted")}
    log.info("Files in %s: %s", result["out"], in_words(files))
    for warning in result["warnings"]:
        log.warning("%s", warning)
