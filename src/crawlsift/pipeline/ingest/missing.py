"""What a schedule keeps of a crawl whose files are being deleted, as old sources are."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from crawlsift.errors import CrawlError
from crawlsift.formats.composition import digest_of
from crawlsift.formats.listing import Listing
from crawlsift.formats.text.bundles import is_bundle
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Shard
from crawlsift.lake.results import Recipes
from crawlsift.storage.folder import Folder


def gone_shards(root: Folder, listing: Listing, unlisted: Iterable[str]) -> list[str]:
    """A file that has left its table holds rows that were deleted or rewritten, and is not one."""
    return [
        path
        for path in unlisted
        if not (path.startswith(listing.tables) or is_bundle(path) or root.info(path))
    ]


def is_rewritten(
    root: Folder,
    listing: Listing,
    before: Mapping[str, Shard],
    skipped: Collection[str],
    recipes: Recipes | None,
) -> bool:
    """Whether a file is new or has other contents. If others are gone too, then the source has been
    replaced, as Spark overwrites a folder, and those may hold the very text that was to go.

    `recipes` are those that `before` was read under, if they are today's.
    """
    for file in listing.shards:
        if file.path in skipped or is_bundle(file.path) or file.path.startswith(listing.tables):
            continue
        old = before.get(file.path)
        if old is None or old.size != file.size:
            return True
        if recipes and old.stamp != file.stamp:
            with suppress(OSError):  # which reading it reports
                digest = digest_of(root, file.path, listing.compositions.get(file.path))
                if recipes.of_documents(file.path, digest) != old.documents.fingerprint:
                    return True
    return False


def require_text_files(lake: Lake, root: Folder, listing: Listing, before: Iterable[Shard]) -> None:
    """Text files share their shard, which would be read again without those that are gone."""
    stamps = {file.path: file.stamp for file in listing.shards}
    bundles = [old for old in before if is_bundle(old.path)]
    if all(stamps.get(old.path) == old.stamp for old in bundles):
        return
    listed = {path for composition in listing.compositions.values() for path in composition.files}
    had = {path for shard in bundles for path in _paths_in(lake, shard)}
    is_replaced = not listed <= had
    for path in () if is_replaced else sorted(had - listed):
        if not root.info(path):
            raise CrawlError(
                f"Files are gone from {root.url}, such as {path}, and the lake keeps the crawl "
                "as it was. To go on without them, ingest it by hand."
            )


def _paths_in(lake: Lake, bundle: Shard) -> Iterator[str]:
    from crawlsift.lake.rows import batches_of  # which loads Arrow

    for batch in batches_of(lake, bundle.documents.index, ["id"]):
        yield from batch["id"].drop_null().to_pylist()
