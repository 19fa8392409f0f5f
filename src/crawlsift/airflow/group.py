"""The whole job as a TaskGroup, for a user's own DAG."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import TaskGroup, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException
from pydantic import ValidationError

from crawlsift.airflow import group_tasks as tasks
from crawlsift.airflow.config import RunConfig
from crawlsift.airflow.publishing_tasks import plan_export
from crawlsift.airflow.stage_tasks import group, list_jobs, list_tasks, wire
from crawlsift.airflow.tasks import steps, task_args
from crawlsift.errors import UsageError
from crawlsift.pipeline.decide.stages import DECIDE
from crawlsift.pipeline.export.stages import EXPORT
from crawlsift.pipeline.ingest.stages import INGEST
from crawlsift.pipeline.publish.stages import SKETCH_CLUSTERS
from crawlsift.pipeline.trim.stages import TRIM
from crawlsift.settings import with_preset


def dedup_group(
    sources: Any,
    *,
    lake: str,
    export_to: str | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    group_id: str = "crawlsift",
    default_args: Mapping[str, Any] | None = None,
    pool: str | None = None,
    queue: str | None = None,
    **config: Any,
) -> TaskGroup:
    """Add `sources` to `lake`, decide and publish them, and export the kept rows to `export_to`.

    `sources` is a path, a list of paths, a dict of them by crawl name, or a task's output that
    gives one of those. Paths may be templates. `config` takes the keys of a lake's configuration,
    such as `threads`, `memory` or `export_format`. The last task, `finish`, returns the counts.
    """
    places = {"lake": str(lake)} | ({"export_to": str(export_to)} if export_to else {})
    _validated(config | {key: "/" if "{" in path else path for key, path in places.items()})
    changes = with_preset(preset, settings)

    def configured() -> RunConfig:
        context: Any = get_current_context()
        try:
            return _validated(config | context["task"].render_template(places, context))
        except UsageError as error:
            raise AirflowFailException(str(error)) from None

    step, tooltip = steps(configured), "Removes duplicates, with crawlsift."
    # Whether a task before has had work or not.
    in_turn = {"trigger_rule": "none_failed_min_one_success"}
    with TaskGroup(group_id, tooltip=tooltip) as whole:
        inherited = whole.dag.default_args | whole.parent_group.default_args  # type: ignore[union-attr]
        whole.default_args = task_args({**inherited, **(default_args or {})}, pool, queue)
        with group(whole, "ingest") as own:
            jobs = step(tasks.plan_ingest, task.short_circuit)(sources, changes)
            before = [jobs, wire(own, step, INGEST, step(list_tasks)(jobs), step(list_jobs)(jobs))]
        plan_id = jobs.operator.task_id
        for kind, planner, rule, arguments in (
            # A crawl that has failed holds up no other.
            (DECIDE, tasks.plan_decide, {"trigger_rule": "all_done"}, [plan_id]),
            (TRIM, tasks.plan_trim, in_turn, []),
            (SKETCH_CLUSTERS, tasks.plan_sketch, in_turn, []),
        ):
            with group(whole, kind.name) as own:
                plan = step(planner, task.short_circuit, **rule)(*arguments)
                last = wire(
                    own, step, kind, step(list_tasks)(plan) if kind in (DECIDE, TRIM) else plan
                )
            before >> plan
            before = [plan, last]
        before = [before >> step(tasks.publish, **in_turn)()]
        if export_to:
            with group(whole, "export") as own:
                plan = before >> step(plan_export)()
                before = [plan, wire(own, step, EXPORT, plan)]
        [jobs, *before] >> step(tasks.finish, **in_turn)(plan_id)
    return whole


def _validated(keys: dict[str, Any]) -> RunConfig:
    try:
        return RunConfig(**keys)
    except ValidationError as error:
        first = error.errors()[0]
    if first["type"] == "extra_forbidden":
        raise UsageError(
            f"dedup_group does not take {first['loc'][0]}. A setting goes in `settings`."
        )
    # The value is not repeated, since a wrong URL may hold a secret.
    why = first["msg"].removeprefix("Value error, ")
    raise UsageError(f"The {first['loc'][0]} of dedup_group is wrong: {why}.")
