"""Notes of the crawls and files that an ingest refused, for `status` and the pages.

They decide nothing, and so stand outside the manifests: a crawl that is refused at every tick
makes no new state. One that is lost or damaged is written again by the next try.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from crawlsift.lake import layout
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Record, State, fingerprint


class Note(Record):
    crawl: str
    source: str = ""
    cause: str | None = None
    """Why the source as it last stood was not admitted. None if it was."""
    is_unfinished: bool = False
    """Whether the cause is that the source is still being written."""
    since: str | None = None
    skipped_since: dict[str, str] = {}
    """For each file that the admitted version lacks. The manifest has the causes."""


def notes(lake: Lake) -> dict[str, Note]:
    found = (_read(lake, file.path) for file in lake.folder.walk(layout.REFUSALS))
    return {note.crawl: note for note in found if note}


def is_refused(lake: Lake, crawl: str) -> bool:
    return _note_on(lake, crawl).cause is not None


def refuse(lake: Lake, crawl: str, source: str, cause: str, *, is_unfinished: bool = False) -> None:
    old = _note_on(lake, crawl)
    since = old.since or _now()
    _change(lake, old, source=source, cause=cause, is_unfinished=is_unfinished, since=since)


def lift(lake: Lake, crawl: str, skipped: Collection[str] | None = None) -> None:
    """`skipped` has the files that a newly admitted version lacks."""
    old = _note_on(lake, crawl)
    times = old.skipped_since
    if skipped is not None:
        times = {path: times.get(path) or _now() for path in skipped}
    _change(lake, old, source="", cause=None, is_unfinished=False, since=None, skipped_since=times)


def refused(lake: Lake, state: State) -> list[dict[str, Any]]:
    """Each `crawl` that is refused, or `file` of one, with its `cause` and `since` when."""
    noted, sources = notes(lake), {crawl.source for crawl in state.crawls.values()}

    def rows(name: str) -> Iterator[tuple[str, str | None, str, str | None]]:
        note, known = noted.get(name) or Note(crawl=name), state.crawls.get(name)
        if note.cause and (known or note.source not in sources):  # or it has another name by now
            yield name, None, note.cause, note.since
        for path, cause in known.skipped.items() if known else ():
            yield name, path, cause, note.skipped_since.get(path)

    names = sorted({*noted, *(name for name, crawl in state.crawls.items() if crawl.skipped)})
    fields = ("crawl", "file", "cause", "since")
    return [dict(zip(fields, row, strict=True)) for name in names for row in rows(name)]


def _path(crawl: str) -> str:
    return f"{layout.REFUSALS}/{fingerprint(crawl)}.json"


def _note_on(lake: Lake, crawl: str) -> Note:
    return _read(lake, _path(crawl)) or Note(crawl=crawl)


def _read(lake: Lake, path: str) -> Note | None:
    # Not by pydantic's own JSON, which cannot hold the name of a folder that is not UTF-8.
    with suppress(FileNotFoundError, ValueError):
        return Note.model_validate(json.loads(lake.folder.read(path)))
    return None


def _change(lake: Lake, old: Note, **fields: Any) -> None:
    if (new := old.model_copy(update=fields)) == old:
        return
    if new.cause or new.skipped_since:
        lake.folder.write(_path(new.crawl), json.dumps(vars(new)).encode())
    else:
        lake.folder.delete(_path(new.crawl))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
