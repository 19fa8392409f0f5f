"""The two DAGs of each configured lake."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, task

from crawlsift.airflow import dedup_tasks, ingest_tasks, publishing_tasks
from crawlsift.airflow.config import LakeConfig, load_lakes
from crawlsift.airflow.links import CrawlLink, instances_page
from crawlsift.airflow.stage_tasks import group, list_jobs, list_tasks, wire
from crawlsift.airflow.task_logs import LABEL
from crawlsift.airflow.tasks import steps, task_args
from crawlsift.errors import UsageError
from crawlsift.pipeline.decide.stages import DECIDE
from crawlsift.pipeline.export.stages import EXPORT
from crawlsift.pipeline.ingest.stages import INGEST
from crawlsift.pipeline.publish.stages import SKETCH_CLUSTERS
from crawlsift.pipeline.trim.stages import TRIM

_INGEST_DOC = """\
Reads and signs the crawls in `{c.landing}`, admits them to the lake `{c.lake}`, and wakes
`{c.dedup_dag_id}`, which decides and publishes them.

- **A scheduled run** takes every finished crawl that is new or changed{since}, and whatever a
  changed setting has made stale. A crawl is finished at its `_SUCCESS` marker, or after
  {c.quiet_minutes:g} quiet minutes.
- **A backfill run** takes the crawls dated, by folder name, after the previous tick and up to its
  own. **Dates and ticks are in {c.timezone.key}**, while the backfill form takes times in the zone
  that the UI shows: choose {c.timezone.key} there first. Runs may overlap and come in any order.
  The first also takes the others' small crawls.
- **A manual run** takes the crawl that you name, or else does what a scheduled run does.

`select_crawls` takes small crawls through all stages by itself, and skips the tasks that this
leaves without work. A bad crawl holds up no other: `check_crawls` fails at the end and names
it. Once the file is fixed, clear the run. A clear never takes documents out of the lake.

[What each run looked at]({listed}) stands under Map Index, and what became of it on the page
**Runs** of crawlsift.
"""

_DEDUP_DOC = """\
Decides the first stale crawl of the lake `{c.lake}`, and starts itself again until none is left.
If the setting `trim` is on, it trims them in the same way. Then it publishes them all in one
swap{export} and updates the Asset `{c.published_asset}`, on which your own DAGs can be scheduled.
`next_stale` takes small crawls by itself, many in one run.

It finds its work in the lake, so it is always safe to trigger it or to clear any task. After a
failure or a pause, the next run of `{c.ingest_dag_id}` wakes it.

