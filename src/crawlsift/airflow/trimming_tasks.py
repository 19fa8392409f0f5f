"""The tasks of the dedup DAG that trim a crawl. Each docstring is that task's page in the UI."""

from collections.abc import Callable
from typing import Any

from airflow.sdk.exceptions import AirflowSkipException

from crawlsift.airflow.config import LakeConfig
from crawlsift.airflow.faults import unless_left_out
from crawlsift.airflow.tasks import Step, label_share, running, share_out, unless_ended
from crawlsift.airflow.telling import LABEL, in_words, log
from crawlsift.lake.workspace import Workspace
from crawlsift.stages.decide.stages import Stage
from crawlsift.stages.trim import job as jobs
from crawlsift.stages.trim.stages import FOLLOWING, STAGES, perform


def wire(step: Step, decided: Any) -> Any:
    """Gives the last task. Trimming has runs of its own, so the scheduler skips it while off."""
    last = for_rounds = shares = decided >> step(next_untrimmed, trigger_rule="all_skipped")()
    for stage in STAGES[:-1]:
        rule = "none_failed_min_one_success" if stage.name == "store" else "all_success"
        mapped = step(trimming(stage), map_index_template=LABEL, trigger_rule=rule)
        last = last >> mapped.expand(share=for_rounds if stage in FOLLOWING else shares)
        if stage.name == "cut":
            for_rounds = last
    return last >> step(trimming(STAGES[-1]))(shares)


def next_untrimmed(config: LakeConfig) -> list[dict[str, Any]]:
    """In a run that has no crawl to decide, finds the first whose cuts are missing or out of
    date. With the setting `trim` at `none`, there never is one."""
    with running(config) as run:
        job = jobs.next_untrimmed(run)
        if job is None:
            raise AirflowSkipException("No crawl is ready to be trimmed.")
        log.info("Trimming %s of %s", job.settings.trim, job.crawl.name)
        shares = share_out(Workspace.start(run.lake, job).id, job.crawl.name, job.partitions)
        return [{**share, "has_rounds": job.has_rounds} for share in shares]


def trimming(stage: Stage) -> Callable[..., Any]:
    """The task of a stage. It takes one of the job's shares if it is mapped, and else all.

    `cut` passes its share on if the rounds of following are needed, which otherwise have no tasks.
    """

    def task(config: LakeConfig, share: Any) -> Any:
        if stage.share:
            label_share(share, stage.share)
        else:
            share = share[0]
        crawl = share["name"]
        with unless_ended(config) as run, unless_left_out(run.lake, share["job"], crawl) as work:
            if trim := perform(run, work, stage, share["number"]):
                log.info("Trimmed %s: %s", crawl, in_words(trim.counts))
                return trim.counts
        return share if stage.name == "cut" and share["has_rounds"] else None

    task.__name__, task.__doc__ = stage.name, stage.purpose
    return task
