"""Keeping the lake's notes of refused crawls true."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from crawlsift.errors import CrawlError, CrawlsiftError
from crawlsift.lake import refusals
from crawlsift.lake.lake import Lake
from crawlsift.pipeline.ingest.plan import Plan, Request, has_moved
from crawlsift.storage.opening import open_folder


def note_refusals(lake: Lake, requests: Sequence[Request], planned: Plan) -> None:
    """What a plan has shown. A job notes its own outcome as it ends."""
    standing = {name: note for name, note in refusals.notes(lake).items() if note.cause}
    asked: Mapping[str, Request] = {request.name: request for request in requests}
    for name in asked.keys() & planned.errors.keys():
        if not _is_a_slip(lake, asked[name]):
            refusals.refuse(lake, name, asked[name].source, planned.errors[name])
    open_still = {*planned.errors, *(job.name for job in planned.jobs if job.refreshes is None)}
    for name in standing.keys() - open_still:
        if name in asked or _is_missing(standing[name].source):
            refusals.lift(lake, name)


def _is_a_slip(lake: Lake, request: Request) -> bool:
    """A wrong path or name, given by hand, says nothing about a crawl."""
    try:
        if request.revive:
            known = lake.state().crawls.get(request.name)
            has_moved(known, open_folder(request.source), request.replace)
    except CrawlError:
        return True
    return _is_missing(request.source)


def _is_missing(source: str) -> bool:
    with suppress(OSError, CrawlsiftError):  # out of reach is not gone
        folder = open_folder(source)
        return not (folder.exists() or folder.as_file())
    return False