[What each run decided]({listed}) stands under Map Index, and each instance there has the link
**Crawl report** under Details.
"""


def make_dags(
    *,
    default_args: Mapping[str, Any] | None = None,
    pool: str | None = None,
    queue: str | None = None,
    **dag_args: Any,
) -> list[DAG]:
    """Make the ingest and the dedup DAG of each lake that the CRAWLSIFT_* variables configure.

    `default_args`, `pool` and `queue` go to every task. Any other argument, such as `tags`,
    `access_control` or `on_failure_callback`, goes to every DAG.
    """
    lakes = load_lakes()
    if not lakes:
        raise UsageError(
            "No lake is configured. Set CRAWLSIFT_LAKE and CRAWLSIFT_LANDING, or CRAWLSIFT_CONFIG, "
            "in the environment of every Airflow process."
        )
    if fixed := sorted(dag_args.keys() & {"dag_id", "schedule", "params", "lake", "landing"}):
        raise UsageError(
            f"make_dags does not take {', '.join(fixed)}. Lakes and their schedules come from "
            "CRAWLSIFT_LAKE, CRAWLSIFT_LANDING and CRAWLSIFT_SCHEDULE, or from CRAWLSIFT_CONFIG."
        )
    common = {
        "default_args": task_args({"owner": "crawlsift", **(default_args or {})}, pool, queue),
        "catchup": False,
        # A second run would only repeat the first one's work. Backfills have their own limit.
        "max_active_runs": 1,
        **dag_args,
    }
    return [make(config, common) for config in lakes.values() for make in (_ingest, _dedup)]


def _form(config: LakeConfig) -> dict[str, Param]:
    return {
        "crawl": Param(
            None,
            type=["null", "string"],
            title="Crawl",
            description="The name of one folder in the landing folder, such as 2026-01-01. It is "
            "taken as it now stands, even if it is unfinished, has lost files or was removed. "
            "Leave this empty to take every crawl that is due. A backfill goes by the dates in "
            f"{config.timezone.key}, so set the UI's clock to that zone before you give its range.",
        ),
        "redo": Param(
            False,
            type="boolean",
            title="Redo",
            description="Read and sign every shard again, even if nothing has changed.",
        ),
    }


def _ingest(config: LakeConfig, common: dict[str, Any]) -> DAG:
    step, tasks = steps(lambda: config), ingest_tasks
    since = f" and not dated before {config.since}" if config.since else ""
    listed = instances_page(config.ingest_dag_id, "select_crawls")
    own: dict[str, Any] = {
        "description": f"Read and sign new and changed crawls. Dates are in {config.timezone.key}.",
        "doc_md": _INGEST_DOC.format(c=config, since=since, listed=listed),
        "schedule": config.schedule
        and CronTriggerTimetable(
            config.schedule, timezone=config.timezone.key, run_immediately=True
        ),
        "params": _form(config),
        "tags": ["crawlsift", f"dates in {config.timezone.key}"],  # which the DAG's page shows
    }
    with DAG(config.ingest_dag_id, **own | common) as dag:
        root = dag.task_group
        # Each of these runs whatever became of the one before, and looks at its own crawl only.
        regardless = {"trigger_rule": "all_done"}
        # What is admitted is to be published before more runs of a backfill begin.
        in_turn = {"weight_rule": "upstream"}
        # In parallel, a backfill's runs would each load the libraries for one small crawl, and
        # take the cores from the one run that could do them all.
        alone = {"max_active_tis_per_dag": 1, "map_index_template": LABEL}
        with group(root, "plan"):
            jobs = step(tasks.select_crawls, task.short_circuit, **alone, **in_turn)()
            instances, jobs = step(list_tasks)(jobs), step(list_jobs)(jobs)
        (
            wire(root, step, INGEST, instances, jobs)
            >> step(
                tasks.wake_dedup,
                inlets=[Asset(config.published_asset)],
                outlets=[Asset(config.pending_asset)],
                **in_turn,
                **regardless,
            )()
            >> step(
                tasks.check_crawls,
                outlets=[Asset(config.pending_asset)],
                map_index_template=LABEL,
                **regardless,
            )()
        )
    return dag


def _dedup(config: LakeConfig, common: dict[str, Any]) -> DAG:
    step, tasks = steps(lambda: config), publishing_tasks
    pending, published = Asset(config.pending_asset), Asset(config.published_asset)
    export = f", exports them to `{config.export_to}`" if config.export_to else ""
    listed = instances_page(config.dedup_dag_id, "next_stale")
    own: dict[str, Any] = {
        "description": "Decide stale crawls, in rank order, and publish them",
        "doc_md": _DEDUP_DOC.format(c=config, export=export, listed=listed),
        "schedule": [pending],
        "tags": ["crawlsift"],
        # A paused DAG loses its events, and this one does nothing until it is woken.
        "is_paused_upon_creation": False,
    }
    with DAG(config.dedup_dag_id, **own | common) as dag:
        root = dag.task_group
        with group(root, "plan"):
            jobs = step(dedup_tasks.next_stale, task.short_circuit, map_index_template=LABEL)()
            instances = step(list_tasks)(jobs)
        decided, trimmed = (wire(root, step, kind, instances) for kind in (DECIDE, TRIM))
        unless_failed = {"trigger_rule": "none_failed"}
        with group(root, "sketch"):
            plan = step(dedup_tasks.plan_cluster_sketches, task.short_circuit, **unless_failed)()
        [decided, trimmed] >> plan
        sketched = wire(root, step, SKETCH_CLUSTERS, plan)
        with group(root, "publish"):
            publish = step(tasks.publish_state, **unless_failed)()
            (
                [plan, sketched]
                >> publish
                >> step(tasks.next_round, outlets=[pending], **unless_failed)()
            )
            [decided, trimmed] >> step(tasks.check_crawl, trigger_rule="all_skipped")()
        for linked in (jobs, publish):
            linked.operator.operator_extra_links = (CrawlLink(config.name),)
        announce = step(tasks.announce, inlets=[published], outlets=[published])
        if config.export_to:
            with group(root, "export"):
                plan = publish >> step(tasks.plan_export)()
            after = announce.override(trigger_rule="none_failed_min_one_success")
            wire(root, step, EXPORT, plan) >> after(plan["exported"])
        else:
            publish >> announce()
    return dag
