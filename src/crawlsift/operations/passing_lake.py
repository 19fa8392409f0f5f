"""The lake of a run that keeps none."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crawlsift.lake.lake import Lake


@contextmanager
def passing_lake(changes: Mapping[str, Any], needs_copy: bool) -> Iterator[Lake]:
    """It `needs_copy` of every column if rows are to be trimmed or given another format."""
    with tempfile.TemporaryDirectory(prefix="crawlsift-") as folder:
        yield Lake.create(Path(folder, "lake"), changes)
