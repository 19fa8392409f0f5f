"""The crawls that lie in a lake's landing folder and are not in the lake.

The ingest DAG notes where that folder is, so that `status` and the pages can look there.
"""

from collections.abc import Iterable
from contextlib import suppress

from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Record, State
from crawlsift.storage.opening import open_folder


class Landing(Record):
    url: str
    ours: list[str]
    """The lake and its export, which may lie inside it."""


def note_landing(lake: Lake, landing: Landing) -> None:
    if landing_of(lake) != landing:
        lake.folder.write(layout.LANDING, landing.model_dump_json().encode())


def landing_of(lake: Lake) -> Landing | None:
    with suppress(FileNotFoundError, ValueError):  # the next run writes it again
        return Landing.model_validate_json(lake.folder.read(layout.LANDING))
    return None


def crawls_among(subfolders: Iterable[str], landing: Landing) -> list[str]:
    folder, ours = open_folder(landing.url), list(map(open_folder, landing.ours))
    names = (name for name in subfolders if not name.startswith((".", "_")))
    return sorted(name for name in names if not any(map(folder.child(name).holds, ours)))


def not_taken(landing: Landing, state: State) -> list[str]:
    """Other than those that were removed on purpose."""
    known = {*state.crawls, *state.removed}
    crawls = crawls_among(open_folder(landing.url).subfolders(), landing)
    return [name for name in crawls if name not in known]
