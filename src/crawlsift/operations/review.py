"""The lake behind a `dedupe`, made again so that its drops can be reviewed.

`dedupe` keeps no lake. But the same sources and settings always give the same decisions, so with
--dropped its folders' manifests note where the sources are.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from crawlsift.errors import CrawlsiftError, UsageError
from crawlsift.lake.lake import Lake, is_lake
from crawlsift.pipeline.export.manifest import MANIFEST, MadeFrom
from crawlsift.pipeline.ingest.plan import Request
from crawlsift.pipeline.update import bring_up_to_date
from crawlsift.runner.context import Context, Progress
from crawlsift.storage.folder import Folder, Location
from crawlsift.storage.opening import open_folder

_COUNTS = ("documents", "kept", "exact", "near")


def made_from(
    out: Folder, sources: Mapping[str, Folder], fields: Sequence[str], model: Location | None
) -> MadeFrom:
    def seen_from_out(place: Folder) -> str:
        """So that the folders can move together, and a published one tells less of its machine."""
        is_local = not (out.is_remote or place.is_remote)
        return os.path.relpath(place.url, out.url) if is_local else place.url

    return MadeFrom(
        sources={name: seen_from_out(place) for name, place in sources.items()},
        fields=list(fields),
        record_model=seen_from_out(open_folder(model)) if model else "",
    )


@contextmanager
def lake_to_review(location: Location, progress: Progress | None = None) -> Iterator[str]:
    """The lake itself, or a temporary one for the output of `dedupe`."""
    if is_lake(folder := open_folder(location)):
        yield folder.url
        return
    manifest = json.loads(folder.read(MANIFEST)) if folder.info(MANIFEST) else {}
    if "made_from" not in manifest:
        raise UsageError(
            f"{folder.url} is neither a lake nor a folder that `dedupe` wrote with --dropped. "
            "Run `dedupe` again with --dropped DIR, and without --against."
        )
    with TemporaryDirectory(prefix="crawlsift-") as temporary:
        lake = Lake(open_folder(temporary).child(folder.name))
        _decide_again(Context(lake, progress=progress), folder, manifest)
        yield lake.folder.url


def _decide_again(ctx: Context, out: Folder, manifest: dict[str, Any]) -> None:
    from crawlsift.operations.learn import with_record_model

    def whole(place: str) -> str:
        return place if "://" in place else os.path.normpath(os.path.join(out.url, place))

    made = MadeFrom.model_validate(manifest["made_from"])
    sources = {name: whole(place) for name, place in made.sources.items()}
    changes = manifest["settings"] | {
        "record_model": made.record_model and whole(made.record_model)
    }
    if made.fields or made.record_model:
        changes, _ = with_record_model([*sources.values()], made.fields, changes, ctx.progress)
    ctx.lake.set_up(changes)
    failed = bring_up_to_date(ctx, [Request(*each) for each in sources.items()]).failed
    entries = ctx.lake.state().published.crawls
    now = {e.crawl.name: e.decision.counts | {"documents": e.crawl.documents} for e in entries}
    for then in manifest["crawls"]:
        name = then["crawl"]
        if name in failed or any(now[name][key] != then[key] for key in _COUNTS):
            why = failed.get(name) or f"{sources[name]} has changed since."
            raise CrawlsiftError(
                f"Reviewing {out.url} needs its sources as they were. {why} Run `dedupe` again; "
                "with --lake, the drops can be reviewed whatever becomes of the sources."
            )
