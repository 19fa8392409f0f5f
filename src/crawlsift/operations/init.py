"""Making a lake, and changing its settings."""

from collections.abc import Mapping
from typing import Any

from crawlsift.lake.lake import Lake
from crawlsift.pipeline.publish.publish import publish
from crawlsift.runner.context import Context
from crawlsift.settings import with_preset
from crawlsift.storage.folder import Location


def init(
    lake: Location, *, preset: str | None = None, settings: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Create a lake, or change the settings of one. The next ingest redoes what they affect."""
    opened = Lake.create(lake, with_preset(preset, settings))
    if not opened.state().crawls:
        publish(Context(opened))
    now = opened.settings()
    return {
        "lake": opened.folder.url,
        "settings": now.model_dump(mode="json"),
        "banding": now.describe_banding(),
        "warnings": now.warnings(),
    }
