"""Puts the lakes' pages in the Airflow UI. Every Airflow process imports this, so it is light."""

from functools import cached_property
from typing import Any
from urllib.parse import quote

from airflow.sdk.plugins_manager import AirflowPlugin

from crawlsift.airflow.links import ROUTE, base_path

_ICON = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 20 20"><path d="M2 4h16M5 10h10M8 16h4" '
    'stroke="#6485f2" stroke-width="3" stroke-linecap="round"/></svg>'
)


def _with_slash(app: Any) -> Any:
    """Airflow's UI would take the pages' address without its slash for one of its own."""

    async def serve(scope: Any, receive: Any, send: Any) -> None:
        from starlette.responses import RedirectResponse

        is_bare = scope.get("path", "").removeprefix(scope.get("root_path", "")) == f"/{ROUTE}"
        await (RedirectResponse(f"{ROUTE}/") if is_bare else app)(scope, receive, send)

    return serve


class CrawlsiftPlugin(AirflowPlugin):
    name = "crawlsift"
    external_views = [
        {
            "name": "crawlsift",
            "href": f"{base_path()}/{ROUTE}/",
            "destination": "nav",
            "url_route": ROUTE,
            "icon": _ICON,
            "nav_top_level": True,
        }
    ]

    fastapi_root_middlewares = [{"name": name, "middleware": _with_slash}]

    @cached_property
    def fastapi_apps(self) -> list[dict[str, Any]]:  # type: ignore[override]
        """Only the API server asks for this."""
        from crawlsift.airflow.access import airflow_access
        from crawlsift.airflow.connections import use_connections
        from crawlsift.web.app import make_app

        use_connections()
        app = make_app(airflow_access, login=f"{base_path()}/api/v2/auth/login")
        return [{"name": self.name, "app": app, "url_prefix": f"/{ROUTE}"}]
