"""crawlsift in Apache Airflow. The names in `__all__` are public; the modules here are private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crawlsift.errors import UsageError

if TYPE_CHECKING:
    from crawlsift.airflow.factory import make_dags
    from crawlsift.airflow.group import dedup_group

__all__ = ["dedup_group", "make_dags"]
_MODULES = {"dedup_group": "group", "make_dags": "factory"}


def __getattr__(name: str) -> Any:
    # Loaded on first use: every Airflow process imports this package for the plugin.
    if name not in __all__:
        raise AttributeError(f"module 'crawlsift.airflow' has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        raise UsageError(f"The DAGs need {error.name}: install crawlsift[airflow].") from error
