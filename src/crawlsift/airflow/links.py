"""Links from the DAGs and their tasks, into Airflow's UI and the plugin's pages."""

from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit

from airflow.sdk import BaseOperatorLink
from airflow.sdk.configuration import conf

if TYPE_CHECKING:
    from airflow.sdk import BaseOperator
    from airflow.sdk.types import TaskInstanceKey

ROUTE = "crawlsift"
"""The pages are served under /ROUTE, and the UI frames them under /plugin/ROUTE."""
_LONGEST_QUERY = 4000


def base_path() -> str:
    """What stands before every path of an Airflow that is served from a subfolder."""
    return urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")


def instances_page(dag_id: str, task_id: str) -> str:
    """It shows a task's label in every run. The list of runs has no field that a task can write."""
    return f"{base_path()}/dags/{dag_id}/tasks/{task_id}/task_instances"


class CrawlLink(BaseOperatorLink):
    """To the crawl that this run decided, or else to the lake's runs, with a link to each one."""

    name = "Crawl report"

    def __init__(self, lake: str) -> None:
        self.lake = lake

    def get_link(self, operator: "BaseOperator", *, ti_key: "TaskInstanceKey") -> str:
        from airflow.sdk.execution_time.xcom import XCom

        where: dict[str, Any] = {
            "dag_id": ti_key.dag_id,
            "task_id": "next_stale",
            "run_id": ti_key.run_id,
        }
        crawls = XCom.get_one(key="crawls", **where) or []
        listed = urlencode({"decided": crawls}, doseq=True)
        page = "runs" + f"?{listed}" * (0 < len(listed) <= _LONGEST_QUERY)
        if len(crawls) == 1:
            page = f"crawl?{urlencode({'name': crawls[0]})}"
        # After its own route, the UI takes the path that the frame is to show.
        return f"{base_path()}/plugin/{ROUTE}{base_path()}/{ROUTE}/{self.lake}/{page}"
